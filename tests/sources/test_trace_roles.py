"""In a trace, the question is what the user asked and the answer is what the user got."""

import json
from itertools import count

import pytest
from ag2.eval.sources import SpanData
from ag2.eval.sources.trace_source import save_trace

from pairwise_workers.comparators.free import FewerTokens
from pairwise_workers.model.answers import final_answer
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.images import answer_images, asked_images
from pairwise_workers.sources import open_source
from tests.sources.files import answers_by_id, chat, load_all, model_call, span, write

Q, A = "Capital of France?", "Paris"
IMAGE = "https://images.invalid/map.png"


def node(kind, *children, name="step", given=None, gave=None, **more):
    """An OpenInference span; or with no kind, one of the application's own."""
    values = {"openinference.span.kind": kind, "input.value": given, "output.value": gave}
    texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in values.items() if v is not None}
    return name, texts | more.pop("attributes", {}), children, more


def llm(asked, said, system=None, name="model"):
    messages = enumerate(chat("system", system, "user", asked)[system is None :])
    flat = {f"llm.input_messages.{n}.message.{key}": value for n, one in messages for key, value in one.items()}
    flat |= {"llm.output_messages.0.message.content": said, "llm.token_count.prompt": 10}
    return node("LLM", name=name, attributes=flat)


def genai(asked, said, agent="assistant"):
    return node(None, attributes=model_call(asked, said) | {"gen_ai.agent.name": agent})


def workflow(given, gave, *children):
    values = {"traceloop.entity.input": json.dumps(given), "traceloop.entity.output": json.dumps(gave)}
    return node(None, *children, attributes=values | {"traceloop.span.kind": "workflow"})


def spans_of(root, trace_id="t"):
    numbers = count()

    def walk(tree, parent):
        name, attributes, children, more = tree
        number = next(numbers)
        yield span(trace_id, f"s{number}", attributes, parent, number, name=name, **more)
        for child in children:
            yield from walk(child, f"s{number}")

    return list(walk(root, None))


@pytest.fixture
def opened(tmp_path):
    def open_trees(*roots):
        spans = [one for number, root in enumerate(roots) for one in spans_of(root, f"t{number}")]
        return open_source(write(tmp_path / "a.json", json.dumps(spans)))

    return open_trees


HUMAN, AI = ({"type": kind, "data": {"content": text}} for kind, text in (("human", Q), ("ai", A)))
GUARDED = node("AGENT", node("GUARDRAIL", llm(f"Safe? {Q}", "OK")), llm(Q, A), node("GUARDRAIL", llm(A, "SAFE")))
TRACES = {
    "guardrails": GUARDED,
    "an evaluator": node(None, llm(Q, A), node("EVALUATOR", node("AGENT", llm(A, "SAFE"), given=A, gave="SAFE"))),
    "smolagents": node(
        "AGENT",
        llm(f"Make a plan for: {Q}", "1. Think"),
        node("CHAIN", llm(f"New task:\n{Q}", "final_answer('Paris')"), given="ActionStep(step_number=1)", gave="Logs"),
        given={"task": Q, "stream": False, "images": None},
        gave=A,
    ),
    "a chain in a session": node(None, node("CHAIN", given=Q, gave=A)),
    "a crew's output": node("CHAIN", given={"inputs": {"topic": Q}}, gave={"raw": A, "pydantic": None}),
    "a graph's state": node(
        "CHAIN",
        llm(f"Route: {Q}", "geo"),
        llm(Q, A),
        llm("Name it", "France"),
        given={"messages": [HUMAN]},
        gave={"messages": [HUMAN, AI], "title": "France"},
    ),
    "a state with keys of its own": node("CHAIN", llm(Q, A), llm(A, "9"), given=Q, gave={"capital": A, "n": 1}),
    "google's adk": node(
        "CHAIN",
        given={"user_id": "u", "new_message": {"role": "user", "parts": [{"text": Q}]}},
        gave={"content": {"role": "model", "parts": [{"text": A}]}, "author": "x"},
    ),
    "printed objects": node("AGENT", llm(Q, A), given="Input(user='u')", gave="<generator object run at 0x7f>"),
    "json that was cut short": node("AGENT", llm(Q, A), given='{"query": "Capi', gave='{"response": "Par'),
    "an unnamed planner": node(None, llm(f"List the steps for: {Q}", "1."), llm(Q, A)),
    "a router's system message": node(None, llm(Q, "geo", "Choose a department."), llm(Q, A)),
    "a named planner": node(None, node("CHAIN", llm("x", "1."), name="Planner", given="Plan!"), llm(Q, A)),
    "a named title": node(None, llm(Q, A), node("CHAIN", llm(A, "France"), name="generateTitle", gave="France")),
    "an unnamed title": node(None, llm(Q, A), llm("Write a short title for this conversation.", "France")),
    "an agent whose calls are not recorded": node(None, node("AGENT", given=Q, gave=A), llm(A, "Fr", name="title")),
    "loading and saving": node(None, node("CHAIN", given="user-7"), llm(Q, A), node("CHAIN", given=A, gave="saved")),
    "a model within a tool": node("AGENT", llm(Q, A), node("TOOL", llm("Log this", "Logged"))),
    "genai's named agents": node(None, genai("Pick one", "geo", "router"), genai(Q, A), genai(A, "Fr", "title_agent")),
    "genai's agent span": node(
        None, genai("Plan", "1."), attributes=model_call(Q, A) | {"gen_ai.operation.name": "invoke_agent"}
    ),
    "genai's events": node(
        None,
        attributes={"gen_ai.operation.name": "chat"},
        events=[
            {"name": "gen_ai.user.message", "attributes": {"content": json.dumps([{"text": Q}])}},
            {"name": "gen_ai.choice", "attributes": {"message": json.dumps([{"text": A}])}},
        ],
    ),
    "openllmetry's decorator": workflow({"args": [Q], "kwargs": {}}, A, genai("Plan", "1."), genai(A, "SAFE")),
    "openllmetry's langchain": workflow(
        {"inputs": {"messages": [["user", Q]]}, "kwargs": {"name": "LangGraph"}},
        {"outputs": {"messages": [HUMAN, AI]}, "kwargs": {"tags": []}},
    ),
    "a model call with only its request and response": node(
        "LLM", given={"messages": chat("user", Q)}, gave={"choices": [{"message": {"content": A}}]}
    ),
}


