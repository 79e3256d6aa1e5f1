"""Rows that hold two answers and name the model of each, as an arena's do. There a side is a model, and no column."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from heapq import merge
from itertools import groupby
from operator import itemgetter

from ..model.disk_list import DiskList
from ..model.scratch import Scratch
from .index import Index
from .reading import Reading
from .variants import in_order

_Place = tuple[int, int]
"""A column, 0 or 1, and a row of its index."""
_BATCH = 64  # Small, since each pair of models keeps one in memory.


class Battles:
    def __init__(self, columns: tuple[Index, Index]) -> None:
        self._columns = columns
        spellings: dict[str, str] = {}
        self._name_of = {
            name: spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)
            for index in columns
            for name in index.variants
            if name is not None
        }
        """`GPT-4` and `gpt-4` are one model. Taken for two, the rows of one would be left out in silence."""
        self.names = in_order(spellings.values())
        self.left_out = 0
        """The rows that do not name two different models."""
        scratch = Scratch()
        self._met: dict[frozenset[str], DiskList[_Place]] = defaultdict(lambda: DiskList((), scratch, _BATCH))
        for _, group in groupby(merge(self._entries(0), self._entries(1)), itemgetter(0)):
            entries = list(group)
            names = frozenset(name for *_, name in entries if name is not None)
            if len(entries) == len(names) == 1 and len(self.names) == 2:
                names = frozenset(self.names)  # The other answer was skipped, so this one is unmatched.
            if len(names) == 2:
                self._met[names].extend((column, row) for _, column, row, _ in entries)
            else:
                self.left_out += 1

    def _entries(self, column: int) -> Iterator[tuple[int, int, int, str | None]]:
        index = self._columns[column]
        names = [name and self._name_of[name] for name in index.variants]
        for row, (position, number) in enumerate(zip(index.positions, index.variant_numbers, strict=True)):
            yield position, column, row, names[number]

    def __bool__(self) -> bool:
        return bool(self._met)

    def have_met(self, a: str, b: str) -> bool:
        return frozenset((a, b)) in self._met

    def between(self, a: str, b: str) -> tuple[Index, Index]:
        """Each model's answers in the rows where the two met."""
        sides = {a: Index(), b: Index()}
        for column, row in self._met.get(frozenset((a, b)), ()):
            record = self._columns[column].record(row)
            record.task_id = self._columns[column].ids[row]
            record.variant = self._name_of[str(record.variant)]
            sides[record.variant].add(record, 0)
        return sides[a], sides[b]


def battles_in(columns: tuple[Index, Index], reading: Reading) -> Battles | None:
    """None where the columns are the sides after all."""
    left, right = (index.variants.keys() - {None} for index in columns)
    if max(len(left), len(right)) < 2 or not (battles := Battles(columns)):
        return None
    options = reading.options
    if options.a_value is not None or options.b_value is not None:
        return battles
    if reading.sides_are_places:
        return battles if left & right or not options.a_field else None
    # Columns such as `baseline` and `candidate` mean something by themselves, and each may route to several models.
    return battles if left == right and len(left) == 2 and not options.a_field else None
