"""One row of a tool's export, and the usual row that a format makes of it."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

from ...model.context import context_kind
from ..chat import is_message, reply_messages
from ..columns import ANSWER_NAMES, every_name
from ..image_columns import words_beside_image
from ..reading import Reading
from ..structure import question_key, refuse_if_cut_short, wrapper_of
from ..values import MISSING, alternatives, as_error, is_null, lookup, squeezed, unpacked

_REFERENCE_KEYS = every_name(ANSWER_NAMES, "output", "reference") - {"choices"}
_NAMED_ROLES = {
    "id_field": "task_id",
    "input_field": "input",
    "output_field": "output",
    "reference_field": "reference",
    "variant_field": "variant",
    "a_field": None,
    "b_field": None,
    "suite_id_field": None,
    "suite_input_field": None,
}


@dataclass
class Row:
    own: Any
    """As the file has it."""
    outer: dict[str, Any]
    """The members of the JSON document around the row."""
    reading: Reading = field(default_factory=lambda: Reading(""))
    in_suite: bool = False
    has_cells: bool = False
    """The file is not JSON."""
    spans: list[dict[str, Any]] = field(default_factory=list)
    """Of a root: the facts about each span of its trace."""
    has_several_experiments: bool = False

    usual: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _names(self) -> dict[str, str]:
        return _by_squeezed_name(tuple(self.own)) if isinstance(self.own, dict) else {}

    def has(self, *names: str) -> bool:
        """Whether all these columns exist, whole or spread over columns such as `inputs.question`."""
        return all(squeezed(name) in self._names or self.spread(name) for name in names)

    def has_any(self, *names: str) -> bool:
        return any(map(self.has, names))

    def has_only(self, *names: str) -> bool:
        return self._names.keys() <= set(map(squeezed, names))

    def spread(self, name: str, mark: str = ".") -> dict[str, Any]:
        start = name + mark
        columns = _starting_with(start, tuple(self._names.values()))
        return {column[len(start) :]: self.own[column] for column in columns}

    def find(self, *paths: str) -> tuple[str | None, Any]:
        """The first of the paths that holds something, and its value. Failing that, one that is there and empty."""
        empty: tuple[str | None, Any] = None, None
        for path in paths:
            root, _, rest = path.partition(".")
            if name := self._names.get(squeezed(path)):
                path, value = name, self.own[name]
            elif rest and (name := self._names.get(squeezed(root))):
                value = lookup(self.structure(self.own[name]), rest)
            elif parts := self.spread(path):
                # The columns are those of all rows together, so most rows leave some empty.
                value = {key: self.structure(part) for key, part in parts.items() if not _is_blank(part)}
                value = value or next(iter(parts.values()))
            else:
                continue
            if not _is_blank(value):
                return path, value
            if empty[0] is None and value is not MISSING:
                empty = path, value
        return empty

    def get(self, *paths: str) -> Any:
        """None where no path holds anything."""
        value = self.find(*paths)[1]
        return None if _is_blank(value) else self.structure(value)

    def structure(self, value: Any) -> Any:
        """A cell holds as text what JSON holds as a list or an object."""
        return unpacked(value) if self.has_cells else value

    def put(self, column: str, value: Any, origin: str | None) -> None:
        if origin is not None:
            self.usual[column], self.origins[column] = value, origin

    def take(self, column: str, *paths: str) -> None:
        origin, value = self.find(*paths)
        self.put(column, value, origin if column != "task_id" or not _is_blank(value) else None)

    def take_duration(self, *paths: str, unit_ms: int) -> None:
        """The tools write no thousands, so a comma is a spreadsheet's decimal mark."""
        origin, value = self.find(*paths)
        with suppress(TypeError, ValueError):  # The reader of tables says what it cannot read.
            value = float(value.replace(",", ".") if isinstance(value, str) else value) * unit_ms
        self.put("duration_ms", value, None if _is_blank(value) else origin)

    def take_time_between(self, start: str, end: str) -> None:
        with suppress(TypeError, ValueError):
            began, ended = (datetime.fromisoformat(str(self.get(name))) for name in (start, end))
            self.put("duration_ms", (ended - began).total_seconds() * 1000, f"{start} to {end}")

    def take_experiment(self, *paths: str) -> None:
        """By an id, which is no name for a side, and so is used only to tell several apart."""
        if self.has_several_experiments:
            self.take("variant", *paths)

    def take_question(self, *paths: str) -> None:
        origin, value = self.find(*paths)
        self.put_question(value := self.structure(value), origin)
        if self.in_suite and isinstance(value, dict) and len(value) > 1 and isinstance(self.usual["input"], str):
            self.usual["inputs"] = value | {"input": self.usual.pop("input")}  # So that a template can place each.

    def put_question(self, value: Any, origin: str | None) -> None:
        """The tools keep a function's arguments by name. One argument is the question, whatever it is called."""
        while isinstance(value, dict) and value:
            images = {key: part for key, part in value.items() if words_beside_image(key) is not None}
            if 0 < len(images) < len(value):  # As columns of their own, they reach the judge as images.
                self.usual |= images
                value = {key: part for key, part in value.items() if key not in images}
            key = next(iter(value)) if len(value) == 1 else question_key(value)
            if key is None or is_message(value):
                value = [value] if is_message(value) else _as_json(value)
            elif len(value) > 1 or key == "turns":
                break  # The reader of tables takes what is beside the question for context, or names it as unused.
            else:
                value = value[key]
        self.put("input", None if value == {} else value, origin)

    def take_reference(self, *paths: str) -> None:
        origin, value = self.find(*paths)
        self.put_reference(self.structure(value), origin)

    def put_reference(self, value: Any, origin: str | None) -> None:
        while isinstance(value, dict) and value and not reply_messages(value):
            keys = [key for key in value if len(value) == 1 or squeezed(key) in _REFERENCE_KEYS]
            if len(keys) == 1 and (len(value) == 1 or wrapper_of(value, "")):
                value = value[keys[0]]
            else:  # So that an answer with the same fields equals it, and one that is only the main field does too.
                value = [_as_json(value), value[keys[0]]] if len(keys) == 1 else _as_json(value)
        self.put("reference", None if value == {} else value, origin)

    def answers_like(self, answer: str, reference: str) -> bool:
        """Whether both are objects with the same keys, so that what wraps the reference wraps the answer."""
        one, other = self.get(answer), self.get(reference)
        return isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys()

    def take_answer(self, *paths: str, always_wrapped: bool = False) -> None:
        origin, cell = self.find(*paths)
        is_packed = always_wrapped and origin in self.own
        value = unpacked(cell) if is_packed else self.structure(cell)
        if is_packed and isinstance(value, str):
            refuse_if_cut_short(value, repr(origin))
        if origin and origin not in self.own and isinstance(value, dict) and all(map(context_kind, value)):
            # An empty answer beside its passages. `output` is the column that LangSmith adds for failed runs.
            value |= dict.fromkeys(self.spread(origin).keys() - {"output", *value}, "")
        # JSON in a text may be what the model wrote. The reader of tables decides that, by the whole column.
        is_left = isinstance(cell, str) and not (always_wrapped and isinstance(value, dict))
        self.put_answer(cell if is_left else value, origin, always_wrapped=always_wrapped)

    def put_answer(self, value: Any, origin: str | None, *, always_wrapped: bool = False) -> None:
        """`always_wrapped` says that the tool puts every answer into an object, so that an only key means nothing."""
        if isinstance(value, dict) and always_wrapped and len(value) < 2 and not reply_messages(value):
            value = next(iter(value.values()), None)
        if isinstance(value, dict) and not (reply_messages(value) or wrapper_of(value, "")):
            value = _as_json(value)
        if not self.in_suite:
            self.put("output", None if self.usual.get("error") else value, origin or "output")

    def take_error(self, *paths: str, otherwise: str | None = None) -> None:
        """Before the answer is taken: what a failed task left as its output is no answer."""
        origin, value = self.find(*paths)
        if not self.in_suite and (error := as_error(value) or otherwise):
            self.put("error", error, origin or "status")

    def take_context(self, *paths: str) -> None:
        """A dataset's further columns are usually in an object of metadata."""
        for columns in [self.get(path) for path in paths] if paths else [self.own]:
            for name, value in columns.items() if isinstance(columns, dict) else ():
                if context_kind(name) or squeezed(name) == "category":
                    self.usual.setdefault(name, value)

    def keep_other_columns(self, *used: str) -> None:
        """For a tool that leaves the naming of columns to its user."""
        taken = set(map(squeezed, (*used, *self.origins.values(), *self.usual)))
        self.usual |= {name: value for name, value in self.own.items() if squeezed(name) not in taken}

    def add_named_fields(self) -> None:
        """The `--*-field` options speak of the file's own columns."""
        options = self.reading.options
        named = [(getattr(options, option), usual) for option, usual in _NAMED_ROLES.items()]
        for name, usual in [*named, *((name, None) for name in options.context_field)]:
            for path in alternatives(name) if name else ():
                value = lookup(self.own, path)
                if value is not MISSING or (value := self.find(path)[1]) is not None:
                    self.usual.pop(usual or "", None)
                    self.put(path, value, path)
                    break


@lru_cache(maxsize=64)
def _by_squeezed_name(columns: tuple[str, ...]) -> dict[str, str]:
    return {squeezed(column): column for column in columns}


@lru_cache(maxsize=1024)
def _starting_with(start: str, columns: tuple[str, ...]) -> list[str]:
    return [column for column in columns if column.casefold().startswith(start)]


def _is_blank(value: Any) -> bool:
    return is_null(value) or value == ""


def _as_json(value: dict[str, Any]) -> str:
    """The tools' databases do not keep the order of keys."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
