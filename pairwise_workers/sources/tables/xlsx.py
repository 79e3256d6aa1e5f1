"""Excel workbooks."""

import datetime
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any

from ...model.errors import InputError
from ..archive import damage_reported, member_names
from ..reading import Reading, listing
from ..text import DataFile
from ..values import Unreadable, spreadsheet_error
from .header import SEARCHED_ROWS, Cells, Rows, filled, find_header, named_rows

_LAST_ROW = 2**20  # Excel's own limit. A damaged row number would otherwise be padded with empty rows for hours.
_NOT_CALCULATED = Unreadable("a formula has no stored value; open the workbook in a spreadsheet and save it again")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")


def recognises(file: DataFile) -> bool:
    return any(name.startswith("xl/") for name in member_names(file))


def rows(file: DataFile, reading: Reading, known: frozenset[str]) -> Rows:
    reading.found("xlsx")
    member_names(file)  # Refuses an archive that unpacks past the limit.
    with ExitStack() as stack, damage_reported(file, "xlsx workbook"):
        book = _open(file, stack, values=False)
        sheet, header = _choose(book, file, reading, known)
        yield from named_rows(islice(_grid(sheet, file, stack), header, None), reading, known)


def _open(file: DataFile, stack: ExitStack, *, values: bool) -> Any:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which do not matter here.
        book = load_workbook(stack.enter_context(file.open_raw()), read_only=True, data_only=values)
    stack.callback(book.close)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs state too small a range, and rows would be lost.
    return book


def _choose(book: Any, file: DataFile, reading: Reading, known: frozenset[str]) -> tuple[Any, int]:
    wanted = reading.options.sheet
    found = []
    for sheet in book.worksheets:
        if sheet.title.casefold() == wanted.casefold() if wanted else sheet.sheet_state == "visible":
            with ExitStack() as stack:
                top = [cells for _, cells in islice(_grid(sheet, file, stack), SEARCHED_ROWS)]
            header, score = find_header(top, known)
            found.append((min(score, 2) + bool(top), sheet, header))
    if not found:
        raise InputError(f"{file} has no sheet {wanted or ''!r}. Give --sheet one of {listing(book.sheetnames)}.")
    best = max(fit for fit, _, _ in found)
    tables = [(sheet, header) for fit, sheet, header in found if fit == best]
    if len(tables) > 1 and best:
        titles = listing(sheet.title for sheet, _ in tables)
        raise InputError(f"{file} has a table on several sheets: {titles}. Choose one with --sheet.")
    return tables[0]


def _grid(sheet: Any, file: DataFile, stack: ExitStack) -> Iterator[tuple[str, Cells]]:
    stored: Iterator[tuple[int, Any]] | None = None
    width = 0
    for number, row in enumerate(islice(sheet.iter_rows(), _LAST_ROW), 1):
        cells = [_value(cell) for cell in row]
        if formulas := [column for column, cell in enumerate(row) if cell.data_type == "f"]:
            # Read for its values alone, a formula that was never calculated would pass for an empty answer.
            stored = stored or enumerate(_open(file, stack, values=True)[sheet.title].iter_rows(), 1)
            results = next(results for at, results in stored if at == number)
            for column in formulas:
                lost = results[column].value is None and results[column].data_type != "str"
                cells[column] = _NOT_CALCULATED if lost else _value(results[column])
        if filled(cells):
            width = max(width, len(cells))
            yield f"{file}, sheet {sheet.title!r}, row {number}", cells + [""] * (width - len(cells))


def _value(cell: Any) -> Any:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return spreadsheet_error(value, f"the cell {cell.coordinate}")
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)), value).replace("\r\n", "\n")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):  # Shown as 007, stored as 7.
        return str(value).zfill(len(cell.number_format))
    return value
