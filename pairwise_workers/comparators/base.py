"""What the built-in comparators share."""

from collections.abc import Callable
from typing import ClassVar

from ag2.eval import PairwiseOutcome, Task, Trace
from ag2.events import ToolCallEvent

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


def crashed_silently(trace: Trace) -> bool:
    """It crashed before it had answered the last turn."""
    return trace.exception is not None and not any(compared_answers(trace)[-1:])


def gave_nothing(trace: Trace) -> bool:
    """It crashed without an answer, or its answer is empty and it called no tool."""
    found = compared_answers(trace)
    is_empty = bool(found) and not any(map(str.strip, found)) and not trace.events_of(ToolCallEvent)
    return is_empty or crashed_silently(trace)


def forfeit(a: Trace, b: Trace, is_out: Callable[[Trace], bool] = crashed_silently) -> PairwiseOutcome | None:
    """A side that is out loses. Two such sides are a failure."""
    fail_if_both_crashed(a, b)
    out_a, out_b = is_out(a), is_out(b)
    if not out_a and not out_b:
        return None
    if out_a and out_b:
        raise CaseFailed(FailureKind.NO_ANSWER, "Neither side answered: each crashed or gave an empty answer.")
    loser, winner = ("a", "b") if out_a else ("b", "a")
    answer_of(b if out_a else a, winner.upper())
    crashed = crashed_silently(a if out_a else b)
    return PairwiseOutcome(
        winner="b" if out_a else "a",
        reasoning=f"{loser.upper()} {'crashed without an answer' if crashed else 'gave an empty answer'}.",
        detail={"crashed" if crashed else "empty": loser},
    )


def fail_if_both_crashed(a: Trace, b: Trace) -> None:
    """As ties, they would let two variants that never answered pass a gate."""
    if crashed_silently(a) and crashed_silently(b):
        raise CaseFailed(FailureKind.NO_ANSWER, f"Both sides crashed. A: {a.exception}. B: {b.exception}")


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
