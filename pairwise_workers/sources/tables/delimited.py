"""CSV and TSV, with any of the usual separators."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

from ...model.errors import InputError
from .. import limits
from ..reading import Reading
from ..text import BAD_BYTES, DataFile, has_bad_bytes
from .header import SEARCHED_ROWS, Cells, Rows, filled, find_header, named_rows

_SEPARATORS = ",\t;|"
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


def recognises(file: DataFile) -> bool:
    first_line = file.head_text[:200].partition("\n")[0]
    return not _CONTROL.search(first_line)


def rows(file: DataFile, reading: Reading, known: frozenset[str]) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD))
    with file.open_text() as stream:
        head = stream.read(2**16).lstrip("\ufeff")
    separators = "\t" if reading.options.format == "tsv" else _SEPARATORS
    _, header_line, dialect = max((_try(head, separator, known) for separator in separators), key=lambda t: t[0])
    is_tsv = dialect["delimiter"] == "\t"
    if is_tsv and _has_no_quoting(file, header_line):
        dialect["quoting"] = csv.QUOTE_NONE
    reading.decimal_comma = dialect["delimiter"] == ";"
    reading.found("tsv" if is_tsv else "csv")
    return named_rows(_grid(file, reading, header_line, dialect), reading, known)


def _try(head: str, separator: str, known: frozenset[str]) -> tuple[tuple[int, ...], int, dict[str, Any]]:
    """How well a separator fits, the lines above the header, and the dialect."""
    lines = io.StringIO(head, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator)
    top: list[Cells] = []
    starts = [0]
    with suppress(csv.Error):
        for cells in reader:
            if filled(cells) and not cells[0].lower().startswith("sep="):
                top.append(cells)
                starts.append(reader.line_num)
            else:
                starts[-1] = reader.line_num
            if len(top) > SEARCHED_ROWS:
                break
    index, score = find_header(top, known)
    header = top[index] if top else []
    even = sum(len(cells) == len(header) for cells in top[index:]) if len(header) > 1 or score else 0
    padded = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    return (score, even, len(header)), starts[index], {"delimiter": separator, "skipinitialspace": padded}


def _has_no_quoting(file: DataFile, header_line: int) -> bool:
    """Many programs write TSV without quoting. It shows where a cell starts with a quote that is only text."""
    with file.open_text() as stream:
        try:
            for _ in csv.reader(islice(_lines(stream, file), header_line, None), delimiter="\t", strict=True):
                pass
            return False
        except csv.Error:
            pass
    with file.open_text() as stream:
        return len({line.count("\t") for line in islice(_lines(stream, file), header_line, None) if line.strip()}) == 1


def _lines(stream: IO[str], file: DataFile) -> Iterator[str]:
    """Lines that end in `\\n`: a break inside a cell must not make an answer longer on Windows."""
    ends_in_cr = False
    for number, line in enumerate(iter(lambda: stream.readline(limits.MAX_RECORD + 1), ""), 1):
        if len(line) > limits.MAX_RECORD:
            raise InputError(f"{file}, line {number}: {limits.TOO_LARGE}. Shorten or remove it.")
        ends_in_cr = ends_in_cr or (number == 1 and line.endswith("\r"))
        if line.endswith("\r\r\n" if ends_in_cr else "\r\n") or (ends_in_cr and line.endswith("\r")):
            line = line.rstrip("\r\n") + "\n"
        if line != "\x1a":
            yield line.removeprefix("\ufeff")


def _grid(file: DataFile, reading: Reading, header_line: int, dialect: dict[str, Any]) -> Iterator[tuple[str, Cells]]:
    name = str(file)
    with file.open_text() as stream:
        reader = csv.reader(islice(_lines(stream, file), header_line, None), strict=True, **dialect)
        while True:
            start = reader.line_num + 1
            where = f"{name}, line {header_line + start}"
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                cause = limits.TOO_LARGE if "limit" in str(error) else "a quote is not closed, or not doubled"
                if reader.line_num > start or start == 1:  # Other rows may have been swallowed: skipping hides them.
                    raise InputError(f"{where}: {cause}. Repair the row, or export the file again.") from None
                reading.bad(where, cause)
                continue
            if start > 1 and any(map(has_bad_bytes, cells)):
                reading.bad(where, BAD_BYTES)
            elif any(map(str.strip, cells)) and cells != ["```"]:  # The fence of a table pasted from a chat.
                yield where, cells
