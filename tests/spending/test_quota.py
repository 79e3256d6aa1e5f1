"""One quota for the fleet. Only the provider's side is checked: how well the quota is used is a benchmark."""

import asyncio
import re
import time
from email.utils import formatdate

import pytest

from pairwise_workers import RunOptions, evaluate_pairwise, run_pairwise, submit
from pairwise_workers.cli.progress import describe_progress
from pairwise_workers.llm.endpoint import endpoint_of
from pairwise_workers.llm.headers import retry_after, stated_limits
from tests.support.allowance import Bucket
from tests.support.parts import part
from tests.support.provider import Error, prefers_longer
from tests.support.samples import longer_wins, sources, suite, winners
from tests.support.servers import until


def judged(fleet, provider, count, **options):
    return evaluate_pairwise(
        *sources(count),
        comparators=[provider.judge()],
        store_dir=None,
        options=RunOptions(**options),
        settings=fleet.settings,
    )


async def test_a_declared_rpm_holds_across_workers_runs_judges_and_variants(fleet, provider):
    provider.script = lambda call: prefers_longer(call) if len(call.body["messages"]) > 1 and call.answers[0] else "Hi"
    variant = part("remote", url=provider.url, model="test-model")
    options = RunOptions(rpm={"test-model": 1200})
    started = time.monotonic()
    await asyncio.gather(
        judged(fleet, provider, 20, rpm=1200),
        run_pairwise(
            suite(15),
            variant_a=variant,
            variant_b=variant,
            comparators=["shorter"],
            options=options,
            settings=fleet.settings,
        ),
    )
    assert len(provider.calls) == 70
    assert all(call.at - started >= number / 20 for number, call in enumerate(provider.calls))


async def test_a_declared_tpm_holds_and_waiting_for_it_is_no_timeout(fleet, provider):
    started = time.monotonic()
    result = await judged(fleet, provider, 10, tpm=60_000, timeout=2)
    assert winners(result) == longer_wins(10)
    spent = 0
    for call in provider.calls:
        assert spent <= 1000 * (call.at - started)
        spent += call.input_tokens + call.output_tokens


@pytest.mark.parametrize(("low", "mended"), [({"tpm": 1}, {"tpm": 10**8}), ({"rpm": 0.01}, {})])
async def test_a_limit_that_was_far_too_low_holds_up_no_later_run(fleet, provider, low, mended):
    run = await submit(*sources(1), comparators=[provider.judge()], options=RunOptions(**low), settings=fleet.settings)
    gate = f"{fleet.settings.namespace}:quota:{endpoint_of(provider.config()).digest}"
    # By then the second order has booked its turn too.
    await until(lambda: float(fleet.server.client.hget(gate, "next_call") or 0) > 1000 * (time.time() + 9000))
    await run.cancel()
    await run.result()
    fleet.server.client.hset(gate, f"declared:{next(iter(low))}:until", 1)  # A minute passes.
    assert winners(await asyncio.wait_for(judged(fleet, provider, 3, **mended), 20)) == longer_wins(3)


@pytest.mark.parametrize("says", [{"retry_after": True}, {"retry_after": False}, {"headers": True}])
async def test_an_undeclared_limit_is_found(fleet, provider, says):
    provider.script = Bucket(40, 40, **says)
    result = await judged(fleet, provider, 120)
    assert winners(result) == longer_wins(120)
    assert sum(call.status == 429 for call in provider.calls) < 0.2 * len(provider.calls)


async def test_a_provider_that_refuses_everything_is_left_alone_and_the_run_says_so(fleet, provider):
    provider.script = lambda call: Error(429, headers={"Retry-After": "3000"})
    run = await submit(*sources(200), comparators=[provider.judge()], settings=fleet.settings)
    while (status := await run.status()).waiting is None:
        await asyncio.sleep(0.05)
    await run.cancel()
    assert re.fullmatch(
        r"0/200 done, 0 failed, waiting 0:(49:..|50:00) for the rate limit of test-model", describe_progress(status)
    )
    assert status.cause == f"It is waiting {status.waiting}." and len(provider.calls) < 40


async def test_cases_that_must_wait_give_up_their_slot_even_between_their_two_calls(fleet, provider):
    wait = Error(429, headers={"Retry-After": "3000"})
    provider.script = lambda call: wait if len(provider.calls) in (2, 11) else prefers_longer(call)
    run = await submit(*sources(12), comparators=[provider.judge()], concurrency=1, settings=fleet.settings)
    while (status := await run.status()).waiting is None:
        await asyncio.sleep(0.05)
    await run.cancel()
    assert (status.done, status.in_flight, len(provider.calls)) == (10, 0, 23)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2"}, 2),
        ({"retry-after": "9", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": "99999"}, 3600),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
    ],
)
def test_retry_after_is_read_in_every_form(headers, seconds):
    assert retry_after(headers) == seconds


def test_limits_are_read_from_openais_and_anthropics_headers_once_half_is_used():
    openai = {
        "x-ratelimit-limit-tokens": "9000",
        "x-ratelimit-remaining-tokens": "10",
        "x-ratelimit-reset-tokens": "6m0s",
    }
    anthropic = {f"anthropic-ratelimit-requests-{part}": value for part, value in (("limit", "50"), ("remaining", "3"))}
    assert stated_limits(openai | anthropic) == (50, 9000)
    assert stated_limits(openai | {"x-ratelimit-remaining-tokens": "8000"}) == (0, 0)
