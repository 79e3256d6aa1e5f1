"""Why one comparator does not pass a gate, and what would mend that."""

from collections.abc import Iterator
from math import ceil
from typing import Literal

from ..model.outcome import FailureKind
from ..model.question import Question, Rule
from ..model.text import sample
from ..stats.decision import decide
from ..stats.tally import MIN_TASKS, Tally
from .biases import judgings_of, lead_from_draw
from .cautions import always_a_first, blindness, regression
from .data import ResultData
from .remedies import least_margin, what_would_do
from .verdict import Verdict
from .wording import claim, count, percent, points, sentence, side_name, span, stopped_early

Finding = Literal["passed", "worse", "equivalent", "too_few", "undecided", "unsound"]
"""`undecided`: failed or missing tasks stand in the way. `unsound`: the comparison itself cannot be trusted."""

_SUBSET_CURE = "If B was run on a subset on purpose, use --allow-missing (allow_missing=True)."
_RETRY_CURE = "`pairwise retry` redoes failures."
_DATA_CURE = "Give them what this comparator needs, such as a reference, or take them out of the suite."


def objections(result: ResultData, key: str, rule: Rule, question: Question) -> Iterator[tuple[Finding, str]]:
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
        yield "worse", _worse(result, key, rule, tally, question)
    if always_a_first(verdict):
        text = "A's answer was shown first and never swapped, so a taste for a position passes for a win. Judge again."
        yield "unsound", text
    if text := blindness(result, key) or "":
        yield "unsound", text
    if question.slices and (text := regression(verdict) or ""):
        yield "worse", text
    if falls_short:
        yield _shortfall(result, key, rule, tally, question)

    if missing and not passes(tally):
        lacked = len(result.facts.inputs.unmatched.a)
        share = "them" if missing == lacked else f"this sample's share of them ({missing:,})"
        text = f"B lacks {count(lacked, 'task')} that A has, and does not pass with {share} as lost. {_SUBSET_CURE}"
        yield "undecided", text
    if (lucky := _lucky_wins(result, key)) and not passes(_without(lucky, tally)):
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
    if question.slices and (tags := _slices_in_doubt(verdict)):
        text = f"B is worse on {sample(tags)} if it lost the failed or unfinished tasks there."
        yield "undecided", f"{text} {_failure_cure(result, key)}"
    if question.slices and stopped_early(result):
        text = "The run stopped early, and a regression could hide in the rest of a slice."
        yield "too_few", f"Too few tasks to say. {text} Resume it with --gate-slices (gate_slices=True)."


def _worse(result: ResultData, key: str, rule: Rule, tally: Tally, question: Question) -> str:
    verdict, margin = result.verdicts[key], question.tolerance
    text = f"B is worse. Its win rate is {percent(verdict.win_rate)} ({span(verdict.interval)})"
    if rule == "better":
        return f"{text}."
    text += f"; it must be above {percent(0.5 - margin)}."
    if (verdict.win_rate or 0) <= 0.5 - margin:
        return text
    return f"{text} It may be worse by less than the margin. {_advice(result, key, rule, tally, question)}"


def _shortfall(result: ResultData, key: str, rule: Rule, tally: Tally, question: Question) -> tuple[Finding, str]:
    """B is not shown worse, and does not pass. `tally` also has the tasks that it lacks."""
    verdict, margin = result.verdicts[key], question.tolerance
    method, unknown = verdict.method, verdict.tally.unknown
    if verdict.n < MIN_TASKS:
        text = (
            f"{count(verdict.n, 'task')} decided and {verdict.failed:,} failed; it takes at least {MIN_TASKS} decided."
        )
        if tally.unknown:
            return "undecided", " ".join((text, *_cures(result, key, tally)))
        return "too_few", f"Too few tasks to say: {text}"
    if rule == "better":
        text = f"B's win rate is {percent(verdict.win_rate)} ({span(verdict.interval)}); it must be above 50%."
        if method.finds_equivalent(tally, margin):
            return "equivalent", f"B is not shown to be better: the two are equivalent within {points(margin)}. {text}"
    else:
        counting = f", counting {count(unknown, 'failed or unfinished task')} as lost" if unknown else ""
        lowest = percent(method.lowest_rate(verdict.tally))
        text = f"B's win rate could be as low as {lowest}{counting}; it must be above {percent(0.5 - margin)}."
    decided = tally._replace(unknown=0)
    # With this share counted as lost, a B that is as good as A passes on no number of tasks.
    is_hopeless = rule == "not-worse" and 0 < 2 * margin <= tally.unknown / (tally.n + tally.unknown)
    if tally.unknown >= verdict.n or method.passes(rule, decided, margin) or is_hopeless:
        text = f"{claim(result, key)}. {text}" if rule == "better" else text
        return "undecided", " ".join((text, *_cures(result, key, tally)))
    return "too_few", f"Too few tasks to say. {text} {_advice(result, key, rule, tally, question)}"


