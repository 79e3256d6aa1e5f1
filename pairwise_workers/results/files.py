"""Writing JSON and CSV files, so that a reader finds the old one or the new one, and never half of either."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from ..model.errors import SaveError
from ..model.text import printable

_encode = json.JSONEncoder(default=str).encode
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole and on disk."""
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise SaveError(f"Cannot write {path}: {error.strerror or error}. Any earlier file is intact.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def json_pieces(document: Mapping[str, Any]) -> Iterator[str]:
    """A document as JSON. An iterator in it becomes a list, with an item on each line."""
    yield from _pieces(document, "\n")
    yield "\n"


def _pieces(value: Any, newline: str) -> Iterator[str]:
    inner = newline + "  "
    if isinstance(value, Iterator):
        separator = "["
        for item in value:
            yield f"{separator}{inner}{_encode(item)}"
            separator = ","
        yield "[]" if separator == "[" else f"{newline}]"
    elif _is_lazy(value):
        for number, (name, member) in enumerate(value.items()):
            yield f"{',' if number else '{'}{inner}{_encode(name)}: "
            yield from _pieces(member, inner)
        yield newline + "}"
    else:
        yield json.dumps(value, indent=2, default=str).replace("\n", newline)


def _is_lazy(value: Any) -> bool:
    return isinstance(value, Mapping) and any(isinstance(member, Iterator) for member in value.values())


def filled(value: Any) -> Any:
    """A document with each iterator in it made a list."""
    if _is_lazy(value):
        return {name: filled(member) for name, member in value.items()}
    return list(value) if isinstance(value, Iterator) else value


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        file.writelines(map(str.encode, json_pieces(document)))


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
