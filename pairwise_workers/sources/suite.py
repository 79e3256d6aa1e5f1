"""Suites from a file, a list of dicts, or one prompt."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ag2.eval import Suite, Task

from ..model.answers import questions
from ..model.conversation import message, text_of
from ..model.disk_list import DiskList
from ..model.errors import InputError
from ..model.images import ONLY_IMAGES, flat, task_images
from .chat import Chat, is_messages
from .columns import TASK_NAMES, Columns, CountedRows, Names
from .context import content_key, named_in, with_context
from .context_columns import ContextColumns, note_what_is_left_out
from .first_release import is_new_suite_reference
from .formats import as_suite
from .images import load_chat_images
from .messages import as_messages
from .options import ReadOptions
from .paths import DATA_SUFFIXES, PathLike, find_files, plain_name
from .questions import around_question, read_question, read_reference_and_tags
from .reading import BadRecord, Reading, listing
from .record import SAID, USER, Record, to_task
from .references import with_references
from .repeats import repeats_caution
from .structure import find_structure, question_key
from .text import DataFile
from .values import as_id, as_tags, numbered_id, storable, whole_number_ids

_NAMES: Names = {**TASK_NAMES, "reference": (*TASK_NAMES["reference"], "answer solution answers")}
_INLINE = "The suite"
_FILE_SUFFIXES = (*DATA_SUFFIXES, ".gz", ".txt", ".yaml", ".yml", ".toml", ".xls")
_PATH = re.compile(r"(\.{0,2}/|~/|\.{1,2}\\|[A-Za-z]:\\)\S+|[\w.-]+(/[\w.*-]+)*/([\w.*-]*[.*][A-Za-z*]+)?")

Found = tuple[str, Task, Task, dict[str, Any]]
"""A task's place, the task, the task without what its context columns add, and the row's columns that have no role."""


class FileSuite(Suite):
    """A suite, with what the user must be told about how it was read."""

    def __init__(
        self, tasks: Sequence[Task], *, name: str, source: str, reading: Reading, plain: Sequence[Task] | None = None
    ) -> None:
        super().__init__(tasks, name=name, source=source)
        self.reading = reading
        self._plain = tasks if plain is None else plain
        self.other_columns: Sequence[dict[str, Any]] = [{}] * len(tasks)
        """For each task, its values in the columns that nothing reads. A variant may ask for them."""
        self.left_out_notes: list[str] = []
        """Those of `notes` that name such columns."""
        self.notes = reading.notes
        self.skipped = reading.skipped
        self.keep_thinking = reading.options.keep_thinking

    def keep_as_text(self, shapes: set[str]) -> None:
        """Answers of these shapes are meant to be JSON. References like them are then one answer, and no choice."""
        if self.reading.opened & shapes and self.reading.label != _INLINE:
            again = _from_path(Reading(self.reading.label, self.reading.options, meant=self.reading.meant | shapes))
            FileSuite.__init__(
                self, list(again), name=self.name, source=self.source, reading=again.reading, plain=again._plain
            )

    def without_context(self) -> "FileSuite":
        """The tasks as release 0.1.0 read them, for a run that it stored."""
        return FileSuite(self._plain, name=self.name, source=self.source, reading=self.reading)


def load_suite(
    suite: Suite | PathLike | Iterable[Mapping[str, Any] | Task], options: ReadOptions | None = None
) -> FileSuite:
    """A suite whose ids are text and distinct. A string is one prompt, unless it is or looks like a file name."""
    options = (options or ReadOptions()).model_copy(update={"format": None})  # The format is that of the answers.
    if isinstance(suite, os.PathLike) or (isinstance(suite, str) and _names_a_file(suite)):
        return _from_path(Reading(os.fspath(suite), options))
    if isinstance(suite, FileSuite):
        return suite
    if isinstance(suite, Suite | str):  # These have no columns to name.
        kept = {"context_field", "keep_thinking", "reference_file", "ignore_images"}
        options = ReadOptions(**options.model_dump(include=kept))
    reading = Reading(_INLINE, options)
    if isinstance(suite, str):
        if not suite.strip():
            raise InputError("The suite is an empty text. Give a file, a list of tasks, or a prompt.")
        suite = [{"inputs": {"input": suite}}]
    if isinstance(suite, Mapping | bytes) or not isinstance(suite, Iterable):
        raise InputError(f"The suite is a {type(suite).__name__}. Give a Suite, a file, a list of dicts, or a prompt.")
    name, source = (suite.name, suite.source) if isinstance(suite, Suite) else ("inline", "inline")
    return _suite(list(_from_items(list(suite), reading)), reading, name, source)


def _from_path(reading: Reading) -> FileSuite:
    with reading.files(find_files(reading.label)) as files:
        found = [task for file in files for task in _from_file(file, reading)]
    if not found:
        raise InputError(f"{reading.label} holds no usable task. Check that it is the right file, and complete.")
    path = Path(reading.label)
    return _suite(found, reading, plain_name(path).stem, str(path))


def _names_a_file(text: str) -> bool:
    if "\n" in text or len(text) > 1000:
        return False
    words = text.split()
    if os.path.isfile(text) or _PATH.fullmatch(text):
        return True
    if len(words) == 1 and (os.path.isdir(text) or os.path.isdir(os.path.dirname(text))):
        return True
    # "My tasks.csv" is a file, and "Explain the layout of package.json" a prompt.
    return text.lower().endswith(_FILE_SUFFIXES) and "://" not in text and (len(words) <= 3 or "/" in words[0])


def _columns(label: str, reading: Reading) -> Columns:
    options = reading.options
    named = {
        "id": options.suite_id_field or options.id_field,
        "input": options.suite_input_field or options.input_field,
        "reference": options.reference_field,
    }
    return Columns(label, reading, _NAMES, named)


def _from_file(file: DataFile, reading: Reading) -> Iterator[Found]:
    columns = _columns(str(file), reading)
    rows = columns.read(as_suite(file))
    _settle(columns)
    if columns.column("inputs"):  # A data set of LangSmith's kind has its references under this name.
        columns.expect("reference", [*columns.usual["reference"], ["outputs"]])
        columns.resolve()
    find_structure(columns)
    return _from_rows(rows, columns)


def _from_items(items: list[Any], reading: Reading) -> Iterator[Found]:
    rows = []
    for number, item in enumerate(items):
        where = f"The suite, item {number}"
        if isinstance(item, Task):
            item = {
                name: getattr(item, name) for name in ("task_id", "inputs", "reference_outputs", "tags", "metadata")
            }
        if not isinstance(item, Mapping | str):
            raise InputError(f"{where} is a {type(item).__name__}. Give a dict such as {{'input': 'What is 2+2?'}}.")
        rows.append((where, {"input": item} if isinstance(item, str) else {str(k): v for k, v in item.items()}))
    columns = _columns(_INLINE, reading)
    watched = columns.watch(iter(rows))
    _settle(columns)
    return _from_rows(watched, columns)


def _settle(columns: Columns) -> None:
    reading = columns.reading
    for role, own in (("id", reading.options.suite_id_field), ("input", reading.options.suite_input_field)):
        if own:
            columns.require(role, f"--suite-{role}-field")
    for role in [role for role in columns.named if role not in columns.roles and columns.seen]:
        reading.note(f"there is no field {columns.named.pop(role)!r}, so the usual names are tried for the {role}.")
    columns.resolve()
    if columns.seen and not columns.roles.keys() & {"id", "input", "instruction", "messages"}:
        raise InputError(
            f"{columns.label} has no field that is known to hold a question or an id. "
            f"Its fields are {listing(columns.seen)}. Name them with --suite-input-field and --suite-id-field."
        )
    if columns.seen and not columns.roles.keys() & {"input", "instruction", "messages"}:
        reading.note(
            f"the suite has no field that is known to hold the question. Its fields are {listing(columns.seen)}. "
            "If one of them is the question, name it with --suite-input-field."
        )


def _from_rows(rows: CountedRows, columns: Columns) -> Iterator[Found]:
    reading, context, taken = columns.reading, ContextColumns(columns), set(columns.roles.values())
    for where, row, gap in rows:
        reading.position += 1 + gap
        if tasks := reading.attempt(where, _tasks, row, columns, context):
            yield where, *tasks, {name: value for name, value in row.items() if name not in taken}
    context.finish(also_used=["inputs", "metadata"] if "input" not in columns.named else ["metadata"])


def _tasks(row: dict[str, Any], columns: Columns, context: ContextColumns) -> tuple[Task, Task]:
    """The row's task, and the same as release 0.1 read it."""
    reading, record = columns.reading, Record()
    if isinstance(row.get("inputs"), dict) and "input" not in columns.named:
        task = _as_ag2_has_it(row, columns, numbered_id(reading.position))
        chat = Chat().add(task.inputs["messages"]) if is_messages(task.inputs.get("messages")) else Chat()
        if (key := question_key(task.inputs)) and not questions(task) and isinstance(task.inputs[key], str):
            chat.say("user", task.inputs[key])
        context.read_beside(task, row, record)
    else:
        chat = read_question(row, columns)
        task = _from_columns(row, columns, chat, numbered_id(reading.position))
        context.read(row, record, around_question(row, columns))
    if record.images and not chat.steps:
        chat.steps = [(USER, text) for text in questions(task) or [ONLY_IMAGES]]
    load_chat_images(chat, flat(record.images), reading)
    named = [name for name in named_in(reading) if not context.images.has_read(name)]
    whole = with_context(task, record.context, named) if record.context or named else task
    is_new = is_new_suite_reference(columns.roles.get("reference"), reading)
    return _with_messages(whole, chat), replace(task, reference_outputs=None) if is_new else task


