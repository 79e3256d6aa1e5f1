"""Chat messages as the events and inputs that an AG2 agent takes."""

import base64
from collections.abc import Sequence

from ag2.events import (
    BaseEvent,
    BinaryInput,
    BinaryType,
    Input,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextInput,
    ToolCallEvent,
    ToolCallsEvent,
    ToolResultEvent,
    ToolResultsEvent,
    UrlInput,
)

from ..model.conversation import Message, parts_of, text_of
from ..model.images import DATA_URL_HEAD


def system_texts(messages: Sequence[Message]) -> list[str]:
    return [text_of(said) for said in messages if said["role"] == "system"]


def inputs_of(said: Message) -> list[Input]:
    return [
        TextInput(part["text"]) if part["type"] == "text" else _image(part["image_url"]["url"])
        for part in parts_of(said)
    ]


def history_of(messages: Sequence[Message]) -> list[BaseEvent]:
    """All but the system messages, which an agent takes as its prompt."""
    events: list[BaseEvent] = []
    calls: dict[str, ToolCallEvent] = {}
    for said in messages:
        if said["role"] == "user":
            events.append(ModelRequest(inputs_of(said)))
        elif said["role"] == "assistant":
            made = [
                ToolCallEvent(call["function"]["name"], id=call["id"], arguments=call["function"]["arguments"])
                for call in said.get("tool_calls") or ()
            ]
            calls |= {call.id: call for call in made}
            spoken = ModelMessage(text_of(said)) if text_of(said) or not made else None
            events.append(ModelResponse(spoken, tool_calls=ToolCallsEvent(made)))
        elif said["role"] == "tool":
            call = calls.get(said["tool_call_id"]) or ToolCallEvent("", id=said["tool_call_id"])
            earlier = events.pop() if events and isinstance(events[-1], ToolResultsEvent) else None
            results = earlier.results if isinstance(earlier, ToolResultsEvent) else []
            events.append(ToolResultsEvent([*results, ToolResultEvent.from_call(call, text_of(said))]))
    return events


def _image(url: str) -> Input:
    if (found := DATA_URL_HEAD.match(url)) is None:
        return UrlInput(url, kind=BinaryType.IMAGE)
    return BinaryInput(base64.b64decode(url[found.end() :]), media_type=found[1], kind=BinaryType.IMAGE)
