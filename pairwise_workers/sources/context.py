"""Dividing the context of a pair: what both sides had is the task's, and the rest stays with its side."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ag2.eval import Task

from ..model.context import NAMED_FIELDS, context_kind, task_context
from ..model.errors import InputError
from .context_columns import shown_name
from .index import fingerprint
from .reading import Reading, listing
from .values import as_text, squeezed, unpacked


@dataclass(frozen=True, slots=True)
class Context:
    """One record's context."""

    values: Mapping[str, Any]
    columns: Collection[str] = ()
    """All the names that its file has, squeezed. A column that is empty here says that this side had nothing."""
    named: Collection[str] = ()
    """The names that come from `--context-field`, squeezed."""


def content_key(value: Any) -> int:
    """Equal for the same context in any format: a cell holds as text what JSON holds as a list."""
    return fingerprint([as_text(unpacked(value))])


def divide(task: Task, a: Context, b: Context) -> tuple[Task, dict[str, Any], dict[str, Any]]:
    """The task with what both sides share, and then what each side had alone."""
    known = set(map(content_key, task_context(task).values()))
    taken = {squeezed(str(name)) for name in task.inputs}
    shared: dict[str, Any] = {}
    own: tuple[dict[str, Any], dict[str, Any]] = ({}, {})
    for side, other, alone in ((a, b, own[0]), (b, a, own[1])):
        for name, value in side.values.items():
            key, kind = content_key(value), context_kind(name)
            rivals = _counterparts(name, side, other)
            is_equal = any(content_key(v) == key for n, v in other.values.items() if squeezed(n) in rivals)
            is_shared = is_equal or (not rivals and kind not in ("retrieved", "system"))
            if is_shared and (key in known or _is_in_question(name, value, task)):
                continue
            if is_shared and squeezed(name) not in taken and (kind or squeezed(name) in side.named):
                shared[name] = value
                known.add(key)
            elif kind != "system" and context_kind(name.removeprefix("own ")) != "system":
                alone[name] = value
    return with_context(task, shared, [name for name in shared if not context_kind(name)]), *own


def _counterparts(name: str, side: Context, other: Context) -> list[str]:
    """The other file's column of this name, or else those of this kind: one file's `context` is another's `passage`."""
    if squeezed(name) in other.columns:
        return [squeezed(name)]
    kind = context_kind(name)
    return [column for column in other.columns if kind and context_kind(column) == kind and column not in side.columns]


def with_context(task: Task, context: Mapping[str, Any], named: Iterable[str]) -> Task:
    """The task with this context among its inputs, and with the `named` inputs declared to be context."""
    inputs = {squeezed(str(name)): name for name in task.inputs}
    new = {
        name: value
        for name, value in context.items()
        if squeezed(name) not in inputs and not _is_in_question(name, value, task)
    }
    if new:
        task = replace(task, inputs={**task.inputs, **new})
        inputs |= {squeezed(name): name for name in new}
    if names := [inputs.get(squeezed(name), name) for name in named]:
        declared = list(dict.fromkeys([*task.metadata.get(NAMED_FIELDS, ()), *names]))
        task = replace(task, metadata={**task.metadata, NAMED_FIELDS: declared})
    return task


def _is_in_question(name: str, value: Any, task: Task) -> bool:
    """A system prompt usually comes as the head of the question already."""
    if context_kind(name) != "system":
        return False
    question = task.inputs.get("input")
    return isinstance(question, str) and question.startswith("System: ") and as_text(value).strip() in question


def require_named_fields(readings: Collection[Reading]) -> None:
    """A `--context-field` must be in one of the inputs at least."""
    found = {field for reading in readings for field in reading.named_found}
    for field in (field for reading in readings for field in reading.options.context_field if field not in found):
        labels = " or ".join(dict.fromkeys(reading.label for reading in readings))
        unused = dict.fromkeys(name for reading in readings for name in reading.unused)
        cure = f"The fields that are not used are {listing(unused)}." if unused else "Check its name."
        raise InputError(f"There is no field {field!r} (--context-field) in {labels}. {cure}")


def require_named_inputs(tasks: Collection[Task]) -> None:
    """The same where a suite is the only input."""
    named = [(name, name in task.inputs) for task in tasks for name in task.metadata.get(NAMED_FIELDS, ())]
    found = {squeezed(str(name)) for name, is_there in named if is_there}
    for name in (name for name, _ in named if squeezed(str(name)) not in found):
        raise InputError(f"No task of the suite has a value for {name!r} (--context-field). Check its name.")


def named_in(reading: Reading) -> list[str]:
    return [shown_name(field) for field in reading.options.context_field]
