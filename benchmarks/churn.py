"""Many runs, one after another: memory must come back to where it was."""

import asyncio

import psutil

from pairwise_workers import RunOptions, submit_suite
from tests.support.parts import part
from tests.support.samples import suite

from .rig import MEGABYTE, rig, show

ROUNDS, RUNS, AT_ONCE = 3, 60, 6


async def one_run(fleet, provider):
    variants = {"variant_a": part("terse"), "variant_b": part("thorough")}
    options = RunOptions(cache=False)
    run = await submit_suite(
        suite(5), **variants, comparators=[provider.judge()], options=options, settings=fleet.settings
    )
    async with run:
        assert len((await run.result()).cases) == 5
        await run.delete()


async def churn():
    rows = []
    with rig(workers=1, slots=16) as (fleet, provider):
        client = fleet.server.client
        for done in range(RUNS, ROUNDS * RUNS + 1, RUNS):
            for _ in range(RUNS // AT_ONCE):
                await asyncio.gather(*(one_run(fleet, provider) for _ in range(AT_ONCE)))
            lasting = sum(client.ttl(key) == -1 for key in client.scan_iter())
            worker = psutil.Process(fleet.workers[0].pid).memory_info().rss
            rows.append(
                (done, f"{worker / MEGABYTE:.0f}", f"{client.info('memory')['used_memory'] / MEGABYTE:.1f}", lasting)
            )
    show(
        "Runs of two agents and a judge, each deleted when done",
        ("Runs", "Worker, MB", "Redis, MB", "Keys that never expire"),
        rows,
    )


def main():
    asyncio.run(churn())
