"""Answers in a table, a row each. This covers Arena-Hard, MT-Bench and AlpacaEval as they are published."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...model.errors import InputError
from ..chat import Chat, read_usage, reply_messages
from ..columns import ANSWER_NAMES, Columns
from ..context_columns import ContextColumns, holds_reply
from ..questions import around_question, read_labels, read_question, turn_text
from ..reading import BadRecord, Reading, listing
from ..record import ANSWER, SAID, USER, Record
from ..text import DataFile
from ..values import as_count, as_error, as_id, as_tag, as_text, is_null, unpacked

_ENDINGS = (("a", "b"), ("1", "2"))
_STEMS = ("output", "response", "answer", "completion", "prediction", "conversation", "messages")
_TWO_COLUMNS = [
    *((f"{stem}_{a}", f"{stem}_{b}") for stem in _STEMS for a, b in _ENDINGS),
    *((f"{a}_{stem}", f"{b}_{stem}") for stem in _STEMS for a, b in (("a", "b"), ("baseline", "candidate"))),
    *((f"model_a_{stem}", f"model_b_{stem}") for stem in _STEMS),
    ("baseline", "candidate"),
    ("a", "b"),
]
_POINT_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d\d0")
_COSTS = frozenset({"usage", "duration", "input_tokens", "output_tokens"})
_FAILED_TURN = "$ERROR$"  # What MT-Bench's and Arena-Hard's scripts write in place of an answer.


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
        rows = columns.read(file, [name for pair in _TWO_COLUMNS for name in pair])
        _settle(columns, reading)
        context = ContextColumns(columns)
        for where, row, gap in rows:
            reading.position += 1 + gap
            if record := reading.attempt(where, _record, row, columns, context):
                record.position = reading.position
                yield record
        context.finish(also_used=[] if "output" in columns.named else ["answer"])  # That has a note of its own.
        reading.fields.update((role, path) for role, path in columns.roles.items() if role != "last_resort")


def _settle(columns: Columns, reading: Reading) -> None:
    """Decide where the answer is, before the first row."""
    if not columns.seen:
        return
    if reading.side is not None:
        _take_side(columns, reading, reading.side)
    _pass_over_options(columns)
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
        both = " It holds two variants: give it alone, as the only file." if _two_columns(columns) else ""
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


def _pass_over_options(columns: Columns) -> None:
    """`choices` is the answer in a provider's response, and the options in a multiple-choice task."""
    if "output" in columns.named or columns.roles.get("output", "").casefold() != "choices":
        return
    lists = [value for value in map(unpacked, columns.sampled("output")) if isinstance(value, list | dict) and value]
    if lists and not any(map(holds_reply, lists)):
        columns.usual["output"] = [[name for name in group if name != "choices"] for group in columns.usual["output"]]
        columns.resolve()


def _two_columns(columns: Columns) -> list[tuple[str, str]]:
    return [(a, b) for left, right in _TWO_COLUMNS if (a := columns.column(left)) and (b := columns.column(right))]


def _take_side(columns: Columns, reading: Reading, side: int) -> None:
    """Where a row holds both variants, read the columns of one."""
    options = reading.options
    if options.a_field and options.b_field:
        pair = (options.a_field, options.b_field)
    elif options.output_field or options.variant_field or not (pairs := _two_columns(columns)):
        return
    elif len(pairs) > 1 and pairs[1] not in [(columns.column(a), columns.column(b)) for a, b in _TWO_COLUMNS[-2:]]:
        raise InputError(
            f"{columns.label}: {listing(pairs[0])} or {listing(pairs[1])} could be the answers. "
            "Name them with --a-field and --b-field."
        )
    else:
        pair = pairs[0]
    columns.named["output"] = pair[side]
    endings = [ending[side] for ending in _ENDINGS if pair[side].lower().endswith(ending[side])]
    for role in ("variant", "error", "duration", "usage", "input_tokens", "output_tokens", "tool_calls"):
        # A column that is not marked for a side cannot be said to be this side's.
        names = [f"{name}_{end}" for group in ANSWER_NAMES[role] for name in group.split() for end in endings]
        columns.usual[role] = [[name.replace("_", "") for name in names]]
    columns.resolve()
    columns.require("output", f"--{'ab'[side]}-field")
    reading.two_columns = True


