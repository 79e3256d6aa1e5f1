"""What the comparators that check against a reference share."""

from abc import abstractmethod
from typing import Any

from ag2.eval import PairwiseOutcome, Trace

from ..model.outcome import CaseFailed, FailureKind
from .base import Free, answer_of, by_score, crashed_silently, fail_if_both_crashed


class AgainstReference(Free):
    """A right answer beats a wrong one, and two of a kind tie. Letter case and outer whitespace do not count."""

    @abstractmethod
    def matches(self, answer: str, expected: str) -> bool: ...

    def decide(self, a: Trace, b: Trace, reference_outputs: dict[str, Any] | None) -> PairwiseOutcome:
        accepted = accepted_answers(reference_outputs)
        if not accepted:
            raise CaseFailed(FailureKind.MISSING_DATA, 'The task has no reference (reference_outputs["answer"]).')
        fail_if_both_crashed(a, b)
        return by_score(self._is_right(a, "A", accepted), self._is_right(b, "B", accepted))

    def _is_right(self, trace: Trace, side: str, accepted: list[str]) -> bool:
        if crashed_silently(trace):
            return False
        answer = _folded(answer_of(trace, side)[-1])
        return any(self.matches(answer, expected) for expected in accepted)


def accepted_answers(reference_outputs: dict[str, Any] | None) -> list[str]:
    """The reference's "answer", or its only field. A list is of answers that are all right."""
    fields = reference_outputs or {}
    reference = next(iter(fields.values())) if len(fields) == 1 else fields.get("answer")
    listed = reference if isinstance(reference, list | tuple) else [reference]
    return [text for item in listed if item is not None and (text := _folded(str(item)))]


def _folded(text: str) -> str:
    return text.strip().casefold()
