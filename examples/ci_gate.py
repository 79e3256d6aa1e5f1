"""A test that fails unless the new answers are better. Run it with `pytest examples/ci_gate.py`.

The same gate as a command, which exits with 1 if B does not pass:

    pairwise compare examples/data/old.jsonl examples/data/new.jsonl --comparator contains --gate better

Tasks that the old answers have and the new ones lack count against the new ones, so a job that died early fails.
"""

import asyncio
from pathlib import Path

from pairwise_workers import evaluate_pairwise

DATA = Path(__file__).parent / "data"


def test_the_new_answers_are_better() -> None:
    run = evaluate_pairwise(DATA / "old.jsonl", DATA / "new.jsonl", comparators=["contains"], store_dir="runs")
    result = asyncio.run(run)
    gate = result.gate("better")
    result.save()  # Now with the gate's outcome, for `pairwise report`.
    assert gate
