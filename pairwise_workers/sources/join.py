"""Which records of two sides have the same id."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from ..model.disk_list import DiskList
from ..model.disk_sort import Item, grouped, sorted_on_disk

Entry = tuple[str | None, int, int, int]
"""A record's id and row, and the fingerprints of its question and its prompt."""


class Match(NamedTuple):
    """A record of A, with B's last record of the same id."""

    row_a: int
    row_b: int
    task_id: str
    question_a: int
    question_b: int
    prompt_a: int
    prompt_b: int
    is_last: bool
    """No later record of A has this id."""


class Join:
    """Its matches come in A's order. `unmatched`, `repeated` and `without_id` hold A's and then B's."""

    def __init__(self, a: Iterable[Entry], b: Iterable[Entry]) -> None:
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

    def _match(self, entries: Iterable[Item]) -> Iterator[Item]:
        """B's entries come before A's."""
        for task_id, group in grouped(entries):
            counts, first_rows = [0, 0], [0, 0]
            match = None
            for _, side, row, question, prompt in group:
                if not counts[side]:
                    first_rows[side] = row
                counts[side] += 1
                if side:
                    row_b, question_b, prompt_b = row, question, prompt
                elif counts[1]:
                    if match:
                        yield *match, False
                    match = row, row_b, task_id, question, question_b, prompt, prompt_b
            if match:
                self.shared_ids += 1
                yield *match, True
            if counts != [1, 1]:
                for side, count in enumerate(counts):
                    if count and not match:
                        self.unmatched[side].append((first_rows[side], task_id))
                    if count > 1:
                        self.repeated[side].append((first_rows[side], task_id))
