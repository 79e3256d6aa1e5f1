"""The files of evaluation tools. Those in `samples` were written by the tools themselves."""

import csv
import json
import shutil
import uuid

import pytest
from ag2.events import ToolCallEvent

from pairwise_workers.model.answers import answers, final_answer
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.images import task_images
from pairwise_workers.sources import ReadOptions, load_suite, open_pair, open_source
from tests.sources.files import (
    SAMPLES,
    answers_by_id,
    chat,
    delimited,
    grid,
    jsonl,
    load_all,
    paired_answers,
    parquet,
    workbook,
    write,
)

SUMS = {"What is 6 times 7?": "42", "What is 9 plus 8?": "17", "What is half of 30?": "15"}
CRASHED = "crashed"
ONE_CRASH = [("What is 6 times 7?", "42"), ("What is 9 plus 8?", "17"), ("What is half of 30?", CRASHED)]


def outcome(trace):
    assert not (trace.exception and final_answer(trace))
    return CRASHED if trace.exception else final_answer(trace)


def read(source):
    return [(task.inputs["input"], outcome(trace)) for _, trace, task in load_all(source)]


def references(source):
    return [task.reference_outputs["answer"] for _, _, task in load_all(source)]


@pytest.mark.parametrize(
    ("name", "expected", "has_references"),
    [
        ("langsmith-new.csv", ONE_CRASH, True),
        ("langsmith-runs-new.jsonl", ONE_CRASH, False),
        ("langfuse-new.jsonl", ONE_CRASH, False),
        ("langfuse-traces-new.jsonl", ONE_CRASH, False),
        ("phoenix-new.csv", ONE_CRASH * 2, True),
        ("phoenix-new.json", ONE_CRASH * 2, True),
        ("phoenix-spans-new.csv", ONE_CRASH, False),
        ("braintrust-new.jsonl", ONE_CRASH, True),
        ("braintrust-result-new.json", ONE_CRASH, True),
        ("mlflow-new.json", SUMS.items(), True),
        ("mlflow-genai-new.csv", ONE_CRASH, True),
        ("deepeval-new.json", SUMS.items(), True),
    ],
)
def test_an_export_gives_its_tasks_and_none_of_their_steps(name, expected, has_references):
    source = open_source(SAMPLES / name)
    assert (source.format, sorted(read(source))) == (name.split("-")[0], sorted(expected))
    if has_references:
        assert references(source) == [SUMS[question] for question, _ in read(source)]


@pytest.mark.parametrize(
    ("suite", "answers_file"),
    [
        ("langsmith-examples.jsonl", "langsmith-runs-new.jsonl"),
        ("langfuse-items.jsonl", "langfuse-new.jsonl"),
        ("phoenix-dataset.csv", "phoenix-ran-new.json"),
        ("phoenix-dataset.jsonl", "phoenix-new.csv"),
        ("phoenix-new.json", "phoenix-new.json"),
        ("langsmith-examples.jsonl", "phoenix-new.csv"),
        ("mlflow-new.json", "braintrust-new.jsonl"),
    ],
)
def test_a_dataset_is_a_suite_in_which_the_answers_find_their_tasks(suite, answers_file):
    tasks = load_suite(SAMPLES / suite)
    assert {task.inputs["input"]: task.reference_outputs["answer"] for task in tasks} == SUMS
    a, _ = open_pair(SAMPLES / answers_file, SAMPLES / answers_file, suite=tasks)
    right = {task.task_id: task.reference_outputs["answer"] for task in tasks}
    assert {(right[task_id], answer) for task_id, answer in answers_by_id(a).items()} == {
        ("42", "42"),
        ("17", "17"),
        ("15", None),
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("langsmith-old.csv", "langsmith-runs-new.jsonl"),
        ("langsmith-old.csv", "phoenix-new.csv"),
        ("langsmith-old.csv", "langfuse-new.jsonl"),
        ("deepeval-full-old.json", "braintrust-new.jsonl"),
    ],
)
def test_two_exports_pair_by_their_tasks_whatever_ids_the_runs_have(old, new):
    assert paired_answers(*open_pair(SAMPLES / old, SAMPLES / new)) == [("48", "42"), ("48", "17"), ("48", None)]


