"""Working out a result's verdicts."""

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from ..model.disk_sort import numbered_groups
from ..model.outcome import Mark
from ..model.question import Question
from ..stats.decision import Decision, Method, decide, holm
from ..stats.planning import more_tasks
from ..stats.tally import ALPHA, Tally
from .biases import judgings_of, length_control, never_matched, position_bias, went_by_position
from .criteria import has_one_criterion, label_keys_of
from .facts import RunFacts
from .sample import SCORES, UNLABELLED, Sample
from .stability import stability_of
from .table import Table
from .trust import calibration_of, trust_of
from .verdict import Estimate, Forfeits, Reason, Slice, Verdict

MAX_SLICES = 100
"""Tags that are nearly unique to a task would swell the file and leave Holm's correction no power."""
_TAGS_AT_ONCE = 4096

_Outcomes = Counter[tuple[str, bool, bool]]
"""One key's tasks, by their mark and by whether A and B forfeited them."""


def verdicts_of(table: Table, sample: Sample, facts: RunFacts) -> dict[str, Verdict]:
    checked_by = label_keys_of(table, facts)
    labels = {key: column for column, key in enumerate(table.keys) if key in table.label_keys}
    # Programs for release 0.1 look up any labels under any comparator. No sentence and no plot rests on these.
    is_set_beside_all = bool(labels) and has_one_criterion(table, facts)
    unanswered = tuple(side for side in "ab" if sample.answered_nothing(side))
    verdicts = {}
    for column, key in enumerate(table.keys):
        outcomes = Counter((marks[column], by_a, by_b) for _, marks, _, _, _, by_a, by_b in sample.values)
        marks: Counter[str] = Counter({Mark.TO_DO: sample.gaps})
        for (mark, _, _), count in outcomes.items():
            marks[mark] += count
        tally = _tally(marks)
        (decision,) = decide([tally], sample.method)
        reason = _reason(decision, tally, sample.method)
        slices, omitted = _slices(sample, column)
        if unanswered and tally.n:
            decision, reason, slices, omitted = "inconclusive", "no_answers", (), 0
        position = position_bias(judgings_of(table, key, facts.stopped_at))
        is_blind = unanswered or went_by_position(position, tally.n) or never_matched(table, key)
        within_margin = None if is_blind else _within_margin(tally, sample, facts.question)
        people = {name: labels[name] for name in checked_by.get(key, ())}
        verdicts[key] = Verdict(
            **_estimate(marks, decision, sample.method),
            reason=reason,
            within_margin=within_margin,
            unanswered=unanswered,
            missing=sample.missing,
            forfeits=_forfeits(outcomes, sample.method),
            method=sample.method,
            bounds=tally.bounds,
            more_tasks=more_tasks(tally, sample.method) if reason == "too_close" and not within_margin else None,
            unlabelled=marks[UNLABELLED] if key in table.label_keys else None,
            stability=stability_of(sample, column),
            position=position,
            length_control=length_control(sample, column),
            slices=slices,
            slices_omitted=omitted,
            calibration=calibration_of(sample, column, labels if is_set_beside_all and key not in labels else people),
            trust=trust_of(sample, column, people),
        )
    return verdicts


def _tally(marks: Counter[str]) -> Tally:
    return Tally(marks[Mark.B], marks[Mark.A], marks[Mark.TIE], marks[Mark.FAILED] + marks[Mark.TO_DO])


def _estimate(marks: Counter[str], decision: Decision, method: Method) -> dict[str, Any]:
    tally = _tally(marks)
    return {
        "decision": decision,
        "win_rate": tally.win_rate,
        "interval": method.interval(tally),
        "p_value": method.p_value(tally) if tally.n else None,
        "n": tally.n,
        "failed": marks[Mark.FAILED],
        "wins": tally.wins,
        "losses": tally.losses,
        "ties": tally.ties,
        "unfinished": marks[Mark.TO_DO],
    }


def _reason(decision: Decision, tally: Tally, method: Method) -> Reason | None:
    if decision != "inconclusive":
        return None
    if not tally.n:
        return "no_cases"
    return "failures" if method.p_value(tally) < ALPHA else "too_close"


def _within_margin(tally: Tally, sample: Sample, question: Question) -> Literal["equivalent", "not_worse"] | None:
    tally = tally._replace(unknown=tally.unknown + (0 if question.allow_missing else sample.missing))
    if question.is_plain or not sample.method.passes("not-worse", tally, question.tolerance):
        return None
    return "equivalent" if sample.method.finds_equivalent(tally, question.tolerance) else "not_worse"


def _forfeits(outcomes: _Outcomes, method: Method) -> Forfeits | None:
    by_a = sum(count for (mark, forfeit, _), count in outcomes.items() if forfeit and mark in SCORES)
    by_b = sum(count for (mark, _, forfeit), count in outcomes.items() if forfeit and mark in SCORES)
    if not by_a:
        return None
    marks = Counter({mark: count for (mark, *forfeits), count in outcomes.items() if not any(forfeits)})
    (decision,) = decide([_tally(marks)], method)
    return Forfeits(by_a=by_a, by_b=by_b, rest=Estimate(**_estimate(marks, decision, method)))


def _slices(sample: Sample, column: int) -> tuple[tuple[Slice, ...], int]:
    """The slices are chosen by size, never by outcome, so choosing them costs no error rate."""
    largest: list[tuple[int, int, str, list[tuple[str, int]]]] = []
    found = 0
    for group in numbered_groups(_tag_counts(sample, column)):
        found += 1
        (tag, first_seen, _), counts = group[0], [count for _, _, count in group]
        keep = heapq.heappush if len(largest) < MAX_SLICES else heapq.heappushpop
        keep(largest, (sum(count for _, count in counts), -first_seen, tag, counts))
    marks: dict[str, Counter[str]] = {}
    for _, _, tag, counts in largest:
        marks[tag] = sum((Counter({mark: count}) for mark, count in counts), Counter())

    tags = sorted(marks)
    tallies = [_tally(marks[tag]) for tag in tags]
    adjusted = holm([sample.method.p_value(tally) for tally in tallies])
    slices = tuple(
        Slice(**_estimate(marks[tag], decision, sample.method), tag=tag, adjusted_p_value=p_value if tally.n else None)
        for tag, tally, decision, p_value in zip(tags, tallies, decide(tallies, sample.method), adjusted, strict=True)
    )
    return slices, found - len(tags)


def _tag_counts(sample: Sample, column: int) -> Iterator[tuple[str, tuple[str, int]]]:
    """A tag, a mark, and a number of tasks with both. Where tags are very many, the same two may come again."""
    counts: Counter[tuple[str, str]] = Counter()
    for _, marks, tags, _, _, _, _ in sample.values:
        if tags and marks[column] != UNLABELLED:
            for tag in dict.fromkeys(tags):
                counts[tag, marks[column]] += 1
            if len(counts) >= _TAGS_AT_ONCE:
                yield from ((tag, (mark, count)) for (tag, mark), count in counts.items())
                counts.clear()
    yield from ((tag, (mark, count)) for (tag, mark), count in counts.items())
