"""The question in what an agent or a chain was called with, and the answer in what it returned."""

import re
from collections.abc import Iterator
from typing import Any

from ag2.eval.sources import SpanData

from ..chat import Chat, is_message, is_messages, is_parts, reply_messages
from ..json_limits import parse
from ..reading import BadRecord
from ..record import ANSWER, USER, Record, Step
from ..values import squeezed, unpacked
from .messages import chat_if_sound

BARE_OUTPUT = "final_result"
"""Where Pydantic AI has the answer itself, with nothing around it."""

_INPUTS = ("input.value", "traceloop.entity.input")
_OUTPUTS = (BARE_OUTPUT, "output.value", "traceloop.entity.output")
_QUESTION_KEYS = (
    *("question", "userquestion", "query", "querystr", "userquery", "task", "userinput", "usermessage", "usermsg"),
    *("newmessage", "input", "inputs", "prompt", "userprompt", "message", "messages", "request", "instruction"),
    *("kwargs", "args", "text", "content"),
)
_ANSWER_KEYS = (
    *("finalanswer", "finaloutput", "finalresponse", "answer", "output", "outputs", "response", "reply", "result"),
    *("generation", "raw", "content", "text"),
)
# Instrumentors fall back on `repr` for what is not JSON, and hide what they are told to.
_OPAQUE = re.compile(
    r"[A-Z][\w.]*\(\w+=|<[\w.]+ (object|.* at 0x)|content=['\"].*additional_kwargs=|__REDACTED__$", re.S
)
_CUT_JSON = re.compile(r"""\[?\{["']\w[^\n"']*["']: ?""")


def input_of(span: SpanData) -> Any:
    return _value(span, _INPUTS)


def output_of(span: SpanData) -> Any:
    return _value(span, _OUTPUTS)


def _value(span: SpanData, keys: tuple[str, ...]) -> Any:
    key = next((key for key in keys if span.attributes.get(key) is not None), None)
    value = span.attributes.get(key or "")
    is_json = (
        str(key).startswith("traceloop") or span.attributes.get(f"{str(key)[:-6]}.mime_type") == "application/json"
    )
    if is_json and isinstance(value, str) and (value.startswith('"') or value == "null"):
        try:
            return parse(value)
        except BadRecord:
            pass
    return value


def is_opaque(text: str) -> bool:
    """An object as Python prints it, or JSON that was cut short."""
    return bool(_OPAQUE.match(text) or (_CUT_JSON.match(text) and isinstance(unpacked(text), str)))


def asked_in(value: Any) -> tuple[Chat, dict[str, Any]] | None:
    """The question, and the arguments that came beside it."""
    is_printed, value = isinstance(value, str) and is_opaque(value), unpacked(value)
    if isinstance(value, str):
        return (Chat(steps=[(USER, value)]), {}) if value.strip() and not is_printed else None
    if isinstance(value, list) and value and all(map(_is_role_and_text, value)):  # LangChain's short form.
        value = [{"role": role, "content": text} for role, text in value]
    if is_parts(value):
        value = {"role": "user", "content": value}
    if is_message(value) or is_messages(value):
        chat = chat_if_sound(value if isinstance(value, list) else [value])
        return (chat, {}) if any(step[0] == USER for step in chat.steps) else None
    if isinstance(value, list):
        texts = [item for item in value if not isinstance(item, str) or not is_opaque(item)]  # Less a method's `self`.
        return asked_in(texts[0]) if len(texts) == 1 else None
    for key in _keys(value, _QUESTION_KEYS, or_only=not is_printed):
        if found := asked_in(value[key]):
            is_envelope = key in ("inputs", "args", "kwargs")
            return found[0], found[1] | ({} if is_envelope else {name: value[name] for name in value if name != key})
    return None


def answer_in(value: Any) -> Step | None:
    """The text, and then its images."""
    is_printed, value = isinstance(value, str) and is_opaque(value), unpacked(value)
    if isinstance(value, str):
        return (value,) if value.strip() and not is_printed else None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return (str(value),)
    if (messages := reply_messages(value)) is not None:
        steps = chat_if_sound(messages).fill(Record()).steps
        if steps and steps[-1][0] == ANSWER:
            return steps[-1][1:]
    keys = _keys(value, _ANSWER_KEYS, or_only=not is_printed)
    return next(filter(None, (answer_in(value[key]) for key in keys)), None)


def texts_in(value: Any) -> Iterator[str]:
    """Every text of a structure, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _keys(value: Any, usual: tuple[str, ...], *, or_only: bool) -> list[str]:
    """The usual keys that an object has, the likeliest first; or else its only one."""
    if not isinstance(value, dict):
        return []
    own = {squeezed(str(key)): key for key in value}
    return [own[name] for name in usual if name in own] or (list(value) if or_only and len(value) == 1 else [])


def _is_role_and_text(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and is_message({"role": item[0], "content": item[1]})
