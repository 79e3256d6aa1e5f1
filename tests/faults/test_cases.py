"""Cases that hang, block or keep failing."""

import asyncio
import time

import httpx2
import openai
import pytest
from ag2.eval import PairwiseOutcome

from pairwise_workers import RunOptions, evaluate_pairwise, run_pairwise, submit
from pairwise_workers.llm.faults import Remedy, diagnose
from tests.support.parts import Longer, part, started
from tests.support.provider import RESET, Error, Reply, prefers_longer
from tests.support.samples import longer_wins, sources, suite, winners

AT_ONCE = {"Retry-After": "0"}


@pytest.fixture
def compare(fleet):
    def run(count, comparator, run_id=None, settings=fleet.settings, **options):
        arguments = {"store_dir": None, "run_id": run_id, "settings": settings, "options": RunOptions(**options)}
        return evaluate_pairwise(*sources(count), comparators=[comparator], **arguments)

    return run


async def test_a_comparator_that_hangs_blocks_or_spins_times_out_and_harms_no_other_case(compare, new_fleet):
    fleet = new_fleet()
    fleet.start_workers(slots=6)
    trouble = {"t1": "hang", "t2": "block", "t3": "spin"}
    result = await compare(24, part("Longer", delay=0.2, trouble=trouble), settings=fleet.settings, timeout=1.5)
    assert [(failure.task_id, failure.kind) for failure in result.failures] == [(task, "timeout") for task in trouble]
    assert winners(result) == [pair for pair in longer_wins(24) if pair[0] not in trouble]
    places = [failure.traceback for failure in result.failures]
    assert "asyncio.Event().wait()" in places[0] and "time.sleep(600)" in places[1] and "in compare" in places[2]


async def test_a_live_comparator_that_blocks_the_callers_loop_times_out_alone(compare):
    class Blocking(Longer):
        async def compare(self, *, task, **traces):
            if task.task_id == "t1":
                time.sleep(3)
                return PairwiseOutcome(winner="tie")
            return await super().compare(task=task, **traces)

    result = await compare(4, Blocking(delay=0.3), timeout=1.5)
    assert [(failure.task_id, failure.kind) for failure in result.failures] == [("t1", "timeout")]
    assert result.failures[0].traceback.count("File ") == 1 and "time.sleep(3)" in result.failures[0].traceback


async def test_an_agent_that_hangs_is_a_failure_and_not_a_loss(fleet):
    variants = {"variant_a": part("stuck"), "variant_b": part("terse")}
    result = await run_pairwise(
        "Hi", **variants, comparators=["shorter"], options=RunOptions(timeout=1), settings=fleet.settings
    )
    assert result.cases == () and result.failures[0].kind == "timeout" and "Variant A" in result.failures[0].message
    assert "in hang" in result.failures[0].traceback


async def test_transient_errors_of_a_judge_are_retried(compare, provider):
    errors = iter([RESET, Error(500), Error(503, headers=AT_ONCE), Error(429), Error(200)])
    provider.script = lambda call: next(errors, None) or prefers_longer(call)
    assert winners(await compare(6, provider.judge())) == longer_wins(6)
    assert len(provider.calls) == 12 + 5


@pytest.mark.parametrize("error", [Error(500, "Down."), Error(429, "Down.", headers=AT_ONCE), RESET])
async def test_errors_that_persist_become_a_failure_after_growing_waits(compare, provider, error):
    provider.script = lambda call: error
    result = await compare(1, provider.judge(), max_attempts=3)
    assert [(failure.kind, failure.attempts) for failure in result.failures] == [("transient", 3)]
    first, second, third = (call.at for call in provider.calls)
    assert error is not RESET or (second - first >= 0.6 and third - second >= 1.2)


async def test_a_comparators_own_transient_error_is_retried(compare, tmp_path):
    result = await compare(1, part("Longer", trouble={"*": "reset"}, journal=tmp_path / "journal"), max_attempts=2)
    assert (result.failures[0].kind, len(started(tmp_path / "journal"))) == ("transient", 2)


