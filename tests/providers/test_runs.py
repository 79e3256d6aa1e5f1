"""What one request's trouble does to the rest of a run, and to its bill."""

import asyncio

import pytest

from pairwise_workers import RunOptions, RunRefusedError, evaluate_pairwise, http_variant, run_pairwise
from pairwise_workers.llm.faults import Remedy, diagnose
from tests.providers.replies import TIE, completion, error
from tests.support.parts import part
from tests.support.provider import Raw, prefers_longer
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
