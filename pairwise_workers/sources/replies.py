"""The answer in a row of a table: a text, a wrapped text, a provider's response, a conversation or a list of turns."""

from typing import Any

from ..model.errors import InputError
from .chat import Chat, is_message, reply_error, reply_messages
from .columns import Columns
from .context_columns import add_known_context
from .questions import turn_text
from .reading import BadRecord
from .record import ANSWER, SAID, USER, Record
from .structure import listed_turns, refuse_if_cut_short, wrapper_of
from .usage import read_usage, usage_in
from .values import as_tag, as_text, is_null, lookup, unpacked

_FAILED_TURN = "$ERROR$"  # What MT-Bench's and Arena-Hard's scripts write in place of an answer.


def add_reply(chat: Chat, row: dict[str, Any], columns: Columns, record: Record) -> None:
    """Add the row's answer to its question. Where a turn has no answer, the record gets an error instead."""
    output = columns.get(row, "output")
    is_absent = is_null(output) or output in ("", [])
    if is_absent and columns.other_answer and columns.has_turns and (output != "" or "output" in columns.packed):
        _fail(chat, record, 1)
    elif not is_null(output) and not (output == "" and record.error):
        _add_output(chat, output, row, record, columns)
    if columns.other_answer and (is_absent or not isinstance(output, str)):
        _compare_turns(chat, unpacked(lookup(row, columns.other_answer)), record, is_absent=is_absent)
    if is_null(output) and "output" in columns.roles and record.error is None:
        raise BadRecord(f"the answer ({columns.shown('output')}) is missing or null, and no error is given")


def _add_output(chat: Chat, output: Any, row: dict[str, Any], record: Record, columns: Columns) -> None:
    if isinstance(output, str):
        if "output" in columns.packed:
            refuse_if_cut_short(output, columns.shown("output"))
        _add_answer(chat, output, columns)
        return
    if isinstance(output, dict):
        read_usage(usage_in(output), record)
        if error := reply_error(output):
            record.error = record.error or error
            return
    if wrapper := wrapper_of(output, columns.roles["output"], columns.get(row, "input")):
        add_known_context(record, wrapper[0], columns.reading)
        if columns.other_answer:
            record.variant = as_tag(wrapper[0].get("model")) or None
        if is_null(output := wrapper[0][wrapper[1]]):
            return
    if not isinstance(output, dict | list):
        _add_answer(chat, as_text(output), columns)
    elif (turns := listed_turns(output)) is not None:
        if len(output) > 1:
            columns.reading.note("some records have several choices; the first is used.")
        _add_turns(chat, turns, record)
    elif (messages := reply_messages(output)) is not None:
        _add_messages(chat, messages, record, columns)
    elif columns.roles["output"] == "choices" and "output" not in columns.named:
        raise BadRecord("'choices' holds no model reply; name the answer with --output-field")
    elif isinstance(output, list) and _asks_turns(chat, len(output), columns):
        _add_turns(chat, output, record)
    else:
        _add_answer(chat, as_text(output), columns)  # Structured output is compared as its JSON.


def _asks_turns(chat: Chat, answers: int, columns: Columns) -> bool:
    only_asks = bool(chat.steps) and all(step[0] == USER for step in chat.steps)
    return only_asks and (columns.has_turns or answers == len(chat.steps) > 1)


def _add_answer(chat: Chat, answer: str, columns: Columns) -> None:
    if len(chat.steps) > 1 and chat.steps[-1][0] == chat.steps[-2][0] == USER:
        raise BadRecord("the question has several turns, but there is only one answer")
    ends_in_reply = chat.steps and chat.steps[-1][0] == SAID
    if ends_in_reply and chat.steps.pop()[1].strip() != answer.strip() and "output" not in columns.named:
        raise InputError(
            f"{columns.label}: the messages end in a reply, and {columns.shown('output')} holds another. "
            "One may be the reference: name the variant's answer with --output-field."
        )
    chat.steps.append((SAID, answer))


def _add_turns(chat: Chat, turns: list[Any], record: Record) -> None:
    asked = [step for step in chat.steps if step[0] == USER]
    if asked and len(turns) > len(asked):
        raise BadRecord(f"there are {len(asked)} turns and {len(turns)} answers")
    given = next((number for number, turn in enumerate(turns) if _is_silent(turn)), len(turns))
    if given < max(len(asked), len(turns), 1):
        _fail(chat, record, given + 1)
        return
    answers = list(map(turn_text, turns))
    chat.steps = []
    for turn, answer in enumerate(answers):
        chat.steps += [*asked[turn : turn + 1], (ANSWER, answer)]
    if _FAILED_TURN in answers:
        record.error = f"turn {answers.index(_FAILED_TURN) + 1} is {_FAILED_TURN}"


def _is_silent(turn: Any) -> bool:
    return is_null(turn["content"] if isinstance(turn, dict) else turn)


def _add_messages(chat: Chat, messages: list[Any], record: Record, columns: Columns) -> None:
    reply = Chat().add(messages)
    is_whole = any(step[0] == USER for step in reply.steps)  # The whole conversation, question included.
    if is_whole:
        chat.steps = []
    chat.steps += reply.steps
    chat.system = chat.system or reply.system
    is_sound = (
        len(reply.system) + len(reply.steps) == len(messages) and bool(reply.steps) and reply.steps[-1][0] != USER
    )
    if is_whole and columns.other_answer and not is_sound and (turn := _unanswered_turn(messages)):
        chat.steps = _questions_in(messages)
        _fail(chat, record, turn)


def _turns_in(messages: list[Any]) -> list[list[tuple[str, ...]]]:
    """The steps of each turn. A `Chat` would join the questions on both sides of a reply that is null."""
    turns: list[list[tuple[str, ...]]] = []
    was_question = False
    for message in messages:
        steps = Chat().add([message]).steps
        is_question = any(step[0] == USER for step in steps)
        if is_question and not was_question:
            turns.append([])
        if turns:
            turns[-1] += steps
        was_question = is_question
    return turns


def _unanswered_turn(messages: list[Any]) -> int | None:
    turns = enumerate(_turns_in(messages), 1)
    return next((number for number, steps in turns if all(step[0] == USER for step in steps)), None)


def _questions_in(messages: list[Any]) -> list[tuple[str, ...]]:
    asked = ([step for step in steps if step[0] == USER] for steps in _turns_in(messages))
    return [(USER, "\n\n".join(s[1] for s in steps), *(image for s in steps for image in s[2:])) for steps in asked]


def _compare_turns(chat: Chat, other: Any, record: Record, *, is_absent: bool) -> None:
    """A conversation that stops before the other one in its row lacks a turn."""
    own = [step for step in chat.steps if step[0] == USER]
    if not isinstance(other, list) or (len(other) <= 2 * len(own) and not is_absent) or not all(map(is_message, other)):
        return
    asked = _questions_in(other)
    if asked and (is_absent or (len(asked) > len(own) > 0 and asked[: len(own)] == own)):
        chat.steps = asked
        _fail(chat, record, 1 if is_absent else len(own) + 1)


def _fail(chat: Chat, record: Record, turn: int) -> None:
    """The earlier answers go too. Half a conversation would win for being short, or be taken for the last answer."""
    chat.steps = [step for step in chat.steps if step[0] == USER]
    record.error = record.error or f"turn {turn} has no answer"
