"""Turning a grid of cells into rows: finding the header below any title, and naming the cells."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...model.errors import InputError
from ..reading import Reading
from ..values import squeezed

Rows = Iterator[tuple[str, dict[str, Any]]]
Cells = Sequence[Any]

SEARCHED_ROWS = 30
"""How many rows that are not empty may lie above the header."""

_TOTALS = ("total", "totals", "grand total", "sum", "average")


def filled(cells: Cells) -> int:
    return sum(cell != "" and not (isinstance(cell, str) and cell.isspace()) for cell in cells)


def find_header(top: Sequence[Cells], known: frozenset[str]) -> tuple[int, int]:
    """The header's index among the first rows, and how many known names it has."""
    scores = [len(known & {squeezed(c) for c in cells if isinstance(c, str) and len(c) < 100}) for cells in top]
    widths = [filled(cells) for cells in top]
    if not top:
        return 0, 0
    # A title such as "Model, gpt-4" has a known name too, and so may a row of data. The header is the first row
    # that has two, unless the rows below show it to be a line of facts about the file.
    for index, score in enumerate(scores):
        if score >= 2 and (widths[index] * 2 > max(widths) or score == max(scores)):
            return index, score
    # Failing that, it has one known name and is not below the first full row; or it is the first nearly full row.
    full = widths.index(max(widths)) if max(widths) > 1 else len(top) - 1
    if named := [index for index in range(full + 1) if scores[index]]:
        index = max(named, key=lambda index: widths[index])
        return index, scores[index]
    return next(index for index, width in enumerate(widths) if width >= max(widths) - (width > 2)), 0


def named_rows(grid: Iterable[tuple[str, Cells]], reading: Reading, known: frozenset[str]) -> Rows:
    """The first row of `grid` is the header. A short row lacks its last keys, so that it never looks complete."""
    reading.ids_are_cells = True
    rows = iter(grid)
    place, header = next(rows, ("", ()))
    names = _names(header, place, known)
    for where, cells in rows:
        if len(cells) > len(names) and filled(cells[len(names) :]):
            reading.bad(where, f"the row has {len(cells)} cells and the header {len(names)}; are quotes missing?")
        elif _is_total(cells):
            reading.bad(where, "this is a row of totals, and no record")
        elif cells != header:  # Files that were joined repeat it.
            yield where, dict(zip(names, cells, strict=False))


def _is_total(cells: Cells) -> bool:
    first = cells[0]
    if not isinstance(first, str) or len(first) > 20 or first.strip(" :").casefold() not in _TOTALS:
        return False
    return filled(cells) < len(cells) and not any(isinstance(c, str) and any(map(str.isalpha, c)) for c in cells[1:])


def _names(header: Cells, place: str, known: frozenset[str]) -> list[str]:
    names: dict[str, str] = {}
    for number, cell in enumerate(header, 1):
        name = str(cell).strip().lstrip("\ufeff") or f"column {number}"
        if (key := squeezed(name) or name) in names:
            if key in known:
                raise InputError(f"{place}: the header has the column {name!r} twice. Rename or remove one of them.")
            key = name = f"{name} (column {number})"
        names[key] = name
    return list(names.values())
