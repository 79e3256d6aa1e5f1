"""What one request's trouble does to the rest of a run, and to its bill."""

import asyncio

import pytest
from ag2.config import OpenAIConfig, OpenAIResponsesConfig

from pairwise_workers import (
    RunOptions,
    RunRefusedError,
    evaluate_pairwise,
    http_variant,
    pairwise_judge,
    prompt_variant,
    run_pairwise,
)
from pairwise_workers.llm.configs import local_reason
from pairwise_workers.llm.faults import Remedy, diagnose
from pairwise_workers.model.secrets import redact
from tests.providers.replies import AT_ONCE, TIE, completion, error, first_then, response, stream
from tests.support.parts import part
from tests.support.provider import Raw, prefers_longer, verdict
from tests.support.samples import sources, suite

BLOCKED = Raw(403, b"<html>The firewall stopped this.</html>")


@pytest.fixture
def compare(fleet):
    return lambda count, comparator, **options: evaluate_pairwise(
        *sources(count),
        comparators=[comparator],
        store_dir=None,
        options=RunOptions(**options),
        settings=fleet.settings,
    )


async def test_one_blocked_pair_is_one_failure_and_the_probe_is_on_the_bill(compare, provider):
    provider.script = lambda call: BLOCKED if len(provider.calls) == 1 else TIE
    result = await compare(4, provider.judge())
    assert (result.status, [failure.kind for failure in result.failures]) == ("complete", ["provider_error"])
    assert result.usage.calls == len(provider.answered) == 3 * 2 + 1


@pytest.mark.parametrize("variant", ["remote", "delegating", "endpoint"])
async def test_one_blocked_task_of_a_variant_does_not_end_the_run(fleet, provider, variant):
    provider.script = lambda call: BLOCKED if len(provider.calls) == 2 else "Fine."
    if variant == "endpoint":
        body = {"model": "m", "messages": "{messages}"}
        b = http_variant(f"{provider.url}/chat/completions", body=body, answer="choices[0].message.content")
    else:
        b = part(variant, url=provider.url, **({"model": "m"} if variant == "remote" else {}))
    arguments = {"comparators": ["shorter"], "concurrency": 1}
    settings = None if variant == "endpoint" else fleet.settings  # One process must see both replies.
    result = await run_pairwise(suite(3), variant_a=part("terse"), variant_b=b, settings=settings, **arguments)
    assert (result.status, len(result.cases), result.failures[0].kind) == ("complete", 2, "provider_error")


async def test_a_reply_that_broke_off_is_paid_for(compare, provider):
    provider.script = lambda call: completion(TIE, "error" if len(provider.calls) == 1 else "stop")
    result = await compare(1, provider.judge())
    assert (len(result.cases), result.usage.calls, result.usage.input_tokens) == (1, 3, 900)


async def test_a_reply_with_counts_and_no_message_is_paid_for(compare, provider, judge_of):
    replies = {"none": [], "cut": [{"index": 0, "finish_reason": "length"}]}
    provider.script = lambda call: completion(choices=replies[call.body["model"]])
    for model, calls in (("none", 2), ("cut", 1)):
        result = await compare(1, judge_of(provider.config(model)), max_attempts=2)
        assert (len(result.failures), result.usage.calls, result.usage.input_tokens) == (1, calls, 300 * calls)


@pytest.mark.parametrize("count", [0, -5, 10**30])
async def test_counts_that_cannot_be_true_are_no_counts(compare, provider, judge_of, count):
    usage = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), count)
    provider.script = lambda call: completion(usage=usage)
    result = await compare(1, judge_of(provider.config("gpt-4o-mini")))
    assert (len(result.cases), result.usage.calls, result.usage.input_tokens, result.usage.cost_usd) == (1, 1, 0, None)


