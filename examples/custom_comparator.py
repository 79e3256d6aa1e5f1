"""A comparator of your own, spread over worker processes by `ref`.

    python examples/custom_comparator.py

On a fleet, start the workers with `--include custom_comparator`.
"""

import asyncio
import re
from pathlib import Path
from typing import Any

from ag2.events import ModelResponse

from pairwise_workers import PairwiseOutcome, Task, Trace, evaluate_pairwise, ref

DATA = Path(__file__).parent / "data"


class Mentions:
    """The answer with more matches of a pattern wins."""

    def __init__(self, key: str, pattern: str) -> None:
        self.key = key
        self._pattern = re.compile(pattern)

    async def compare(
        self, *, task: Task, trace_a: Trace, trace_b: Trace, reference_outputs: dict[str, Any] | None
    ) -> PairwiseOutcome:
        a, b = self._count(trace_a), self._count(trace_b)
        return PairwiseOutcome(winner="a" if a > b else "b" if b > a else "tie", detail={"a": a, "b": b})

    def _count(self, trace: Trace) -> int:
        return len(self._pattern.findall(trace.events_of(ModelResponse)[-1].content or ""))


async def main() -> None:
    figures = ref("custom_comparator:Mentions", key="gives-figures", pattern=r"\d+")
    result = await evaluate_pairwise(DATA / "old.jsonl", DATA / "new.jsonl", comparators=[figures], store_dir="runs")
    print(result.summary())


if __name__ == "__main__":
    asyncio.run(main())