def test_langfuses_experiment_names_its_items_and_itself():
    source = open_source(SAMPLES / "langfuse-new.jsonl")
    assert (source.name, answers_by_id(source)) == ("new", {"item-0": "42", "item-1": "17", "item-2": None})


def test_deepevals_cases_pair_by_input_since_their_names_are_places():
    sources = open_pair(SAMPLES / "deepeval-full-old.json", SAMPLES / "deepeval-new.json")
    assert paired_answers(*sources) == [("48", "42"), ("48", "17"), ("48", "15")]
    trace = load_all(sources[0])[0].trace
    assert ([call.name for call in trace.events_of(ToolCallEvent)], trace.duration_ms) == (["calc"], 250)
    assert answers(load_all(open_source(SAMPLES / "deepeval-chat.json"))[0].trace) == ["Hello.", "42"]


def test_random_ids_that_the_sides_do_not_share_are_passed_over_in_any_table(tmp_path):
    def export(number):
        rows = [{"id": str(uuid.UUID(int=number + i)), "input": q, "output": f"{number}"} for i, q in enumerate(SUMS)]
        return write(tmp_path / f"{number}.csv", delimited(rows))

    assert paired_answers(*open_pair(export(10), export(20))) == [("10", "20")] * 3
    assert paired_answers(*open_pair(export(10), export(20), ReadOptions(pair_by="id"))) == []


def test_an_export_that_was_saved_as_a_workbook_is_still_that_tools(tmp_path):
    with (SAMPLES / "langsmith-new.csv").open(newline="") as file:
        saved = write(tmp_path / "a.xlsx", workbook(S=[["My experiment"], [], *grid(list(csv.DictReader(file)))]))
    assert read(open_source(saved)) == ONE_CRASH


@pytest.mark.parametrize("name", ["mlflow-new.json", "lmeval-choice-old.jsonl", "deepeval-new.json"])
def test_the_order_of_keys_does_not_matter(tmp_path, name):
    lines = (SAMPLES / name).read_text().splitlines()
    backwards = [json.loads(line, object_pairs_hook=lambda members: dict(members[::-1])) for line in lines]
    assert read(open_source(write(tmp_path / name, jsonl(backwards)))) == read(open_source(SAMPLES / name))


@pytest.mark.parametrize("wrap", [lambda runs: runs, lambda runs: {"runs": runs}])
@pytest.mark.parametrize("copies", [1, 20])
def test_a_rows_own_lists_are_no_envelope(tmp_path, wrap, copies):
    lines = (SAMPLES / "langsmith-runs-new.jsonl").read_text().splitlines()
    runs = [json.loads(line) | {"events": [{"name": "start"}]} for line in lines]
    assert read(open_source(write(tmp_path / "a.json", json.dumps(wrap(runs * copies))))) == ONE_CRASH * copies


def test_an_answer_that_a_spreadsheet_cut_short_is_a_broken_record(tmp_path):
    row = experiment_row(inputs="Q", reference_outputs="", outputs='{"output": "The long')
    with pytest.raises(InputError, match="line 2: the JSON in 'outputs' is broken or cut short"):
        open_source(write(tmp_path / "a.csv", delimited([row])))


def test_an_image_among_the_inputs_is_an_image(tmp_path):
    row = experiment_row(inputs={"question": "Q", "image_url": "https://example.org/a.png"})
    task = load_all(open_source(write(tmp_path / "a.jsonl", jsonl([row]))))[0].task
    assert (task.inputs["input"], task_images(task)) == ("Q", [["https://example.org/a.png"]])


def test_named_fields_are_the_files_own():
    source = open_source(SAMPLES / "langsmith-old.csv", id_field="inputs.question", output_field="reference.answer")
    assert answers_by_id(source) == SUMS
    steps = open_source(SAMPLES / "braintrust-new.jsonl", format="table", id_field="id", skip_bad_records=True)
    assert "a plan" in answers_by_id(steps).values()


def experiment_row(**more):
    row = {"id": "e", "inputs": {"ticket": "Q"}, "reference_outputs": {"label": "x"}, "outputs": {"label": "x"}}
    return row | {"status": "success", "error": None, "latency": 0.4} | more


def langchain(kind, text):
    return {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", "schema", "messages", kind],
        "kwargs": {"content": text},
    }


