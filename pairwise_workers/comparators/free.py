"""The comparators that decide by a rule, and so cost nothing."""

import json
import unicodedata
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from ag2.eval import PairwiseOutcome, Task, Trace
from ag2.events import ToolCallEvent, ToolErrorEvent, UsageEvent

from ..llm.middleware import tokens_of
from ..model.answers import answers
from ..model.codec import Pair
from ..model.component import Metering, PairCheck, RunsOn
from ..model.errors import InputError
from ..model.outcome import CaseFailed, FailureKind
from .base import (
    BuiltIn,
    answer_of,
    by_score,
    crashed_silently,
    fail_if_both_crashed,
    fail_if_only_thinking,
    forfeit,
    gave_nothing,
)


class Free(BuiltIn):
    """Decides by a rule, with no model call and no waiting."""

    metering = Metering.NO_CALLS

    def __init__(self, *, key: str | None = None) -> None:
        self.key = self.name if key is None else key

    @property
    def runs_on(self) -> RunsOn:
        """A user's subclass may have a `compare` of its own, which may wait."""
        return RunsOn.SLOT if type(self).compare is Free.compare else RunsOn.USERS_LOOP

    async def compare(
        self, *, task: Task, trace_a: Trace, trace_b: Trace, reference_outputs: dict[str, Any] | None
    ) -> PairwiseOutcome:
        return self.decide(trace_a, trace_b, reference_outputs)

    @abstractmethod
    def decide(self, a: Trace, b: Trace, reference_outputs: dict[str, Any] | None) -> PairwiseOutcome: ...


class LessIsBetter(Free):
    """The side that needs less of something wins. Giving nothing is short, quick and cheap, so it loses outright."""

    @abstractmethod
    def measure(self, trace: Trace, side: str) -> int: ...

    def decide(self, a: Trace, b: Trace, reference_outputs: dict[str, Any] | None) -> PairwiseOutcome:
        if outcome := forfeit(a, b, gave_nothing):
            return outcome
        fail_if_only_thinking(a, "A")
        fail_if_only_thinking(b, "B")
        _fail_if_one_is_silent(a, b)
        return by_score(self.measure(a, "A"), self.measure(b, "B"), higher_is_better=False)


def _fail_if_one_is_silent(a: Trace, b: Trace) -> None:
    """A reply with no text at all, as a content filter leaves. Where both have none, text was just not recorded."""
    for side, trace, other in (("A", a, b), ("B", b, a)):
        if trace.exception is None and not answers(trace) and not trace.events_of(ToolCallEvent) and answers(other):
            answer_of(trace, side)


class AgainstReference(Free):
    """A right answer beats a wrong one, and two of a kind tie. Letter case and outer whitespace do not count."""

    @abstractmethod
    def matches(self, answer: str, expected: str) -> bool: ...

    def pair_checks(self) -> list[PairCheck]:
        return [_SomeReference(self.key)]

    def decide(self, a: Trace, b: Trace, reference_outputs: dict[str, Any] | None) -> PairwiseOutcome:
        if not accepted_answers(reference_outputs):
            raise CaseFailed(FailureKind.MISSING_DATA, 'The task has no reference (reference_outputs["answer"]).')
        fail_if_both_crashed(a, b)
        return by_score(self._is_right(a, "A", reference_outputs), self._is_right(b, "B", reference_outputs))

    def _is_right(self, trace: Trace, side: str, reference_outputs: dict[str, Any] | None) -> bool:
        if crashed_silently(trace):
            return False
        answer = _folded(answer_of(trace, side)[-1])
        return self.accepts(answer, reference_outputs)

    def accepts(self, answer: str, reference_outputs: dict[str, Any] | None) -> bool:
        """A list in the reference is of answers that are all right, unless the answer is a list as well."""
        if answer.startswith(("[", "{")) and isinstance(given := _as_json(answer), list | dict):
            whole = _reference(reference_outputs)
            if given in (
                _as_json(_folded(json.dumps(value, ensure_ascii=False, default=str)))
                for value in (whole, reference_outputs)
            ):
                return True
            if isinstance(given, list) and isinstance(whole, list | tuple):
                return answer in accepted_answers(reference_outputs)
        return any(self.matches(answer, expected) for expected in accepted_answers(reference_outputs))


