"""The tasks that a result's verdicts rest on, each counted once."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple

from ..model.disk_list import DiskList
from ..model.disk_sort import numbered_groups, sorted_on_disk
from ..model.outcome import Failure, FailureKind, Mark
from ..model.status import Status
from ..stats.decision import Method
from ..stats.missing import missing_among
from .facts import RunFacts
from .rows import Cell, mark_of
from .table import Table

UNLABELLED = "u"
"""The mark of a task that people were not asked about, or left blank. It is outside their sample, not a failure."""
SCORES: dict[str, float] = {Mark.B: 1.0, Mark.TIE: 0.5, Mark.A: 0.0}


class SampledTask(NamedTuple):
    task_id: str
    marks: str
    tags: tuple[str, ...]
    length_a: int | None
    length_b: int | None
    forfeit_a: bool
    forfeit_b: bool


@dataclass(frozen=True, slots=True)
class Sample:
    values: Sequence[tuple[Any, ...]]
    """Of each `SampledTask`, in A's order."""
    gaps: int
    """Tasks that belong in the sample and have no outcome at all."""
    method: Method
    missing: int
    """Tasks that belong in the sample, and that B lacks."""
    repeated: Sequence[tuple[str, list[str]]] = ()
    """Each task that has several pairs, with the marks of each."""

    def tasks(self) -> Iterator[SampledTask]:
        return starmap(SampledTask, self.values)

    def answered_nothing(self, side: str) -> bool:
        """A task with no answer and no decided case says nothing either way: its trace may never have been made."""
        has_forfeits = False
        for task in self.tasks():
            length, forfeit = (task.length_a, task.forfeit_a) if side == "a" else (task.length_b, task.forfeit_b)
            if not forfeit and (length or not SCORES.keys().isdisjoint(task.marks)):
                return False
            has_forfeits |= forfeit
        return has_forfeits


def sample_of(table: Table, facts: RunFacts, n_pairs: int) -> Sample:
    """A run that did not judge every pair is read up to a point in the shuffled order, which makes a fair sample.

    That point is where it stopped early, or else the last pair that it reached. Cases before it that were still in
    flight are unknown, like failures, because slow cases may differ from quick ones.
    """
    pairs, missing, repeats = DiskList(_pairs(table, facts)), len(facts.inputs.unmatched.a), facts.inputs.repeats
    if facts.ranking is not None:
        size = facts.ranking.pairs
    elif facts.stopped_at is not None:
        size = facts.stopped_at
    elif facts.status is Status.COMPLETE:
        size = n_pairs
    else:
        size = max((position + 1 for _, _, position, *_ in table.pair_values), default=0)
    if facts.stopped_at is not None:
        missing = missing_among(size // repeats, n_pairs // repeats, missing)
    is_fixed = facts.status is Status.COMPLETE and not facts.stop_early and facts.stopped_at is None
    method = Method.FIXED if is_fixed else Method.SEQUENTIAL
    if repeats == 1 and not table.repeats:
        return Sample(pairs, max(0, size - len(pairs)), method, missing)
    tasks, repeated = DiskList[tuple[Any, ...]](), DiskList[tuple[str, list[str]]]()
    for _, values, marks in sorted_on_disk(_once_each(pairs, repeats, table)):
        tasks.append(values)
        if len(marks) > 1:
            repeated.append((values[0], marks))
    gaps = size - len(pairs) if repeats == 1 else math.ceil(size / repeats) - len(tasks)
    return Sample(tasks, max(0, gaps), method, missing, repeated)


def is_unlabelled(cell: Cell) -> bool:
    """Under a key of labels, whether a cell says no more than that there is no label."""
    return cell is None or (isinstance(cell, Failure) and cell.kind == FailureKind.MISSING_DATA)


def _pairs(table: Table, facts: RunFacts) -> Iterator[tuple[Any, ...]]:
    stopped_at, labelled = facts.stopped_at, _marks_with_labels(table) if table.label_keys else None
    crashes = (table.listed_in(facts.variant_errors.get(side, ())) for side in "ab")
    for values, crashed_a, crashed_b in zip(table.pair_values, *crashes, strict=True):
        task_id, marks, position, tags, length_a, length_b, _ = values
        if labelled is not None:
            marks = next(labelled)
        if stopped_at is None or position < stopped_at:
            yield task_id, marks, tags, length_a, length_b, _forfeit(length_a, crashed_a), _forfeit(length_b, crashed_b)


def _forfeit(length: int | None, crashed: bool) -> bool:
    """Whether a side gave an empty answer, or crashed without one.

    A trace of tool calls alone has no length and no crash, and nor has a task in AG2's files. Those are no forfeits.
    """
    return crashed if length is None else length == 0


def _marks_with_labels(table: Table) -> Iterator[str]:
    are_labels = [key in table.label_keys for key in table.keys]
    return ("".join(map(_mark, row.cells, are_labels)) for row in table.rows())


def _mark(cell: Cell, is_label: bool) -> str:
    return UNLABELLED if is_label and is_unlabelled(cell) else mark_of(cell)


def _once_each(pairs: Iterable[tuple[Any, ...]], repeats: int, table: Table) -> Iterator[tuple[Any, ...]]:
    """Each task's place, its values, and its pairs' marks. A sample that was never reached is unknown."""
    not_run = "".join(UNLABELLED if key in table.label_keys else Mark.TO_DO for key in table.keys)
    for group in numbered_groups((values[0], values) for values in pairs):
        samples = [values for _, _, values in group]
        samples += [(group[0][0], not_run, (), None, None, False, False)] * (repeats - len(samples))
        yield group[0][1], _merged(samples), [values[1] for values in samples]


def _merged(group: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    if len(group) == 1:
        return group[0]
    task_ids, marks, tags, lengths_a, lengths_b, forfeits_a, forfeits_b = zip(*group, strict=True)
    most, a, b = "".join(map(majority, zip(*marks, strict=True))), _mean(lengths_a), _mean(lengths_b)
    return task_ids[0], most, tags[0], a, b, _forfeit(a, any(forfeits_a)), _forfeit(b, any(forfeits_b))


def majority(marks: Sequence[str]) -> str:
    """The side with more wins. The task is unknown if its unknown cases could have changed that."""
    count = Counter(marks)
    lead, unknown = count[Mark.B] - count[Mark.A], count[Mark.FAILED] + count[Mark.TO_DO]
    if unknown and unknown >= abs(lead):
        return (Mark.FAILED if count[Mark.FAILED] else Mark.TO_DO).value
    if count[UNLABELLED] == len(marks):
        return UNLABELLED
    return (Mark.B if lead > 0 else Mark.A if lead < 0 else Mark.TIE).value


def _mean(lengths: Sequence[int | None]) -> int | None:
    known = [length for length in lengths if length is not None]
    return round(sum(known) / len(known)) if known else None