def _record(row: dict[str, Any], columns: Columns, context: ContextColumns) -> Record:
    roles = columns.roles
    record = Record(task_id=as_id(columns.get(row, "id"), cell=columns.reading.ids_are_cells))
    if record.task_id is None and "id" in roles and columns.reading.options.pair_by in (None, "id"):
        raise BadRecord(f"the id ({roles['id']!r}) is missing")
    if "error" in roles:
        record.error = as_error(columns.get(row, "error"))
    chat = read_question(row, columns)
    if "tool_calls" in roles and isinstance(calls := unpacked(columns.get(row, "tool_calls")), list):
        chat.add([{"role": "assistant", "tool_calls": [{"name": c} if isinstance(c, str) else c for c in calls]}])
    output = columns.get(row, "output")
    if not is_null(output) and not (output == "" and record.error):
        _add_output(chat, output, record, columns)
    elif "output" in roles and record.error is None:
        raise BadRecord(f"the answer ({roles['output']!r}) is missing or null, and no error is given")
    chat.fill(record)
    if not record.has_answer and record.error is None:
        raise BadRecord("the record has no answer and no error (if it is in an unusual field, use --output-field)")
    read_labels(row, columns, record)
    context.read(row, record, around_question(row, columns))
    if "variant" in roles:
        record.variant = as_tag(columns.get(row, "variant")) or None
    if not _COSTS.isdisjoint(roles):
        _read_costs(row, columns, record)
    return record


def _read_costs(row: dict[str, Any], columns: Columns, record: Record) -> None:
    reading = columns.reading
    read_usage(unpacked(columns.get(row, "usage")), record)
    for role, name in (("duration", "duration_ms"), ("input_tokens",) * 2, ("output_tokens",) * 2):
        if role in columns.roles and not is_null(value := columns.get(row, role)) and value != "":
            setattr(record, name, count := as_count(value, decimal_comma=reading.decimal_comma))
            if count is None:
                reading.note(f"{columns.roles[role]!r} has values that are not plain numbers; they count as unknown.")
            elif isinstance(value, str) and _POINT_OR_THOUSANDS.fullmatch(value):
                reading.note(f"in {columns.roles[role]!r} the point is read as a decimal point: 1.200 is about 1.")


def _add_output(chat: Chat, output: Any, record: Record, columns: Columns) -> None:
    if isinstance(output, str) and output.startswith("[{") and columns.reading.ids_are_cells:
        output = unpacked(output) if reply_messages(unpacked(output)) else output
    if isinstance(output, dict):
        read_usage(output.get("usage"), record)
        if len(output) == 1 and output.keys() <= {"answer", "output", "content", "text", "response"}:
            (output,) = output.values()
            if is_null(output):
                return
    if not isinstance(output, dict | list):
        _add_answer(chat, as_text(output), columns)
    elif isinstance(output, list) and output and isinstance(output[0], dict) and "turns" in output[0]:
        if len(output) > 1:
            columns.reading.note("some records have several choices; the first is used.")
        _add_turns(chat, [turn_text(turn) for turn in output[0]["turns"]], record)
    elif (messages := reply_messages(output)) is not None:
        reply = Chat().add(messages)
        if any(step[0] == USER for step in reply.steps):  # The whole conversation, question included.
            chat.steps = []
        chat.steps += reply.steps
        chat.system = chat.system or reply.system
        chat.has_images |= reply.has_images
    elif columns.roles["output"] == "choices" and "output" not in columns.named:
        raise BadRecord("'choices' holds no model reply; name the answer with --output-field")
    elif len(output) == len(chat.steps) > 1 and isinstance(output, list) and all(s[0] == USER for s in chat.steps):
        _add_turns(chat, [turn_text(turn) for turn in output], record)
    else:
        _add_answer(chat, as_text(output), columns)  # Structured output is compared as its JSON.


def _add_answer(chat: Chat, answer: str, columns: Columns) -> None:
    if len(chat.steps) > 1 and chat.steps[-1][0] == chat.steps[-2][0] == USER:
        raise BadRecord("the question has several turns, but there is only one answer")
    ends_in_reply = chat.steps and chat.steps[-1][0] == SAID
    if ends_in_reply and chat.steps.pop()[1].strip() != answer.strip() and "output" not in columns.named:
        raise InputError(
            f"{columns.label}: the messages end in a reply, and {columns.roles['output']!r} holds another. "
            "One may be the reference: name the variant's answer with --output-field."
        )
    chat.steps.append((SAID, answer))


def _add_turns(chat: Chat, answers: list[str], record: Record) -> None:
    asked = [step for step in chat.steps if step[0] == USER]
    if asked and len(asked) != len(answers):
        raise BadRecord(f"there are {len(asked)} turns and {len(answers)} answers")
    chat.steps = []
    for turn, answer in enumerate(answers):
        chat.steps += [*asked[turn : turn + 1], (ANSWER, answer)]
    if _FAILED_TURN in answers:
        record.error = f"turn {answers.index(_FAILED_TURN) + 1} is {_FAILED_TURN}"
