"""Public files, unchanged, against their known content."""

import json

import pytest
from ag2.events import ToolCallEvent

from pairwise_workers.model.answers import answers, final_answer
from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import load_suite, open_pair, open_source
from tests.sources.files import DATA, answers_by_id, load_all, needs_data, paired_answers

pytestmark = needs_data


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def expected(folder):
    known = json.loads((DATA / "traces" / "EXPECTED.json").read_bytes())
    found = {DATA / "traces" / name: records for name, records in known.items() if name.startswith(folder)}
    assert found
    return found.items()


def test_arena_hard():
    paths = sorted((DATA / "arena_hard" / "model_answer").iterdir())
    a, b = open_pair(*paths)
    assert (len(paired_answers(a, b)), a.name, b.name, a.skipped) == (500, "gpt-3.5-turbo-0125", "gpt-4-0314", [])
    assert [note.split(": ", 1)[1].split(".")[0] for note in a.notes] == ["not used: 'ans_id', 'tstamp'"]
    assert answers_by_id(b) == {row["uid"]: row["messages"][-1]["content"]["answer"] for row in lines(paths[1])}
    suite = load_suite(DATA / "arena_hard" / "question.jsonl")
    assert {task.task_id: task.inputs for task in suite} == {one.task_id: one.task.inputs for one in load_all(a)}


def test_mt_bench_has_both_turns():
    suite = load_suite(DATA / "mt_bench" / "question.jsonl")
    assert (len(suite), len({task.tags for task in suite})) == (80, 8)
    assert [task.inputs["turns"] for task in suite] == [row["turns"] for row in lines(DATA / "mt_bench/question.jsonl")]
    for path in (DATA / "mt_bench" / "model_answer").iterdir():
        read = {loaded.task_id: answers(loaded.trace) for loaded in load_all(open_source(path))}
        assert read == {str(row["question_id"]): row["choices"][0]["turns"] for row in lines(path)}
        assert read.keys() == {task.task_id for task in suite}


def test_llmbar_holds_both_variants():
    path = DATA / "llmbar" / "Natural" / "dataset.json"
    assert paired_answers(*open_pair(path)) == [(r["output_1"], r["output_2"]) for r in json.loads(path.read_bytes())]


@pytest.mark.parametrize("folder", ["genai_semconv", "openinference"])
def test_spans(folder):
    for path, (record,) in expected(folder):
        (loaded,) = load_all(open_source(path))
        assert final_answer(loaded.trace) == record["final_answer"]
        assert loaded.task.inputs["input"] and loaded.trace.tokens.total > 0


def test_genai_spans_have_their_tool_call_and_count_tokens_once():
    ((path, _),) = expected("genai_semconv")
    trace = load_all(open_source(path))[0].trace
    assert [call.name for call in trace.events_of(ToolCallEvent)] == ["get_weather"]
    assert (trace.tokens.input, trace.tokens.output) == (1251, 78)  # The totals on the agent's own span.


def test_spans_of_no_agent_are_reported():
    ((path, (record,)),) = expected("otlp")
    with pytest.raises(InputError, match=f"{record['trace_id']}: it has no readable answer"):
        open_source(path)


def test_inspect_logs():
    for path, records in expected("inspect"):
        assert answers_by_id(open_source(path)) == {str(r["id"]): r["final_answer"] for r in records}


def test_openai_batch_output_and_its_requests_as_the_suite():
    for path, records in expected("openai_batch"):
        read = [
            (one.task_id, final_answer(one.trace), bool(one.trace.exception)) for one in load_all(open_source(path))
        ]
        assert read == [(r["custom_id"], r["final_answer"], bool(r["error"])) for r in records]
    first = load_suite(DATA / "traces" / "openai_batch" / "groq_batch_input.jsonl").tasks[0]
    assert (first.task_id, first.inputs["input"].endswith("What is 2+2?")) == ("request-1", True)


def test_promptfoo_output():
    ((path, records),) = expected("promptfoo")
    for column, source in enumerate(open_pair(path)):
        assert answers_by_id(source) == {
            str(r["testIdx"]): r["final_answer"] for r in records if r["promptIdx"] == column
        }
