"""Finding a record's context, and saying what else the file held that the judge will not see."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ag2.eval import Task

from ..model.answers import QUESTION_INPUTS
from ..model.context import NAMED_FIELDS, context_kind
from .chat import reply_messages
from .columns import Columns
from .image_columns import ImageColumns
from .reading import Reading, listing
from .record import Record
from .side_columns import USUAL_WORDS
from .structure import question_key
from .values import MISSING, alternatives, as_text, is_null, lookup, plain, squeezed, storable, unpacked

_SETTINGS = frozenset({"temperature", "top_p", "seed", "max_tokens", "num_ctx", "num_predict"})
_MOST_NAMES = 1000  # Records that each have keys of their own must not fill the memory.
_SHOWN_NAMES = 8


class ContextColumns:
    """The context columns of one table. Rows of JSON differ in their keys, so they are learnt as rows come."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._reading = columns.reading
        self.images = ImageColumns(columns)
        self._met: set[str] = set()
        self._names: dict[str, str] = {}
        """For each column of context, the name under which it is shown."""
        self._others: list[str] = []
        self._named = {squeezed(path) for field in self._reading.options.context_field for path in alternatives(field)}
        self._named_roots = {
            _root(path) for field in self._reading.options.context_field for path in alternatives(field)
        }

    def read(self, row: dict[str, Any], record: Record, inputs: Mapping[str, Any] | None) -> None:
        """`inputs` is an object in the row that holds the question, and perhaps more."""
        if inputs and len(inputs) > 1:
            self._read_inputs(inputs, record)
        self._read_row(row, record, inputs)

    def read_beside(self, task: Task, row: dict[str, Any], record: Record) -> None:
        """For a row that is AG2's task. The judge finds the context among its inputs where it is."""
        shown = (*QUESTION_INPUTS, question_key(task.inputs), *task.metadata.get(NAMED_FIELDS, ()))
        for key, value in task.inputs.items():
            if key not in shown and not context_kind(key):
                self._leave_out(key, value)
        self._read_row(row, record, task.inputs)

    def _read_row(self, row: dict[str, Any], record: Record, inputs: Mapping[str, Any] | None) -> None:
        if not row.keys() <= self._met:
            self._meet(row)
        for column, name in self._names.items():
            if is_context(name, value := row.get(column)):
                add_context(record, name, value, self._reading)
            elif column not in self._others:
                self._others.append(column)
        if self._named:
            read_named(record, self._reading, lambda path: self._find(path, row, inputs or {}))
        self.images.read({**inputs, **row} if inputs else row, record)

    def finish(self, also_used: Iterable[str] = ()) -> None:
        used = {*self._taken(), *map(squeezed, also_used)}
        for column in self._others:
            if squeezed(column) not in used and squeezed(column) not in self._named_roots:
                self._reading.unused[column] = None
        for name in self.images.used:
            for path in (name, f"{self._columns.roles.get('input', 'inputs')}.{name}"):
                self._reading.unused.pop(path, None)

    def _taken(self) -> set[str]:
        """The columns that have another role. The system prompt is context too, for where a suite has the question."""
        idle = {"system", "last_resort", *(("instruction", "messages") if "input" in self._columns.named else ())}
        paths = [path for role, path in self._columns.roles.items() if role not in idle]
        return {squeezed(path) if path in self._columns.seen else _root(path) for path in paths}

    def _meet(self, row: dict[str, Any]) -> None:
        for column in [column for column in row if column not in self._met]:
            if len(self._met) >= _MOST_NAMES and not context_kind(column):
                continue
            if context_kind(column):
                if squeezed(column) not in self._taken():
                    self._names[column] = _learn(column, self._reading)
            elif marked := self._marked(column):
                # Both readings of the file learn the name, so that `context_a` alone is not taken for the task's.
                name = _learn(marked[1], self._reading)
                if marked[0] == self._reading.side:
                    self._names[column] = name
            elif is_empty(row[column]) and column not in self._columns.roles.values():
                continue
            else:
                self._others.append(column)
            self._met.add(column)

    def _marked(self, column: str) -> tuple[int, str] | None:
        """The side and the name of a column such as `context_a`, in a row that holds both variants."""
        if not self._reading.two_columns or squeezed(column) in self._taken():
            return None
        words = self._reading.side_words
        for side in (0, 1):
            usual = [word for word in USUAL_WORDS[side] if word not in words[1 - side]]
            for mark in (mark for word in (*words[side], *usual) for mark in (word, f"model_{word}")):
                for stem in (plain(column).removesuffix(f"_{mark}"), plain(column).removeprefix(f"{mark}_")):
                    if stem != plain(column) and (context_kind(stem) or squeezed(stem) in self._named):
                        if mark.isdecimal() and not self._answers_are_numbered():
                            return None  # `passage_1` and `passage_2` are then two passages of the task.
                        self._reading.named_found.update(
                            field for field in self._reading.options.context_field if squeezed(field) == squeezed(stem)
                        )
                        return side, f"own {stem}" if self._columns.column(stem) else stem
        return None

    def _answers_are_numbered(self) -> bool:
        return self._columns.roles.get("output", "").endswith(("0", "1", "2"))

    def _read_inputs(self, inputs: Mapping[str, Any], record: Record) -> None:
        # The other keys of a request's body are its settings, which nobody expects the judge to see.
        is_request = squeezed(self._columns.roles.get("input", "")) in ("body", "request")
        for key, value in inputs.items():
            if context_kind(key) and is_context(key, value):
                add_context(record, key, value, self._reading)
            elif key not in (*QUESTION_INPUTS, question_key(inputs)) and not is_request:
                self._leave_out(key, value)

    def _leave_out(self, key: object, value: Any) -> None:
        path = f"{self._columns.roles.get('input', 'inputs')}.{key}"
        is_named = squeezed(str(key)) in self._named_roots or squeezed(path) in self._named
        if not is_named and not is_empty(value) and len(self._reading.unused) < _MOST_NAMES:
            self._reading.unused[path] = None

    def _find(self, path: str, row: dict[str, Any], inputs: Mapping[str, Any]) -> Any:
        value = lookup(row, path)
        return lookup(inputs, path) if value is MISSING else value