def _with_messages(task: Task, chat: Chat) -> Task:
    """A judge is shown `input` and `turns`, which are text. A variant needs the messages, where they say more."""
    if chat.steps and not questions(task):
        asked = to_task(replace(_asking(chat), images=[]), task.task_id)
        task = replace(
            task, inputs=task.inputs | asked.inputs, reference_outputs=task.reference_outputs or asked.reference_outputs
        )
    messages = as_messages(chat)
    if not messages or ("messages" not in task.inputs and all(m == message("user", text_of(m)) for m in messages)):
        return task
    return replace(task, inputs={**task.inputs, "messages": messages})


def _asking(chat: Chat) -> Record:
    """A final answer is taken off the conversation, as the reference."""
    record = Record()
    if len(chat.steps) > 1 and chat.steps[-1][0] == SAID:
        record.reference = {"answer": chat.steps.pop()[1]}
    return (chat.ask if any(step[0] == SAID for step in chat.steps) else chat.fill)(record)


def _from_columns(row: dict[str, Any], columns: Columns, chat: Chat, number: str) -> Task:
    reading = columns.reading
    if row.get("inputs") is not None and "reference_outputs" in row and not reading.ids_are_cells:
        raise BadRecord('\'inputs\' must be an object, such as {"input": "What is 2+2?"}')
    task_id = as_id(columns.get(row, "id"), cell=reading.ids_are_cells)
    record = _asking(chat)
    if task_id is None and not record.questions:
        raise BadRecord("the task has neither an id nor a question")
    read_reference_and_tags(row, columns, record)
    task = to_task(replace(record, images=[]), task_id or number)  # They come with the messages, once loaded.
    return replace(task, metadata=row["metadata"]) if isinstance(row.get("metadata"), dict) else task


