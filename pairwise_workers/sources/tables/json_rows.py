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
    is_one_object = not by_line and not wrapper and file.head_text.lstrip().startswith("{")
    for where, value in json_values(file, reading, [wrapper] if wrapper else ()):
        if is_one_object and (listed := _whole_table(value, known)):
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


def _whole_table(value: Any, known: frozenset[str]) -> list[dict[str, Any]] | None:
    """The rows of a table that is one object: of lists, of columns as pandas saves it, or of rows by their index."""
    if not isinstance(value, dict) or len(value) < 2 or not _OF_ONE_TASK.isdisjoint(value):
        return None
    members = list(value.values())
    if all(isinstance(column, list) and len(column) == len(members[0]) for column in members):
        return [dict(zip(value, cells, strict=True)) for cells in zip(*members, strict=True)]
    if not all(isinstance(member, dict) for member in members):
        return None
    has_names_outside, has_names_inside = (not known.isdisjoint(map(squeezed, keys)) for keys in (value, members[0]))
    if has_names_inside:
        return None if has_names_outside else [_indexed(place, row) for place, row in value.items()]
    is_one_field = len(members[0]) == 1 and not all(map(str.isdecimal, members[0]))
    if is_one_field or any(column.keys() != members[0].keys() for column in members):
        return None
    return [_indexed(place, {name: column[place] for name, column in value.items()}) for place in members[0]]


def _indexed(place: str, row: dict[str, Any]) -> dict[str, Any]:
    """An index of numbers may only count the rows. Any other holds their ids."""
    return row if place.isdecimal() or "id" in map(squeezed, row) else {"id": place, **row}


def _holds_rows(value: dict[str, object], key: str) -> bool:
    return isinstance(rows := value.get(key), list) and bool(rows) and isinstance(rows[0], dict)