def read_named(record: Record, reading: Reading, find: Callable[[str], Any]) -> None:
    """Add the fields of `--context-field`. `find` gives the value at a path, or `MISSING`."""
    for field in reading.options.context_field:
        for path in alternatives(field):
            if (value := find(path)) is not MISSING:
                reading.named_found.add(field)
                add_context(record, shown_name(field), value, reading)
                break


def shown_name(field: str) -> str:
    """The name of a `--context-field` among a task's inputs, where it must not replace the question."""
    name = field.split(",")[0].strip().removeprefix("inputs.") or field
    return f"{name} column" if name in QUESTION_INPUTS else name


def add_context(record: Record, name: str, value: Any, reading: Reading) -> None:
    name = _learn(name, reading)
    if not is_empty(value):
        record.context[name] = storable(value) if isinstance(value, list | tuple | dict) else as_text(value)


def add_known_context(record: Record, fields: Mapping[str, Any], reading: Reading) -> None:
    """Those of the fields that have a usual name for context."""
    for name, value in fields.items():
        if context_kind(name) and is_context(name, value):
            add_context(record, name, value, reading)


def _learn(name: str, reading: Reading) -> str:
    """The spelling in which this name came first."""
    return reading.context_names.setdefault(squeezed(name), name)


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace() or value in ("[]", "{}")
    return is_null(value) or (isinstance(value, list | tuple | dict) and not value)


def is_context(name: str, value: Any) -> bool:
    """Providers use three of the names for other things: a reply's choices, a request's options, Ollama's tokens."""
    name = squeezed(name)
    if name == "choices":
        return not holds_reply(value)
    if name == "options":
        return not (isinstance(value := unpacked(value), dict) and value.keys() & _SETTINGS)
    return not (name == "context" and isinstance(value, list) and value and all(type(item) is int for item in value))


def holds_reply(choices: Any) -> bool:
    if isinstance(choices := unpacked(choices), str):
        return "'finish_reason'" in choices  # A list with objects in it that do not print as data.
    has_turns = isinstance(choices, list) and bool(choices) and isinstance(choices[0], dict) and "turns" in choices[0]
    return has_turns or reply_messages(choices) is not None


def note_what_is_left_out(reading: Reading) -> None:
    """One note for the columns that nothing reads."""
    if reading.unused:
        reading.note(
            f"not used: {listing(reading.unused, _SHOWN_NAMES)}. To show one to the judge, use --context-field."
        )


def _root(path: str) -> str:
    return squeezed(re.split(r"[.\[]", path)[0])