async def test_a_variants_provider_trouble_is_retried_and_is_never_a_loss(fleet, provider):
    hiccups = iter([Error(502, headers=AT_ONCE), RESET])

    def script(call):
        if call.prompt == "question 0":
            return next(hiccups, "Hello there")
        return Error(500, headers=AT_ONCE) if call.prompt == "question 1" else Error(400, "Too long.")

    provider.script = script
    arguments = {
        "variant_a": part("terse"),
        "variant_b": part("remote", url=provider.url, model="m"),
        "run_id": "hiccups",
    }
    arguments |= {"comparators": [part("Witness")], "settings": fleet.settings}
    result = await run_pairwise(suite(3), **arguments, options=RunOptions(max_attempts=3))
    assert [(failure.task_id, failure.kind, failure.attempts) for failure in result.failures] == [
        ("t1", "transient", 3),
        ("t2", "provider_error", 1),
    ]
    assert len(result.cases[0].detail["b"]["events"]) == 2  # One response and its usage: the retries left no mark.
    assert result.variant_errors == {"a": [], "b": []} and len(provider.calls) == 3 + 3 + 1

    provider.script = lambda call: "Back again"
    result = await run_pairwise(suite(3), **arguments, options=RunOptions(retry_failed=True))
    assert (len(result.cases), result.failures, len(provider.calls)) == (3, (), 9)


async def test_a_run_in_which_nearly_everything_fails_stops_and_can_be_resumed(compare, tmp_path):
    broken = part("Longer", trouble={"*": "raise"}, cure=tmp_path / "cure")
    result = await compare(600, broken, run_id="breaker")
    assert result.status == "failed" and "ValueError: cannot compare" in result.cause and len(result.failures) < 200
    (tmp_path / "cure").touch()
    result = await compare(600, broken, run_id="breaker")
    assert (result.status, result.failures, winners(result)) == ("complete", (), longer_wins(600))


async def test_many_quick_failures_among_slow_verdicts_do_not_stop_a_run(compare):
    trouble = {f"t{n}": "raise" if n % 4 else 0.5 for n in range(200)}
    result = await compare(200, part("Longer", trouble=trouble))
    assert (result.status, len(result.cases)) == ("complete", 50)


async def test_a_judge_that_always_fails_stops_the_run_even_beside_a_comparator_that_works(fleet, provider):
    provider.script = lambda call: Reply("", "length")
    comparators = [provider.judge(), "shorter"]
    result = await evaluate_pairwise(
        *sources(300), comparators=comparators, store_dir=None, concurrency=4, settings=fleet.settings
    )
    assert result.status == "failed" and "cut off" in result.cause and len(provider.calls) < 100


@pytest.mark.parametrize(
    ("variant", "arguments", "kind"),
    [
        ("delegating", {}, "transient"),
        ("guarded", {}, "transient"),
        ("remote", {"model": "gateway"}, "transient"),
        ("unbuildable", {}, "error"),
    ],
)
async def test_trouble_around_a_variant_is_a_failure_and_not_a_loss(fleet, provider, variant, arguments, kind):
    errors = {"sub": Error(503, headers=AT_ONCE), "gateway": Error(200, headers=AT_ONCE)}
    provider.script = lambda call: errors.get(call.body["model"], "Fine.")
    variants = {"variant_a": part("terse"), "variant_b": part(variant, url=provider.url, **arguments)}
    options = RunOptions(max_attempts=2)
    result = await run_pairwise("Hi", **variants, comparators=["shorter"], options=options, settings=fleet.settings)
    assert (result.cases, [failure.kind for failure in result.failures]) == ((), [kind]) and len(provider.calls) <= 2


def test_an_error_in_the_middle_of_a_stream_is_transient():
    error = openai.APIError("The server had an error.", httpx2.Request("POST", "http://127.0.0.1/"), body=None)
    assert diagnose(error).remedy is Remedy.RETRY


async def test_a_variant_that_blocks_the_loop_does_not_make_the_other_look_slow(fleet):
    variants = {
        "variant_a": part("taking", seconds=0.05, blocking=False),
        "variant_b": part("taking", seconds=0.5, blocking=True),
    }
    result = await run_pairwise(suite(6), **variants, comparators=["faster"], settings=fleet.settings)
    assert result.tally("faster") == (6, 0, 0)


async def test_a_long_retry_after_is_shown_as_the_reason_for_waiting(fleet, provider):
    provider.script = lambda call: Error(429, headers={"Retry-After": "3000"})
    run = await submit(*sources(1), comparators=[provider.judge()], settings=fleet.settings)
    while not provider.calls or (status := await run.status()).cause is None:
        await asyncio.sleep(0.05)
    await run.cancel()
    assert (status.status, len(provider.calls)) == ("running", 1) and "rate limit" in status.cause
