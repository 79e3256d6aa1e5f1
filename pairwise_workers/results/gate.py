"""Pass or fail, for CI."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import Literal, NamedTuple

from ..model.question import DEFAULT_MARGIN, OTHERS, Question, Rule
from ..model.status import Status
from ..stats.tally import MIN_TASKS, Tally
from .biases import judgings_of, lead_from_draw
from .cautions import always_a_first, blindness, regression
from .data import ResultData
from .remedies import what_would_do
from .verdict import Verdict
from .wording import count, percent, points, sentence, side_name, span, status_sentence, stopped_early

Finding = Literal["passed", "worse", "equivalent", "too_few", "undecided", "unsound"]
"""`undecided`: failed or missing tasks stand in the way. `unsound`: the comparison itself cannot be trusted."""

_SUBSET_CURE = "If B was run on a subset on purpose, use --allow-missing (allow_missing=True)."


class Check(NamedTuple):
    """What the gate found of one comparator."""

    key: str
    rule: Rule
    finding: Finding = "passed"
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class GateResult:
    """True if the gate passed. `assert result.gate("better")` shows the reasons if it did not."""

    rule: str
    """Where the comparators have different rules, each as KEY=RULE."""
    keys: tuple[str, ...]
    """The comparators that had to pass."""
    reasons: tuple[str, ...]
    margin: float = DEFAULT_MARGIN
    allow_missing: bool = False
    slices: bool = False
    checks: tuple[Check, ...] = ()
    """One for each of `keys`. A gate that an earlier release stored has none."""

    @property
    def passed(self) -> bool:
        return not self.reasons

    @property
    def terms(self) -> str:
        """What was asked of B, in words."""
        keys: dict[str, list[str]] = {} if self.checks else {self.rule: list(self.keys)}
        for check in self.checks:
            keys.setdefault(check.rule, []).append(check.key)
        goals = {"better": "better", "not-worse": f"no more than {points(self.margin)} worse"}
        asked = [f"{goals.get(rule, rule)} on {', '.join(keys[rule]) or 'every comparator'}" for rule in keys]
        asked += ["worse on no slice"] * self.slices
        allowing = " The tasks that it lacks were not counted against it." if self.allow_missing else ""
        return f"B had to be {', and '.join(asked)}.{allowing}"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.passed:
            return f"Gate {self.rule!r} passed on {', '.join(self.keys)}."
        return " ".join((f"Gate {self.rule!r} not passed.", *self.reasons))


def apply_gate(result: ResultData, question: Question) -> GateResult:
    question.check_keys(result.keys)
    verdicts, rules = result.verdicts, question.rules_for(result.keys)
    # People label a sample to check the judge. That sample is not meant to settle the question by itself.
    gated = {key: rule for key, rule in rules.items() if key in question.rules or not verdicts[key].unlabelled} or rules
    checks = [Check(key, rule, *next(_objections(result, key, rule, question), _PASSED)) for key, rule in gated.items()]
    reasons = []
    if result.status not in (Status.COMPLETE, Status.STOPPED_EARLY):
        reasons.append(status_sentence(result))
    if not checks:
        reasons.append("The run has no comparators.")
    reasons += (f"{check.key}: {check.reason}" for check in checks if check.reason)
    # But the sample can overrule the judge.
    reasons += (
        f"{key}: {sentence(result, key)}" for key in rules if key not in gated and verdicts[key].decision == "a"
    )
    if len(kinds := set(gated.values())) > 1:
        name = ", ".join(f"{key}={rule}" for key, rule in gated.items())
    else:
        name = kinds.pop() if kinds else question.rules[OTHERS]
    terms = question.tolerance, question.allow_missing, question.slices
    return GateResult(name, tuple(gated), tuple(reasons), *terms, tuple(checks))


_PASSED: tuple[Finding, None] = "passed", None


def _objections(result: ResultData, key: str, rule: Rule, question: Question) -> Iterator[tuple[Finding, str]]:
    """Why one comparator does not pass, the plainest reason first."""
    verdict, margin = result.verdicts[key], question.tolerance
    missing = 0 if question.allow_missing else _missing(verdict)
    tally = verdict.tally._replace(unknown=verdict.tally.unknown + missing)

    def passes(tally: Tally) -> bool:
        return verdict.method.passes(rule, tally, margin)

    if verdict.reason == "no_answers":
        yield "unsound", sentence(result, key)
    falls_short = not passes(verdict.tally)
    if falls_short and verdict.decision == "a":
        yield "worse", _worse(result, key, rule, tally, margin)
    if always_a_first(verdict):
        text = "A's answer was shown first and never swapped, so a taste for a position passes for a win. Judge again."
        yield "unsound", text
    if text := blindness(result, key) or "":
        yield "unsound", text
    if question.slices and (text := regression(verdict) or ""):
        yield "worse", text
    if falls_short:
        yield _shortfall(result, key, rule, tally, margin)

    if missing and not passes(tally):
        lacked = len(result.facts.inputs.unmatched.a)
        share = "them" if missing == lacked else f"this sample's share of them ({missing:,})"
        text = f"B lacks {count(lacked, 'task')} that A has, and does not pass with {share} as lost. {_SUBSET_CURE}"
        yield "undecided", text
    if (lucky := _lucky_wins(result, key)) and not passes(
        tally._replace(wins=tally.wins - lucky, losses=tally.losses + lucky)
    ):
        text = (
            f"B owes about {count(lucky, 'win')} to being shown more often in the place that the judge preferred, and "
            "does not pass without that. Judge in both orders: leave out --no-swap (swap=False)."
        )
        yield "unsound", text
    # A baseline that was broken by accident makes any B look good. A B that only mends A's crashes does not trail.
    if (forfeits := verdict.forfeits) and (rest := forfeits.rest).losses > rest.wins and not passes(rest.tally):
        text = (
            f"{side_name(result, 'a')} crashed or gave an empty answer on {count(forfeits.by_a, 'task')}, and B trails "
            f"{rest.wins:,} to {rest.losses:,} on the {rest.n:,} that both answered. Mend A and run again."
        )
        yield "unsound", text
    if question.slices and stopped_early(result):
        text = "The run stopped early, and a regression could hide in the rest of a slice."
        yield "too_few", f"Too few tasks to say. {text} Resume it with --gate-slices (gate_slices=True)."


def _worse(result: ResultData, key: str, rule: Rule, tally: Tally, margin: float) -> str:
    verdict = result.verdicts[key]
    text = f"B is worse. Its win rate is {percent(verdict.win_rate)} ({span(verdict.interval)})"
    if rule == "better":
        return f"{text}."
    text += f"; it must be above {percent(0.5 - margin)}."
    if (verdict.win_rate or 0) <= 0.5 - margin:
        return text
    return (
        f"{text} It may be worse by less than the margin. {what_would_do(result, verdict, rule, tally, margin)}".strip()
    )


def _shortfall(result: ResultData, key: str, rule: Rule, tally: Tally, margin: float) -> tuple[Finding, str]:
    """B is not shown worse, and does not pass. `tally` also has the tasks that it lacks."""
    verdict = result.verdicts[key]
    method, unknown = verdict.method, verdict.tally.unknown
    if verdict.n < MIN_TASKS:
        text = (
            f"{count(verdict.n, 'task')} decided and {verdict.failed:,} failed; it takes at least {MIN_TASKS} decided."
        )
        return ("undecided", text) if unknown else ("too_few", f"Too few tasks to say: {text}")
    if rule == "better":
        text = f"B's win rate is {percent(verdict.win_rate)} ({span(verdict.interval)}); it must be above 50%."
        if method.finds_equivalent(tally, margin):
            return "equivalent", f"B is not shown to be better: the two are equivalent within {points(margin)}. {text}"
    else:
        counting = f", counting {count(unknown, 'failed or unfinished task')} as lost" if unknown else ""
        lowest = percent(method.lowest_rate(verdict.tally))
        text = f"B's win rate could be as low as {lowest}{counting}; it must be above {percent(0.5 - margin)}."
    if unknown and (unknown >= verdict.n or method.passes(rule, verdict.tally._replace(unknown=0), margin)):
        cure = f"Deal with the {count(unknown, 'undecided task')} first: `pairwise retry` redoes failures."
        return "undecided", f"{sentence(result, key) if rule == 'better' else f'{text} {cure}'}"
    return "too_few", f"Too few tasks to say. {text} {what_would_do(result, verdict, rule, tally, margin)}".strip()


def _lucky_wins(result: ResultData, key: str) -> int:
    """How many tasks an even draw would have given to A instead. Each narrows the lead by two."""
    verdict, judgings = result.verdicts[key], judgings_of(result.table, key, result.facts.stopped_at)
    return max(0, min(verdict.wins, round(lead_from_draw(judgings) * verdict.n / 2)))


def _missing(verdict: Verdict) -> int:
    """People's labels are a sample of the tasks, and answer for that share of the missing ones."""
    sampled = verdict.n + verdict.tally.unknown
    return ceil(verdict.missing * sampled / (sampled + verdict.unlabelled)) if verdict.unlabelled else verdict.missing
