"""Reference answers in a file of their own, as MT-Bench keeps them beside its questions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ag2.eval import Task

from ..model.answers import questions
from ..model.errors import InputError
from .columns import ANSWER_NAMES, Columns, Names
from .paths import find_files
from .questions import as_reference
from .reading import BadRecord, Reading, listing
from .structure import find_structure
from .values import as_id, without_point_zero

_NAMES: Names = {
    "id": ANSWER_NAMES["id"],
    "reference": (*ANSWER_NAMES["reference"], *ANSWER_NAMES["output"], "answers solution", *ANSWER_NAMES["messages"]),
}


def with_references(tasks: list[Task], suite: Reading) -> list[Task]:
    """The file's references replace the suite's own. A task that is not in the file keeps what it has."""
    reading = Reading(str(suite.options.reference_file), suite.options, meant=suite.meant, opened=suite.opened)
    turns = {task.task_id: len(questions(task)) for task in tasks}
    found: dict[str, dict[str, Any]] = {}
    for where, task_id, reference in _read(reading, turns):
        if task_id in found:
            raise InputError(f"{where}: the task {task_id!r} has a reference already. Give a file with one for each.")
        found[task_id] = reference
    strays = [task_id for task_id in found if task_id not in turns]
    if len(strays) == len(found):
        raise InputError(
            f"{reading.label} has no reference for any task of the suite. Its ids are {listing(strays, 3) or 'none'}, "
            f"and the suite's are {listing(turns, 3)}."
        )
    reading.note(f"it gives the references of {len(found) - len(strays)} of the suite's {len(tasks)} tasks.")
    if strays:
        reading.note(f"{len(strays)} references are for tasks that the suite lacks: {listing(strays, 3)}.")
    suite.notes += reading.notes
    suite.skipped += reading.skipped
    return [replace(task, reference_outputs=found[task.task_id]) if task.task_id in found else task for task in tasks]


def _read(reading: Reading, turns: dict[str, int]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    options = reading.options
    named = {"id": options.suite_id_field or options.id_field, "reference": options.reference_field}
    with reading.files(find_files(reading.label)) as files:
        for file in files:
            columns = Columns(str(file), reading, _NAMES, named)
            rows = columns.read(file)
            columns.named = {role: field for role, field in columns.named.items() if role in columns.roles}
            columns.resolve()
            if columns.seen and len(columns.roles) < len(_NAMES):
                raise InputError(
                    f"{file} needs an id and a reference. Its fields are {listing(columns.seen)}. "
                    "Name them with --suite-id-field and --reference-field."
                )
            find_structure(columns)
            for where, row, _ in rows:
                task_id, reference = reading.attempt(where, _entry, row, columns, turns) or ("", None)
                if reference:
                    yield where, task_id, reference


def _entry(row: dict[str, Any], columns: Columns, turns: dict[str, int]) -> tuple[str, dict[str, Any] | None]:
    if (task_id := as_id(columns.get(row, "id"), cell=columns.reading.ids_are_cells)) is None:
        raise BadRecord(f"the id ({columns.roles['id']!r}) is missing")
    task_id = task_id if task_id in turns else without_point_zero(task_id)
    return task_id, as_reference(columns.get(row, "reference"), turns.get(task_id, 1))
