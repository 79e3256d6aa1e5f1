"""What a task comes with besides its question, and which records are one task."""

import asyncio
import json

import pytest
from ag2.eval import Suite, Task

from pairwise_workers.model.answers import final_answer
from pairwise_workers.model.codec import decode_pair, encode_pair
from pairwise_workers.model.context import SideContext, side_context, task_context
from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import ReadOptions, load_suite, open_pair
from pairwise_workers.submission import loading
from pairwise_workers.submission.tasks import tasks_to_ask
from tests.sources.files import (
    delimited,
    inspect_log,
    inspect_sample,
    jsonl,
    model_call,
    promptfoo_output,
    promptfoo_result,
    span,
    write,
)


class Read:
    """The pairs of some files as a worker gets them, and the notes."""

    def __init__(self, a, b, suite, with_context):
        a, b = (a, b) if with_context else loading.first_release_sources(a, b)

        async def load():
            self.pairing = await loading.list_pairs(a, b)
            tasks = {task.task_id: task for task in suite or ()}
            pairs = loading.pairs_from_sources(a, b, self.pairing, tasks, with_context=with_context)
            return [decode_pair(encode_pair(pair)[0]) async for pair in pairs]

        self.pairs = asyncio.run(load())
        self.notes = "\n".join(a.notes + b.notes)
        self.ids = [pair.task.task_id for pair in self.pairs]
        self.answers = [(final_answer(pair.a), final_answer(pair.b)) for pair in self.pairs]
        self.shown = [(task_context(p.known_task), side_context(p.a), side_context(p.b)) for p in self.pairs]


@pytest.fixture
def read(tmp_path):
    def read_rows(a, b=None, suite=None, with_context=True, **options):
        options = ReadOptions(**options)
        paths = [
            rows and write(tmp_path / name, rows if isinstance(rows, str) else jsonl(rows))
            for name, rows in (("a.dat", a), ("b.dat", b))
        ]
        suite = suite and load_suite(suite, options)
        return Read(*open_pair(*paths, options, suite), suite, with_context)

    return read_rows


def row(output="x", **columns):
    return {"question": "q", **columns, "output": output}


@pytest.mark.parametrize(
    ("of_a", "of_b", "shown"),
    [
        ({"Context": "c"}, {"context": " c\r\n"}, ({"Context": "c"}, {}, {})),
        ({"context": "c"}, {"passage": "c"}, ({"context": "c"}, {}, {})),
        ({"context": "1"}, {"context": "2"}, ({}, {"context": "1"}, {"context": "2"})),
        ({"context": "1"}, {"contexts": ["2"]}, ({}, {"context": "1"}, {"contexts": '["2"]'})),
        ({"context": "1"}, {"context": ""}, ({}, {"context": "1"}, {})),
        ({}, {"history": [["u", "m"]]}, ({"history": '[["u", "m"]]'}, {}, {})),
        ({"retrieved": "r"}, {}, ({}, {"retrieved": "r"}, {})),
        ({"retrieved": ["r"]}, {"retrieved": '["r"]'}, ({"retrieved": '["r"]'}, {}, {})),
        ({"choices": ["1", "2"]}, {"choices": ["1", "2"]}, ({"choices": '["1", "2"]'}, {}, {})),
        ({"system": "s"}, {"system": "s"}, ({"system": "s"}, {}, {})),
        ({"system": "old"}, {"system": "new"}, ({}, {}, {})),
        ({"system_prompt": "old"}, {"system_prompt": "new"}, ({}, {}, {})),
        ({"system": "s"}, {}, ({}, {}, {})),
        ({"choices": [{"message": {"content": "x"}}]}, {"options": {"temperature": 0}, "context": [7]}, ({}, {}, {})),
    ],
)
def test_context_is_the_tasks_where_the_sides_agree_and_else_each_sides_own(read, of_a, of_b, shown):
    assert read([row(**of_a)], [row(**of_b)]).shown == [shown]


def test_a_sides_context_opens_its_trace(read):
    (pair,) = read([row(context="1")], [row(context="2")]).pairs
    assert isinstance(pair.a.events[0], SideContext)


def test_an_equal_system_prompt_is_shown_once(read):
    rows = [row(id=1, system_prompt="Be brief.")]
    assert read(rows, rows).pairs[0].known_task.inputs == {"input": "System: Be brief.\n\nUser: q"}
    assert read(rows, rows, suite=rows).shown == [({}, {}, {})]
    assert read(rows, rows, suite=[row(id=1)]).shown == [({"system_prompt": "Be brief."}, {}, {})]


