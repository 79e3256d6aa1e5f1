"""A controller script for a large run: hand it to the fleet, and collect the result later, from anywhere.

    export PAIRWISE_REDIS_URL=redis://127.0.0.1:6379/0
    python examples/detached_run.py submit nightly-1 old.jsonl new.jsonl
    python examples/detached_run.py collect nightly-1

The workers need OPENAI_API_KEY. JUDGE_URL points the judge at another OpenAI-compatible server.
"""

import asyncio
import os
import sys

from ag2.config import OpenAIConfig

from pairwise_workers import PairwiseFailed, RunOptions, attach, pairwise_judge, submit


async def start(run_id: str, old: str, new: str) -> None:
    config = OpenAIConfig("gpt-4o-mini", temperature=0, base_url=os.environ.get("JUDGE_URL"))
    run = await submit(
        old,
        new,
        comparators=[pairwise_judge(config, criterion="Which answer helps the customer more?", key="helpful")],
        run_id=run_id,  # Submitting the same id again resumes the run, and pays for nothing twice.
        options=RunOptions(rpm=3000, max_cost=25.0),
    )
    print(f"The fleet has {run.id}. This script may end.")


async def collect(run_id: str) -> None:
    run = await attach(run_id, store_dir="runs")
    async for event in run.events():
        if isinstance(event, PairwiseFailed):
            print(f"{event.task_id} failed: {event.message}")
    result = await run.result()
    if result.failures:
        await run.retry_failed()
        result = await run.result()
    print(result.summary())


if __name__ == "__main__":
    asyncio.run({"submit": start, "collect": collect}[sys.argv[1]](*sys.argv[2:]))