@dataclass
class _SomeReference(PairCheck):
    key: str
    has_pairs: bool = False
    has_reference: bool = False

    def see(self, pair: Pair) -> None:
        self.has_pairs = True
        self.has_reference = self.has_reference or bool(accepted_answers(pair.known_task.reference_outputs))

    def conclude(self) -> list[str]:
        if self.has_pairs and not self.has_reference:
            raise InputError(
                f"{self.key} needs references, and no pair has one. Pass a suite whose tasks have "
                'reference_outputs={"answer": ...}, or files with a "reference" column.'
            )
        return []


def accepted_answers(reference_outputs: dict[str, Any] | None) -> list[str]:
    """The reference's "answer", or its only field. A list is of answers that are all right."""
    reference = _reference(reference_outputs)
    listed = reference if isinstance(reference, list | tuple) else [reference]
    return [text for item in listed if item is not None and (text := _folded(str(item)))]


def _reference(reference_outputs: dict[str, Any] | None) -> Any:
    fields = reference_outputs or {}
    return next(iter(fields.values())) if len(fields) == 1 else fields.get("answer")


def _as_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _folded(text: str) -> str:
    """An accent may be one character or two."""
    folded = text.strip().casefold()
    return folded if folded.isascii() else unicodedata.normalize("NFC", folded)


class ExactMatch(AgainstReference):
    """An answer is right if it equals the reference."""

    name = "exact-match"
    measures = "Whether the answer equals the reference."

    def matches(self, answer: str, expected: str) -> bool:
        return answer == expected


class Contains(AgainstReference):
    """An answer is right if the reference occurs in it."""

    name = "contains"
    measures = "Whether the answer contains the reference."

    def matches(self, answer: str, expected: str) -> bool:
        return expected in answer


class Shorter(LessIsBetter):
    """The answer with fewer characters wins."""

    name = "shorter"
    measures = "Which answer has fewer characters."

    def measure(self, trace: Trace, side: str) -> int:
        return sum(map(len, answer_of(trace, side)))


class Faster(LessIsBetter):
    """The trace that took less time wins."""

    name = "faster"
    measures = "Which side took less time."
    reads_durations = True

    def measure(self, trace: Trace, side: str) -> int:
        if trace.duration_ms <= 0:  # A source with no timings gives 0, which would win every case.
            raise CaseFailed(FailureKind.MISSING_DATA, f"{side}'s trace has no duration.")
        return trace.duration_ms


class FewerTokens(LessIsBetter):
    """The trace that used fewer tokens, input and output together, wins."""

    name = "fewer-tokens"
    measures = "Which side used fewer tokens, input and output together."

    def measure(self, trace: Trace, side: str) -> int:
        if not (total := trace.tokens.total + sum(map(_counted_apart, trace.events_of(UsageEvent)))):
            raise CaseFailed(FailureKind.MISSING_DATA, f"{side}'s trace has no token counts.")
        return total


def _counted_apart(event: UsageEvent) -> int:
    """AG2's total leaves out Anthropic's cached input and Gemini's thinking, so a side would win by its cache."""
    if (whole := tokens_of(event.usage, event.provider or "")) is None:
        return 0
    return whole.input + whole.output - int(event.usage.prompt_tokens or 0) - int(event.usage.completion_tokens or 0)


class NoErrors(Free):
    """A trace with no crash, no tool error and no empty answer beats one with any of them."""

    name = "no-errors"
    measures = "Whether a side ran with no crash, no tool error and no empty answer."

    def decide(self, a: Trace, b: Trace, reference_outputs: dict[str, Any] | None) -> PairwiseOutcome:
        _fail_if_one_is_silent(a, b)
        return by_score(_is_clean(a), _is_clean(b))


def _is_clean(trace: Trace) -> bool:
    return trace.exception is None and not trace.events_of(ToolErrorEvent) and not gave_nothing(trace)
