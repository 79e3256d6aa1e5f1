"""How full the slots are, and how throughput grows with workers, as the judge's server sees it mid-run."""

import asyncio
import random
import statistics
import time

from tests.support.servers import wait_until

from .rig import REPLY, compare_command, judge_flags, peer_command, rig, show, start, write_pairs


def mid_run(command, fleet, provider, *, settle, seconds):
    """Calls in flight on average, and calls a second, over a stretch after the run has settled."""
    provider.calls.clear()
    process = start(command, fleet.folder, fleet.env)
    wait_until(lambda: provider.calls, 120)
    time.sleep(settle)
    began, calls, samples = time.monotonic(), len(provider.calls), []
    while time.monotonic() - began < seconds:
        samples.append(provider.in_flight)
        time.sleep(0.013)
    rate = (len(provider.calls) - calls) / (time.monotonic() - began)
    assert process.poll() is None, "The run ended too soon."
    process.kill()
    process.wait()
    return statistics.mean(samples), rate


def use():
    chance = random.Random(0)

    async def mostly_half_a_second(call):
        await asyncio.sleep(5 if chance.random() < 0.02 else 0.5)
        return REPLY

    with rig(workers=4, slots=16, script=mostly_half_a_second) as (fleet, provider):
        paths = write_pairs(fleet.folder, 3000)
        timing = {"settle": 5, "seconds": 15}
        theirs, _ = mid_run(peer_command(*paths, "shared", provider.url, 64), fleet, provider, **timing)
        wait_until(lambda: not provider.in_flight)
        ours, _ = mid_run(compare_command(paths, *judge_flags(provider)), fleet, provider, **timing)
    rows = [
        ("pairwise-workers, 4 workers of 16", f"{ours / 64:.1%}"),
        ("`ag2.eval`, shared client, concurrency 64", f"{theirs / 64:.1%}"),
    ]
    show("Slots in use mid-run", ("", "Of 64"), rows)


def scaling():
    chance, rates = random.Random(0), {}

    async def about_a_second(call):
        await asyncio.sleep(chance.uniform(0.8, 1.2))
        return REPLY

    with rig(workers=1, slots=16, script=about_a_second) as (fleet, provider):
        command = compare_command(write_pairs(fleet.folder, 6000), *judge_flags(provider), "--run-id", "growing")
        for workers in (1, 2, 4, 8):
            fleet.start_workers(workers - len(fleet.workers), slots=16)
            rates[workers] = mid_run(command, fleet, provider, settle=3, seconds=20 if workers == 1 else 12)[1] / 2
    rows = [(workers, f"{rate:.1f}", f"{rate / workers / rates[1]:.1%}") for workers, rate in rates.items()]
    show("Throughput with calls of about a second", ("Workers of 16", "Cases a second", "Of linear"), rows)
