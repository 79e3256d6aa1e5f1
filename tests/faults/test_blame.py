"""A variant loses by its own crash, and never by a fault of its provider or its set-up."""

import asyncio
import json
import os
from contextlib import suppress

import httpx2
import openai
import pytest
from ag2 import Agent, Middleware
from ag2.config import OpenAIConfig
from ag2.events import ModelMessage, ModelResponse, ToolCallEvent
from ag2.middleware import BaseMiddleware
from ag2.testing import TestConfig
from ag2.tools import WebSearchTool

from pairwise_workers import RunOptions, evaluate_pairwise, open_source, run_pairwise
from tests.support.parts import part
from tests.support.provider import Error
from tests.support.samples import source, suite, trace, winners

NOWHERE = "unused://"  # These calls fail before they are sent.
UNSUPPORTED = "Unsupported parameter: 'temperature'"


def remote(url):
    return Agent("remote", config=OpenAIConfig("m", base_url=url, api_key="none", max_retries=0))


def using(tool):
    """An agent that calls the tool, and then answers whatever came of it."""
    script = TestConfig(ToolCallEvent("help", arguments='{"objective": "Help."}'), "Sorry.", raise_tool_errors=False)
    return Agent("user", config=script, tools=[tool])


def above(agent):
    return using(agent.as_tool(name="help", description="Helps."))


def running(work):
    async def help(objective: str) -> str:
        return str(await work())

    return using(help)


def crashing_in(work):
    class Before(BaseMiddleware):
        async def on_turn(self, call_next, event, context):
            await work()

    return Agent("crashing", config=TestConfig("Never."), middleware=[Middleware(Before)])


async def call_sdk(url):
    async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as client:
        await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])


async def call_http(url):
    async with httpx2.AsyncClient() as client:
        (await client.post(f"{url}/chat/completions", json={})).raise_for_status()


async def wrapped(url):
    try:
        await call_sdk(url)
    except openai.APIError:
        raise RuntimeError("The search failed.") from None


async def grouped(url):
    async with asyncio.TaskGroup() as group:
        group.create_task(wrapped(url))


async def lacking_sdk():
    import an_sdk_that_is_not_installed  # noqa: F401


async def lacking_variable():
    return os.environ["A_KEY_THAT_IS_NOT_SET"]


async def lacking_key():
    return await Agent("keyless", config=OpenAIConfig("m", base_url=NOWHERE)).ask("Hi")


async def buggy():
    return {}["key"]


CALLERS = {
    "the agent": remote,
    "a sub-agent": lambda url: above(remote(url)),
    "three agents down": lambda url: above(above(above(remote(url)))),
    "an agent in a tool": lambda url: running(lambda: remote(url).ask("Hi")),
    "below an agent in a tool": lambda url: running(lambda: above(remote(url)).ask("Hi")),
    "in the tool of an agent in a tool": lambda url: running(lambda: running(lambda: call_sdk(url)).ask("Hi")),
    "an SDK in a sub-agent's tool": lambda url: above(running(lambda: call_sdk(url))),
    "wrapped in a tool": lambda url: running(lambda: wrapped(url)),
    "grouped in a tool": lambda url: running(lambda: grouped(url)),
    "grouped in middleware": lambda url: crashing_in(lambda: grouped(url)),
    "plain HTTP in middleware": lambda url: crashing_in(lambda: call_http(url)),
}


@pytest.fixture
def against_terse(fleet):
    def run(agent):
        variants = {"variant_a": agent, "variant_b": part("terse")}
        options = RunOptions(max_attempts=2)
        return run_pairwise("Hi", **variants, comparators=["no-errors"], options=options, settings=fleet.settings)

    return run


