"""Which tasks came out differently from one sample to the next."""

import heapq
from collections.abc import Iterator

from ..model.outcome import Mark
from .sample import Sample
from .verdict import Stability, UnstableTask

MAX_LISTED = 200


def stability_of(sample: Sample, column: int) -> Stability | None:
    repeated = unstable = reversals = 0
    for _, counts in _repeated(sample, column):
        repeated += 1
        unstable += _disagree(counts)
        reversals += min(counts[:2]) > 0
    if not repeated:
        return None
    worst = heapq.nlargest(MAX_LISTED, unstable_tasks(sample, column), key=lambda task: min(task.wins, task.losses))
    return Stability(repeated=repeated, unstable=unstable, reversed=reversals, tasks=tuple(worst))


def unstable_tasks(sample: Sample, column: int) -> Iterator[UnstableTask]:
    for task_id, (wins, losses, ties) in _repeated(sample, column):
        if _disagree([wins, losses, ties]):
            yield UnstableTask(task_id=task_id, wins=wins, losses=losses, ties=ties)


def _disagree(counts: list[int]) -> bool:
    return max(counts) < sum(counts)


def _repeated(sample: Sample, column: int) -> Iterator[tuple[str, list[int]]]:
    for task_id, pairs in sample.repeated:
        marks = [marks[column] for marks in pairs]
        if sum(counts := [marks.count(mark) for mark in (Mark.B, Mark.A, Mark.TIE)]) > 1:
            yield task_id, counts