def phoenix_row(**more):
    row = {"example_id": "e", "repetition_number": 1, "start_time": "", "input": {"q": "Q"}}
    return row | {"reference_output": {"label": "x"}} | more


def trace_row(**more):
    return {"id": "t", "timestamp": "", "name": "ask", "bookmarked": False, "input": "Q", "output": "x"} | more


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (experiment_row(), ("Q", "x")),
        (experiment_row(status="pending", outputs=None), ("Q", CRASHED)),
        (experiment_row(status="error", outputs={"output": "Traceback"}), ("Q", CRASHED)),
        (experiment_row(outputs={"b": 1, "a": 2}), ("Q", '{"a": 2, "b": 1}')),
        (experiment_row(inputs={"b": 1, "a": 2}), ('{"a": 2, "b": 1}', "x")),
        (
            experiment_row(inputs={"question": "Q", "context": "P"}, outputs={"answer": "x", "question": "Q"}),
            ("Q", "x"),
        ),
        (
            experiment_row(
                inputs={"messages": chat("user", "Q")}, outputs={"messages": chat("user", "Q", "assistant", "x")}
            ),
            ("Q", "x"),
        ),
        (
            trace_row(input=json.dumps('Say "a, b"'), output=json.dumps(json.dumps({"answer": "x"}))),
            ('Say "a, b"', "x"),
        ),
        (trace_row(input={"args": [], "kwargs": {"text": "Q"}}, level="ERROR"), ("Q", "x")),
        (
            experiment_row(
                inputs={"messages": [[langchain("HumanMessage", "Q")]]},
                outputs={"generations": [[{"text": "x", "message": langchain("AIMessage", "x")}]], "llm_output": None},
            ),
            ("Q", "x"),
        ),
        (phoenix_row(output='{"b":1,"a":2}'), ("Q", '{"b":1,"a":2}')),
        (phoenix_row(output={"label": "x"}), ("Q", "x")),
        (phoenix_row(output={"messages": chat("assistant", "x")}), ("Q", "x")),
        (trace_row(name="experiment-item-run", output="Error: busy"), ("Q", CRASHED)),
        (trace_row(input=chat("user", "Q"), output=chat("assistant", "x")[0]), ("Q", "x")),
    ],
)
def test_a_row_reads_alike_from_json_and_from_cells(tmp_path, row, expected):
    cells = {name: json.dumps(value) if isinstance(value, dict | list) else value for name, value in row.items()}
    for content in json.dumps([row]), delimited([cells]), parquet([cells]):
        assert read(open_source(write(tmp_path / "a", content))) == [expected]


def test_an_empty_answer_is_not_replaced_by_the_passages_beside_it(tmp_path):
    table = "inputs.q,outputs.answer,outputs.context,outputs.output,execution_time,id\nQ,,A passage,,1,r\n"
    assert read(open_source(write(tmp_path / "a.csv", table))) == [("Q", "")]


def test_an_output_that_langfuse_did_not_record_is_a_broken_record_and_no_crash(tmp_path):
    with pytest.raises(InputError, match="missing or null, and no error is given"):
        open_source(write(tmp_path / "a.jsonl", jsonl([trace_row(output=None, level="DEFAULT")])))


def test_langsmiths_dataset_with_a_column_for_each_key_is_a_suite(tmp_path):
    (task,) = load_suite(write(tmp_path / "d.csv", "input_question,output_answer\nQ,42\n"))
    assert (task.inputs, task.reference_outputs) == ({"input": "Q"}, {"answer": "42"})


def test_a_datasets_several_inputs_are_the_question_and_each_is_kept(tmp_path):
    (task,) = load_suite(write(tmp_path / "d.jsonl", jsonl([{"inputs": {"b": 1, "a": 2}, "outputs": {"sum": 3}}])))
    assert task.inputs == {"a": 2, "b": 1, "input": '{"a": 2, "b": 1}'}
    assert task.reference_outputs == {"answer": "3"}


def test_a_table_that_only_looks_like_an_export_keeps_its_columns(tmp_path):
    rows = [experiment_row(model=name, outputs=name) for name in ("old", "new")]
    assert paired_answers(*open_pair(write(tmp_path / "a.jsonl", jsonl(rows)))) == [("old", "new")]
    (task,) = load_suite(write(tmp_path / "s.csv", "node_id,question\n7,Q\n"))
    assert task.inputs == {"input": "Q"}


