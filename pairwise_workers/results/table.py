"""Where a result keeps its rows, and the counts that are taken as they go in."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import pairwise, repeat, starmap
from operator import attrgetter, eq, itemgetter
from typing import Any

from ag2.eval import PairwiseCase

from ..model.disk_list import DiskList
from ..model.disk_sort import sorted_on_disk
from ..model.outcome import Decider, Failure, Judging, Mark
from ..model.scratch import Scratch
from .rows import Cell, Decided, PairInfo, Row, hidden_failure

_IN_MEMORY = 4 * 2**20
"""Bytes. Up to here a table has no file, so a program can hold any number of ordinary results."""

FAILURE_FIELDS = tuple(part.name for part in fields(Failure))

_failure_values = attrgetter(*FAILURE_FIELDS)
_BOTH_WRONG = {"a": False, "b": False}
_TO_DO, _FAILED = Mark.TO_DO.value, Mark.FAILED.value


@dataclass(slots=True)
class KeyCounts:
    """One key's cases, each counted, whether or not its task is repeated or came after an early stop."""

    winners: Counter[str] = field(default_factory=Counter)
    judgings: Counter[Judging] = field(default_factory=Counter)
    flips: int = 0
    """As AG2 counts them, from the detail."""
    both_wrong: int = 0
    """Cases whose detail gives False as the score of each side."""
    failures: Counter[str] = field(default_factory=Counter)
    first_failures: dict[str, Failure] = field(default_factory=dict)
    """Both by kind."""

    def add_case(self, case: Decided, judging: Judging) -> None:
        self.winners[case.winner] += 1
        self.judgings[judging] += 1
        detail = case.detail
        if "order1" in detail and "order2" in detail:
            picks = detail["order1"], detail["order2"]
            self.flips += picks.count("first") != picks.count("second")
        elif detail == _BOTH_WRONG:
            self.both_wrong += 1

    def add_failure(self, failure: Failure) -> None:
        self.failures[failure.kind] += 1
        self.first_failures.setdefault(failure.kind, failure)


class Table:
    """Rows in A's order. It never changes once built, and no cell is a failure dressed as a tie.

    Pairs, cases and failures are three lists of plain tuples, so that a pass reads only what it needs.
    `in_memory` is for a caller's own cases, whose details may hold objects that cannot be pickled.
    """

    def __init__(self, keys: Sequence[str], rows: Iterable[Row], *, in_memory: bool = False) -> None:
        self.keys = tuple(keys)
        self.in_memory = in_memory
        self.counts = {key: KeyCounts() for key in keys}
        self.pair_values = self._new_list()
        """The fields of a `PairInfo`, then for each key an index into `judgings`, or None if it decided nothing."""
        self.case_values = self._new_list()
        """The fields of a `PairwiseCase`, then the swapped reasoning."""
        self.failure_values = self._new_list()
        self.unmasked = 0
        """How many of the cases that it was built from were errors dressed as ties."""
        self._has_swapped_reasoning = False
        self._judging_numbers: dict[Judging, int] = {}
        for row in rows:
            self._add(row)

    def _new_list(self) -> list[tuple[Any, ...]] | DiskList[tuple[Any, ...]]:
        return [] if self.in_memory else DiskList(scratch=Scratch(_IN_MEMORY))

    def _add(self, row: Row) -> None:
        marks, numbers = "", []
        for cell in row.cells:
            if isinstance(cell, Decided) and (failure := hidden_failure(cell)):
                cell = failure
                self.unmasked += 1
            number = None
            if cell is None:
                marks += _TO_DO
            elif isinstance(cell, Failure):
                marks += _FAILED
                self.counts[cell.key].add_failure(cell)
                self.failure_values.append(_failure_values(cell))
            else:
                marks += cell.winner[0]
                judging = cell.judging or Judging.from_detail(cell.detail)
                number = self._judging_numbers.setdefault(judging, len(self._judging_numbers))
                self.counts[cell.key].add_case(cell, judging)
                self.case_values.append(cell[:-1])
                self._has_swapped_reasoning |= cell.swapped_reasoning is not None
            numbers.append(number)
        self.pair_values.append((row.task_id, marks, *row[2:], tuple(numbers)))

    def __len__(self) -> int:
        return len(self.pair_values)

    @property
    def judgings(self) -> list[Judging]:
        """Each way in which a case was decided. A run has only a few."""
        return list(self._judging_numbers)

    @cached_property
    def label_keys(self) -> frozenset[str]:
        """The keys that hold people's labels."""
        return frozenset(
            key for key, counts in self.counts.items() if any(way.by is Decider.PERSON for way in counts.judgings)
        )

    @cached_property
    def repeats(self) -> int:
        """How many pairs are of a task that an earlier pair is of."""
        return sum(starmap(eq, pairwise(sorted_on_disk(zip(self.task_ids())))))

    def rows(self) -> Iterator[Row]:
        cases, failures, judgings = iter(self.case_values), self.failures(), self.judgings
        for task_id, marks, position, tags, length_a, length_b, numbers in self.pair_values:
            cells: list[Cell] = []
            for mark, number in zip(marks, numbers, strict=True):
                if number is not None:
                    cells.append(Decided._make((*next(cases), judgings[number])))
                else:
                    cells.append(next(failures) if mark == _FAILED else None)
            yield Row(task_id, cells, position, tags, length_a, length_b)

    def task_ids(self) -> Iterator[str]:
        return map(itemgetter(0), self.pair_values)

    def pairs(self) -> Iterator[PairInfo]:
        return (PairInfo(*values[:-1]) for values in self.pair_values)

    def cases(self) -> Iterator[PairwiseCase]:
        return (PairwiseCase(*values[:-1]) for values in self.case_values)

    def failures(self) -> Iterator[Failure]:
        return starmap(Failure, self.failure_values)

    def swapped_reasoning(self) -> Iterator[tuple[int, str]]:
        """By index into the cases."""
        texts = map(itemgetter(-1), self.case_values if self._has_swapped_reasoning else ())
        return ((index, text) for index, text in enumerate(texts) if text is not None)

    def has_pairs_of(self, other: "Table") -> bool:
        return len(self) == len(other) and all(map(eq, self.pairs(), other.pairs()))

    def listed_in(self, task_ids: Sequence[str]) -> Iterator[bool]:
        """For each pair, whether it is among `task_ids`, such as those that a side crashed on."""
        if not task_ids:
            return repeat(False, len(self))
        if sum(self._in_step_with(task_ids)) == len(task_ids):
            return self._in_step_with(task_ids)
        # A run lists them in the order of its pairs. Only a list that someone else made has to be held.
        return map(set(task_ids).__contains__, self.task_ids())

    def _in_step_with(self, task_ids: Sequence[str]) -> Iterator[bool]:
        listed = iter(task_ids)
        awaited = next(listed, None)
        for task_id in self.task_ids():
            if is_listed := task_id == awaited:
                awaited = next(listed, None)
            yield is_listed
