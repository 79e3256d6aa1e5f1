"""Playing a task's turns to a variant, each with its own earlier answers as the history, and making one trace of it."""

import time
from collections.abc import Awaitable, Callable
from copy import copy

from ag2.eval import Trace
from ag2.events import (
    BaseEvent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextInput,
)

from ..llm.batch.meter import BatchMeter
from ..llm.meter import Meter
from ..model.answers import TURN, final_answer, tool_messages
from ..model.conversation import Message, message
from ..model.outcome import CaseFailed, FailureKind
from .script import Script

TakeTurn = Callable[[list[Message], str], Awaitable[Trace]]
"""Gets the conversation so far and the turn's question. Returns a trace of that turn alone."""


async def play(script: Script, take_turn: TakeTurn, meter: Meter) -> Trace:
    """After a crash, each turn that is left has an empty answer, so that answers stay beside their questions."""
    messages, events, crash = list(script.opening), list[BaseEvent](), None
    started, waited = time.perf_counter(), meter.seconds_waited
    for number, (turn, question) in enumerate(zip(script.turns, script.questions, strict=True), 1):
        trace = Trace(events=[], exception=crash, duration_ms=0)
        if crash is None:
            trace = await take_turn([*messages, turn], question)
            crash = trace.exception
        if len(script.turns) == 1:
            events += trace.events
        else:
            events += [ModelRequest([TextInput(question)]), *_as_turn(trace, number)]
            messages += [turn, *tool_messages(trace.events), message("assistant", final_answer(trace) or "")]
    # Waiting for quota is the run's doing. It must not make one variant look slower than the other.
    seconds = time.perf_counter() - started - (meter.seconds_waited - waited)
    # A reply from a batch has no duration, and 0 says so.
    duration_ms = 0 if isinstance(meter, BatchMeter) else max(1, int(seconds * 1000))
    return Trace(events=events, exception=crash, duration_ms=duration_ms)


def _as_turn(trace: Trace, number: int) -> list[BaseEvent]:
    """Its events, with the last response alone marked as this turn's answer."""
    events = [_with_mark(event, None) for event in trace.events if not isinstance(event, ModelRequest)]
    if trace.exception is not None:
        return [*events, _with_mark(ModelResponse(ModelMessage("")), number)]
    if final_answer(trace) is None:
        raise CaseFailed(FailureKind.NO_ANSWER, f"Its trace of turn {number} has no readable answer.")
    last = max(place for place, event in enumerate(events) if isinstance(event, ModelResponse))
    events[last] = _with_mark(events[last], number)
    return events


def _with_mark(event: BaseEvent, number: int | None) -> BaseEvent:
    if not isinstance(event, ModelResponse) or event.message is None:
        return event
    metadata = {name: value for name, value in event.metadata.items() if name != TURN}
    marked = copy(event)
    marked.message = ModelMessage(event.message.content, metadata=metadata | ({} if number is None else {TURN: number}))
    return marked
