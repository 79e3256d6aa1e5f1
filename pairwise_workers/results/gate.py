"""Pass or fail, for CI."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..model.question import DEFAULT_MARGIN, OTHERS, Question, Rule
from ..stats.decision import decide
from .criteria import label_keys_of
from .data import ResultData
from .objections import Finding, objections
from .trust import consensus_tally
from .wording import count, percent, points, sentence, side_name, status_sentence

_PASSED: tuple[Finding, None] = "passed", None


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
    one_comparator: bool = False
    """It was asked of one comparator by name, and of nothing else. People's labels then do not overrule it."""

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
    checks = [Check(key, rule, *next(objections(result, key, rule, question), _PASSED)) for key, rule in gated.items()]
    reasons = []
    if not result.status.has_answer:
        reasons.append(status_sentence(result))
    if not checks:
        reasons.append("The run has no comparators.")
    reasons += (f"{check.key}: {check.reason}" for check in checks if check.reason)
    if not (one_comparator := OTHERS not in question.rules and len(gated) <= 1):
        reasons += _overrulings(result, rules, gated)
    if len(kinds := set(gated.values())) > 1:
        name = ", ".join(f"{key}={rule}" for key, rule in gated.items())
    else:
        name = kinds.pop() if kinds else question.rules[OTHERS]
    terms = question.tolerance, question.allow_missing, question.slices
    return GateResult(name, tuple(gated), tuple(reasons), *terms, tuple(checks), one_comparator)


def after_labels(gate: GateResult, saved: ResultData, labelled: ResultData) -> GateResult:
    """The gate that was saved with a result. People who have labelled it since can overrule a pass."""
    if not gate.passed or gate.one_comparator:
        return gate
    reasons = tuple(_overrulings(labelled, gate.keys, gate.keys))
    return replace(gate, reasons=reasons) if reasons and not any(_overrulings(saved, gate.keys, gate.keys)) else gate


def _overrulings(result: ResultData, ruled: Collection[str], gated: Collection[str]) -> Iterator[str]:
    """People who find A better overrule the judge: one of them, or all who labelled its criterion together."""
    groups = {tuple(people): key for key, people in label_keys_of(result.table, result.facts).items() if key in gated}
    concerned = dict.fromkeys((*ruled, *(key for people in groups for key in people)))
    alone = [key for key in concerned if key not in gated and result.verdicts[key].decision == "a"]
    yield from (f"{key}: {sentence(result, key)}" for key in alone)
    for people, key in groups.items():
        if len(people) > 1 and not set(people).intersection(alone):
            tally = consensus_tally(result.sample(), [result.keys.index(person) for person in people])
            if decide([tally], result.verdicts[key].method) == ["a"]:
                yield (
                    f"The {len(people)} people who labelled {key!r} together find {side_name(result, 'a')} better. By "
                    f"their consensus, B's win rate is {percent(tally.win_rate)} over {count(tally.n, 'task')}."
                )
