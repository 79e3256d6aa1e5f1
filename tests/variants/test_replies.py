"""The many shapes of functions, of what they return, and of what endpoints reply."""

import functools
import json

import pytest
from openai.types.chat import ChatCompletionChunk

from pairwise_workers import InputError, function_variant, http_variant, run_pairwise, submit_suite
from pairwise_workers.llm.meter import metering
from pairwise_workers.model.answers import answers
from pairwise_workers.model.outcome import CaseFailed
from pairwise_workers.sources import load_suite
from pairwise_workers.submission.sides import side_of
from pairwise_workers.submission.tasks import tasks_to_ask
from tests.variants.test_forms import SHORT, pairs_of

FAILS = None


async def answer_of(function, suite=({"id": "t", "input": "Q", "context": "C", "model": "column"},)):
    """One task, with no run around it. A crash is returned, and a failure is `FAILS`."""
    variant = side_of(function, "It")
    [task], _ = tasks_to_ask(load_suite(suite), [variant])
    async with metering() as meter:
        try:
            trace = await variant.produce(task, None, meter)
        except CaseFailed:
            return FAILS
    return trace.exception or answers(trace)[0]


def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


def with_model(model, question):
    return f"{model} {question}"


class App:
    async def __call__(self, text):
        return f"called {text}"

    async def stream(self, text):
        return iter(["an ", text])


async def test_a_function_gets_each_value_where_it_expects_it():
    functions = {
        "decorated Q": logged(lambda text: f"decorated {text}"),
        "mine Q": functools.partial(with_model, model="mine"),
        "Q mine": functools.partial(lambda question, model: f"{question} {model}", model="mine"),
        "column Q": with_model,
        "t Q": lambda task_id, question: f"{task_id} {question}",
        "C Q": lambda context, question, /: f"{context} {question}",
        "1 Q": lambda messages, question: f"{len(messages)} {question}",
        "bare Q": function_variant(lambda *arguments, **named: f"bare {arguments[0]}"),
        "called Q": App(),
        "an Q": App().stream,
    }
    assert [await answer_of(function) for function in functions.values()] == list(functions)
    with pytest.raises(InputError, match="asks for 'history'.*call the parameter `messages`"):
        await answer_of(lambda question, history: "")


def chunk(text):
    choices = [{"index": 0, "delta": {"content": text}}] if text != "" else []
    return ChatCompletionChunk(id="1", object="chat.completion.chunk", created=0, model="m", choices=choices)


async def test_streams_and_envelopes_are_read_for_their_answer():
    cases = [
        (iter(["4", "2", None]), "42"),
        (map(chunk, ["4", "2", None, ""]), "42"),
        (({"type": "AIMessageChunk", "content": text} for text in "42"), "42"),
        (iter([{"step": 1}, {"step": 2}]), FAILS),
        ({"code": 0, "message": "All went well.", "data": {"answer": "42"}}, "42"),
        ({"message": "success", "data": {"content": "42"}}, "42"),
        ({"message": "OK", "data": "42"}, "42"),
        ({"message": "ok", "result": "42"}, "42"),
        ({"result": "success", "message": "42"}, "42"),
        ({"message": "OK", "data": []}, "OK"),
        ({"message": "42", "error": None, "status": "ok"}, "42"),
        ([{"generated_text": "42"}], "42"),
        ({"answer": None, "sources": []}, FAILS),
        ({"status": "failed", "ticket": 7}, '{"status": "failed", "ticket": 7}'),
    ]
    assert [await answer_of(lambda question, value=value: value) for value, _ in cases] == [text for _, text in cases]
    for sign in ({"error": "Internal"}, {"error": True}, {"success": False}, {"status": "error"}):
        crash = await answer_of(lambda question, sign=sign: sign | {"message": "The index is down."})
        assert repr(crash) == "RuntimeError('The index is down.')"


async def test_what_an_endpoint_calls_its_reply_is_checked(fleet, service, tmp_path):
    cases = {
        "flask": ((200, "1 < 2", {"Content-Type": "text/html; charset=utf-8"}), "1 < 2"),
        "latin": ((200, "Café".encode("latin-1"), {"Content-Type": "text/plain; charset=ISO-8859-1"}), "Café"),
        "marked": ((200, '\ufeff{"answer": "Ok"}', {"Content-Type": "application/json"}), "Ok"),
        "queued": ((202, {"job": 7}), FAILS),
        "binary": ((200, b"\x89PNG\0\0", {"Content-Type": "application/octet-stream"}), FAILS),
        "excuse": ({"success": False, "message": "Try later."}, FAILS),
        "deep": ((200, "[" * 100_000, {"Content-Type": "application/json"}), FAILS),
        "huge": ((200, "", {"Content-Length": 2**40}), FAILS),
    }
    service.script = lambda body: cases[body["input"]][0]
    result = await run_pairwise(
        list(cases),
        variant_a=SHORT,
        variant_b=service.url,
        comparators=["shorter"],
        store_dir=tmp_path,
        settings=fleet.settings,
    )
    assert [pair.b and answers(pair.b)[0] for pair in pairs_of(result)] == [text for _, text in cases.values()]
    assert {failure.kind for failure in result.failures} == {"provider_error"}


async def test_each_sample_is_a_conversation_of_its_own_and_a_429_repeats_one_turn(fleet, service):
    refusals = [(429, "slow down", {"Retry-After": "0"})]
    service.script = lambda body: refusals.pop() if body["q"] == "Two?" and refusals else "Ok"
    variant = http_variant(service.url, body={"q": "{input}", "session": "s-{conversation_id}"})
    result = await run_pairwise(
        [{"turns": ["One?", "Two?"]}],
        variant_a=SHORT,
        variant_b=variant,
        comparators=["shorter"],
        repeats=2,
        settings=fleet.settings,
    )
    sessions = {body["session"] for body in service.bodies}
    asked = sorted([body["q"] for body in service.bodies if body["session"] == session] for session in sessions)
    assert asked == [["One?", "Two?"], ["One?", "Two?", "Two?"]] and result.tally("shorter") == (0, 2, 0)


async def test_no_secret_of_an_endpoint_travels_or_is_stored(fleet, service, tmp_path):
    sides = {"variant_a": SHORT, "comparators": ["shorter"], "store_dir": tmp_path, "settings": fleet.settings}
    for settings in ({"body": {"q": "{input}", "auth": {"apiKey": "hush"}}}, {"headers": {"X-AccessToken": "hush"}}):
        with pytest.raises(InputError, match="hold a secret"):
            await submit_suite(["Hi"], variant_b=http_variant(service.url, **settings), **sides)
    service.script = lambda body: "Your code is hush-hush/1=="
    result = await run_pairwise(["Hi"], variant_b=f"{service.url}?v=2&code=hush-hush%2F1%3D%3D&key=hush", **sides)
    assert result.facts.inputs.provenance.variants["b"].url == f"{service.url}?v=2&code=***&key=***"
    assert "hush" not in json.dumps([answers(pairs_of(result)[0].b), (tmp_path / f"{result.run_id}.json").read_text()])