def span_row(span_id, parent, kind, **more):
    own = {"id": span_id, "span_id": span_id, "root_span_id": "r", "span_parents": parent and [parent]}
    return own | {"span_attributes": {"type": kind}, "experiment_id": "one"} | more


def test_braintrusts_scorers_cost_the_variant_nothing(tmp_path):
    origin = {"object_type": "dataset", "id": "row-1"}
    events = [
        span_row("judge", "score", "llm", metrics={"prompt_tokens": 500}),
        span_row("score", "root", "score"),
        span_row("call", "task", "llm", metrics={"prompt_tokens": 7}),
        span_row("task", "root", "task", metrics={"start": 1, "end": 2}),
        span_row("root", None, "eval", input="Q", output="x", origin=origin, metrics={"start": 1, "end": 9}),
    ]
    ((task_id, trace, _),) = load_all(open_source(write(tmp_path / "a.json", json.dumps({"events": events}))))
    assert (task_id, trace.duration_ms, trace.tokens.input) == ("row-1", 1000, 7)
    with pytest.raises(InputError, match="holds only steps inside traces"):
        open_source(write(tmp_path / "b.jsonl", jsonl(events[:-1])))


def test_two_experiments_in_one_export_are_two_variants_and_no_repeats(tmp_path):
    rows = [span_row(n, None, "eval", root_span_id=n, input="Q", output=n, experiment_id=n) for n in ("one", "two")]
    path = write(tmp_path / "a.jsonl", jsonl(rows))
    assert paired_answers(*open_pair(path)) == [("one", "two")]
    with pytest.raises(InputError, match="several variants"):
        open_source(path)


def test_anthropics_results_that_hold_no_answer_are_variant_errors():
    loaded = load_all(open_source(SAMPLES / "anthropic-results.jsonl"))
    assert [outcome(trace) for _, trace, _ in loaded] == ["42", CRASHED, CRASHED, CRASHED, CRASHED]
    assert (str(loaded[1].trace.exception), loaded[0].trace.tokens.input) == ("busy", 9010)


def test_anthropics_requests_give_the_questions_as_a_suite_or_beside_the_results(tmp_path):
    asked = "System: Be brief.\n\nUser: What is 6 times 7?"
    with pytest.raises(InputError, match="Give it as --suite"):
        open_source(SAMPLES / "anthropic-requests.json")
    for name in ("anthropic-requests.json", "anthropic-results.jsonl"):
        shutil.copy(SAMPLES / name, tmp_path)
    _, trace, task = load_all(open_source(tmp_path))[0]
    assert (task.inputs["input"], final_answer(trace)) == (asked, "42")
    for suite in (tmp_path, SAMPLES / "anthropic-requests.json"):
        task = next(iter(load_suite(suite)))
        assert (task.task_id, task.inputs["input"], task.reference_outputs) == ("q0", asked, None)


@pytest.mark.parametrize("name", ["choice-old", "choicetext-new", "mutual-new", "wino-old"])
def test_of_multiple_choices_the_likeliest_is_the_answer(name):
    source = open_source(SAMPLES / f"lmeval-{name}.jsonl")
    assert list(answers_by_id(source).values()) == (["48"] * 3 if "old" in name else ["42", "17", "15"])
    assert references(source) == ["42", "17", "15"]


@pytest.mark.parametrize(("acc", "right"), [(1.0, "1"), (0.0, "2")])
def test_a_target_that_may_be_a_place_or_a_text_is_settled_by_the_grade(tmp_path, acc, right):
    scored = {"arguments": [["Q", " 1"], ["Q", " 2"]], "filtered_resps": [[-1, True], [-2, False]]}
    path = write(tmp_path / "a.json", json.dumps([{"doc_id": 0, "target": "1", "acc": acc, **scored}]))
    assert references(open_source(path)) == [right]


