"""The chat messages that a span records, in any of the conventions."""

from collections.abc import Iterable
from typing import Any

from ag2.eval.sources import SpanData

from ..chat import Chat, is_parts
from ..reading import BadRecord
from ..record import SAID, Step
from ..values import unpacked

_PREFIXES = {
    "input": ("llm.input_messages.", "gen_ai.prompt."),
    "output": ("llm.output_messages.", "gen_ai.completion."),
}
_ROLES = {"input": "user", "output": "assistant"}
_EVENT_ROLES = {
    "input": {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant")},
    "output": {"gen_ai.choice": "assistant"},
}


def chat_of(span: SpanData, direction: str) -> Chat:
    """What went into a span ("input") or came out of it ("output"). Empty where that was cut off or not recorded."""
    return _chat(_messages(span, direction), direction)


def reply_of(span: SpanData) -> Step | None:
    """The text that came out of a span, and then its images."""
    messages = _messages(span, "output")
    # A model's later messages are further choices. An agent's are its later steps.
    is_agent = span.attributes.get("gen_ai.operation.name") in ("invoke_agent", "invoke_workflow")
    for message in reversed(messages) if is_agent else messages:
        if said := [step for step in _chat([message], "output").steps if step[0] == SAID]:
            return said[-1][1], *(image for step in said for image in step[2:])
    return None


def reply_text(span: SpanData) -> str | None:
    return said[0] if (said := reply_of(span)) else None


def _chat(messages: list[Any], direction: str) -> Chat:
    return chat_if_sound({**message, "role": message.get("role") or _ROLES[direction]} for message in messages)


def chat_if_sound(messages: Iterable[Any]) -> Chat:
    """Empty for broken messages, since an exporter may have cut them off."""
    try:
        return Chat().add(list(messages))
    except (BadRecord, AttributeError, TypeError):
        return Chat()


def _messages(span: SpanData, direction: str) -> list[Any]:
    return _listed(span, direction) or _flattened(span, direction) or _in_events(span, direction)


def _in_events(span: SpanData, direction: str) -> list[Any]:
    """The GenAI conventions once had an event for each message."""
    messages = []
    for event in span.events:
        if role := _EVENT_ROLES[direction].get(event.name):
            said = _content(event.attributes.get("content") or event.attributes.get("message"))
            said = (
                message if isinstance(message := unpacked(said), dict) and "content" in message else {"content": said}
            )
            messages.append({**said, "role": role})
    return messages


def _content(value: Any) -> Any:
    """A list of parts comes as JSON text. Any other JSON is what was said."""
    parts = unpacked(value)
    is_bedrocks = isinstance(parts, list) and any(isinstance(part, dict) and part.keys() == {"text"} for part in parts)
    return parts if is_bedrocks or is_parts(parts) else value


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
    for key in [key for key in span.attributes if key.startswith(_PREFIXES[direction])]:
        value = span.attributes[key]
        for prefix in filter(key.startswith, _PREFIXES[direction]):
            number, *path = (step for step in key.removeprefix(prefix).split(".") if step != "message")
            if number.isdecimal() and path in (["role"], ["content"]):
                messages.setdefault(int(number), {})[path[0]] = _content(value) if direction == "input" else value
            elif number.isdecimal() and len(path) >= 4 and path[0] == "contents" and path[1].isdecimal():
                parts.setdefault(int(number), {}).setdefault(int(path[1]), {})[path[3]] = value
    for index, content in parts.items():
        messages.setdefault(index, {}).setdefault("content", [content[place] for place in sorted(content)])
    return [messages[index] for index in sorted(messages)]
