"""Lists and objects inside a cell: when they are read as such, and when they are the answer."""

import json
import subprocess
import sys
from decimal import Decimal

import pytest
from hypothesis import given, settings, strategies as st

from pairwise_workers import ExactMatch
from pairwise_workers.model.answers import answers, questions
from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import ReadOptions, limits, load_suite, open_pair, open_source
from pairwise_workers.sources.values import unpacked
from tests.sources.files import chat, delimited, grid, jsonl, load_all, parquet, workbook, write


def printed(rows, show):
    return [{key: show(v) if isinstance(v, list | dict) else v for key, v in row.items()} for row in rows]


def like_numpy(value):
    return "[" + "\n ".join(map(repr, value)) + "]" if isinstance(value, list) else repr(value)


FORMS = {
    "nested": jsonl,
    "JSON in CSV": lambda rows: delimited(printed(rows, json.dumps)),
    "JSON in JSON": lambda rows: jsonl(printed(rows, json.dumps)),
    "JSON in Parquet": lambda rows: parquet(printed(rows, json.dumps)),
    "Python in a workbook": lambda rows: workbook(results=grid(printed(rows, repr))),
    "numpy in CSV": lambda rows: delimited(printed(rows, like_numpy)),
}
in_any_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
as_cells = FORMS["JSON in CSV"]


@pytest.fixture
def save(tmp_path):
    return lambda rows, form=as_cells, name="a.dat": write(tmp_path / name, form(rows))


def winners(a, b, suite=None):
    references = {task.task_id: task.reference_outputs for task in suite or ()}
    found = []
    for left, right in zip(load_all(a), load_all(b), strict=True):
        reference = references.get(left.task_id) or left.task.reference_outputs
        found.append(ExactMatch().decide(left.trace, right.trace, reference).winner)
    return found


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("['42' 'forty two']", ["42", "forty two"]),
        ("[1.  2.5 nan]", [1.0, 2.5, None]),
        ("{'text': array(['a', 'b'], dtype=object), 'n': np.int64(3)}", {"text": ["a", "b"], "n": 3}),
        ("{'a', 'b'}", ["a", "b"]),
        ("('a',)", ["a"]),
        ("array(['a'], dtype='<U1')", ["a"]),
        ("[('Hi', \"It's me\")]", [["Hi", "It's me"]]),
        ("[HumanMessage(content='Hi', id=None)]", [{"role": "human", "content": "Hi", "id": None}]),
        ("content='Hi' additional_kwargs={}", {"role": "assistant", "content": "Hi", "additional_kwargs": {}}),
    ],
)
def test_what_python_and_numpy_print_is_read(text, value):
    assert unpacked(text) == value


@pytest.mark.parametrize(
    "text",
    ["[citation needed]", "[1-2]", "{1, 2}", "[1] Smith", "['a' ... 'z']", "[open('x')]", "content='x'", "[" * 9999],
)
def test_other_text_in_brackets_stays_text(text):
    assert unpacked(text) == text


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(
    st.lists(
        st.recursive(
            st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
            lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
            max_leaves=6,
        ),
        max_size=3,
    )
)
def test_any_plain_data_survives_being_printed(value):
    assert unpacked(repr(value)) == unpacked(like_numpy(value)) == value


@in_any_form
@pytest.mark.parametrize(
    "row",
    [
        {"inputs": {"question": "Why?"}, "outputs": {"verdict": "So."}, "reference_outputs": {"answer": "Thus."}},
        {"input": chat("user", "Why?"), "output": chat("assistant", "So."), "expected": chat("ai", "Thus.")[0]},
        {"input": {"messages": chat("user", "Why?")}, "output": [{"generated_text": "So."}], "gold": "Thus."},
        {"query": "Why?", "output": {"query": "Why?", "result": "So."}, "target": "Thus."},
        {"prompt": "Why?", "response": {"choices": [{"message": {"content": "So."}}]}, "ideal": "Thus."},
        {"messages": chat("user", "Why?", "assistant", "So."), "reference": "Thus."},
        {"prompt": ["Why?"], "response": ["So."], "reference": "Thus."},
        {"prompt": ["Why?"], "response": "So.", "reference": "Thus."},
    ],
    ids=["objects", "messages", "pipeline", "chain", "response", "conversation", "turns", "one turn"],
)
def test_a_column_of_structure_is_read_as_that(save, form, row):
    ((_, trace, task),) = load_all(open_source(save([{"id": 1, **row}], form)))
    assert (questions(task), answers(trace), task.reference_outputs) == (["Why?"], ["So."], {"answer": "Thus."})


