"""What a function or an endpoint returned for one turn, read as an answer in a file is."""

from itertools import takewhile
from typing import Any

from .chat import Chat, reply_error, reply_messages
from .columns import ANSWER_NAMES
from .reading import BadRecord
from .record import SAID, USER, Record
from .usage import read_usage, usage_in
from .values import as_error, as_text, squeezed

_WRAPPERS = [
    *(squeezed(name) for group in ANSWER_NAMES["output"] for name in group.split()),
    *("answer", "reply", "message", "result", "content", "text", "finaloutput", "generatedtext"),
]
_DEEPEST = 4


def read_reply(value: Any, *, unwrap: bool = True) -> Record:
    """A record with the turn's steps, or with the error that the reply reports. Raises `BadRecord`.

    An object with no field that is known to hold an answer is a structured answer, and so is any without `unwrap`.
    """
    record, chat = Record(), Chat()
    for _ in range(_DEEPEST):
        if isinstance(value, dict):
            if record.input_tokens is None:
                read_usage(usage_in(value), record)
            reported = as_error(value.get("error")) if unwrap and not _inner(value) else None
            if error := reply_error(value) or reported:
                record.error = error
                return record
        if (messages := reply_messages(value)) is not None:
            chat.add(messages)
            if record.input_tokens is None:
                _add_up_usage(messages, record)
            break
        if not unwrap or not isinstance(value, dict) or (inner := _inner(value)) is None:
            break
        value = inner
    if not chat.steps and reply_messages(value) is None:
        chat.steps.append((SAID, as_text(value)))
    # A framework returns the whole conversation, of which this turn is the end.
    asked = [place for place, step in enumerate(chat.steps) if step[0] == USER]
    chat.steps = chat.steps[asked[-1] + 1 :] if asked else chat.steps
    chat.fill(record)
    if not record.has_answer:
        raise BadRecord("its messages do not end in an answer")
    return record


def _add_up_usage(messages: list[Any], record: Record) -> None:
    """LangChain keeps the counts of each call on its message."""
    for said in takewhile(
        lambda said: not any(step[0] == USER for step in Chat().add([said]).steps), reversed(messages)
    ):
        read_usage(usage_in(said), call := Record())
        if call.input_tokens is not None:
            record.input_tokens = (record.input_tokens or 0) + call.input_tokens
            record.output_tokens = (record.output_tokens or 0) + (call.output_tokens or 0)


def _inner(value: dict[Any, Any]) -> Any:
    by_name = {squeezed(str(name)): item for name, item in value.items() if item is not None}
    found = [by_name[name] for name in _WRAPPERS if name in by_name]
    if not found and isinstance(data := by_name.get("data"), dict):
        return data if _inner(data) is not None else None
    return found[0] if found else None
