"""What the formats share that are tables under a tool's own names: each only says where things are in a row.

The converted rows go to the reader of tables, or of suites, so all that is true of tables is true of them.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...model.disk_sort import Item, grouped, sorted_on_disk
from ...model.errors import InputError
from ..columns import ANSWER_NAMES, every_name
from ..json_values import is_json, is_json_lines, json_values
from ..reading import Reading
from ..record import Record
from ..tables import table_rows
from ..tables.converted import ConvertedFile
from ..tables.header import Rows
from ..text import DataFile
from ..values import as_text
from . import table
from .export_row import Row

_HEADER_WORDS = (*every_name(ANSWER_NAMES, *ANSWER_NAMES), "metadata", "parent_id", "span_kind", "chosen", "rejected")
_OF_A_USERS_TABLE = ("question", "query", "instruction", "prompt")
"""No platform has such a column, though a user's table may have some of a platform's."""
_OF_AN_ANSWER = ("variant", "repetition", "duration_ms", "input_tokens", "output_tokens")


class Span(NamedTuple):
    trace: str
    is_root: bool
    facts: dict[str, Any]
    """What the trace's root must know of this span. It finds them in `Row.spans`."""
    experiment: Any = None


@dataclass(frozen=True)
class Export:
    name: str
    recognises: Callable[[Row], bool]
    """Gets the file's first row."""
    convert: Callable[[Row], bool]
    """Fills `row.usual`, and says whether the row is a task."""
    envelope: tuple[str, ...] = ()
    """The keys under which one JSON document holds the rows."""
    span: Callable[[Row], Span | None] | None = None
    """For a format whose rows are the spans of traces. None for a row of which no root needs to know."""
    heading: str | None = None
    """A member of that document without which the rows cannot be read. It may stand after them."""
    is_platform: bool = True
    """The tool names all the columns, and makes up the ids."""

    def is_in(self, sample: dict[str, Any], *, as_suite: bool = False) -> bool:
        with suppress(StopIteration):
            row = Row(*next(_inside(sample, self.envelope, {})), in_suite=as_suite)
            return self.recognises(row) and not (self.is_platform and row.has_any(*_OF_A_USERS_TABLE))
        return False

    def read(self, files: Iterable[DataFile], reading: Reading) -> Iterator[Record]:
        conversion = _Conversion(self)
        formats = list(reading.formats)
        reading.ids_are_generated |= self.is_platform
        yield from table.read(map(conversion.of, files), reading)
        reading.formats[:] = formats  # Without the kind of table that held the rows.
        reading.fields.update({role: reading.own_names.get(name, name) for role, name in reading.fields.items()})
        if conversion.passed_over and not conversion.tasks and not reading.skipped:
            raise InputError(
                f"{reading.label} holds only steps inside traces, and no task. Export the traces' roots too; "
                "or, to compare each step, use --format table and name the fields."
            )

    def as_suite(self, file: DataFile) -> DataFile:
        return _Conversion(self, in_suite=True).of(file)


def first_row(file: DataFile) -> dict[str, Any]:
    """Of a table that is not JSON. What is broken is passed over here, and reported by the reader."""
    with suppress(InputError):
        return next(table_rows(file.unwatched(), Reading(str(file)).lenient(), _HEADER_WORDS), ("", {}))[1]
    return {}


@dataclass
class _Conversion:
    export: Export
    in_suite: bool = False
    tasks: int = 0
    passed_over: int = 0

    def of(self, file: DataFile) -> DataFile:
        return ConvertedFile(file, self._usual_rows)

    def _usual_rows(self, file: DataFile, reading: Reading) -> Rows:
        rows = self._converted(file, reading)
        return _each_task_once(rows) if self.in_suite else ((where, row.usual) for where, row in rows)

    def _converted(self, file: DataFile, reading: Reading) -> Iterator[tuple[str, Row]]:
        roots, has_several_experiments = self._survey(file, reading)
        root = next(roots, None)
        for place, (where, row) in enumerate(self._rows(file, reading)):
            row.has_several_experiments = has_several_experiments
            if root and root[0] == place:
                row.spans, root = root[1], next(roots, None)
            is_task = reading.attempt(where, self._convert, row)
            self.passed_over += is_task is False
            if is_task:
                self.tasks += 1
                reading.own_names = row.origins | reading.own_names
                yield where, row

    def _convert(self, row: Row) -> bool:
        if is_task := self.export.convert(row):
            row.add_named_fields()
        return is_task

    def _survey(self, file: DataFile, reading: Reading) -> tuple[Iterator[Item], bool]:
        """Spans come in any order, so a first pass finds each root's place in the file and its trace's spans."""
        if (describe := self.export.span) is None:
            return iter(()), False
        lenient = reading.lenient()
        experiments: set[str] = set()

        def spans() -> Iterator[Item]:
            for place, (where, row) in enumerate(self._rows(file.unwatched(), lenient)):
                if span := lenient.attempt(where, describe, row):
                    if len(experiments) < 2 and span.experiment:
                        experiments.add(as_text(span.experiment))
                    yield span.trace, place, span.is_root, span.facts

        def roots() -> Iterator[Item]:
            for _, group in grouped(spans()):
                members = list(group)
                facts = [member[3] for member in members]
                yield from ((place, facts) for _, place, is_root, _ in members if is_root)

        found = sorted_on_disk(roots())
        return found, len(experiments) > 1

    def _rows(self, file: DataFile, reading: Reading) -> Iterator[tuple[str, Row]]:
        envelope = self.export.envelope
        has_cells = not is_json(file)
        found = table_rows(file, reading, _HEADER_WORDS) if has_cells else json_values(file, reading, envelope)
        heading = self._heading(file, reading)
        for where, value in found:
            for own, outer in _inside(value, envelope, heading):
                if isinstance(own, dict):
                    yield where, Row(own, outer, reading, in_suite=self.in_suite, has_cells=has_cells)
                else:
                    reading.bad(where, "the record is not a JSON object")

    def _heading(self, file: DataFile, reading: Reading) -> dict[str, Any]:
        name = self.export.heading
        if name and is_json(file) and not is_json_lines(file):
            for _, document in json_values(file.unwatched(), reading.lenient(), self.export.envelope):
                if isinstance(document, dict) and name in document:
                    return {name: document[name]}
        return {}


def _inside(value: Any, envelope: Collection[str], outer: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The rows in a document, each with the members of the objects around it."""
    keys = [key for key in envelope if _holds_rows(value.get(key), envelope)] if isinstance(value, dict) else []
    if not keys:
        names = outer.get("columns")  # pandas' "split" layout names the cells once.
        is_cells = isinstance(value, list) and isinstance(names, list) and len(names) == len(value)
        yield dict(zip(map(str, outer["columns"]), value, strict=True)) if is_cells else value, outer
    for key in keys:
        for item in value[key] if isinstance(value[key], list) else [value[key]]:
            yield from _inside(item, () if isinstance(value[key], list) else envelope, outer | value)


def _holds_rows(member: Any, envelope: Collection[str]) -> bool:
    if isinstance(member, dict):
        return not member.keys().isdisjoint(envelope)
    return isinstance(member, list) and (not member or isinstance(member[0], list | dict))


def _each_task_once(rows: Iterable[tuple[str, Row]]) -> Rows:
    """An experiment serves as a suite, though it may have run a task several times."""
    seen = set()
    for where, row in rows:
        task = as_text([row.usual.get(name) for name in ("task_id", "input", "inputs", "messages")])
        if "task_id" not in row.usual or task not in seen:
            seen.add(task)
            yield where, {name: value for name, value in row.usual.items() if name not in _OF_AN_ANSWER}