def test_hiding_a_system_column_is_said(read):
    assert "differ in 'system'" in read([row(system="old")], [row(system="new")]).notes


def test_columns_marked_for_a_side_go_with_it(read):
    found = read("question,passage,Retrieved A,Retrieved B,system_a,system_b,output_a,output_b\nq,p,1,2,s,t,x,y\n")
    assert found.shown == [({"passage": "p"}, {"retrieved": "1"}, {"retrieved": "2"})]
    assert "not used" not in found.notes
    assert read("question,context_b,a,b\nq,2,x,y\n").shown == [({}, {}, {"context": "2"})]
    assert read("question,context,context_b,a,b\nq,c,2,x,y\n").shown == [({"context": "c"}, {}, {"own context": "2"})]
    assert read("question,why_a,why_b,a,b\nq,1,2,x,y\n", context_field="why").shown == [
        ({}, {"why": "1"}, {"why": "2"})
    ]


def test_the_files_context_joins_the_suites_task(read):
    suite = [{"id": 1, "question": "q", "options": ["yes", "no"], "passage": "p", "answer": "yes"}]
    rows = [{"id": 1, "context": "c", "document": "p", "output": "x"}]
    (pair,) = read(rows, rows, suite).pairs
    assert pair.task.inputs == {"input": "q", "options": ["yes", "no"], "passage": "p"}
    assert pair.carried.inputs == pair.task.inputs | {"context": "c"}
    assert pair.carried.reference_outputs == {"answer": "yes"}


def test_choices_with_plain_options_are_not_the_answer(read):
    rows = delimited([{"question": "q", "choices": '["1", "2"]', "result": "2"}])
    found = read(rows, rows)
    assert (found.answers, found.shown) == ([("2", "2")], [({"choices": '["1", "2"]'}, {}, {})])


def test_context_is_found_beside_a_nested_question_and_in_late_rows(read):
    rows = [{"id": n, "inputs": {"input": f"q{n}"}, "output": "x"} for n in range(30)]
    rows[-1] |= {"inputs": {"input": "q", "passage": "p", "level": 2}, "history": "h", "seed": 1}
    found = read(rows, rows)
    assert found.shown[-1] == ({"history": "h", "passage": "p"}, {}, {})
    assert "not used: 'inputs.level', 'seed'." in found.notes


def test_retriever_spans_and_inspects_metadata_are_context(read):
    def spans(passage):
        found = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": passage}
        return [span("t", "1", model_call("q", "x") | {"app.plan": "p"}), span("t", "2", found, parent="1")]

    retrieved = [{"retrieved_documents": f'["{passage}"]'} for passage in "12"]
    assert read(spans("1"), spans("2"), context_field="app.plan").shown == [({"app.plan": "p"}, *retrieved)]
    log = json.dumps(inspect_log(inspect_sample(1, "x", metadata={"context": "c", "law": "l"})))
    assert read(log, log, context_field="metadata.law").shown == [({"context": "c", "metadata.law": "l"}, {}, {})]


def test_any_column_can_be_named_and_the_unused_are(read):
    rows = [row(policy="p", meta={"law": "l"}, seed=1, blank="")]
    assert "a.dat: not used: 'policy', 'meta', 'seed'. To show one to the judge, use --context-field." in (
        read(rows, rows).notes
    )
    found = read(rows, rows, context_field=["Policy", "meta.law"])
    assert found.shown == [({"Policy": "p", "meta.law": "l"}, {}, {})]
    assert "a.dat: not used: 'seed'." in found.notes


def test_a_named_column_never_replaces_the_question(read):
    rows = [row(input="i")]
    (pair,) = read(rows, rows, input_field="question", context_field="input").pairs
    assert pair.known_task.inputs == {"input": "q", "input column": "i"}


def test_a_named_field_must_be_in_some_input(read):
    rows = [row(id=1, policy="p")]
    with pytest.raises(InputError, match=r"no field 'polcy' \(--context-field\).*'policy'"):
        read(rows, rows, context_field="polcy")
    assert read(rows, rows, [row(id=1, law="l")], context_field="law").shown == [({"law": "l"}, {}, {})]
    with pytest.raises(InputError, match="'law'"):
        tasks_to_ask(load_suite(rows, ReadOptions(context_field="law")), [])