@pytest.mark.parametrize(
    ("caller", "status", "kind", "calls"),
    [
        *((caller, 400, "provider_error", 1) for caller in CALLERS),
        ("the agent", 413, "provider_error", 1),
        ("the agent", 422, "provider_error", 1),
        ("three agents down", 503, "transient", 2),
        ("below an agent in a tool", 503, "transient", 2),
        ("grouped in a tool", 503, "transient", 2),
    ],
)
async def test_a_providers_error_at_any_depth_is_a_failure(against_terse, provider, caller, status, kind, calls):
    provider.script = lambda call: Error(status, UNSUPPORTED, headers={"Retry-After": "0"})
    result = await against_terse(CALLERS[caller](provider.url))
    assert (result.cases, [failure.kind for failure in result.failures], len(provider.calls)) == ((), [kind], calls)
    assert str(status) in result.failures[0].message and result.variant_errors == {"a": [], "b": []}
    if "middleware" not in caller:
        assert (result.failures[0].traceback is not None) == ("tool" in caller and "below" not in caller)


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (running(lacking_sdk), "an_sdk_that_is_not_installed"),
        (crashing_in(lacking_variable), "A_KEY_THAT_IS_NOT_SET"),
        (running(lacking_key), "OPENAI_API_KEY"),
        (Agent("odd", config=OpenAIConfig("m", base_url=NOWHERE, extra_body={"x": object()})), "TypeError"),
        (
            above(
                Agent("searching", config=OpenAIConfig("m", base_url=NOWHERE, api_key="none"), tools=[WebSearchTool()])
            ),
            "Unsupported tool",
        ),
        (above(Agent("modelless")), "No model config"),
    ],
)
async def test_a_fault_of_the_set_up_is_a_failure(against_terse, monkeypatch, agent, cause):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    result = await against_terse(agent)
    assert result.cases == () and result.failures[0].kind == "provider_error" and cause in result.failures[0].message


async def test_a_variants_own_crash_and_its_tools_own_trouble_still_count_against_it(against_terse, provider):
    provider.script = lambda call: Error(400)
    for agent in (crashing_in(buggy), running(buggy), running(lambda: call_http(provider.url))):
        assert [case.winner for case in (await against_terse(agent)).cases] == ["b"]


async def test_an_error_that_an_inner_tool_catches_is_no_failure_and_the_loop_is_left_as_it_was(
    against_terse, provider
):
    async def falling_back():
        with suppress(openai.APIError):
            await remote(provider.url).ask("Hi")

    provider.script = lambda call: Error(400)
    result = await against_terse(running(lambda: running(falling_back).ask("Hi")))
    assert [case.winner for case in result.cases] == ["tie"] and len(provider.calls) == 1
    assert asyncio.get_running_loop().get_task_factory() is None


async def test_a_side_whose_every_call_is_refused_stops_the_run_before_the_other_is_paid_for(fleet, provider):
    provider.script = lambda call: Error(400, UNSUPPORTED) if call.body["model"] == "old" else "Fine."
    variants = {
        f"variant_{side}": part("remote", url=provider.url, model=m) for side, m in [("a", "old"), ("b", "new")]
    }
    result = await run_pairwise(suite(300), **variants, comparators=["shorter"], concurrency=8, settings=fleet.settings)
    assert (result.status, result.cases) == ("failed", ()) and UNSUPPORTED in result.cause
    assert len(provider.answered) < 100


PROVIDERS_ERRORS = [
    "Error code: 429 - {'error': {'message': 'Slow down'}}",
    "Rate limit reached for gpt-4o",
    "HTTP 500",
    "503 Service Unavailable",
    "401 Client Error: for url: https://llm.example",
    "API error: 529",
    "429",
    "Incorrect API key provided",
    UNSUPPORTED,
    "This model's maximum context length is 8192 tokens",
    "Request timed out.",
    "httpx.ReadTimeout",
    "Connection error.",
    "read ECONNRESET",
    '{"type": "overloaded_error"}',
    "ModuleNotFoundError: No module named foo",
    "KeyError: 'OPENAI_API_KEY'",
]
OWN_ERRORS = [
    "ValueError: expected 500 rows",
    "KeyError: 'status'",
    "IndexError at line 429",
    "KeyError: 'timeout'",
    "Max turns",
]