def _as_ag2_has_it(row: dict[str, Any], columns: Columns, number: str) -> Task:
    tags, metadata = row.get("tags") or (), row.get("metadata") or {}
    if not isinstance(tags, str | list | tuple) or not isinstance(metadata, dict):
        raise BadRecord("'tags' must be a text or a list, and 'metadata' an object")
    flat = Record()
    if "reference_outputs" not in row:
        read_reference_and_tags(row, columns, flat)
    tags = (tags,) if isinstance(tags, str) else tuple(tags)
    return Task(
        task_id=as_id(columns.get(row, "id")) or number,
        inputs=row["inputs"],
        reference_outputs=row.get("reference_outputs", flat.reference),
        tags=(*(tag for tag in as_tags(columns.get(row, "category")) if tag not in tags), *tags),
        metadata=dict(metadata),
    )


def _suite(found: list[Found], reading: Reading, name: str, source: str) -> FileSuite:
    ids: DiskList[str | None] = DiskList(task.task_id for _, task, *_ in found)
    places: dict[str | None, str] = {}
    tasks: list[Task] = []
    plain: list[Task] = []
    ids = whole_number_ids(ids) if reading.ids_are_cells else ids
    for (where, whole, bare, _), task_id in zip(found, ids, strict=True):
        if task_id in places:
            raise InputError(f"{where}: the id {task_id!r} is also that of {places[task_id]}. Give each task its own.")
        places[task_id] = where
        for listed, task in zip((tasks, plain), (whole, bare), strict=True):
            listed.append(task if task_id == task.task_id else replace(task, task_id=str(task_id)))
    if reading.options.reference_file:
        tasks = with_references(tasks, reading)
    _note_repeats(tasks, reading)
    noted = len(reading.notes)
    note_what_is_left_out(reading)
    suite = FileSuite(tasks, name=name, source=source, reading=reading, plain=plain)
    suite.left_out_notes = reading.notes[noted:]
    suite.other_columns = [
        {key: storable(value) for key, value in row.items() if key in reading.unused} for *_, row in found
    ]
    return suite


def _note_repeats(tasks: list[Task], reading: Reading) -> None:
    alike: dict[tuple[str, ...], list[Task]] = defaultdict(list)
    for task in tasks:
        alike[(*questions(task), *flat(task_images(task)))].append(task)
    keys = [
        (
            asked,
            frozenset(content_key(value) for name, value in task.inputs.items() if name != "messages"),
            repr(task.reference_outputs),
        )
        for asked, group in alike.items()
        if asked and len(group) > 1
        for task in group
    ]
    if text := repeats_caution(len(keys) - len(set(keys)), len(tasks)):
        reading.note(text)
