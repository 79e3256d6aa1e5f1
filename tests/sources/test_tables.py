"""What a row of answers becomes."""

import json

import pytest
from ag2.eval import TraceRef, TraceSource
from ag2.events import ModelRequest, ModelResponse, ToolCallEvent, ToolResultEvent, UsageEvent

from pairwise_workers.model.answers import answers, questions
from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import open_source
from tests.sources.files import answers_by_id, chat, delimited, jsonl, load_all, write


@pytest.fixture
def load(tmp_path):
    def load_row(row, form=jsonl, **options):
        (loaded,) = load_all(open_source(write(tmp_path / "a.dat", form([row])), **options))
        return loaded

    return load_row


def test_a_row_becomes_a_trace_and_a_task(load):
    task_id, trace, task = load(
        {"id": 0, "question": "2+2?", "response": "4", "expected": 4, "category": "math", "tags": "easy, short"}
        | {"latency_ms": 120.4, "usage": {"prompt_tokens": 7, "completion_tokens": 1}}
    )
    assert [type(event) for event in trace.events] == [ModelRequest, ModelResponse, UsageEvent]
    assert (answers(trace), trace.duration_ms, trace.tokens.total, trace.exception) == (["4"], 120, 8, None)
    assert (task_id, task.task_id, task.inputs, task.reference_outputs) == (
        "0",
        "0",
        {"input": "2+2?"},
        {"answer": "4"},
    )
    assert task.tags == ("math", "easy", "short")


async def test_a_source_is_an_ag2_trace_source_with_random_access(tmp_path):
    source = open_source(write(tmp_path / "v1.jsonl", jsonl({"id": n, "output": str(n) * 9999} for n in range(200))))
    refs = [ref async for ref in source.list()]
    assert isinstance(source, TraceSource) and source.name == "v1"
    assert [answers(await source.load(refs[n])) for n in (199, 0, 77)] == [[str(n) * 9999] for n in (199, 0, 77)]
    assert await source.task(refs[0]) is None
    with pytest.raises(InputError, match="has no trace"):
        await source.load(TraceRef("#200"))


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        (42, "42"),
        (False, "false"),
        ("", ""),
        ('{"kept": "as written"}', '{"kept": "as written"}'),
        ({"city": "Köln"}, '{"city": "Köln"}'),
        (["a", "b"], '["a", "b"]'),
        ({"answer": "x"}, "x"),
        ({"role": "assistant", "content": "x"}, "x"),
        ({"choices": [{"message": {"content": "x"}}]}, "x"),
        ({"candidates": [{"content": {"role": "model", "parts": [{"text": "x"}]}}]}, "x"),
        ([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "x"}], "x"),
        ({"output": [{"type": "reasoning"}, {"role": "assistant", "content": [{"text": "x"}]}]}, "x"),
    ],
)
def test_answers_of_any_shape_become_text(load, output, answer):
    assert answers(load({"id": 1, "output": output}).trace) == [answer]


@pytest.mark.parametrize("form", [jsonl, delimited])
def test_fields_are_named_by_path_also_inside_a_cell(load, form):
    nested = {"steps": [{"text": "draft"}, {"text": "final"}]}
    row = {"meta.key": 5, "Asked For": "q", "output": "no", "run": nested if form is jsonl else json.dumps(nested)}
    loaded = load(row, form, id_field="uid,meta.key", input_field="asked_for", output_field="run.steps[-1].text")
    assert (loaded.task_id, loaded.task.inputs, answers(loaded.trace)) == ("5", {"input": "q"}, ["final"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_field": "ouput"}, "no field 'ouput'.*Did you mean 'output'"),
        ({"id_feild": "id"}, "did you mean 'id_field'"),
        ({"format": "xml"}, "'xml' is unknown"),
        ({"pair_by": "luck"}, "pair_by: .*'position'"),
    ],
)
def test_a_wrong_option_is_named(load, options, message):
    with pytest.raises(InputError, match=message):
        load({"id": 1, "output": "x"}, **options)


