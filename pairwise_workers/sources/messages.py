"""A suite's conversation as the messages that a variant is sent."""

from ..model.conversation import Message, message
from ..model.images import ONLY_IMAGES, only_images
from .chat import Chat
from .record import CALL, FAULT, RESULT, USER


def as_messages(chat: Chat) -> list[Message]:
    messages = [message("system", text) for text in chat.system if text]
    for kind, *parts in chat.steps:
        if kind == CALL:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            call = {"id": parts[0], "type": "function", "function": {"name": parts[1], "arguments": parts[2]}}
            messages[-1].setdefault("tool_calls", []).append(call)
        elif kind in (RESULT, FAULT):
            messages.append({"role": "tool", "tool_call_id": parts[0], "content": parts[1]})
        else:
            messages.append(message("user" if kind == USER else "assistant", _own_text(parts), only_images(parts[1:])))
    return messages


def _own_text(parts: list[str]) -> str:
    return "" if parts[0] == ONLY_IMAGES and len(parts) > 1 else parts[0]
