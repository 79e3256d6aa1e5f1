"""The chat messages that a span records, in any of the conventions."""

from typing import Any

from ag2.eval.sources import SpanData

from ..chat import Chat
from ..reading import BadRecord
from ..record import SAID
from ..values import unpacked

_PREFIXES = {
    "input": ("llm.input_messages.", "gen_ai.prompt."),
    "output": ("llm.output_messages.", "gen_ai.completion."),
}
_ROLES = {"input": "user", "output": "assistant"}


def chat_of(span: SpanData, direction: str) -> Chat:
    """What went into a span ("input") or came out of it ("output"). Empty where that was cut off or not recorded."""
    messages = _listed(span, direction) or _flattened(span, direction)
    try:
        return Chat().add([{**message, "role": message.get("role") or _ROLES[direction]} for message in messages])
    except (BadRecord, AttributeError, TypeError):
        return Chat()


def reply_text(span: SpanData) -> str | None:
    """The first text that came out of a span: later ones are further choices."""
    return next((step[1] for step in chat_of(span, "output").steps if step[0] == SAID), None)


def _listed(span: SpanData, direction: str) -> list[Any]:
    for attributes in (span.attributes, *(event.attributes for event in span.events)):
        if isinstance(messages := unpacked(attributes.get(f"gen_ai.{direction}.messages")), list):
            system = unpacked(attributes.get("gen_ai.system_instructions")) if direction == "input" else None
            return [{"role": "system", "content": system}, *messages] if system else messages
    return []


def _flattened(span: SpanData, direction: str) -> list[Any]:
    """Messages spread over attributes such as `llm.output_messages.0.message.contents.1.message_content.text`."""
    messages: dict[int, dict[str, Any]] = {}
    parts: dict[int, dict[int, dict[str, Any]]] = {}
    for key, value in span.attributes.items():
        for prefix in _PREFIXES[direction]:
            if not key.startswith(prefix):
                continue
            number, *path = (step for step in key.removeprefix(prefix).split(".") if step != "message")
            if number.isdecimal() and path in (["role"], ["content"]):
                messages.setdefault(int(number), {})[path[0]] = value
            elif number.isdecimal() and len(path) == 4 and path[0] == "contents" and path[1].isdecimal():
                parts.setdefault(int(number), {}).setdefault(int(path[1]), {})[path[3]] = value
    for index, content in parts.items():
        messages.setdefault(index, {}).setdefault("content", [content[place] for place in sorted(content)])
    return [messages[index] for index in sorted(messages)]
