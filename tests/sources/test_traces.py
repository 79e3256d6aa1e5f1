"""AG2's trace folders, and OpenTelemetry spans."""

import asyncio
import base64
import json

import pytest
from ag2 import Agent
from ag2.eval import DirectoryTraceSource, Suite, run_agent
from ag2.eval.sources import SpanData
from ag2.eval.sources.trace_source import save_trace
from ag2.testing import TestConfig
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from pairwise_workers.model.answers import final_answer
from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import open_source
from tests.sources.files import answers_by_id, chat, jsonl, load_all, model_call, otlp, span, write

TASK = "ag2.eval.task_id"


def save(folder, name, task_id, answer):
    call = {
        "ag2.span.type": "llm",
        "gen_ai.input.messages": json.dumps(chat("user", f"Question {task_id}")),
        "gen_ai.output.messages": json.dumps(chat("assistant", answer)),
        "gen_ai.usage.input_tokens": 3,
    }
    tool = {"ag2.span.type": "tool", "gen_ai.tool.name": "search", "gen_ai.tool.call.id": "c"}
    spans = [
        SpanData("agent", "1", None, 0, 9_000_000, {"ag2.span.type": "agent"}),
        SpanData("tool", "2", "1", 1, 2, tool),
        SpanData("chat", "3", "1", 3, 4, call),
    ]
    return save_trace(folder, name, spans, task_id=task_id)


async def test_a_trace_folder_gives_the_traces_that_ag2_gives_and_their_questions(tmp_path):
    for number in range(3):
        save(tmp_path, f"trace-{number}", number, f"Answer {number}")
    ours, theirs = open_source(tmp_path), DirectoryTraceSource(tmp_path)
    refs = [ref async for ref in ours.list()]
    assert [(ref.trace_id, ref.task_id) for ref in refs] == [(f"trace-{n}", str(n)) for n in range(3)]
    for ref in refs:
        trace, expected = await ours.load(ref), await theirs.load(ref)
        assert (trace.events, trace.duration_ms, trace.exception) == (expected.events, 9, None)
        assert (await ours.task(ref)).inputs == {"input": f"Question {ref.task_id}"}
    assert ours.notes == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: text.replace('"start_ns": 0', '"start_ns": "x"'),
        lambda text: text.replace("ag2.span", "x"),
    ],
    ids=["cut short", "bad span", "no known span"],
)
async def test_an_unloadable_trace_with_a_known_id_fails_only_itself(tmp_path, damage):
    broken = save(tmp_path, "a", "1", "lost")
    save(tmp_path, "b", "2", "fine")
    broken.write_text(damage(broken.read_text()))
    source = open_source(tmp_path)
    first, second = [ref async for ref in source.list()]
    assert (first.task_id, final_answer(await source.load(second))) == ("1", "fine")
    assert "'a.json'" in source.notes[0]
    with pytest.raises(InputError, match=r"a\.json"):
        await source.load(first)


def test_a_trace_with_no_readable_id_is_a_bad_record(tmp_path):
    save(tmp_path, "b", "2", "fine")
    write(tmp_path / "a.json", "")
    with pytest.raises(InputError, match=r"a\.json: not valid JSON"):
        open_source(tmp_path)
    assert answers_by_id(open_source(tmp_path, skip_bad_records=True)) == {"2": "fine"}


def test_the_spans_of_a_real_ag2_run_are_read_as_the_sdk_prints_them(tmp_path):
    exporter = InMemorySpanExporter()
    suite = Suite.from_list([{"task_id": name, "inputs": {"input": f"Capital of {name}?"}} for name in ("fr", "it")])
    agent = Agent("geo", config=TestConfig("Paris"))
    asyncio.run(
        run_agent(suite, agent=agent, scorers=[], store_dir=tmp_path, span_processors=[SimpleSpanProcessor(exporter)])
    )
    path = write(tmp_path / "spans.log", "\n".join(span.to_json() for span in exporter.get_finished_spans()))
    found = {
        loaded.task_id: (loaded.task.inputs["input"], final_answer(loaded.trace))
        for loaded in load_all(open_source(path))
    }
    assert found == {"fr": ("Capital of fr?", "Paris"), "it": ("Capital of it?", "Paris")}


