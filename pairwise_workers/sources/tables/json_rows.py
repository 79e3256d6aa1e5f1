"""JSON Lines, a JSON list of objects, or such a list inside an object (`{"data": [...]}`); or an object of columns."""

from typing import Any

from ..json_values import first_object, is_json_lines, json_values
from ..reading import Reading
from ..text import DataFile
from ..values import squeezed
from .header import Rows

WRAPPERS = frozenset({
    "answers", "cases", "data", "examples", "items", "labels", "outputs", "predictions", "questions", "records",
    "responses", "results", "rows", "samples", "tasks", "tests",
})  # fmt: skip
_ABOUT_THE_FILE = frozenset({"id", "model", "modelid", "modelname", "generator", "variant", "tags", "metadata"})
_OF_ONE_TASK = frozenset({"turns", "messages", "conversation", "conversation_a"})


def rows(file: DataFile, reading: Reading, known: frozenset[str]) -> Rows:
    by_line = is_json_lines(file)
    reading.found("jsonl" if by_line else "json")
    wrapper = None if by_line else _wrapper(file, known)
    for where, value in json_values(file, reading, [wrapper] if wrapper else ()):
        if not by_line and not wrapper and file.head_text.lstrip().startswith("{") and (listed := _by_column(value)):
            yield from ((f"{file}, row {number}", row) for number, row in enumerate(listed, 1))
            continue
        is_wrapped = wrapper and isinstance(value, dict) and isinstance(value.get(wrapper), list)
        for row in value[wrapper] if is_wrapped else [value]:
            if isinstance(row, dict):
                yield where, row
            else:
                reading.bad(where, "the record is not a JSON object")


def _wrapper(file: DataFile, known: frozenset[str]) -> str | None:
    """The key of the list of rows, unless the object is itself a row that happens to have such a list."""
    if file.head_text.lstrip().startswith("["):
        return None
    sample = first_object(file, WRAPPERS)
    key = next((key for key in sample if key in WRAPPERS and _holds_rows(sample, key)), None)
    is_row = not known.isdisjoint({squeezed(name) for name in sample if name != key} - _ABOUT_THE_FILE)
    return None if is_row else key


def _by_column(value: Any) -> list[dict[str, Any]] | None:
    """The rows of a table that is saved column by column: as lists, or by row number as pandas does by default."""
    if not isinstance(value, dict) or len(value) < 2 or not _OF_ONE_TASK.isdisjoint(value):
        return None
    columns = list(value.values())
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        places = list(columns[0]) if all(map(str.isdecimal, columns[0])) else []
    elif all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        places = list(range(len(columns[0])))
    else:
        return None
    return [{name: column[place] for name, column in value.items()} for place in places]


def _holds_rows(value: dict[str, object], key: str) -> bool:
    return isinstance(rows := value.get(key), list) and bool(rows) and isinstance(rows[0], dict)