async def test_a_blocked_prompt_with_no_counts_does_not_end_a_run_with_a_budget(compare, provider):
    blocked = {"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]}
    provider.script = first_then(Raw(200, blocked, AT_ONCE))
    result = await compare(3, provider.judge("gpt-4o-mini"), max_cost=1)
    assert (result.status, [failure.kind for failure in result.failures]) == ("complete", ["no_verdict"])
    assert result.usage.cost_usd > 0


def chunk(text=None, finish_reason=None, **fields):
    choices = [{"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}] if text else []
    return {"id": "r", "model": "m", "choices": choices, **fields}


def streamed_response(text, status, **fields):
    delta = {"type": "response.output_text.delta", "delta": text}
    return stream(delta, {"type": f"response.{status}", "response": response(text, status=status, **fields).body})


async def test_a_stream_that_broke_off_is_no_answer_and_one_that_was_cut_off_is_paid_for(fleet, provider):
    counted = chunk(usage=completion().body["usage"])
    replies = {
        "chat": iter([stream(chunk("Ha")), stream(chunk("Half and more", "stop"), counted, "[DONE]")]),
        "responses": iter(
            [
                streamed_response("Half of what it had to say", "failed", error={"code": "server_error"}),
                streamed_response("Up to", "incomplete"),
            ]
        ),
    }
    provider.script = lambda call: next(replies[call.body["model"]])
    result = await run_pairwise(
        suite(1),
        variant_a=prompt_variant(provider.config("chat", streaming=True)),
        variant_b=prompt_variant(OpenAIResponsesConfig("responses", base_url=provider.url, streaming=True)),
        comparators=["shorter"],
        settings=fleet.settings,
    )
    assert (result.cases[0].winner, len(provider.calls)) == ("b", 4)
    assert [spend.input_tokens for spend in result.usage.by_variant.values()] == [300, 600]


async def test_a_secret_anywhere_in_a_config_reaches_neither_redis_nor_the_result(fleet, provider, tmp_path):
    configs = [
        provider.config(default_headers={"Authorization": "Bearer hush-in-a-header"}),
        provider.config(extra_body={"api_key": "hush-in-the-body", "stop_token": "<|the_end|>"}),
        OpenAIConfig("m", base_url=f"{provider.url}?api-version=1&subscription-key=hush-in-the-url"),
    ]

    def echo(call):
        sent = f"{call.headers.get('Authorization')} {call.body.get('api_key')} {call.url}"
        return error(400, sent) if "question 1" in call.prompt else verdict("tie", sent)

    provider.script = lambda call: echo(call) if call.answers[0] or "question 1" in call.prompt else str(call.at)
    judge = pairwise_judge(configs[2], criterion="Better?", key="j")
    a, b = map(prompt_variant, configs[:2])
    arguments = {"comparators": [judge], "store_dir": tmp_path, "settings": fleet.settings}
    result = await run_pairwise(suite(2), variant_a=a, variant_b=b, **arguments)
    assert "subscription-key=***" in result.cases[0].reasoning and "400: ***" in result.failures[0].message
    stored = [path.read_bytes() for path in tmp_path.iterdir() if path.is_file()]
    stored += fleet.server.client.hvals(f"{fleet.settings.namespace}:cache:1:replies")
    assert "hush" not in str(stored) and "<|the_end|>" in str(stored)
    assert all(map(local_reason, configs)) and not local_reason(provider.config(extra_body={"eos_token": "<|end_it|>"}))


@pytest.mark.parametrize(
    "name", ["clientSecret", "authtoken", "private_key", "passwd", "passWord", "vertex_credentials"]
)
def test_a_model_and_an_endpoint_know_a_secret_by_the_same_names(name):
    url, body = "http://127.0.0.1:1/v1", {"login": {name: ["hush"]}}
    assert local_reason(OpenAIConfig("m", base_url=url, extra_body=body))
    assert local_reason(OpenAIConfig("m", base_url=f"{url}?{name}=hush"))
    assert http_variant(url, body=body | {"q": "{input}"}).local_reason
    assert http_variant(f"{url}?{name}=hush").local_reason


def test_an_azure_functions_key_is_a_secret_in_any_case():
    config = OpenAIConfig("m", base_url="http://127.0.0.1:1/v1", default_query={"Code": "hush-of-a-function"})
    assert local_reason(config) and "hush" not in redact("Refused: hush-of-a-function")


class Panel:
    """Asks two judges at once."""

    key = "panel"

    def __init__(self, *judges):
        self.judges = judges

    async def compare(self, **pair):
        return (await asyncio.gather(*(judge.compare(**pair) for judge in self.judges)))[0]


@pytest.mark.parametrize("trouble", [error(429, "Wait.", {"Retry-After": "0.6"}), error(400, "No.")])
async def test_an_answer_that_comes_after_another_judges_trouble_is_on_the_bill(compare, provider, trouble):
    async def script(call):
        if call.body["model"] == "slow":
            await asyncio.sleep(0.3)
        is_first = [other for other in provider.calls if other.body["model"] == "quick"] == [call]
        return trouble if is_first else prefers_longer(call)

    provider.script = script
    result = await compare(1, Panel(provider.judge("quick"), provider.judge("slow")), cache=False)
    assert all(call.status for call in provider.calls) and result.usage.calls == len(provider.answered) > 0
    assert len(result.cases) == (trouble.status == 429)


def aws_error(name, operation=None, status=None):
    """As botocore makes them. It is too large to install for this."""
    made = type(name, (Exception,), {"__module__": "botocore.errorfactory"})(f"An error occurred ({name})")
    made.operation_name, made.response = operation, {"ResponseMetadata": {"HTTPStatusCode": status}}
    return made


class Raising:
    key = "own"

    def __init__(self, error):
        self.error = error

    async def compare(self, **pair):
        raise self.error


async def test_of_all_aws_only_bedrock_can_refuse_the_run(compare):
    for status in (401, 404):
        result = await compare(1, Raising(aws_error("NoSuchKey", "GetObject", status)))
        assert (result.status, result.failures[0].kind) == ("complete", "error")
    with pytest.raises(RunRefusedError):
        await compare(1, Raising(aws_error("ExpiredToken", "Converse", 401)))


def test_bedrock_without_credentials_ends_the_run():
    assert diagnose(aws_error("NoCredentialsError"), own_call=True).remedy is Remedy.END_RUN
    assert diagnose(aws_error("NoCredentialsError")) is None
