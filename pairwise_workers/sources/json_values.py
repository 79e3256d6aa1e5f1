"""The values in a JSON file, however it is laid out: JSON Lines, one list, or documents one after another."""

import re
from collections.abc import Collection, Iterator
from contextlib import closing
from typing import IO, Any

from ..model.errors import InputError
from ..model.json_cursor import BadJson, JsonCursor
from . import limits
from .json_limits import LimitedCursor, parse
from .paths import suffix
from .reading import BadRecord, Reading
from .text import DataFile

_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{])')
_SUFFIXES = (".json", ".jsonl", ".ndjson")
_PADDING = " \t\r\n\ufeff\x1a"  # Marks left by joining files, and the end-of-file mark of old Windows tools.


def is_json(file: DataFile) -> bool:
    """By the content. The name only speaks for a file whose first line is broken."""
    if _START.match(file.head_text):
        return True
    return suffix(file.path) in _SUFFIXES and re.search(r"^[ \t]*[{\[]", file.head_text, re.MULTILINE) is not None


def json_values(file: DataFile, reading: Reading, envelope: Collection[str] = ()) -> Iterator[tuple[str, Any]]:
    """Each line, list item or document, with its place.

    A document may hold all its records in one list, under keys that `envelope` names. To keep memory flat, it comes
    as many small documents of the same shape: each has one item of that list, and the members that came before it.
    If members follow the list, a last document has them all, and an empty list.
    """
    by_line = is_json_lines(file)
    with file.open_text("\n" if "\n" in file.head_text or "\r" not in file.head_text else "\r") as stream:
        yield from _lines(stream, file, reading) if by_line else _documents(stream, file, envelope)


def first_object(file: DataFile, envelope: Collection[str]) -> dict[str, Any]:
    """A sample by which to tell the format. What is broken is passed over here, and reported by the reader."""
    values: Any = json_values(file, Reading(str(file)).lenient(), envelope)
    with closing(values):
        try:
            return next((value for _, value in values if isinstance(value, dict)), {})
        except BrokenDocument:
            return {}


def is_json_lines(file: DataFile) -> bool:
    if file.head_text.lstrip().startswith("["):
        return False
    with file.open_text() as stream:
        lines = filter(None, (line.strip(_PADDING) for line in iter(lambda: stream.readline(limits.MAX_RECORD), "")))
        first, second = next(lines, ""), next(lines, "")
    if len(first) >= limits.MAX_RECORD - 2 or not second:
        return False
    return not first.endswith(("[", ":")) and (first.endswith("}") or second.startswith("{"))


class BrokenDocument(InputError):
    """Nothing after this place can be read, so it cannot be skipped like one bad line."""


def _lines(stream: IO[str], file: DataFile, reading: Reading) -> Iterator[tuple[str, Any]]:
    name = str(file)
    for number, line in enumerate(iter(lambda: stream.readline(limits.MAX_RECORD + 1), ""), 1):
        where = f"{name}, line {number}"
        if len(line) > limits.MAX_RECORD:
            reading.bad(where, limits.TOO_LARGE)
            while line and line[-1] not in "\r\n":
                line = stream.readline(2**20)
        elif line := line.strip(_PADDING):
            try:
                value = parse(line.removesuffix(","))
            except BadRecord as error:
                reading.bad(where, str(error))
            else:
                yield where, value


def _documents(stream: IO[str], file: DataFile, envelope: Collection[str]) -> Iterator[tuple[str, Any]]:
    cursor = LimitedCursor(stream)
    try:
        while start := cursor.peek():
            for index, _ in enumerate(cursor.items() if start == "[" else [None], 1):
                for part, (line, value) in enumerate(_split(cursor, envelope, 0), 1):
                    # A whole file is often one line, and then only the count finds a record.
                    count = index if start == "[" else part
                    yield f"{file}, line {line}" + (f", record {count}" if line == 1 and count > 1 else ""), value
    except (BadJson, BadRecord) as error:
        raise BrokenDocument(f"{file}, line {cursor.line}: {error}. Repair the file, or export it again.") from None


def _split(cursor: JsonCursor, envelope: Collection[str], depth: int) -> Iterator[tuple[int, Any]]:
    start, line = cursor.peek(), cursor.line
    if start != "{" or not envelope:
        yield line, cursor.value()
        return
    if depth > limits.MAX_NESTING:
        raise BadRecord(limits.TOO_DEEP)
    members: dict[str, Any] = {}
    given = 0  # How many of the members have gone out with an item.
    for _ in cursor.items():
        key = cursor.key()
        if key not in envelope or (inner := cursor.peek()) not in ("[", "{"):
            members[key] = cursor.value()
            continue
        for _ in cursor.items() if inner == "[" else [None]:
            for item_line, item in _split(cursor, envelope, depth + 1):
                given = len(members) + 1
                yield item_line, {**members, key: [item] if inner == "[" else item}
        members[key] = []
    if not given or given < len(members):
        yield line, members
