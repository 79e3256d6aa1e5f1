"""What format 1 stored must open, whole, in every later release. The samples are never regenerated.

They are of one run that ran out of budget: its keys in Redis with the judge cache, and its two files. The cache holds
every verdict that the run needs, so its judge, on a closed port of this machine, is never called.
"""

import json
from pathlib import Path

from pairwise_workers import RunOptions, attach, load_result
from pairwise_workers.model.answers import final_answer
from pairwise_workers.storage.format_1 import read_format_1

SAMPLES = Path(__file__).parent / "samples"


async def test_a_run_and_cache_stored_in_redis_open_and_go_on(fleet):
    for line in (SAMPLES / "redis-1.jsonl").read_text().splitlines():
        command, key, *arguments = json.loads(line)
        fleet.server.client.execute_command(
            command, f"{fleet.namespace}:{key}", *(a.encode("latin-1") for a in arguments)
        )
    run, saved = await attach("sample", settings=fleet.settings), load_result(SAMPLES / "sample.json")

    events = [event async for event in run.events()]
    stored = events[-1].result
    assert (stored.status, stored.cases, stored.usage) == ("budget_exhausted", saved.cases, saved.usage)
    assert len(events) == 2 + len(saved.cases) + len(saved.failures) > 4

    await run.resume(RunOptions(max_tokens=None, max_attempts=1))
    result = await run.result()
    assert (result.status, result.tally("judge"), result.tally("longer")) == ("complete", (0, 4, 0), (0, 3, 0))
    assert (result.usage.by_comparator["judge"].calls, result.usage.cached_calls) == (0, 8)


def test_the_pairs_file_opens():
    fingerprint = load_result(SAMPLES / "sample.json").facts.fingerprint
    pairs = [stored.decode() for stored in read_format_1(SAMPLES / "sample.pairs", fingerprint)]
    assert sorted(pair.task.inputs["input"] for pair in pairs) == [f"question {n}" for n in range(4)]
    assert (final_answer(pairs[0].a), final_answer(pairs[0].b)) == ("Sunny.", "It is sunny in Oslo.")
    assert [str(event.error) for event in pairs[0].b.events if hasattr(event, "error")] == ["no such city"]