def test_the_format_can_be_forced(tmp_path):
    path = write(tmp_path / "a.txt", '{"x"},id,output\n,1,a\n')
    assert answers_by_id(open_source(path, format="CSV")) == {"1": "a"}


def test_an_error_is_a_variant_error_and_not_an_answer(load):
    trace = load({"id": 1, "output": None, "error": {"message": "timed out"}}).trace
    assert (answers(trace), str(trace.exception)) == ([], "timed out")


@pytest.mark.parametrize("nothing", ["", "False", "None", "NaN", "0"])
def test_a_table_spells_no_error_in_many_ways(load, nothing):
    assert load({"id": 1, "output": "x", "error": nothing}, delimited).trace.exception is None


@pytest.mark.parametrize(
    ("cell", "separator", "duration"), [("1,200", ",", 1200), ("35 ms", ",", 35), ("12,7", ";", 13), ("1.200", ";", 0)]
)
def test_durations_are_read_as_spreadsheets_write_them_unless_ambiguous(load, cell, separator, duration):
    row = {"id": 1, "output": "x", "latency_ms": cell}
    assert load(row, lambda rows: delimited(rows, separator)).trace.duration_ms == duration


OPENAI_TOOLS = [
    {
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}],
    },
    {"role": "tool", "tool_call_id": "c", "content": "cold"},
]
ANTHROPIC_TOOLS = [
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "Oslo"}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "cold"}]},
]


@pytest.mark.parametrize("tools", [OPENAI_TOOLS, ANTHROPIC_TOOLS])
def test_tool_calls_in_messages_become_events(load, tools):
    _, trace, task = load({"id": 1, "messages": [*chat("user", "Oslo?"), *tools, *chat("assistant", "Cold.")]})
    assert [type(event) for event in trace.events] == [ModelRequest, ToolCallEvent, ToolResultEvent, ModelResponse]
    call, result = trace.events[1:3]
    assert (call.name, call.serialized_arguments, result.parent_id) == ("weather", {"city": "Oslo"}, "c")
    assert (result.result.parts[0].content, answers(trace), questions(task)) == ("cold", ["Cold."], ["Oslo?"])


def test_a_call_with_no_text_is_shown_as_the_answer(load):
    trace = load({"id": 1, "messages": [*chat("user", "Oslo?"), OPENAI_TOOLS[0]]}).trace
    assert answers(trace) == ['weather({"city": "Oslo"})']


def test_a_conversation_keeps_its_system_message_and_one_answer_for_each_turn(load):
    messages = chat("system", "Be brief.", "assistant", "Hi!", "user", "One", "assistant", "Hm", "assistant", "1")
    _, trace, task = load({"id": 1, "messages": messages + chat("user", "Two", "assistant", "2")})
    assert questions(task) == ["System: Be brief.\n\nUser: One", "Two"]
    assert answers(trace) == ["1", "2"]


def test_a_conversation_that_ends_in_a_question_has_no_answer(load):
    with pytest.raises(InputError, match="no answer and no error"):
        load({"id": 1, "messages": chat("user", "One", "assistant", "1", "user", "Two")})


def test_a_reply_in_the_messages_and_another_in_a_column_is_ambiguous(load):
    row = {"id": 1, "messages": chat("user", "2+2?", "assistant", "5"), "answer": "4"}
    with pytest.raises(InputError, match="One may be the reference"):
        load(row)
    assert answers(load(row, output_field="messages").trace) == ["5"]
    assert answers(load(row, output_field="answer").trace) == ["4"]


def test_alpacas_instruction_and_input_are_one_question(load):
    task = load({"instruction": "Translate.", "input": "Hallo", "output": "Hello"}).task
    assert task.inputs == {"input": "Translate.\n\nHallo"}


def test_mt_benchs_error_marker_is_a_variant_error(load):
    trace = load({"question_id": 1, "choices": [{"turns": ["fine", "$ERROR$"]}]}).trace
    assert "turn 2" in str(trace.exception)
