"""What the built-in comparators share."""

from typing import ClassVar

from ag2.eval import PairwiseOutcome, Task, Trace

from ..model.answers import compared_answers, has_thinking
from ..model.codec import Pair
from ..model.outcome import CaseFailed, FailureKind
from ..model.provenance import ComparatorInfo
from ..model.spec import Column
from .comparator import Comparator


class BuiltIn(Comparator):
    """A comparator that travels as data. With no suite, it gets the question and reference that the source carries."""

    name: ClassVar[str]
    measures: ClassVar[str | None] = None

    @property
    def local_reason(self) -> str | None:
        return None

    def column(self) -> Column:
        return Column(key=self.key, kind=self.name)

    @classmethod
    def from_column(cls, column: Column) -> "BuiltIn":
        return cls(key=column.key, **column.arguments)  # type: ignore[call-arg]

    def info(self) -> ComparatorInfo:
        return ComparatorInfo(measures=self.measures)

    def task_of(self, pair: Pair) -> Task:
        return pair.known_task


def by_score(a: float, b: float, *, higher_is_better: bool = True) -> PairwiseOutcome:
    detail = {"a": a, "b": b}
    if a == b:
        return PairwiseOutcome(winner="tie", detail=detail)
    return PairwiseOutcome(winner="a" if (a > b) == higher_is_better else "b", detail=detail)


def forfeit(a: Trace, b: Trace) -> PairwiseOutcome | None:
    """A side that crashed without an answer loses. Two such sides are a failure."""
    fail_if_both_crashed(a, b)
    out_a, out_b = crashed_silently(a), crashed_silently(b)
    if not out_a and not out_b:
        return None
    loser = "a" if out_a else "b"
    answer_of(b if out_a else a, "B" if out_a else "A")
    reasoning = f"{loser.upper()} crashed without an answer."
    return PairwiseOutcome(winner="b" if out_a else "a", reasoning=reasoning, detail={"crashed": loser})


def fail_if_both_crashed(a: Trace, b: Trace) -> None:
    """As ties, they would let two variants that never answered pass a gate."""
    if crashed_silently(a) and crashed_silently(b):
        raise CaseFailed(FailureKind.NO_ANSWER, f"Both sides crashed. A: {a.exception}. B: {b.exception}")


def crashed_silently(trace: Trace) -> bool:
    return trace.exception is not None and not any(compared_answers(trace))


def fail_if_only_thinking(trace: Trace, side: str) -> None:
    """A failure and no loss, since the usual cause is the set-up: a token limit that ended the reply early."""
    if trace.exception is None and not compared_answers(trace) and has_thinking(trace):
        raise CaseFailed(
            FailureKind.NO_ANSWER,
            f"{side} has no answer, only <think> text. If its reply was cut off, raise its token limit. "
            "--keep-thinking compares that text.",
        )


def answer_of(trace: Trace, side: str) -> list[str]:
    """The side's answer for each turn. A trace with no readable answer is reported, and never judged as empty."""
    found = compared_answers(trace)
    if not found:
        fail_if_only_thinking(trace, side)
        raise CaseFailed(FailureKind.NO_ANSWER, f"{side}'s trace has no readable answer.")
    return found
