"""Things that happen in an awkward order. Each test holds one party still, so that the order is certain."""

import asyncio
import itertools
import json
import re
import signal
import subprocess
import sys
import threading

import pytest

from pairwise_workers import (
    RunRefusedError,
    attach,
    load_result,
    run_pairwise,
    submit,
    write_report,
)
from tests.support.parts import part
from tests.support.provider import Error, prefers_longer, verdict
from tests.support.samples import longer_wins, source, sources, suite, winners
from tests.support.servers import until

# The command line on a slow disk: it stops just before a file takes the result's name, until it reads a line.
SLOW_DISK = """
import runpy, sys

def hold(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("slow.json"):
        print("held", file=sys.__stdout__, flush=True)
        sys.stdin.readline()

sys.addaudithook(hold)
runpy.run_module("pairwise_workers", run_name="__main__")
"""


async def test_a_refusal_from_before_a_resume_does_not_stop_the_resumed_run(new_fleet, provider):
    fleet, resumed = new_fleet(lease_seconds=2), threading.Event()

    async def refuses_the_first_call_late(call):
        if call is not provider.calls[0]:
            return prefers_longer(call)
        await until(resumed.is_set)
        return Error(401, "This key was revoked.")

    provider.script = refuses_the_first_call_late
    # With one slot, the worker deals with the late refusal before it takes any case of the resumed run.
    [worker] = await asyncio.to_thread(fleet.start_workers, slots=1)
    run = await submit(*sources(4), comparators=[provider.judge(swap=False)], settings=fleet.settings)
    await until(lambda: provider.calls)
    worker.send_signal(signal.SIGSTOP)
    await run.cancel()
    await run.resume()
    resumed.set()
    await until(lambda: provider.calls[0].status == 401)
    worker.send_signal(signal.SIGCONT)

    result = await run.result()
    assert (result.status, result.cause) == ("complete", None)
    assert winners(result) == longer_wins(4)


@pytest.mark.slow
async def test_a_slow_save_of_a_partial_result_does_not_replace_the_final_one(fleet, tmp_path):
    waiting = part("Longer", trouble={"t0": "wait"}, cure=tmp_path / "cure")
    run = await submit(*sources(4), comparators=[waiting], run_id="slow", store_dir=tmp_path, settings=fleet.settings)
    await until(lambda: fleet.decided(run.id) == 3)
    command = [sys.executable, "-c", SLOW_DISK, "result", "slow", "--partial", "--store-dir", tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=fleet.env, **pipes) as slow:
        assert await asyncio.to_thread(slow.stdout.readline) == "held\n"
        (tmp_path / "cure").touch()
        await until(lambda: fleet.state(run.id)["status"] == "complete")
        final = asyncio.ensure_future(run.result())
        await asyncio.wait([final], timeout=2)  # It may rightly wait for the slow save to end.
        await asyncio.to_thread(slow.communicate, "\n")

    assert winners(await final) == longer_wins(4) and slow.returncode == 0
    saved = load_result(tmp_path / "slow.json")
    assert (saved.status, winners(saved)) == ("complete", longer_wins(4))
    assert all(f"b{n} x" in write_report(saved, tmp_path / "report.html").read_text() for n in range(4))


@pytest.mark.slow
async def test_cases_in_long_backoffs_do_not_keep_the_rest_of_the_run_waiting(fleet, provider):
    # Ten waves, with some cases in each that back off. The others have equal answers, which need no call.
    count, stuck = 2400, range(0, 2400, 50)
    a = {f"t{n}": "Yes." for n in range(count)}
    b = a | {f"t{n}": f"No, {n}." for n in stuck}
    provider.script = lambda call: Error(503, headers={"Retry-After": "600"})
    judge = provider.judge(swap=False)
    run = await submit(source(a), source(b), comparators=[judge], concurrency=2, settings=fleet.settings)
    try:
        while (decided := fleet.decided(run.id)) < count - len(stuck):
            await until(lambda: fleet.decided(run.id) > decided, 15, f"more than {decided} cases")
            await asyncio.sleep(0.2)
        await until(lambda: len(provider.calls) == len(stuck))
        status = await run.status()
        assert (status.status, status.done, status.failed) == ("running", count - len(stuck), 0)
    finally:
        await run.cancel()


async def test_a_variants_run_resumed_without_its_traces_shows_no_verdict_beside_another_answer(
    fleet, provider, tmp_path
):
    serials, second_judges_calls = itertools.count(1), itertools.count(1)

    def script(call):
        """No two answers are alike, even in length, and each verdict names the two that it was given on."""
        if call.body["model"] in "ab":
            serial = next(serials)
            return f"answer-{serial}-to-t{call.prompt.split()[-1]} " + "x" * serial
        if call.body["model"] == "second" and next(second_judges_calls) == 3:
            return Error(401, "This key was revoked.")
        return verdict("first", json.dumps(sorted((int(text.split("-")[1]), len(text)) for text in call.answers)))

    def go():
        return run_pairwise(
            suite(4),
            variant_a=part("remote", url=provider.url, model="a"),
            variant_b=part("remote", url=provider.url, model="b"),
            comparators=[provider.judge(name, key=name, swap=False) for name in ("first", "second")],
            concurrency=1,
            run_id="traceless",
            store_dir=tmp_path,
            settings=fleet.settings,
        )

    provider.script = script
    with pytest.raises(RunRefusedError) as refusal:
        await go()
    before = refusal.value.result
    whole = {case.task_id for case in before.cases if case.key == "second"}
    assert len(whole) == 2 and len(before.cases) > 4  # So another pair has one verdict of its two.
    async with await attach("traceless", settings=fleet.settings) as run:
        await run.delete()
    (tmp_path / "traceless.pairs").unlink()
    provider.calls.clear()

    await go()
    saved = load_result(tmp_path / "traceless.json")
    assert (saved.status, len(saved.cases)) == ("complete", 8)
    page = write_report(saved, tmp_path / "report.html").read_text()
    lengths = {pair.task_id: {pair.length_a, pair.length_b} for pair in saved.pairs}
    for case in saved.cases:
        judged = dict(json.loads(case.reasoning))
        shown = set(map(int, re.findall(rf"answer-(\d+)-to-{case.task_id} ", page)))
        assert shown == set(judged) or (case.task_id in whole and not shown), case
        assert lengths[case.task_id] == set(judged.values()), case
    paid_for = {f"t{n}" for call in provider.calls for n in re.findall(r"question (\d)", call.prompt)}
    assert paid_for == {"t0", "t1", "t2", "t3"} - whole