async def test_a_providers_error_in_a_file_fails_every_comparators_case_and_a_crash_loses(fleet, tmp_path):
    rows = [{"id": error, "output": None, "error": error} for error in PROVIDERS_ERRORS + OWN_ERRORS]
    rows += [{"id": "marker", "output": "$ERROR$"}, {"id": "recovered", "output": "A long one.", "error": "HTTP 500"}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    a, b = open_source(tmp_path / "a.jsonl"), source({row["id"]: "Fine." for row in rows})
    result = await evaluate_pairwise(
        a, b, comparators=["shorter", part("Witness")], store_dir=None, settings=fleet.settings
    )
    assert [(failure.task_id, failure.key, failure.kind) for failure in result.failures] == [
        (task, key, "provider_error") for task in [*PROVIDERS_ERRORS, "marker"] for key in ("shorter", "witness")
    ]
    assert winners(result, "shorter") == [(task, "b") for task in [*OWN_ERRORS, "recovered"]]


async def test_a_trace_that_its_provider_cut_short_is_not_judged_on_what_it_had_said(fleet):
    steps = [ModelResponse(ModelMessage("Let me look.")), ToolCallEvent("search")]
    b = source({"t": trace(None, events=steps, exception=ConnectionResetError())})
    result = await evaluate_pairwise(
        source({"t": "A long answer."}), b, comparators=["shorter"], store_dir=None, settings=fleet.settings
    )
    assert result.cases == () and result.failures[0].message.startswith("B got no answer from its provider")


TIMEOUTS = ["Timeout", "timed out", "asyncio.TimeoutError", "Task timeout after 30 s"]
TRACEBACK = 'Traceback (most recent call last):\n  File "run.py", line 3, in <module>\n    ask()\nopenai.APIError: no'
BODY = "{'error': {'message': 'Unsupported parameter: temperature', 'param': None}}"
SAVED_ERRORS = [
    f"Error code: 400 - {BODY}",
    f"ERROR: openai.BadRequestError: Error code: 400 - {BODY}\n",
    "openai.RateLimitError: Rate limit reached for gpt-4o. Please try again in 2s.",
    "Error: 429 Too Many Requests",
    f"Error: 429 RESOURCE_EXHAUSTED. {BODY}",
    "Error: Connection error.",
    '{\n  "error": {"message": "Slow down", "code": null}\n}',
    '{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}',
    TRACEBACK,
    f"{TRACEBACK}\n\nDuring handling of the above exception, another exception occurred:\n\n{TRACEBACK}",
]
ABOUT_ERRORS = [
    f"You got Error code: 400 - {BODY}",
    f"Error code: 400 - {BODY} tells you to drop {{temperature}}",
    "Error code: 429 means that you hit a rate limit.",
    "Error: 429 Too Many Requests. Wait a minute and retry.",
    "Error: 500 rows were expected",
    "openai.RateLimitError: this is raised when you pass your rate limit.",
    "openai.RateLimitError: Rate limit reached\n\nAdd a backoff.",
    "ZeroDivisionError: division by zero",
    "429 Too Many Requests",
    '{"error": {"message": "No such user"}, "users": []}',
    '{"error": null}',
    f"```\n{TRACEBACK}\n```",
    f"{TRACEBACK}\n\nCause: the key is wrong.",
]


async def test_a_recorded_timeout_or_an_error_saved_as_the_answer_is_a_failure(fleet, tmp_path):
    rows = [{"output": None, "error": error} for error in TIMEOUTS]
    rows += [{"output": text} for text in SAVED_ERRORS + ABOUT_ERRORS]
    rows += [{"output": TRACEBACK, "reference": TRACEBACK}]
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"id": f"t{n}", **row}) for n, row in enumerate(rows)))
    a, b = open_source(tmp_path / "a.jsonl"), source({f"t{n}": "Fine." for n in range(len(rows))})
    result = await evaluate_pairwise(a, b, comparators=["shorter"], store_dir=None, settings=fleet.settings)
    kinds = ["timeout"] * len(TIMEOUTS) + ["provider_error"] * len(SAVED_ERRORS)
    assert [(failure.task_id, failure.kind) for failure in result.failures] == [
        (f"t{n}", kind) for n, kind in enumerate(kinds)
    ]
    assert result.tally("shorter") == (0, len(ABOUT_ERRORS) + 1, 0)
