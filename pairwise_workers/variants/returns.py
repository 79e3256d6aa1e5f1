"""What a function returns, as the trace of one turn. Frameworks are known by their attributes, and not imported."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from ag2 import AgentReply
from ag2.eval import Trace

from ..model.context import as_text
from ..model.conversation import Message, message
from ..model.outcome import CaseFailed, FailureKind
from ..sources.chat import is_messages
from ..sources.reading import BadRecord
from ..sources.record import to_trace
from ..sources.returned import read_reply


class Streamed(NamedTuple):
    """All that a generator, or an SDK's stream, gave."""

    pieces: list[Any]


def trace_of(returned: Any) -> Trace:
    """What cannot be read is a failure and no loss: the function did answer, as far as it knows."""
    if isinstance(returned, Trace):
        return returned
    if returned is None:
        raise CaseFailed(FailureKind.NO_ANSWER, "The function returned None. Have it return its answer.")
    try:
        record = read_reply(_joined(returned.pieces) if isinstance(returned, Streamed) else _plain_data(returned))
    except (BadRecord, TypeError) as error:
        raise CaseFailed(
            FailureKind.NO_ANSWER,
            f"What the function returned cannot be read: {error}. Return text, chat messages, a provider's response "
            "or a Trace.",
        ) from None
    return to_trace(record)


def _joined(pieces: list[Any]) -> Any:
    """Text, and the chunks of OpenAI's and LangChain's streams, make one answer. Whole messages stay a list."""
    pieces = [_plain_data(piece) for piece in pieces if piece is not None]
    texts = [text for text in map(_text_of_chunk, pieces) if text is not None]
    if len(texts) == len(pieces):
        return "".join(texts)
    if len(pieces) > 1 and not is_messages(pieces):
        raise BadRecord("it is a stream of something other than text")
    return pieces if len(pieces) > 1 else pieces[0]


def _text_of_chunk(piece: Any) -> str | None:
    match piece:
        case str(text) | {"type": "AIMessageChunk", "content": str(text)}:
            return text
        case {"choices": [{"delta": dict(delta)}]}:
            return str(delta.get("content") or "")
        case {"choices": []}:  # It has the token counts, or a content filter's findings.
            return ""
    return None


def _plain_data(value: Any, is_whole: bool = True) -> Any:
    """SDKs and frameworks return objects, which say the same as JSON would."""
    if isinstance(value, str | int | float | bool | None):
        return value
    if isinstance(value, AgentReply):
        return value.response.content
    if is_whole and hasattr(value, "new_messages") and hasattr(value, "output"):
        return _pydantic_ai_result(value)
    if hasattr(value, "model_dump"):
        return _plain_data(value.model_dump(), False)
    if isinstance(value, Mapping):
        return {str(name): _plain_data(item, False) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain_data(item, False) for item in value]
    if is_whole and hasattr(value, "final_output"):  # The OpenAI Agents SDK's result.
        return _plain_data(value.final_output, False)
    if dataclasses.is_dataclass(value):
        return {field.name: _plain_data(getattr(value, field.name), False) for field in dataclasses.fields(value)}
    if is_whole:
        raise TypeError(f"it is a {type(value).__name__}")
    return str(value)


def _pydantic_ai_result(result: Any) -> dict[str, Any]:
    messages: list[Message] = []
    for part in (part for said in result.new_messages() for part in said.parts):
        if part.part_kind == "tool-call":
            call = {"id": part.tool_call_id, "name": part.tool_name, "arguments": part.args_as_json_str()}
            messages.append({"role": "assistant", "tool_calls": [call]})
        elif part.part_kind == "tool-return":
            messages.append(message("tool", part.model_response_str()) | {"tool_call_id": part.tool_call_id})
    usage = result.usage() if callable(result.usage) else result.usage
    return {
        "messages": [*messages, message("assistant", as_text(_plain_data(result.output, False)))],
        "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
    }
