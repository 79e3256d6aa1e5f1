"""Pass or fail, for CI."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from ..model.errors import InputError
from ..model.status import Status
from .verdict import Verdict
from .wording import count, percent, sentence, status_sentence

if TYPE_CHECKING:
    from .result import PairwiseResult

Rule = Literal["better", "not-worse"]

DEFAULT_MARGIN = 0.05
MIN_TASKS = 6
"""The fewest on which the sign test can find anything. Four straight wins would otherwise pass as not worse."""


@dataclass(frozen=True, slots=True)
class GateResult:
    """True if the gate passed. `assert result.gate("better")` shows the reasons if it did not."""

    rule: str
    keys: tuple[str, ...]
    """The comparators that had to pass."""
    reasons: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return not self.reasons

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.passed:
            return f"Gate {self.rule!r} passed on {', '.join(self.keys)}."
        return " ".join((f"Gate {self.rule!r} not passed.", *self.reasons))


def check_rule(rule: str, margin: float = DEFAULT_MARGIN) -> None:
    """Refuse a mistyped gate. Call it before a run, so that nothing is paid for."""
    if rule not in get_args(Rule):
        raise InputError(f"There is no gate {rule!r}. Use 'better' or 'not-worse'.")
    if not 0 <= margin < 0.5:
        raise InputError(f"A gate's margin is a share, at least 0 and below 0.5 (0.05 is five points), not {margin}.")


def apply_gate(result: "PairwiseResult", rule: str, margin: float, key: str | None) -> GateResult:
    check_rule(rule, margin)
    verdicts = result.verdicts
    # People label a sample to check the judge. That sample is not meant to settle the question by itself.
    keys = (key,) if key is not None else tuple(k for k in verdicts if not verdicts[k].unlabelled) or tuple(verdicts)
    reasons = []
    if result.status not in (Status.COMPLETE, Status.STOPPED_EARLY):
        reasons.append(status_sentence(result))
    if not keys:
        reasons.append("The run has no comparators.")
    for name in keys:
        verdict = verdicts[name]
        if rule == "better" and verdict.decision != "b":
            reasons.append(f"{name}: {sentence(result, name)}")
        elif rule == "not-worse" and (shortfall := _shortfall(verdict, margin)):
            reasons.append(f"{name}: {shortfall}")
    return GateResult(rule, keys, tuple(reasons))


def _shortfall(verdict: Verdict, margin: float) -> str | None:
    tally = verdict.tally
    interval = verdict.method.interval(tally.worst_for_b())
    if interval is None or tally.n < MIN_TASKS:
        return f"{count(tally.n, 'task')} decided and {verdict.failed:,} failed; it takes at least {MIN_TASKS} decided."
    if interval[0] > 0.5 - margin:
        return None
    counting = f", counting {count(tally.unknown, 'failed or unfinished task')} as lost" if tally.unknown else ""
    return (
        f"B's win rate could be as low as {percent(interval[0])}{counting}; it must be above {percent(0.5 - margin)}."
    )