def test_a_tasks_own_inputs_are_shown_or_named_as_unused():
    task = Task(task_id="1", inputs={"input": "q", "context": "c", "law": "l"})
    suite = load_suite(Suite([task]))
    assert suite.tasks == (task,)
    (note,) = suite.notes
    assert "not used: 'inputs.law'." in note
    named = load_suite(Suite([task]), ReadOptions(context_field="law"))
    assert task_context(named.tasks[0]) == {"context": "c", "law": "l"}
    assert named.notes == []
    assert named.without_context().tasks == (task,)


def passages(side, order, **more):
    return [row(f"{side}{n}", passage=f"p{n}", **dict.fromkeys(more, f"{side}{n}")) for n in order]


@pytest.mark.parametrize("own", [{}, {"retrieved": 1}, {"context": 1}])
def test_context_tells_apart_the_tasks_of_one_question(read, own):
    found = read(passages("a", "12", **own), passages("b", "21", **own))
    assert (found.answers, len(set(found.ids))) == ([("a1", "b1"), ("a2", "b2")], 2)


def test_two_retrievers_answers_pair_and_their_samples_stay_one_task(read):
    assert read([row("a", context="1")], [row("b", context="2")]).answers == [("a", "b")]
    found = read([row(retrieved=text) for text in "12"], [row(retrieved=text) for text in "13"])
    assert (len(found.ids), len(set(found.ids))) == (2, 1)


def test_records_borrow_ids_by_their_context(read):
    suite = [{"id": f"t{n}", "question": "q", "passage": f"p{n}"} for n in "123"]
    assert read(passages("a", "21"), passages("b", "12"), suite).ids == ["t2", "t1"]
    assert read([task | {"output": "x"} for task in suite], passages("b", "31")).ids == ["t1", "t3"]
    assert read("question,passage,a,b\nq,p3,x,y\nq,p1,x,y\n", suite=suite).ids == ["t3", "t1"]
    found = read(passages("a", "12"), passages("b", "21"), [{"id": "only", "question": "q"}])
    assert found.answers == [("a1", "b1"), ("a2", "b2")]


def promptfoo(*tests):
    results = [promptfoo_result(n, column, word, "x", **more) for n, word, more in tests for column in (0, 1)]
    return json.dumps(promptfoo_output(*results))


def test_the_repeats_of_a_promptfoo_test_are_one_task(read):
    others = [(11, "cat", {"testCase": {"description": "d"}}), (12, "cat", {"testCase": {"assert": [{"type": "t"}]}})]
    output = promptfoo((10, "cat", {}), (9, "cat", {}), *others, (13, "dog", {}))
    assert read(output).ids == ["9", "9", "11", "12", "13"]
    assert read(output, with_context=False).ids == ["10", "9", "11", "12", "13"]


def test_promptfoo_runs_with_different_numbers_of_repeats_pair(read):
    def run(*words):
        return [promptfoo_result(n, 0, word, word) for n, word in enumerate(words)]

    assert read(run("cat", "cat", "dog", "dog"), run("cat", "dog")).answers == [("cat",) * 2] * 2 + [("dog",) * 2] * 2


def test_rows_that_repeat_a_task_are_its_samples_and_still_pair_with_themselves(read):
    found = read("question,context,a,b\nq,c,1,2\nq,other,3,4\nq,c,5,6\n")
    assert found.ids == ["task-0000", "task-0001", "task-0000"]
    assert found.answers == [("1", "2"), ("3", "4"), ("5", "6")]
    assert "1 rows repeat" in found.notes


@pytest.mark.parametrize("column", ["id", "seed"])
def test_repeats_that_may_be_separate_tasks_get_a_caution(read, column):
    found = read([{column: n, "question": "q", "a": "x", "b": "y"} for n in range(8)])
    assert len(set(found.ids)) == 8
    assert "7 of 8 tasks repeat the question and context of another" in found.notes


def test_a_suite_that_repeats_a_task_gets_a_caution():
    assert "2 of 3 tasks repeat" in load_suite(["q"] * 3).notes[0]
    assert load_suite([{"input": "q", "context": text} for text in "123"]).notes == []


def test_without_context_the_pairs_are_those_of_the_first_release(read):
    found = read(passages("a", "12", retrieved=1), passages("b", "12"), with_context=False)
    assert found.answers == [("a1", "b2"), ("a2", "b2")]
    assert found.shown == [({}, {}, {})] * 2
    assert load_suite([row(context="c")]).without_context().tasks[0].inputs == {"input": "q"}
