"""Writing CSV that a spreadsheet shows as it is."""

import csv
import re
from collections.abc import Iterable, Sequence
from io import TextIOWrapper
from pathlib import Path

from ..model.text import printable
from .files import replacing

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")


def as_cell(text: str) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    text = printable(text.replace("\r\n", "\n"))
    return f"'{text}" if _FORMULA.match(text) else text


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        # Excel takes a file with no byte order mark for Windows-1252.
        text = TextIOWrapper(file, encoding="utf-8-sig", newline="")
        try:
            writer = csv.writer(text)
            writer.writerow(columns)
            writer.writerows([as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        finally:
            text.detach()
