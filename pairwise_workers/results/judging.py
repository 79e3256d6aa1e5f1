"""Working out a result's verdicts."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from ..stats.decision import Decision, Method, decide, holm
from ..stats.planning import more_tasks
from ..stats.tally import ALPHA, Tally
from .biases import calibrate, length_control, position_biases
from .sample import SCORES, UNLABELLED, Sample, answered_nothing, forfeited, sample_of
from .verdict import Estimate, Forfeits, Reason, Slice, Verdict

if TYPE_CHECKING:
    from .result import PairwiseResult

MAX_SLICES = 100
"""Tags that are nearly unique to a task would swell the file and leave Holm's correction no power."""


def verdicts_of(result: "PairwiseResult") -> dict[str, Verdict]:
    sample, positions = sample_of(result), position_biases(result.cases)
    label_columns = {key: column for column, key in enumerate(result.keys) if key in sample.label_keys}
    forfeits = {side: forfeited(result, sample.tasks, side) for side in "ab"}
    unanswered = tuple(side for side in "ab" if answered_nothing(sample.tasks, side, forfeits[side]))
    verdicts = {}
    for column, key in enumerate(result.keys):
        marks = Counter(task.marks[column] for task in sample.tasks)
        marks["-"] += sample.gaps
        tally = _tally(marks)
        (decision,) = decide([tally], sample.method)
        reason = _reason(decision, tally, sample.method)
        slices, omitted = _slices(sample, column)
        if unanswered and tally.n:
            decision, reason, slices, omitted = "inconclusive", "no_answers", (), 0
        verdicts[key] = Verdict(
            **_estimate(marks, decision, sample.method),
            reason=reason,
            unanswered=unanswered,
            missing=sample.missing,
            forfeits=_forfeits(sample, column, forfeits["a"], forfeits["b"]),
            method=sample.method,
            bounds=tally.bounds,
            more_tasks=more_tasks(tally, sample.method) if reason == "too_close" else None,
            unlabelled=marks[UNLABELLED] if key in label_columns else None,
            position=positions.get(key),
            length_control=length_control(sample.tasks, column),
            slices=slices,
            slices_omitted=omitted,
            calibration={
                labels: calibrate(sample.tasks, column, label_column)
                for labels, label_column in label_columns.items()
                if key not in label_columns
            },
        )
    return verdicts


def _tally(marks: Counter[str]) -> Tally:
    return Tally(marks["b"], marks["a"], marks["t"], marks["f"] + marks["-"])


def _estimate(marks: Counter[str], decision: Decision, method: Method) -> dict[str, Any]:
    tally = _tally(marks)
    return {
        "decision": decision,
        "win_rate": tally.win_rate,
        "interval": method.interval(tally),
        "p_value": method.p_value(tally) if tally.n else None,
        "n": tally.n,
        "failed": marks["f"],
        "wins": tally.wins,
        "losses": tally.losses,
        "ties": tally.ties,
        "unfinished": marks["-"],
    }


def _reason(decision: Decision, tally: Tally, method: Method) -> Reason | None:
    if decision != "inconclusive":
        return None
    if not tally.n:
        return "no_cases"
    return "failures" if method.p_value(tally) < ALPHA else "too_close"


def _forfeits(sample: Sample, column: int, by_a: set[str], by_b: set[str]) -> Forfeits | None:
    decided = {task.task_id for task in sample.tasks if task.marks[column] in SCORES} if by_a else set()
    if decided.isdisjoint(by_a):
        return None
    either = by_a | by_b
    marks = Counter(task.marks[column] for task in sample.tasks if task.task_id not in either)
    (decision,) = decide([_tally(marks)], sample.method)
    rest = Estimate(**_estimate(marks, decision, sample.method))
    return Forfeits(by_a=len(by_a & decided), by_b=len(by_b & decided), rest=rest)


def _slices(sample: Sample, column: int) -> tuple[tuple[Slice, ...], int]:
    """The slices are chosen by size, never by outcome, so choosing them costs no error rate."""
    tagged = [task for task in sample.tasks if task.tags and task.marks[column] != UNLABELLED]
    sizes = Counter(tag for task in tagged for tag in dict.fromkeys(task.tags))
    chosen = {tag for tag, _ in sizes.most_common(MAX_SLICES)}
    marks: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for task in tagged:
        for tag in chosen.intersection(task.tags):
            marks[tag][task.marks[column]] += 1

    tags = sorted(chosen)
    tallies = [_tally(marks[tag]) for tag in tags]
    adjusted = holm([sample.method.p_value(tally) for tally in tallies])
    slices = tuple(
        Slice(**_estimate(marks[tag], decision, sample.method), tag=tag, adjusted_p_value=p_value if tally.n else None)
        for tag, tally, decision, p_value in zip(tags, tallies, decide(tallies, sample.method), adjusted, strict=True)
    )
    return slices, len(sizes) - len(chosen)