@in_any_form
@pytest.mark.parametrize("reference", [["x", "42"], [42], {"output": "42"}, {"text": ["42"], "answer_start": [0]}])
def test_references_may_be_listed_or_wrapped(save, form, reference):
    path = save([{"question": "6 * 7?", "ground_truth": reference, "output_a": "48", "output_b": "42"}], form)
    assert winners(*open_pair(path)) == ["b"]


def test_a_passage_beside_the_question_or_the_answer_is_context(save):
    row = {"inputs": {"question": "Why?", "context": "Ice."}, "outputs": {"answer": "So.", "retrieved": ["Snow."]}}
    source = open_source(save([row]))
    record = source.index.record(0)
    assert (record.questions, record.context) == (["Why?"], {"retrieved": ["Snow."], "context": "Ice."})
    assert not any("not used" in note for note in source.notes)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('{"city":"Oslo"}', '{"city":"Rome"}'),
        ('{"answer": "42", "sure": true}', '{"answer": "48", "sure": true}'),
        ('{"question": "2 + 2?", "answer": "4"}', '{"question": "3 + 1?", "answer": "4"}'),
        ('["a", "b"]', "a"),
        ("[1, 2, 3]", "1"),
    ],
)
@pytest.mark.parametrize("layout", ["one file", "two files", "suite"])
def test_an_answer_that_is_meant_to_be_json_stays_as_written_and_so_does_its_reference(save, right, wrong, layout):
    task, suite = {"id": 1, "question": "In JSON, please.", "expected": right}, None
    if layout == "one file":
        paths = [save([task | {"output_a": wrong, "output_b": right}]), None]
    else:
        own = {"id": 1} if layout == "suite" else task
        paths = [save([own | {"output": text}], name=f"{n}.csv") for n, text in enumerate((wrong, right))]
        suite = load_suite(save([task], name="suite.csv")) if layout == "suite" else None
    a, b = open_pair(*paths, suite=suite)
    assert (answers(load_all(b)[0].trace), winners(a, b, suite)) == ([right], ["b"])


def test_one_plain_answer_far_down_shows_that_the_models_wrote_the_json(save):
    rows = [
        {"id": n, "expected": {"answer": "42"}, "old": {"answer": "42"}, "new": {"answer": "42"}} for n in range(30)
    ]
    assert answers(load_all(open_pair(save(rows))[0])[0].trace) == ["42"]
    rows[-1]["new"] = "42"
    a, b = open_pair(save(rows))
    assert (answers(load_all(a)[0].trace), winners(a, b)) == (['{"answer": "42"}'], ["tie"] * 29 + ["a"])
    assert any("only some cells of 'new'" in note for note in b.notes)


def test_a_tools_wrappers_are_opened_despite_spaces_nulls_and_a_stray_text(save):
    cells = [' {"output": "1"} ', '{"output": "2", "error": null}', '{"output": "3"}', "Timed out", "None"]
    rows = [{"id": n, "outputs": cell, "error": "crash" * (n == 4)} for n, cell in enumerate(cells)]
    found = [answers(loaded.trace) for loaded in load_all(open_source(save(rows)))]
    assert found == [["1"], ["2"], ["3"], ["Timed out"], []]


def test_messages_in_one_answer_among_plain_ones_are_that_answer(save):
    example = json.dumps(chat("assistant", "Hi"))
    rows = [{"id": n, "output": text} for n, text in enumerate(["One.", example, "[Verse] Two."])]
    assert [answers(loaded.trace)[0] for loaded in load_all(open_source(save(rows)))] == [r["output"] for r in rows]


