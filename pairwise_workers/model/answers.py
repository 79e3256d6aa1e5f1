"""Reading the question and the answer out of a trace, the same way everywhere."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ag2.eval import Task, Trace
from ag2.events import (
    BaseEvent,
    ModelRequest,
    ModelResponse,
    TextInput,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
    render_for_prompt,
)

from .conversation import Message, message
from .thinking import without_thinking

QUESTION_INPUTS = ("input", "turns", "messages")
"""The inputs of a task that hold its question."""
TURN = "turn"
"""Key in a `ModelMessage`'s metadata that marks it as the answer to one turn of a conversation (1, 2, ...)."""


def final_answer(trace: Trace) -> str | None:
    """The text of the last model response, as in AG2. None if there is no such text."""
    for event in reversed(trace.events):
        if isinstance(event, ModelResponse):
            return event.content
    return None


def answering_responses(trace: Trace) -> list[ModelResponse]:
    """One for each turn where the source marked turns; otherwise the last, if it has a text."""
    responses = trace.events_of(ModelResponse)
    turns = [response for response in responses if response.content is not None and TURN in response.metadata]
    return turns or [response for response in responses[-1:] if response.content is not None]


def answers(trace: Trace) -> list[str]:
    return [response.content or "" for response in answering_responses(trace)]


def events_by_turn(trace: Trace) -> list[Sequence[BaseEvent]]:
    """The events that go with each of `answers`, or all of them together where there are not several."""
    events, ends = trace.events, []
    for place, event in enumerate(events):
        if isinstance(event, ModelResponse) and event.content is not None and TURN in event.metadata:
            ends.append(place + 1)
    # A call can follow the text of its turn, so a turn lasts until the user speaks again, where the trace shows that.
    starts = [
        next((at for at in range(end, following) if isinstance(events[at], ModelRequest)), end)
        for end, following in pairwise(ends)
    ]
    return [events[start:end] for start, end in pairwise([0, *starts, len(events)])]


def tool_messages(events: Sequence[BaseEvent]) -> list[Message]:
    """One turn's tool calls as chat messages. Providers refuse a call that has no result, so it is left out."""
    results = {event.parent_id: event for event in events if isinstance(event, ToolResultEvent)}
    said: list[Message] = []
    for call in events:
        if isinstance(call, ToolCallEvent) and (result := results.get(call.id)) is not None:
            function = {"name": call.name, "arguments": call.arguments}
            parts = (
                [str(result.error)]
                if isinstance(result, ToolErrorEvent)
                else map(render_for_prompt, result.result.parts)
            )
            said += [
                message("assistant", "") | {"tool_calls": [{"id": call.id, "type": "function", "function": function}]},
                message("tool", "\n".join(parts)) | {"tool_call_id": call.id},
            ]
    return said


class _KeepsThinking(Trace):
    """The mark is the class and no event, so that a user's comparator sees the same events either way."""

    __slots__ = ()


def keeping_thinking(trace: Trace) -> Trace:
    """A copy in which the built-in comparators take `<think>` text for part of the answer."""
    return _KeepsThinking(events=trace.events, exception=trace.exception, duration_ms=trace.duration_ms)


def compared_answers(trace: Trace) -> list[str]:
    """What the built-in comparators compare: `answers` less their thinking. Nothing, if one was only thinking."""
    raw = answers(trace)
    if isinstance(trace, _KeepsThinking):
        return raw
    bare = [without_thinking(answer) for answer in raw]
    return [] if any(whole and not rest for whole, rest in zip(raw, bare, strict=True)) else bare


def compared_final_answer(trace: Trace) -> str | None:
    final = final_answer(trace)
    return final if final is None or isinstance(trace, _KeepsThinking) else without_thinking(final)


def has_thinking(trace: Trace) -> bool:
    """Whether `compared_answers` leaves something out."""
    return compared_answers(trace) != answers(trace)


def shown_reference(task: Task) -> Any:
    """The reference as a cell holds it: the answer alone, where it has nothing else."""
    reference = task.reference_outputs
    return reference["answer"] if reference and reference.keys() == {"answer"} else reference


def questions(task: Task, *traces: Trace) -> list[str]:
    """What the user asked, a text for each turn: from the task, or else from the first trace that holds it."""
    asked: Any = task.inputs.get("turns")
    if isinstance(asked, list | tuple) and asked:
        return [str(turn) for turn in asked]
    if task.inputs.get("input") is not None:
        return [str(task.inputs["input"])]
    for trace in traces:
        requests = [
            "\n".join(part.content for part in request.parts if isinstance(part, TextInput))
            for request in trace.events_of(ModelRequest)
        ]
        if any(requests):
            return requests
    return []
