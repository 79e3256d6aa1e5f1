"""Which records of two sides have the same id."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from ..model.disk_list import DiskList
from ..model.disk_sort import Item, grouped, sorted_on_disk

Entry = tuple[str | None, int, int, int]
"""A record's id and row, and the fingerprints of its question and its prompt."""


class Match(NamedTuple):
    """A record of A, with the record of B that it meets."""

    row_a: int
    row_b: int
    task_id: str
    question_a: int
    question_b: int
    prompt_a: int
    prompt_b: int
    is_last: bool
    """No later match has this id."""


class Join:
    """Its matches come in A's order. `unmatched`, `repeated`, `left_over` and `without_id` hold A's and then B's.

    Each record of A meets B's last of the same id, as in AG2. But where both sides have several and are `numbered`,
    the first meets the first, the second the second, and so on. `samples` has each side's own numbers, by row.
    """

    def __init__(
        self, a: Iterable[Entry], b: Iterable[Entry], *, numbered: bool, samples: Sequence[Sequence[int | None]] = ()
    ) -> None:
        self.numbered = numbered
        self._samples = samples
        self.left_over: tuple[DiskList[tuple[int, str]], ...] = (DiskList(), DiskList())
        """The row and id of each sample that has no counterpart."""
        self.unmatched: tuple[DiskList[tuple[int, str]], ...] = (DiskList(), DiskList())
        """Ids, each after the first row that has it, in the order of the ids."""
        self.repeated: tuple[DiskList[tuple[int, str]], ...] = (DiskList(), DiskList())
        self.without_id = [0, 0]
        self.shared_ids = 0
        self._matches = DiskList(sorted_on_disk(self._match(chain(self._with_ids(b, 1), self._with_ids(a, 0)))))

    def __len__(self) -> int:
        return len(self._matches)

    def __iter__(self) -> Iterator[Match]:
        return map(partial(tuple.__new__, Match), self._matches)  # `Match._make`, with no call into Python.

    def _with_ids(self, entries: Iterable[Entry], side: int) -> Iterator[Item]:
        for task_id, row, question, prompt in entries:
            if task_id is None:
                self.without_id[side] += 1
            else:
                yield task_id, side, row, question, prompt

    def _by_number(self, entries: list[Item]) -> dict[int, Item]:
        """Tools write samples as they finish, and may lose one. Its absence must not shift the later ones."""
        given = {self._samples[entry[1]][entry[2]] or 0: entry for entry in entries} if self._samples else {}
        return dict(sorted(given.items()) if len(given) == len(entries) and 0 not in given else enumerate(entries, 1))

    def _match(self, entries: Iterable[Item]) -> Iterator[Item]:
        for task_id, group in grouped(entries):
            sides: tuple[list[Item], list[Item]] = ([], [])
            for entry in group:
                sides[entry[1]].append(entry)
            a, b = sides
            if self.numbered and len(a) > 1 and len(b) > 1:
                by_number = [self._by_number(own) for own in sides]
                if by_number[0].keys().isdisjoint(by_number[1]):
                    by_number = [dict(enumerate(own.values())) for own in by_number]
                both = by_number[0].keys() & by_number[1].keys()
                for side, numbered in enumerate(by_number):
                    self.left_over[side].extend((entry[2], task_id) for n, entry in numbered.items() if n not in both)
                a, b = ([entry for n, entry in numbered.items() if n in both] for numbered in by_number)
                shared = len(both)
            else:
                shared, b = len(a) if b else 0, b[-1:] * len(a)
            last = max((entry[2] for entry in a), default=None)
            for place in range(shared):
                (_, _, row_a, question_a, prompt_a), (_, _, row_b, question_b, prompt_b) = a[place], b[place]
                yield row_a, row_b, task_id, question_a, question_b, prompt_a, prompt_b, row_a == last
            self.shared_ids += shared > 0
            for side, own in enumerate(sides):
                if own and not shared:
                    self.unmatched[side].append((own[0][2], task_id))
                if len(own) > 1:
                    self.repeated[side].append((own[0][2], task_id))