def test_a_conversation_that_a_spreadsheet_cut_is_a_broken_record(save):
    whole = json.dumps(chat("user", "Why?", "assistant", "So."))
    with pytest.raises(InputError, match="line 4: the JSON in 'output' is broken or cut short"):
        open_source(save([{"id": n, "output": text} for n, text in enumerate([whole, whole, whole[:-9]])]))


WHOLE = chat("user", "One?", "assistant", "1", "user", "Two?", "assistant", "2")


@pytest.mark.parametrize("form", [jsonl, as_cells, FORMS["numpy in CSV"]])
@pytest.mark.parametrize(
    ("whole", "short", "turn"),
    [
        (["1", "2"], ["1", None], 2),
        (["1", "2"], [None, "2"], 1),
        (["1", "2"], ["1"], 2),
        (["1", "2"], None, 1),
        (WHOLE, WHOLE[:3], 2),
        (WHOLE, WHOLE[:2], 2),
        (WHOLE, chat("user", "One?", "assistant", None, "user", "Two?", "assistant", "2"), 1),
        (WHOLE, None, 1),
    ],
)
def test_a_missing_turn_is_that_sides_error(save, form, whole, short, turn):
    asked = {} if whole is WHOLE else {"prompt": ["One?", "Two?"]}
    a, b = open_pair(save([{**asked, "response_a": own, "response_b": whole} for own in (whole, short)], form))
    (sound, failed), other = load_all(a), load_all(b)[1]
    assert (answers(sound.trace), answers(other.trace), b.variant_errors) == (["1", "2"], ["1", "2"], 0)
    assert ("".join(answers(failed.trace)), str(failed.trace.exception)) == ("", f"turn {turn} has no answer")
    assert questions(failed.task) == ["One?", "Two?"]


def test_lists_to_work_on_are_no_turns(save):
    (loaded,) = load_all(open_source(save([{"input": ["b", "a"], "output": ["a", "b"]}])))
    assert (questions(loaded.task), answers(loaded.trace)) == (['["b", "a"]'], ['["a", "b"]'])


@in_any_form
def test_a_suite_has_structure_in_its_cells_too(save, form):
    (task,) = load_suite(save([{"id": 1, "inputs": {"question": "Why?"}, "outputs": {"answer": "So."}}], form))
    assert (questions(task), task.reference_outputs) == (["Why?"], {"answer": "So."})
    (task,) = load_suite(save([{"id": 1, "prompt": ["One?", "Two?"], "answers": ["1", "2"]}], form))
    assert (questions(task), task.reference_outputs) == (["One?", "Two?"], {"answer": "2", "turns": ["1", "2"]})


@pytest.mark.parametrize("form", [delimited, lambda rows: workbook(results=grid(rows))])
@pytest.mark.parametrize("shown", ["#N/A", "#NAME?", "#DIV/0!"])
def test_a_spreadsheets_error_is_a_broken_record_only_where_it_is_used(save, form, shown):
    rows = [{"id": 1, "output": "#1", "score": shown, "error": "#N/A"}, {"id": 2, "output": shown}]
    with pytest.raises(InputError, match=r"(row|line) 3: .* holds the spreadsheet error #"):
        open_source(save(rows, form))
    source = open_source(save(rows, form), skip_bad_records=True)
    assert (len(source), source.variant_errors, len(source.skipped)) == (1, 0, 1)


