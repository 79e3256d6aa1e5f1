"""Where every unit of a run stands, at a byte each."""

from collections.abc import Iterator

from ..model.outcome import Mark
from ..model.spec import RunSpec, Unit
from .layout import number_of, unit_of

_MARKS = {ord(mark): mark for mark in Mark}


class Marks:
    def __init__(self, spec: RunSpec, data: bytes | None = None) -> None:
        self._spec = spec
        self._width = spec.width
        self.data = bytearray(data or Mark.TO_DO.encode() * (spec.pairs * spec.width))

    def __getitem__(self, unit: Unit) -> Mark:
        return _MARKS[self.data[unit.position * self._width + unit.column]]

    def __setitem__(self, unit: Unit, mark: Mark) -> None:
        self.data[unit.position * self._width + unit.column] = ord(mark)

    def count(self, *marks: Mark, traces: bool = False) -> int:
        """Among the cases, or else among the traces that the variants produce."""
        sides = len(self._spec.variants)
        columns = (
            self.data[column :: self._width] for column in (range(sides) if traces else range(sides, self._width))
        )
        return sum(column.count(mark.encode()) for column in columns for mark in marks)

    def of_rows(self, start: int, count: int) -> str:
        return self.data[start * self._width : (start + count) * self._width].decode()

    def of_column(self, column: int) -> str:
        return self.data[column :: self._width].decode()

    def find(self, mark: Mark, start: Unit) -> Iterator[Unit]:
        number = number_of(start, self._spec) - 1
        while (number := self.data.find(mark.encode(), number + 1)) >= 0:
            yield unit_of(number, self._spec)
