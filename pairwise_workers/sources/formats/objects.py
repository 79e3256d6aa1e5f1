"""A tool's JSON objects, as it wrote them or after they went through a data frame into another kind of table."""

from collections.abc import Iterator
from typing import Any

from ..json_values import is_json, json_values
from ..reading import Reading
from ..tables import table_rows
from ..text import DataFile
from ..values import is_null, unpacked

_HEADER_WORDS = ("custom_id", "id", "result", "response", "error", "doc_id", "doc", "target")


def objects(file: DataFile, reading: Reading) -> Iterator[tuple[str, Any]]:
    if is_json(file):
        yield from json_values(file, reading)
        return
    formats = list(reading.formats)
    for where, row in table_rows(file, reading, _HEADER_WORDS):
        reading.formats[:] = formats  # Without the kind of table that held the rows.
        yield where, as_object(row)


def as_object(row: dict[str, Any]) -> dict[str, Any]:
    """Cells hold lists and objects as text, or an object is spread over columns such as `result.type`."""
    whole: dict[str, Any] = {}
    for name, cell in row.items():
        *outer, key = name.split(".")
        value = None if is_null(cell) or cell == "" else unpacked(cell)
        if outer and value is None:
            continue
        holder = whole
        for step in outer:
            if not isinstance(holder.get(step), dict):
                holder[step] = {}
            holder = holder[step]
        if value is not None or key not in holder:
            holder[key] = value
    return whole
