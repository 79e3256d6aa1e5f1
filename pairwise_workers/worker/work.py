"""The work of one unit: a comparison or a trace, and the outcome that it comes to."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ag2.eval import PairwiseCase, PairwiseOutcome, Task, Trace
from ag2.events import ToolCallEvent

from ..comparators.base import crashed_silently
from ..comparators.comparator import Comparator
from ..llm.run_meter import RunMeter
from ..model.answers import compared_answers, has_thinking, keeping_thinking
from ..model.codec import Pair
from ..model.component import Metering
from ..model.logs import name_unit
from ..model.outcome import CaseFailed, FailureKind, Mark, Outcome, PairFacts
from ..model.secrets import describe, redact, redact_strings
from ..model.spec import FINGERPRINT_PREFIX, Unit
from ..model.text import shorten
from ..results.rows import hidden_failure
from ..variants.recorded_errors import fail_if_unanswered
from ..variants.variant import Variant
from .plan import Component, Plan
from .tracebacks import blaming_scorers, traceback_of

_MARKS = {"a": Mark.A, "b": Mark.B, "tie": Mark.TIE}


async def perform(plan: Plan, component: Component, pair: Pair, meter: RunMeter) -> Any:
    """A variant's trace, or whatever a comparator returns."""
    name_unit(plan.spec.run_id, pair.task.task_id, plan.spec.column(meter.column).key)
    if component.metering is Metering.UNMETERED:
        meter.count_unknown()
    if isinstance(component, Variant):
        if pair.problem is not None:  # Its cases will fail, so an answer would be paid for in vain.
            raise CaseFailed(FailureKind.UNREADABLE_TRACE, pair.problem)
        return await component.produce(_task_to_ask(plan, pair), plan.config_for(pair), meter)
    try:
        with blaming_scorers():
            return await _compare(component, pair)
    finally:
        if not meter.closed:
            await meter.finish()


def _task_to_ask(plan: Plan, pair: Pair) -> Task:
    """A run that release 0.1 began goes on as it began, with the first question alone, so that its sides stay alike."""
    if plan.spec.fingerprint.startswith(FINGERPRINT_PREFIX):
        return pair.known_task
    return replace(pair.task, inputs={"input": pair.task.inputs["input"]})


def decide_at_once(comparator: Comparator, pair: Pair) -> PairwiseOutcome:
    return comparator.decide(*traces_of(pair), comparator.task_of(pair).reference_outputs)


async def _compare(comparator: Comparator, pair: Pair) -> Any:
    a, b = traces_of(pair)
    task = comparator.task_of(pair)
    returned = comparator.compare(task=task, trace_a=a, trace_b=b, reference_outputs=task.reference_outputs)
    return await returned if inspect.isawaitable(returned) else returned


def traces_of(pair: Pair) -> tuple[Trace, Trace]:
    """The traces, if both sides had their chance to answer."""
    if pair.a is None or pair.b is None:
        raise CaseFailed(FailureKind.UNREADABLE_TRACE, pair.problem or "A trace is no longer stored.")
    for side, trace in (("A", pair.a), ("B", pair.b)):
        fail_if_unanswered(trace, side, pair.known_task.reference_outputs)
    return pair.a, pair.b


def as_compared(pair: Pair, keep_thinking: bool) -> Pair:
    """The choice travels on the traces, so that it reaches a built-in that is inside a user's comparator too."""
    if not keep_thinking:
        return pair
    return replace(pair, a=pair.a and keeping_thinking(pair.a), b=pair.b and keeping_thinking(pair.b))


def facts_of(pair: Pair) -> PairFacts:
    a, b = pair.a, pair.b
    tags = tuple(map(str, pair.known_task.tags))
    crashed = (a is not None and a.exception is not None, b is not None and b.exception is not None)
    thinking = (a is not None and has_thinking(a), b is not None and has_thinking(b))
    return PairFacts(pair.index, pair.task.task_id, tags, _length(a), _length(b), *crashed, *thinking)


def _length(trace: Trace | None) -> int | None:
    """0 says that the side answered nothing, which a tool call with no text beside it is not."""
    if trace is None or not (found := compared_answers(trace)) or crashed_silently(trace):
        return None
    if any(answer.strip() for answer in found):
        return sum(map(len, found))
    return None if trace.events_of(ToolCallEvent) else 0


def decided(unit: Unit, facts: PairFacts, comparator: Comparator, returned: Any, attempts: int) -> Outcome:
    """A comparator's return value as an outcome. Anything but a valid one is a failure."""
    if not isinstance(returned, PairwiseOutcome):
        raise _invalid(f"a {type(returned).__name__}, not a PairwiseOutcome")
    if not isinstance(returned.winner, str) or returned.winner not in _MARKS:
        raise _invalid(f'the winner {shorten(redact(repr(returned.winner)), 80)}, not "a", "b" or "tie"')
    if not isinstance(returned.detail, Mapping):
        raise _invalid(f"a detail that is a {type(returned.detail).__name__}, not a mapping")
    try:
        detail = json.loads(json.dumps(dict(returned.detail), default=str))
    except Exception as error:
        raise _invalid(f"a detail that cannot be written as JSON ({describe(error)})") from error
    texts = (returned.reasoning, getattr(returned, "swapped_reasoning", None))
    reasoning, swapped = (None if text is None else redact(str(text), urls=False) for text in texts)
    if hidden := hidden_failure(PairwiseCase(facts.task_id, "", returned.winner, reasoning, detail)):
        raise CaseFailed(FailureKind(hidden.kind), f"The comparator could not decide: {reasoning or detail}")
    stored = json.dumps(redact_strings(detail, urls=False)) if detail else None
    judging = comparator.judging_of(returned)
    return Outcome(unit, _MARKS[returned.winner], facts, reasoning, stored, swapped, attempts, judging=judging)


def failed(unit: Unit, facts: PairFacts, failure: CaseFailed, attempts: int) -> Outcome:
    message = shorten(redact(str(failure)), 2000)
    traceback = failure.traceback or traceback_of(failure.__cause__ or failure.__context__)
    return Outcome(unit, Mark.FAILED, facts, message, attempts=attempts, traceback=traceback, kind=str(failure.kind))


def _invalid(what: str) -> CaseFailed:
    return CaseFailed(FailureKind.INVALID_OUTCOME, f"The comparator returned {what}.")
