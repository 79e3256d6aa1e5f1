"""Answers in a table, a row each. This covers Arena-Hard, MT-Bench and AlpacaEval as they are published."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...model.errors import InputError
from ...model.text import MISREAD
from ..columns import ANSWER_NAMES, Columns
from ..context_columns import ContextColumns, holds_reply
from ..questions import around_question, read_question, read_reference_and_tags
from ..reading import BadRecord, Reading, listing
from ..record import ANSWER, USER, Record
from ..replies import add_reply
from ..side_columns import answer_column_names, two_columns
from ..sides import take_side
from ..structure import find_structure
from ..text import DataFile
from ..usage import read_usage
from ..values import as_count, as_error, as_id, as_tag, is_null, squeezed, unpacked

_POINT_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d\d0")
_COSTS = frozenset({"usage", "duration", "input_tokens", "output_tokens"})
_LABELS = frozenset({"reference", "category", "tags"})
_OF_A_CONVERSATION = frozenset({"system", "messages", "instruction", "tool_calls"})
_SAYS_MODEL = re.compile(r"(model|actual|generated|predict|llm|agent).+")


def read(files: Iterable[DataFile], reading: Reading) -> Iterator[Record]:
    options = reading.options
    named = {
        "id": options.id_field,
        "input": options.input_field,
        "output": options.output_field,
        "reference": options.reference_field,
        "variant": options.variant_field,
    }
    for file in files:
        columns = Columns(str(file), reading, ANSWER_NAMES, named)
        rows = columns.read(file, frozenset() if reading.side is None else answer_column_names())
        _settle(columns, reading)
        find_structure(columns)
        context = ContextColumns(columns)
        has_question = False
        for where, row, gap in rows:
            reading.position += 1 + gap
            if record := reading.attempt(where, _record, row, columns, context):
                record.position = reading.position
                has_question = has_question or any(map(str.strip, record.questions))
                yield record
        if "input" in columns.roles and not has_question and not reading.skipped:
            reading.note(f"{MISREAD} every question in {columns.shown('input')} is empty. Check --input-field.")
        context.finish(also_used=[] if "output" in columns.named else ["answer"])  # That has a note of its own.
        reading.fields.update((role, path) for role, path in columns.roles.items() if role != "last_resort")


def _settle(columns: Columns, reading: Reading) -> None:
    """Decide where the answer is, before the first row."""
    if not columns.seen:
        return
    if reading.side is not None:
        take_side(columns, reading.side)
    _pass_over_options(columns)
    _find_reference(columns)
    for role in ("id", "input", "output", "variant"):
        columns.require(role, f"--{role}-field")
    roles = columns.roles
    if "reference" in columns.named and "reference" not in roles:
        reading.note(f"there is no field {columns.named['reference']!r}, so this file gives no references.")
    if not roles.keys() & {"output", "messages"} and "last_resort" in roles:
        columns.named["output"] = roles["last_resort"]
        columns.resolve()
        reading.note(f"the answer is taken from {roles['last_resort']!r}. If that is wrong, use --output-field.")
    elif not roles.keys() & {"output", "messages", "tool_calls", "error"}:
        both = " It holds two variants: give it alone, as the only file." if two_columns(columns) else ""
        raise InputError(
            f"{columns.label} has no field that is known to hold the answer.{both} "
            f"Its fields are {listing(columns.seen)}. "
            "Name one with --output-field, or two with --a-field and --b-field."
        )
    elif "output" not in columns.named and (unused := columns.column("answer")) and unused not in roles.values():
        reading.note(
            f"the answer is taken from {roles['output']!r}, and {unused!r} is not used. "
            "To use it, give it as --output-field or --reference-field."
        )


def _find_reference(columns: Columns) -> None:
    """Beside the model's answer, a column such as `solution` is the right one. So is `answer`, beside `prediction`."""
    is_model = columns.other_answer or _SAYS_MODEL.fullmatch(squeezed(columns.roles.get("output", "")))
    if "output" in columns.roles:
        columns.expect(
            "reference", [*columns.usual["reference"], [*(["answer"] if is_model else []), "answers", "solution"]]
        )
        columns.resolve()


def _pass_over_options(columns: Columns) -> None:
    """`choices` is the answer in a provider's response, and the options in a multiple-choice task."""
    if "output" in columns.named or columns.roles.get("output", "").casefold() != "choices":
        return
    lists = [value for value in map(unpacked, columns.sampled("output")) if isinstance(value, list | dict) and value]
    if lists and not any(map(holds_reply, lists)):
        columns.usual["output"] = [[name for name in group if name != "choices"] for group in columns.usual["output"]]
        columns.resolve()


def _record(row: dict[str, Any], columns: Columns, context: ContextColumns) -> Record:
    roles = columns.roles
    record = Record(task_id=as_id(columns.get(row, "id"), cell=columns.reading.ids_are_cells))
    if record.task_id is None and "id" in roles and columns.reading.options.pair_by in (None, "id"):
        raise BadRecord(f"the id ({columns.shown('id')}) is missing")
    if "error" in roles:
        record.error = as_error(columns.get(row, "error"))
    if not _read_plain_texts(row, columns, record):
        _read_conversation(row, columns, record)
    if not _LABELS.isdisjoint(roles):
        read_reference_and_tags(row, columns, record)
    context.read(row, record, around_question(row, columns))
    if "variant" in roles:
        record.variant = as_tag(columns.get(row, "variant")) or None
    if "sample" in roles:
        record.sample = as_count(columns.get(row, "sample"))
    if not _COSTS.isdisjoint(roles):
        _read_costs(row, columns, record)
    return record


def _read_plain_texts(row: dict[str, Any], columns: Columns, record: Record) -> bool:
    """The usual row, quickly: one text asked and one answered. False for any other."""
    if columns.has_turns or not _OF_A_CONVERSATION.isdisjoint(columns.roles) or not columns.packed <= _LABELS:
        return False
    question, answer = columns.get(row, "input"), columns.get(row, "output")
    if not (isinstance(question, str) and isinstance(answer, str) and question and answer):
        return False
    if question.startswith("[") or "data:image/" in question:
        return False
    record.questions, record.steps = [question], [(USER, question), (ANSWER, answer)]
    return True


def _read_conversation(row: dict[str, Any], columns: Columns, record: Record) -> None:
    chat = read_question(row, columns)
    if "tool_calls" in columns.roles and isinstance(calls := unpacked(columns.get(row, "tool_calls")), list):
        chat.add([{"role": "assistant", "tool_calls": [{"name": c} if isinstance(c, str) else c for c in calls]}])
    add_reply(chat, row, columns, record)
    chat.fill(record)
    if not record.has_answer and record.error is None:
        raise BadRecord("the record has no answer and no error (if it is in an unusual field, use --output-field)")


def _read_costs(row: dict[str, Any], columns: Columns, record: Record) -> None:
    reading = columns.reading
    read_usage(unpacked(columns.get(row, "usage")), record)
    for role, name in (("duration", "duration_ms"), ("input_tokens",) * 2, ("output_tokens",) * 2):
        if role in columns.roles and not is_null(value := columns.get(row, role)) and value != "":
            setattr(record, name, count := as_count(value, decimal_comma=reading.decimal_comma))
            if count is None:
                reading.note(f"{columns.shown(role)} has values that are not plain numbers; they count as unknown.")
            elif isinstance(value, str) and _POINT_OR_THOUSANDS.fullmatch(value):
                reading.note(f"in {columns.shown(role)} the point is read as a decimal point: 1.200 is about 1.")