def test_a_trace_may_span_lines_and_spell_its_ids_in_hex_or_base64(tmp_path):
    raw = bytes(range(16))
    root = otlp(span(raw.hex().upper(), "aa" * 8, {TASK: 0}))
    first = otlp(span(raw.hex(), "bb" * 8, model_call("q", "draft") | {"gen_ai.usage.input_tokens": 5}, "aa" * 8, 1))
    other = otlp(span("ff" * 16, "cc" * 8, model_call("q", "other") | {TASK: "x"}))
    last = otlp(span(base64.b64encode(raw).decode(), "dd" * 8, model_call("q", "final"), "aa" * 8, 2))
    source = open_source(write(tmp_path / "a.jsonl", jsonl([last, other, first, first, root])))
    assert answers_by_id(source) == {"0": "final", "x": "other"}
    assert load_all(source)[0].trace.tokens.input == 5


def test_the_id_may_be_any_attribute_even_of_the_resource(tmp_path):
    path = write(tmp_path / "a.json", json.dumps(otlp(span("t", "s", model_call("q", "a")), resource={"case.no": 7})))
    assert answers_by_id(open_source(path, id_field="case.no")) == {"7": "a"}
    with pytest.raises(InputError, match=r"no span has the attribute 'case\.nr'"):
        open_source(path, id_field="case.nr")


def test_tasks_that_share_one_trace_are_told_apart(tmp_path):
    spans = [span("t", "run", {})]
    for task in "xy":
        spans += [span("t", task, {TASK: task}, "run"), span("t", f"{task}-call", model_call("q", task * 2), task)]
    assert answers_by_id(open_source(write(tmp_path / "a.json", json.dumps(spans)))) == {"x": "xx", "y": "yy"}


@pytest.mark.parametrize(
    "attributes",
    [{}, {"gen_ai.operation.name": "chat"}, model_call("q", "a") | {"gen_ai.output.messages": '[{"role": "assi'}],
    ids=["no model call", "content not recorded", "content cut off"],
)
def test_a_trace_with_no_readable_answer_is_reported(tmp_path, attributes):
    spans = [span("t1", "s", model_call("q", "a") | {TASK: 1}), span("t2", "s", attributes | {TASK: 2})]
    path = write(tmp_path / "a.jsonl", jsonl(spans))
    with pytest.raises(InputError, match="line 2, trace t2: it has no readable answer"):
        open_source(path)
    assert answers_by_id(open_source(path, skip_bad_records=True)) == {"1": "a"}


def test_a_failed_root_span_is_a_variant_error(tmp_path):
    failed = otlp(span("t", "s", {TASK: 1}, status={"code": 2, "message": "out of memory"}))
    (loaded,) = load_all(open_source(write(tmp_path / "a.json", json.dumps(failed))))
    assert str(loaded.trace.exception) == "out of memory"


def test_a_root_output_that_is_not_the_last_reply_is_the_answer_and_is_pointed_out(tmp_path):
    root = {TASK: 1, "openinference.span.kind": "AGENT", "input.value": "Capital?", "output.value": "Paris"}
    path = write(tmp_path / "a.jsonl", jsonl([span("t", "r", root), span("t", "c", model_call("Safe?", "safe"), "r")]))
    assert "--output-field output.value" in open_source(path).notes[0]
    (loaded,) = load_all(open_source(path))
    assert (loaded.task.inputs, final_answer(loaded.trace)) == ({"input": "Capital?"}, "Paris")
    assert answers_by_id(open_source(path, output_field="input.value")) == {"1": "Capital?"}
