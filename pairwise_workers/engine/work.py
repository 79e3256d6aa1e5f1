"""The work of one unit: a comparison or a trace, and the outcome that it comes to."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

from ag2.eval import PairwiseComparator, PairwiseOutcome, Trace

from ..comparators.base import BuiltIn, Free
from ..comparators.judge import is_ag2s_judge
from ..llm.run_meter import RunMeter
from ..model.answers import answers
from ..model.codec import Pair
from ..model.outcome import CaseFailed, FailureKind, Outcome, PairFacts
from ..model.secrets import describe, redact
from ..model.text import shorten
from ..variants.produce import produce
from ..variants.variant import Variant
from .logs import name_unit
from .plan import Performer, Plan

_MARKS = {"a": "a", "b": "b", "tie": "t"}
# AG2's own comparators answer these with a tie, and give them as its reasoning.
_AG2S_DISGUISED_FAILURES = {
    "no human label": FailureKind.MISSING_DATA,
    "judge returned no verdict": FailureKind.NO_VERDICT,
}


async def perform(plan: Plan, performer: Performer, pair: Pair, meter: RunMeter) -> Any:
    """A variant's trace, or whatever a comparator returns."""
    name_unit(plan.spec.run_id, pair.task.task_id, plan.spec.columns[meter.column].key)
    if isinstance(performer, Variant):
        return await produce(performer, pair.task, plan.config_for(pair), meter)
    if is_ag2s_judge(performer):
        meter.count_unknown()
    return await _compare(performer, pair)


def decide_at_once(comparator: Free, pair: Pair) -> PairwiseOutcome:
    return comparator.decide(*traces_of(pair), pair.known_task.reference_outputs)


async def _compare(comparator: PairwiseComparator, pair: Pair) -> Any:
    a, b = traces_of(pair)
    task = pair.known_task if isinstance(comparator, BuiltIn) else pair.task
    returned = comparator.compare(task=task, trace_a=a, trace_b=b, reference_outputs=task.reference_outputs)
    return await returned if inspect.isawaitable(returned) else returned


def traces_of(pair: Pair) -> tuple[Trace, Trace]:
    if pair.a is None or pair.b is None:
        raise CaseFailed(FailureKind.UNREADABLE_TRACE, pair.problem or "A trace is missing from Redis.")
    return pair.a, pair.b


def facts_of(pair: Pair) -> PairFacts:
    a, b = pair.a, pair.b
    tags = tuple(map(str, pair.known_task.tags))
    crashed = (a is not None and a.exception is not None, b is not None and b.exception is not None)
    return PairFacts(pair.index, pair.task.task_id, tags, _length(a), _length(b), *crashed)


def _length(trace: Trace | None) -> int | None:
    found = [] if trace is None else answers(trace)
    return sum(map(len, found)) if found else None


def decided(unit: int, facts: PairFacts, returned: Any, attempts: int) -> Outcome:
    """A comparator's return value as an outcome. Anything but a valid one is a failure."""
    if not isinstance(returned, PairwiseOutcome):
        raise _invalid(f"a {type(returned).__name__}, not a PairwiseOutcome")
    if not isinstance(returned.winner, str) or returned.winner not in _MARKS:
        raise _invalid(f'the winner {shorten(repr(returned.winner), 80)}, not "a", "b" or "tie"')
    if not isinstance(returned.detail, Mapping):
        raise _invalid(f"a detail that is a {type(returned.detail).__name__}, not a mapping")
    try:
        detail = json.dumps(dict(returned.detail), default=str) if returned.detail else None
    except Exception as error:
        raise _invalid(f"a detail that cannot be written as JSON ({describe(error)})") from error
    if returned.winner == "tie" and (kind := _AG2S_DISGUISED_FAILURES.get(str(returned.reasoning))):
        raise CaseFailed(kind, f"AG2's comparator says: {returned.reasoning}.")
    texts = (returned.reasoning, detail, getattr(returned, "swapped_reasoning", None))
    reasoning, detail, swapped = (None if text is None else redact(str(text), urls=False) for text in texts)
    return Outcome(unit, _MARKS[returned.winner], facts, reasoning, detail, swapped, attempts)


def failed(unit: int, facts: PairFacts, failure: CaseFailed, attempts: int) -> Outcome:
    message = shorten(redact(str(failure)), 2000)
    return Outcome(unit, "f", facts, message, str(failure.kind), attempts=attempts)


def _invalid(what: str) -> CaseFailed:
    return CaseFailed(FailureKind.INVALID_OUTCOME, f"The comparator returned {what}.")
