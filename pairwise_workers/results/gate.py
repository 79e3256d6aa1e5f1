"""Pass or fail, for CI."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Literal, get_args

from ..model.errors import InputError
from ..model.status import Status
from ..stats.decision import decide
from ..stats.tally import Tally
from .biases import lead_from_draw
from .cautions import always_a_first, both_always_wrong, follows_position
from .data import ResultData
from .verdict import Verdict
from .wording import count, percent, sentence, side_name, status_sentence

Rule = Literal["better", "not-worse"]

DEFAULT_MARGIN = 0.05
MIN_TASKS = 6
"""The fewest on which the sign test can find anything. Four straight wins would otherwise pass as not worse."""

_SUBSET_CURE = "If B was run on a subset on purpose, use --allow-missing (allow_missing=True)."


@dataclass(frozen=True, slots=True)
class GateResult:
    """True if the gate passed. `assert result.gate("better")` shows the reasons if it did not."""

    rule: str
    keys: tuple[str, ...]
    """The comparators that had to pass."""
    reasons: tuple[str, ...]
    margin: float = DEFAULT_MARGIN
    allow_missing: bool = False

    @property
    def passed(self) -> bool:
        return not self.reasons

    @property
    def terms(self) -> str:
        """What was asked of B, in words."""
        goal = "better" if self.rule == "better" else f"no more than {self.margin * 100:g} points worse"
        allowing = " The tasks that it lacks were not counted against it." if self.allow_missing else ""
        return f"B had to be {goal} on {', '.join(self.keys) or 'every comparator'}.{allowing}"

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


def apply_gate(result: ResultData, rule: str, margin: float, key: str | None, allow_missing: bool) -> GateResult:
    check_rule(rule, margin)
    verdicts = result.verdicts
    # People label a sample to check the judge. That sample is not meant to settle the question by itself.
    keys = (key,) if key is not None else tuple(k for k in verdicts if not verdicts[k].unlabelled) or tuple(verdicts)
    reasons = []
    if result.status not in (Status.COMPLETE, Status.STOPPED_EARLY):
        reasons.append(status_sentence(result))
    if not keys:
        reasons.append("The run has no comparators.")
    for name, verdict in verdicts.items():
        if name in keys and (objection := next(_objections(result, name, rule, margin, allow_missing), None)):
            reasons.append(f"{name}: {objection}")
        elif key is None and verdict.decision == "a" and name not in keys:  # But it can overrule the judge.
            reasons.append(f"{name}: {sentence(result, name)}")
    return GateResult(rule, keys, tuple(reasons), float(margin), bool(allow_missing))


def _objections(result: ResultData, key: str, rule: str, margin: float, allow_missing: bool) -> Iterator[str]:
    """Why one comparator does not pass, the plainest reason first."""
    verdict, tally = result.verdicts[key], result.verdicts[key].tally
    if verdict.reason == "no_answers" or (rule == "better" and verdict.decision != "b"):
        yield sentence(result, key)
    if rule == "not-worse" and (shortfall := _shortfall(tally, verdict, margin)):
        yield shortfall

    if not allow_missing and (missing := _missing(verdict)):
        tally = tally._replace(unknown=tally.unknown + missing)
        if not _passes(tally, verdict, rule, margin):
            lacked = len(result.facts.inputs.unmatched.a)
            share = "them" if missing == lacked else f"this sample's share of them ({missing:,})"
            yield f"B lacks {count(lacked, 'task')} that A has, and does not pass with {share} as lost. {_SUBSET_CURE}"

    if always_a_first(verdict):
        yield "A's answer was shown first and never swapped, so a taste for a position passes for a win. Judge again."
    if blindness := follows_position(verdict) or (rule == "not-worse" and both_always_wrong(result, key)):
        yield blindness
    if (lucky := _lucky_wins(result, key)) and not _passes(
        tally._replace(wins=tally.wins - lucky, losses=tally.losses + lucky), verdict, rule, margin
    ):
        yield (
            f"B owes about {count(lucky, 'win')} to being shown more often in the place that the judge preferred, and "
            "does not pass without that. Judge in both orders: leave out --no-swap (swap=False)."
        )
    if objection := _rests_on_forfeits(result, verdict, rule, margin):
        yield objection


def _passes(tally: Tally, verdict: Verdict, rule: str, margin: float) -> bool:
    return decide([tally], verdict.method) == ["b"] if rule == "better" else not _shortfall(tally, verdict, margin)


def _lucky_wins(result: ResultData, key: str) -> int:
    """How many tasks an even draw would have given to A instead. Each narrows the lead by two."""
    verdict, judgings = result.verdicts[key], result.table.counts[key].judgings
    return max(0, min(verdict.wins, round(lead_from_draw(judgings) * verdict.n / 2)))


def _missing(verdict: Verdict) -> int:
    """People's labels are a sample of the tasks, and answer for that share of the missing ones."""
    sampled = verdict.n + verdict.tally.unknown
    return ceil(verdict.missing * sampled / (sampled + verdict.unlabelled)) if verdict.unlabelled else verdict.missing


def _shortfall(tally: Tally, verdict: Verdict, margin: float) -> str | None:
    interval = verdict.method.interval(tally.worst_for_b())
    if interval is None or tally.n < MIN_TASKS:
        return f"{count(tally.n, 'task')} decided and {verdict.failed:,} failed; it takes at least {MIN_TASKS} decided."
    if interval[0] > 0.5 - margin:
        return None
    counting = f", counting {count(tally.unknown, 'failed or unfinished task')} as lost" if tally.unknown else ""
    return (
        f"B's win rate could be as low as {percent(interval[0])}{counting}; it must be above {percent(0.5 - margin)}."
    )


def _rests_on_forfeits(result: ResultData, verdict: Verdict, rule: str, margin: float) -> str | None:
    """A baseline that was broken by accident makes any B look good. A B that only mends A's crashes does not trail."""
    if (forfeits := verdict.forfeits) is None:
        return None
    rest = forfeits.rest
    if rest.losses <= rest.wins or _passes(rest.tally, verdict, rule, margin):
        return None
    return (
        f"{side_name(result, 'a')} crashed or gave an empty answer on {count(forfeits.by_a, 'task')}, and B trails "
        f"{rest.wins:,} to {rest.losses:,} on the {rest.n:,} that both answered. Mend A and run again."
    )
