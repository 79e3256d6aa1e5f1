"""The peer: `ag2.eval` in one process, on the same files.

python ag2_peer.py A B MODE [URL CONCURRENCY], where MODE is "own" or "shared" for AG2's judge, or "free".
"""

import asyncio
import json
import sys

import httpx2
from ag2.config import OpenAIConfig
from ag2.eval import PairwiseOutcome, Suite, Trace, TraceRef, evaluate_pairwise
from ag2.eval.scorers import pairwise_judge
from ag2.events import ModelMessage, ModelResponse


class Lines:
    """Reads an answer from disk when it is needed, as our sources do."""

    def __init__(self, path):
        self._file = open(path, "rb")  # noqa: SIM115

    async def list(self):
        offset = 0
        for line in self._file:
            yield TraceRef(str(offset), json.loads(line)["task_id"])
            offset += len(line)

    async def load(self, ref):
        self._file.seek(int(ref.trace_id))
        answer = json.loads(self._file.readline())["output"]
        return Trace(events=[ModelResponse(ModelMessage(answer))], exception=None, duration_ms=0)


class Shorter:
    key = "shorter"

    async def compare(self, *, task, trace_a, trace_b, reference_outputs):
        a, b = len(trace_a.events[0].content), len(trace_b.events[0].content)
        return PairwiseOutcome(winner="a" if a < b else "b" if b < a else "tie", detail={"a": a, "b": b})


async def main(a, b, mode, url=None, concurrency=4):
    comparator, suite = Shorter(), None
    if mode != "free":
        client = httpx2.AsyncClient(limits=httpx2.Limits(max_keepalive_connections=200)) if mode == "shared" else None
        config = OpenAIConfig("gpt-4o-mini", api_key="none", base_url=url, temperature=0, http_client=client)
        comparator = pairwise_judge(config, criterion="Which answer is more helpful?", key="judge")
        with open(a) as lines:
            rows = map(json.loads, lines)
            suite = Suite.from_list([{"task_id": row["task_id"], "inputs": {"input": row["input"]}} for row in rows])
    await evaluate_pairwise(
        Lines(a), Lines(b), comparators=[comparator], suite=suite, store_dir="peer-runs", concurrency=int(concurrency)
    )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
