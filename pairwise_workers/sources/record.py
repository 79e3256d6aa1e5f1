"""What every format makes of one answer, and how that becomes AG2's `Trace` and `Task`."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, TypeVar

from ag2.eval import Task, Trace
from ag2.events import (
    BaseEvent,
    BinaryType,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextInput,
    ToolCallEvent,
    ToolErrorEvent,
    ToolResultEvent,
    UrlInput,
    Usage,
    UsageEvent,
)

from ..model.answers import TURN
from ..model.conversation import message
from ..model.images import IMAGES, Turns, only_images

E = TypeVar("E", bound=BaseEvent)

Step = tuple[str, ...]
"""(USER, text), (SAID, text), (ANSWER, text), (CALL, id, name, arguments), (RESULT, id, text) or (FAULT, id, text).

SAID is text that the model wrote on its way to a turn's ANSWER. Steps are plain tuples so that they are cheap to store.
A text may be followed by its images, as `model.images` has them. In a record, only an ANSWER's is.
"""
USER, SAID, ANSWER, CALL, RESULT, FAULT = "user", "said", "answer", "call", "result", "fault"


@dataclass
class Record:
    task_id: str | None = None
    questions: list[str] = field(default_factory=list)
    """What the user asked, a text for each turn."""
    prompt: str | None = None
    """The first question with the instructions around it, where the file has any. They may belong to the variant."""
    context: dict[str, Any] = field(default_factory=dict)
    """Passages, answer options and the like, by name. Whether they are the task's shows only beside the other side."""
    images: Turns = field(default_factory=list)
    """Those of each question. An answer's are in its step."""
    test: int | None = None
    """Equal for the repeats of one test, in a format that gives each repeat an id of its own."""
    sample: int | None = None
    """Its number among the samples of its task, from 1, in a format that gives one."""
    reference: dict[str, Any] | None = None
    tags: list[str] = field(default_factory=list)
    variant: str | None = None
    variant_rank: int = 0
    """Orders the variants of a file that numbers them."""
    position: int | None = None
    """The record's place in its source, where skipped records must not move it."""

    steps: list[Step] = field(default_factory=list)
    error: str | None = None
    duration_ms: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None

    trace_id: str | None = None
    recorded: Any = None
    """In place of steps: plain data from which the format's own `replay` builds the trace."""

    @property
    def has_answer(self) -> bool:
        """Text that is followed by a call counts; a conversation that ends in a question or a result does not."""
        return bool(self.steps) and self.steps[-1][0] in (ANSWER, CALL)


def to_task(record: Record, task_id: str, *, with_prompt: bool = True) -> Task:
    turns = list(record.questions)
    if with_prompt and record.prompt is not None:
        turns[:1] = [record.prompt]
    inputs: dict[str, Any] = {"input": turns[0]} if turns else {}
    if len(turns) > 1:
        inputs["turns"] = turns
    if any(map(only_images, record.images)):
        asked = zip_longest(turns, map(only_images, record.images))
        inputs["messages"] = [message("user", text or "", images or ()) for text, images in asked]
    return Task(inputs=inputs, task_id=task_id, reference_outputs=record.reference, tags=tuple(record.tags))


def _like(sample: E) -> Callable[..., E]:
    """Makes events like this one, with other values. AG2's constructors would take half the time of loading a pair."""
    kind, fields = type(sample), vars(sample)
    fresh: list[tuple[str, Callable[[], Any]]] = [("created_at", time.time)]
    fresh += [(name, value.copy) for name, value in fields.items() if isinstance(value, list | dict) and not value]
    fresh += [(name, _like(value)) for name, value in fields.items() if isinstance(value, BaseEvent)]

    def make(**given: Any) -> E:
        event = object.__new__(kind)
        event.__dict__ = own = fields | given
        for name, new in fresh:
            if name not in given:
                own[name] = new()
        return event

    return make


_request, _text = _like(ModelRequest([TextInput("")])), _like(TextInput(""))
_response, _message = _like(ModelResponse(ModelMessage(""))), _like(ModelMessage("", metadata={}))


def to_trace(record: Record) -> Trace:
    events: list[BaseEvent] = []
    calls: dict[str, ToolCallEvent] = {}
    has_turns = [step[0] for step in record.steps].count(ANSWER) > 1 or len(record.questions) > 1
    turn = 0
    for kind, *parts in record.steps:
        if kind == USER:
            events.append(_request(parts=[_text(content=parts[0])]))
        elif kind in (SAID, ANSWER):
            turn += kind == ANSWER
            metadata: dict[str, Any] = {TURN: turn} if has_turns and kind == ANSWER else {}
            if len(parts) > 1:
                metadata[IMAGES] = parts[1:]
            events.append(_response(message=_message(content=parts[0], metadata=metadata)))
        elif kind == CALL:
            calls[parts[0]] = ToolCallEvent(parts[1], id=parts[0], arguments=parts[2])
            events.append(calls[parts[0]])
        else:
            call = calls.get(parts[0]) or ToolCallEvent("", id=parts[0])
            failed = ToolErrorEvent.from_call(call, RuntimeError(parts[1])) if kind == FAULT else None
            events.append(failed or ToolResultEvent.from_call(call, parts[1]))
    if record.input_tokens is not None or record.output_tokens is not None:
        events.append(UsageEvent(Usage(prompt_tokens=record.input_tokens, completion_tokens=record.output_tokens)))
    exception = None if record.error is None else RuntimeError(record.error)
    return Trace(events=events, exception=exception, duration_ms=record.duration_ms or 0)


def with_question_images(trace: Trace, record: Record) -> Trace:
    """The images go into the trace too, since the task may come from a suite that does not have them."""
    events = list(trace.events)
    if not trace.events_of(ModelRequest):
        events[:0] = [ModelRequest([TextInput(text)]) for text in record.questions or [""]]
    requests = (event for event in events if isinstance(event, ModelRequest))
    for request, images in zip(requests, record.images, strict=False):
        request.parts += [UrlInput(image, kind=BinaryType.IMAGE) for image in images]
    return Trace(events=events, exception=trace.exception, duration_ms=trace.duration_ms)