def _advice(result: ResultData, key: str, rule: Rule, tally: Tally, question: Question) -> str:
    verdict = result.verdicts[key]
    cures = [*_cures(result, key, tally)]
    if not result.status.has_answer:
        return " ".join(cures)
    wider = _wider_margin(result, key, tally, question) if rule == "not-worse" else None
    return " ".join((what_would_do(result, verdict, rule, tally, question.tolerance, wider), *cures))


def _cures(result: ResultData, key: str, tally: Tally) -> Iterator[str]:
    """For the tasks that count against B without having been decided."""
    verdict = result.verdicts[key]
    if not result.status.has_answer:
        yield "Let the run reach its end first."
    elif unknown := verdict.tally.unknown:
        yield f"Deal with the {count(unknown, 'undecided task')} first. {_failure_cure(result, key)}"
    if tally.unknown > verdict.tally.unknown:
        lacked = count(len(result.facts.inputs.unmatched.a), "task")
        yield f"B lacks {lacked} that A has, which the gate counts against it. {_SUBSET_CURE}"


def _wider_margin(result: ResultData, key: str, tally: Tally, question: Question) -> float | None:
    """The least with which nothing at all is held against this comparator."""
    verdict = result.verdicts[key]
    tallies = [tally, _without(_lucky_wins(result, key), tally)]
    if (forfeits := verdict.forfeits) and forfeits.rest.losses > forfeits.rest.wins:
        tallies.append(forfeits.rest.tally)
    wider = max(least_margin(counts, verdict.method) for counts in tallies)
    if not question.tolerance < wider < 0.5:
        return None
    left = objections(result, key, "not-worse", question.model_copy(update={"margin": wider}))
    return None if next(left, None) else wider


def _slices_in_doubt(verdict: Verdict) -> list[str]:
    """Failures often cluster on one kind of task, and would hide its regression."""
    worst = decide([part.tally.worst_for_b() for part in verdict.slices], verdict.method)
    return [part.tag for part, decision in zip(verdict.slices, worst, strict=True) if decision == "a"]


def _without(lucky: int, tally: Tally) -> Tally:
    return tally._replace(wins=tally.wins - lucky, losses=tally.losses + lucky)


def _lucky_wins(result: ResultData, key: str) -> int:
    """How many tasks an even draw would have given to A instead. Each narrows the lead by two."""
    verdict, judgings = result.verdicts[key], judgings_of(result.table, key, result.facts.stopped_at)
    return max(0, min(verdict.wins, round(lead_from_draw(judgings) * verdict.n / 2)))


def _missing(verdict: Verdict) -> int:
    """People's labels are a sample of the tasks, and answer for that share of the missing ones."""
    sampled = verdict.n + verdict.tally.unknown
    return ceil(verdict.missing * sampled / (sampled + verdict.unlabelled)) if verdict.unlabelled else verdict.missing


def decided_nothing(result: ResultData, key: str) -> bool:
    """Whether that is a fault. A run may stop early before it comes to a task that has a label or a reference."""
    reason = result.verdicts[key].reason
    if reason == "no_cases" and stopped_early(result):
        return retry_may_help(result, key)
    return reason in ("no_cases", "no_answers")


def retry_may_help(result: ResultData, key: str) -> bool:
    """A task that has no reference or label fails again."""
    return bool(result.table.counts[key].failures.keys() - {FailureKind.MISSING_DATA})


def _failure_cure(result: ResultData, key: str) -> str:
    lacks_data = result.verdicts[key].failed and not retry_may_help(result, key)
    return _DATA_CURE if lacks_data else _RETRY_CURE