def test_one_of_lm_evals_filters_is_read():
    path = SAMPLES / "lmeval-sums-new.jsonl"
    first = open_source(path)
    assert [answer for _, answer in read(first)] == ["[invalid]"] * 3
    assert "'strict-match', 'flexible-extract', only the first" in " ".join(first.notes)
    other = open_source(path, variant_field="filter", variant="flexible-extract")
    assert list(answers_by_id(other).values()) == references(other) == ["42", "17", "15"]
    assert answers_by_id(open_source(path, output_field="resps.0.0"))["0"] == "It is 42"
    with pytest.raises(InputError, match="likelihoods of given texts, and no answers"):
        open_source(SAMPLES / "lmeval-ll-new.jsonl")


def test_lm_evals_output_folder_keeps_its_tasks_apart(tmp_path):
    write(tmp_path / "results_2026-01-01T10.json", json.dumps({"results": {"sums": {"alias": "sums"}}, "configs": {}}))
    for task in ("choice-old", "wino-old"):
        shutil.copy(SAMPLES / f"lmeval-{task}.jsonl", tmp_path / f"samples_{task[:-4]}_2026-01-01T10.jsonl")
    assert list(answers_by_id(open_source(tmp_path)))[2:4] == ["choice/2", "wino/0"]


@pytest.mark.parametrize("sort_keys", [False, True])
def test_llm_comparators_models_name_the_sides(tmp_path, sort_keys):
    examples = [{"input_text": "Q", "tags": ["food"], "output_text_a": "Pear.", "output_text_b": "Fig.", "score": 0}]
    document = {"metadata": {}, "models": [{"name": "x"}, {"name": "y"}], "examples": examples}
    a, b = open_pair(write(tmp_path / "a.json", json.dumps(document, sort_keys=sort_keys)))
    assert (a.name, read(a), b.name, read(b)) == ("x", [("Q", "Pear.")], "y", [("Q", "Fig.")])
    assert load_all(a)[0].task.tags == ("food",)


GOOD, BAD = (chat("user", "Q", "assistant", text) for text in ("good", "bad"))
EARLIER = "\n\nHuman: Hi\n\nAssistant: Hello\n\nHuman: Q\n\nAssistant:"


@pytest.mark.parametrize(
    ("row", "earlier"),
    [
        ({"prompt": "Q", "chosen": "good", "rejected": "bad", "chosen_model": "m"}, []),
        ({"question": "Q", "response_chosen": "good", "response_rejected": "bad"}, []),
        ({"prompt": "Q", "chosen": GOOD, "rejected": BAD, "messages": GOOD, "score_chosen": 8}, []),
        ({"prompt": GOOD[:1], "chosen": GOOD[1:], "rejected": BAD[1:]}, []),
        ({"conversations": GOOD[:1], "chosen": GOOD[1], "rejected": BAD[1]}, []),
        ({"chosen": GOOD, "rejected": BAD}, []),
        ({"chosen": f"{EARLIER} good", "rejected": f"{EARLIER} bad"}, ["Hello"]),
        ({"prompt": EARLIER, "response": "good", "chosen": "good", "rejected": "bad"}, ["Hello"]),
    ],
)
def test_chosen_is_a_and_rejected_is_b(tmp_path, row, earlier):
    path = write(tmp_path / "a.jsonl", jsonl([row]))
    a, b = open_pair(path)
    (of_a,), (of_b,) = load_all(a), load_all(b)
    assert (answers(of_a.trace), answers(of_b.trace)) == ([*earlier, "good"], [*earlier, "bad"])
    assert (a.name, of_a.task.inputs.get("turns", [of_a.task.inputs["input"]])[-1]) == ("chosen", "Q")
    assert paired_answers(*open_pair(path, options=ReadOptions(b_value="chosen"))) == [("bad", "good")]


def test_promptfoos_older_results_have_variants_with_or_without_a_provider(tmp_path):
    a, b = open_pair(SAMPLES / "promptfoo-0.24.json")
    assert (a.variant_errors, b.variant_errors, len(a), len(b)) == (0, 2, 4, 4)
    long = "Answer the question below as well as you can, and mind your manners. "
    results = [
        {
            "prompt": {"raw": "Q", "display": long + end},
            "vars": {"q": "Q"},
            "response": {"output": end},
            "success": True,
        }
        for end in ("Briefly.", "Kindly.")
    ]
    path = write(tmp_path / "a.json", json.dumps({"version": 1, "results": results}))
    assert paired_answers(*open_pair(path)) == paired_answers(*open_pair(path, path)) == [("Briefly.", "Kindly.")]