def test_parquets_own_types_read_like_plain_json(tmp_path):
    arrow, table = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "id": arrow.array([Decimal("7.00"), Decimal("8.00")]),
        "input": [{"question": "One?"}, {"messages": chat("user", "Two?")}],
        "output": [{"answer": "1"}, {"text": "2"}],
        "expected": arrow.array([[("answer", "x")]] * 2, arrow.map_(arrow.string(), arrow.string())),
    }
    table.write_table(arrow.table(columns), tmp_path / "a.parquet")
    # The same ids, as pandas stores an index that counts up.
    remark = {"index_columns": [{"kind": "range", "name": "id", "start": 7, "stop": 9, "step": 1}]}
    table.write_table(arrow.table(columns, metadata={"pandas": json.dumps(remark)}).drop("id"), tmp_path / "b.parquet")
    for name in ("a.parquet", "b.parquet"):
        assert [
            (task_id, *questions(task), *answers(trace), task.reference_outputs)
            for task_id, trace, task in load_all(open_source(tmp_path / name))
        ] == [("7", "One?", "1", {"answer": "x"}), ("8", "Two?", "2", {"answer": "x"})]


@pytest.mark.parametrize("column", [list, lambda values: dict(enumerate(values))], ids=["lists", "pandas"])
def test_json_may_hold_a_table_column_by_column(save, column):
    source = open_source(save({"question": column(["One?", "Two?"]), "answer": column(["1", "2"])}, json.dumps))
    assert [(questions(task), answers(trace)) for _, trace, task in load_all(source)] == [
        (["One?"], ["1"]),
        (["Two?"], ["2"]),
    ]


def test_parquet_with_times_that_python_lacks_is_read_without_pandas(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    nanos = arrow.timestamp("ns")
    message = arrow.struct([("role", arrow.string()), ("content", arrow.string()), ("at", nanos)])
    columns = {
        "id": [1],
        "created": arrow.array([1], nanos),
        "took": arrow.array([1], arrow.duration("ns")),
        "never": arrow.array([2**62], arrow.timestamp("us", "Nowhere/Land")),
        "output": arrow.array([[{"role": "assistant", "content": "So.", "at": 1}]], arrow.list_(message)),
    }
    pytest.importorskip("pyarrow.parquet").write_table(arrow.table(columns), tmp_path / "a.parquet")
    write(tmp_path / "pandas.py", "raise ImportError")
    script = "from pairwise_workers.sources import *; print(open_source('a.parquet').index.record(0).steps)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.stdout == "[('answer', 'So.')]\n", done.stderr


@pytest.mark.parametrize("rest", ["", '\n{"id": 2, "output": "x"}\n'], ids=["document", "lines"])
def test_a_record_of_countless_objects_is_refused_but_brackets_in_a_text_are_not(tmp_path, monkeypatch, rest):
    monkeypatch.setattr(limits, "MAX_CONTAINERS", 1000)
    path = write(tmp_path / "a.jsonl", json.dumps({"id": 1, "output": [{}] * 1000}) + rest)
    with pytest.raises(InputError, match=r"line 1: the record holds more than the limit of .* lists and objects"):
        open_source(path)
    path = write(tmp_path / "a.jsonl", json.dumps({"id": 1, "output": '"{}' * 2000}) + rest)
    assert answers(load_all(open_source(path))[0].trace) == ['"{}' * 2000]


def test_mt_benchs_reference_answers_come_from_a_file_of_their_own(save):
    tasks = [{"question_id": n, "turns": ["One?", "Two?"], "reference": ["own 1", "own 2"]} for n in (1, 2)]
    given = [{"question_id": n, "model_id": "m", "choices": [{"index": 0, "turns": ["1", "2"]}]} for n in (2, 3)]
    path, options = save(tasks, jsonl), ReadOptions(reference_file=save(given, jsonl, "gpt-4.jsonl"))
    suite = load_suite(path, options)
    assert [task.reference_outputs["turns"] for task in suite] == [["own 1", "own 2"], ["1", "2"]]
    assert "1 of the suite's 2 tasks" in suite.notes[0] and "the suite lacks: '3'" in suite.notes[1]
    with pytest.raises(InputError, match="no reference for any task"):
        load_suite(path, ReadOptions(reference_file=save([{"id": 9, "answer": "x"}], name="other.csv")))
    with pytest.raises(InputError, match="Give a --suite as well"):
        open_pair(save([{"id": 1, "a": "x", "b": "y"}]), None, options)
