import pytest
from ag2.eval import Suite, Task

from pairwise_workers.model.errors import InputError, MissingFileError
from pairwise_workers.sources import ReadOptions, load_suite
from tests.sources.files import chat, delimited, grid, jsonl, workbook, write

AG2_TASKS = [
    *({"inputs": {"input": f"q{n}"}} for n in range(25)),
    {"task_id": "1.0", "inputs": {"input": "q", "extra": [1]}, "reference_outputs": {"city": "Paris"}, "tags": "a, b"},
    {"task_id": "", "inputs": {}, "tags": ["x", "y"], "metadata": {"level": 2}, "reference_outputs": None},
]


def test_ag2s_own_suites_give_the_tasks_that_ag2_gives(tmp_path):
    path = write(tmp_path / "tasks.jsonl", jsonl(AG2_TASKS).replace("\n", "\n\n"))
    theirs = Suite.from_jsonl(path)
    for given in (path, str(path), theirs):
        ours = load_suite(given)
        assert (ours.tasks, ours.name, ours.source) == (theirs.tasks, theirs.name, theirs.source)
    assert load_suite(AG2_TASKS).tasks == theirs.tasks


def test_ids_become_text_and_zero_is_an_id():
    assert [task.task_id for task in load_suite([{"task_id": n, "inputs": {}} for n in (5, 0, 2.0)])] == ["5", "0", "2"]
    assert load_suite(Suite([Task(inputs={}, task_id=0)])).tasks[0].task_id == "0"


@pytest.mark.parametrize("form", [list, jsonl, delimited, lambda rows: workbook(S=grid(rows))])
def test_flat_rows_have_references_and_tags(tmp_path, form):
    rows = [{"ID": 1.0, "Question": "Sodium?", "Answer": "NA", "Category": "chemistry", "Tags": "easy; short"}]
    (task,) = load_suite(rows if form is list else write(tmp_path / "suite.dat", form(rows)))
    tags = ("chemistry", "easy", "short")
    assert task == Task(task_id="1", inputs={"input": "Sodium?"}, reference_outputs={"answer": "NA"}, tags=tags)


@pytest.mark.parametrize("text", ["My questions\nprompt\nOne; two?\nThree?\n", ",prompt\n5,One; two?\n6,Three?\n"])
def test_a_column_of_questions_is_numbered(tmp_path, text):
    suite = load_suite(write(tmp_path / "suite.csv", text))
    assert {task.task_id: task.inputs["input"] for task in suite} == {"task-0000": "One; two?", "task-0001": "Three?"}


def test_messages_keep_their_history_and_a_last_reply_is_the_reference():
    (task,) = load_suite([{"messages": chat("user", "One", "assistant", "1", "user", "Two", "assistant", "2")}])
    assert (task.inputs, task.reference_outputs) == (
        {
            "input": "User: One\n\nAssistant: 1\n\nUser: Two",
            "messages": [
                {"role": role, "content": text} for role, text in (("user", "One"), ("assistant", "1"), ("user", "Two"))
            ],
        },
        {"answer": "2"},
    )


def test_with_a_reference_for_each_turn_only_the_last_is_that_of_the_final_answer():
    (task,) = load_suite([{"turns": ["1+1?", "Doubled?"], "reference": ["2", "4"]}])
    assert task.reference_outputs == {"answer": "4", "turns": ["2", "4"]}


def test_a_task_may_have_no_input():
    assert load_suite([{"id": 1, "reference": "x"}]).tasks[0].inputs == {}


def test_a_repeated_id_is_refused_with_both_places(tmp_path):
    path = write(tmp_path / "suite.jsonl", jsonl([{"id": 1, "input": "a"}, {"id": "1", "input": "b"}]))
    with pytest.raises(InputError, match=r"line 2: the id '1' is also that of .*line 1"):
        load_suite(path)


def test_a_skipped_task_is_listed_and_keeps_its_number(tmp_path):
    path = write(tmp_path / "suite.jsonl", '{"input": "a"}\n{"inp\n{"input": "c"}\n')
    with pytest.raises(InputError, match="line 2"):
        load_suite(path)
    suite = load_suite(path, ReadOptions(skip_bad_records=True))
    assert ([task.task_id for task in suite], len(suite.skipped)) == (["task-0000", "task-0002"], 1)


def test_the_suite_may_have_its_own_field_names():
    rows = [{"no": 1, "ask": "q"}]
    with pytest.raises(InputError, match="--suite-input-field"):
        load_suite(rows)
    (task,) = load_suite(rows, ReadOptions(id_field="no", input_field="of_the_answers", suite_input_field="ask"))
    assert (task.task_id, task.inputs) == ("1", {"input": "q"})


@pytest.mark.parametrize(
    "text", ["Hi", "What is 1/2?", "TCP/IP", "Explain the layout of package.json", "x" * 5000, "a\0b"]
)
def test_any_other_string_is_one_prompt(text):
    assert load_suite(text).tasks == (Task(task_id="task-0000", inputs={"input": text}),)


@pytest.mark.parametrize("text", ["suite.jsonl", "My Tasks.CSV", "data/suite.jsnol", "./suite", "/no/such", "sets/"])
def test_a_string_that_looks_like_a_missing_file_is_an_error(text):
    with pytest.raises(MissingFileError):
        load_suite(text)


@pytest.mark.parametrize(
    "suite", ["", 5, {"input": "q"}, [5], [{"inputs": {}, "metadata": 5}], [{"inputs": {}, "reference_outputs": "x"}]]
)
def test_anything_else_is_refused(suite):
    with pytest.raises(InputError, match="The suite"):
        load_suite(suite)