@pytest.mark.parametrize("shape", TRACES)
def test_the_question_and_the_answer_are_the_users(opened, shape):
    ((_, trace, task),) = load_all(opened(TRACES[shape]))
    assert (task.inputs, final_answer(trace)) == ({"input": Q}, A)


def test_a_guardrails_tokens_are_the_variants_and_an_evaluators_are_not(opened):
    source = opened(GUARDED, TRACES["an evaluator"], node("EVALUATOR", llm(A, "GOOD")))
    assert [one.trace.tokens.input for one in load_all(source)] == [30, 10]
    assert ["guardrail's" in source.notes[0], "passed over" in source.notes[1]] == [True, True]


def test_an_answer_that_is_meant_to_be_json_stays_as_it_is(opened):
    reply = '{"answer":"Paris","sure":true}'
    (one,) = load_all(opened(node("AGENT", llm(Q, reply), given=Q, gave=json.loads(reply))))
    assert final_answer(one.trace) == reply
    by_tool = node("LLM", attributes={"llm.output_messages.0.message.role": "assistant"})
    results = ({"output.value": '{"city": "Paris", "n": 1}'}, {"final_result": reply})
    source = opened(*(node("AGENT", llm(Q, "Let me see."), by_tool, attributes=result) for result in results))
    assert [final_answer(one.trace) for one in load_all(source)] == [*results[0].values(), reply]


def test_a_deep_trace_is_walked_once(opened):
    tree = llm(Q, A)
    for _ in range(60):
        tree = node("CHAIN", node("CHAIN"), tree, gave={"n": 1, "m": 2})
    assert final_answer(load_all(opened(tree))[0].trace) == A


def test_a_helpers_reply_does_not_stand_in_for_a_missing_answer(opened):
    failed = {"status": {"code": 2, "message": "out of memory"}}
    helpers = node("GUARDRAIL", llm(Q, "SAFE")), llm(Q, "1. Think", name="planner")
    source = opened(node("AGENT", *helpers, **failed), node(None, node("AGENT", helpers[0], given=Q, **failed)))
    assert [(final_answer(t), str(t.exception)) for _, t, _ in load_all(source)] == [(None, "out of memory")] * 2
    with pytest.raises(InputError, match="no readable answer"):
        opened(node("AGENT", helpers[0], given=Q))


def test_arguments_that_reach_the_model_are_context(opened):
    given = {"question": "Summarise.", "report": "Sales fell.", "session": "s-1234"}
    source = opened(node("CHAIN", llm("Summarise. Sales fell.", A), given=given))
    assert source.index.record(0).context == {"report": "Sales fell."}


def test_images_are_found_in_the_model_call(opened):
    parts = {"0.message_content.text": Q, "1.message_content.type": "image", "1.message_content.image.image.url": IMAGE}
    flat = {f"llm.{way}_messages.0.message.contents.{k}": v for k, v in parts.items() for way in ("input", "output")}
    (one,) = load_all(opened(node("AGENT", node("LLM", attributes=flat), given=Q, gave=Q)))
    assert asked_images(one.trace) == answer_images(one.trace) == [[IMAGE]]


def test_older_names_and_cached_input_count_as_tokens(opened):
    usages = [{"prompt_tokens": 9010}, *({"input_tokens": n, "cache_read_input_tokens": 9000} for n in (10, 9010))]
    calls = (model_call(Q, A) | {f"gen_ai.usage.{key}": n for key, n in usage.items()} for usage in usages)
    assert [one.trace.tokens.input for one in load_all(opened(*(node(None, attributes=c) for c in calls)))] == [
        9010
    ] * 3


def test_fewer_tokens_counts_the_cached_input_of_a_trace_that_ag2_recorded(opened):
    usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.cache_read_input_tokens": 9000}
    call = model_call(Q, A) | usage | {"gen_ai.provider.name": "anthropic"}
    own = {"ag2.span.type": "llm", "gen_ai.output.messages": json.dumps(chat("assistant", A))}
    loaded = load_all(opened(node(None, attributes=call), node(None, attributes=call | own)))
    assert [FewerTokens().measure(one.trace, "A") for one in loaded] == [9010, 9010]


def test_another_frameworks_spans_in_an_ag2_folder_are_read_alike(tmp_path):
    spans = [
        SpanData(one["name"], one["span_id"], one["parent_span_id"], one["start_time"], 10**9, one["attributes"])
        for one in spans_of(GUARDED)
    ]
    save_trace(tmp_path, "t", spans, task_id="1")
    assert answers_by_id(open_source(tmp_path)) == {"1": A}
