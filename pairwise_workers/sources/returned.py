"""What a function or an endpoint returned for one turn, read as an answer in a file is."""

from itertools import takewhile
from typing import Any

from .chat import Chat, is_messages, reply_error, reply_messages
from .columns import ANSWER_NAMES
from .reading import BadRecord
from .record import SAID, USER, Record
from .usage import read_usage, usage_in
from .values import as_error, as_text, squeezed

_SURE = [
    *(squeezed(name) for group in ANSWER_NAMES["output"] for name in group.split()),
    *("answer", "reply", "finaloutput", "generatedtext"),
]
_LIKELY = ("message", "result", "content", "text")
"""A service also puts its own words about the request in these."""
_WENT_WELL = ("ok", "success", "successful", "succeeded", "done", "completed")
_WENT_BADLY = ("error", "fail", "failed", "failure", "false")
_DEEPEST = 4


def read_reply(value: Any, *, unwrap: bool = True) -> Record:
    """A record with the turn's steps, or with the error that the reply reports. Raises `BadRecord`.

    An object with no field that is known to hold an answer is a structured answer, and so is any without `unwrap`.
    """
    record, chat = Record(), Chat()
    for _ in range(_DEEPEST):
        if unwrap and isinstance(value, list) and len(value) == 1 and not is_messages(value) and _sure(value[0]):
            value = value[0]  # As Hugging Face's pipelines reply.
        if isinstance(value, dict):
            if record.input_tokens is None:
                read_usage(usage_in(value), record)
            if error := reply_error(value) or (_reported_error(value) if unwrap else None):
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


def _fields(value: Any) -> dict[str, Any]:
    return {squeezed(str(name)): item for name, item in value.items()} if isinstance(value, dict) else {}


def _sure(value: Any) -> list[Any]:
    """The values of the fields that hold nothing but an answer, with those under `data` last."""
    own = _fields(value)
    return [item for fields in (own, _fields(own.get("data"))) for item in map(fields.get, _SURE) if item is not None]


def _inner(value: dict[Any, Any]) -> Any:
    fields = _fields(value)
    if sure := _sure(value):
        return sure[0]
    likely = [
        item for own in (fields, _fields(fields.get("data"))) for item in map(own.get, _LIKELY) if item is not None
    ]
    if not likely and not fields.keys().isdisjoint(_SURE) and all(fields.get(name) is None for name in _SURE):
        raise BadRecord("its answer is null")
    candidates = [*likely, *([fields["data"]] if likely and fields.get("data") else [])]
    return next((item for item in candidates if not _is_one_of(item, _WENT_WELL)), likely[0] if likely else None)


def _reported_error(value: dict[Any, Any]) -> str | None:
    """Beside a sign of failure, `message` explains it, and is no answer."""
    fields = _fields(value)
    if any(_sure(value)) or any(fields.get(name) for name in _LIKELY[1:]) or isinstance(fields.get("message"), dict):
        return None
    error, explained = as_error(fields.get("error")), as_text(fields.get("message") or "")
    if explained and (error or any(_is_one_of(fields.get(name), _WENT_BADLY) for name in ("status", "success", "ok"))):
        return explained
    return error


def _is_one_of(item: Any, words: tuple[str, ...]) -> bool:
    return isinstance(item, str | bool) and str(item).strip(" .!").casefold() in words
