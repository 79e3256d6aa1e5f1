"""Rows from a table of any kind. A kind is one module here, and one line in `KINDS`."""

from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ...model.errors import InputError
from ..json_values import is_json
from ..options import ReadOptions
from ..paths import PathLike, find_files
from ..reading import Reading
from ..text import DataFile
from ..values import Unreadable, plain, squeezed
from . import converted, delimited, json_rows, parquet, xlsx
from .header import Rows


class Kind(NamedTuple):
    names: tuple[str, ...]
    recognises: Callable[[DataFile], bool]
    rows: Callable[[DataFile, Reading, frozenset[str]], Rows]


KINDS = (
    Kind((), converted.recognises, converted.rows),
    Kind(("parquet",), parquet.recognises, parquet.rows),
    Kind(("xlsx",), xlsx.recognises, xlsx.rows),
    Kind(("jsonl", "json"), is_json, json_rows.rows),
    Kind(("csv", "tsv"), delimited.recognises, delimited.rows),
)


def table_rows(file: DataFile, reading: Reading, known: Collection[str], more: frozenset[str] = frozenset()) -> Rows:
    """The rows of one file, keyed as the file spells them. `known` column names help to find the header.

    `more` has further ones that are squeezed already, and too many to go through for each file.
    """
    named = [kind for kind in KINDS if reading.options.format in kind.names]
    kind = next(iter(named), None) or next((kind for kind in KINDS if kind.recognises(file)), None)
    if kind is None:
        raise InputError(
            f"{file} is not text, gzip, xlsx or Parquet. If it is an archive, unpack it; "
            "if it is an older or password-protected workbook, save it as .xlsx or CSV."
        )
    return kind.rows(file, reading, _joined(frozenset(map(squeezed, known)), more))


@lru_cache(maxsize=4)
def _joined(known: frozenset[str], more: frozenset[str]) -> frozenset[str]:
    return known | more


def read_rows(
    path: PathLike, *, known: Collection[str] = (), options: ReadOptions | None = None, reading: Reading | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of a file, folder or glob, as its place ("labels.csv, line 7") and its values by column.

    Keys are in one spelling (`Task ID` is `task_id`). CSV cells are text, exactly as written; other kinds keep their
    types. `known` lists the column names that the caller expects, by which a header is told from a title above it.
    Pass a `reading` in place of `options` to get at the notes and the skipped rows.
    """
    reading = reading or Reading(str(path), options or ReadOptions())
    spelling = {squeezed(name): name for name in known}
    for file in find_files(path):
        for where, row in table_rows(reading.file(file), reading, known):
            yield (
                where,
                {
                    spelling.get(squeezed(key)) or plain(key) or key: value.shown
                    if isinstance(value, Unreadable)
                    else value
                    for key, value in row.items()
                },
            )
