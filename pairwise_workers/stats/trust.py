"""Whether a judge can stand in for people: it must agree with a person nearly as well as another person does.

The task is the unit, and the tasks must be a random sample. A score is 1 for B, 0.5 for a tie and 0 for A.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, product
from math import sqrt
from statistics import fmean, median
from typing import Literal, NamedTuple

from .agreement import cohen_kappa
from .tally import Interval, Z

Tasks = Mapping[tuple[float, tuple[float, ...]], float]
"""How many tasks got each (judge's score, people's scores)."""
Finding = Literal["stands_in", "agrees_too_little", "leans", "people_disagree", "one_sided", "borderline", "too_few"]

MIN_LABELS = 20
"""The intervals are for large samples, and cover too little below this many tasks."""
SHARE = 0.75
"""Of people's kappa with each other, which the judge must reach."""
ASSUMED_KAPPA = 0.8
"""Of people with each other, until enough tasks have two labels. It is high, so one person's word is a strict test."""
POOR_KAPPA = 0.4
NOTABLE_LEAN, MAX_LEAN = 0.05, 0.1
"""In win rate. A judge whose few errors all favour one side has a good kappa, and still gives a wrong verdict.

It fails if its lean is shown to be above the first, and passes only if that is shown to be below the second.
"""

_MIN_FOR_WARNING = 10
_MIN_EXCEPTIONS, _ONE_SIDED_SHARE, _ONE_SIDED_AGREEMENT = 5, 0.9, 0.8
_RESOLUTION = 0.07
"""Of kappa. Nobody is asked for the labels that it would take to see a smaller difference."""
_POWER = Z / (Z + 0.84)
"""An interval that reaches this share of the way to a bar clears it four times in five."""
_MORE = (10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 750, 1000, 1500, 2000)
_MADE_UP: Tasks = {(judge, (one, two)): 0.5 for judge, one, two in product((0.0, 1.0), repeat=3)}
"""Four tasks' worth of pure chance. Without them, a small sample with no disagreement would have no uncertainty."""
_STEP = 1e-6


class Measure(NamedTuple):
    value: float | None
    interval: Interval


class Assessment(NamedTuple):
    finding: Finding
    poor: bool
    """It gives cause to doubt the judge, even if that is not yet certain."""
    judge: Measure
    """Its weighted kappa with one person."""
    people: Measure | None
    """Theirs with each other. None if too few tasks have two labels."""
    lean: Measure
    """B's win rate by the judge, less that by people's consensus."""
    more_labels: int | None


class _Totals(NamedTuple):
    """What the measures are functions of. Each is a sum over tasks."""

    tasks: float
    lean: float
    judge_apart: float
    """How far the judge is from a person. A against B is 1, and either against a tie is 0.5."""
    judge_a: float
    judge_b: float
    people_a: float
    people_b: float
    shared: float
    """The tasks with several labels. The rest are of those alone."""
    people_apart: float
    shared_a: float
    shared_b: float


_Statistic = Callable[[_Totals], float]


def consensus(scores: Sequence[float]) -> float:
    """The middle label. Two people who chose opposite sides make a tie, and a side against a tie keeps the side."""
    middle = median(scores)
    return 1.0 if middle > 0.5 else 0.0 if middle < 0.5 else 0.5


def assess(tasks: Tasks) -> Assessment:
    """There must be at least one task."""
    total = _total(tasks)
    n, has_overlap = round(total.tasks), total.shared >= MIN_LABELS

    def margin(sums: _Totals) -> float:
        return _judge_kappa(sums) - SHARE * (_people_kappa(sums) if has_overlap else ASSUMED_KAPPA)

    judge, lean, above = _measure(tasks, _judge_kappa), _measure(tasks, _lean), _measure(tasks, margin)
    people = _measure(tasks, _people_kappa) if has_overlap else None
    exceptions = n - max(_consensus_counts(tasks).values())
    # Where people nearly always say the same, kappa is near 0 for any judge, and blames it for nothing.
    nearly_always = exceptions < _MIN_EXCEPTIONS and n - exceptions >= n * _ONE_SIDED_SHARE
    is_one_sided = nearly_always and 1 - total.judge_apart / n >= _ONE_SIDED_AGREEMENT
    are_apart = people is not None and people.value is not None and people.value < POOR_KAPPA
    kappa = min(judge.value or 0, cohen_kappa(against_consensus(tasks)) or 0)
    is_poor = n >= _MIN_FOR_WARNING and not is_one_sided and (are_apart or kappa < POOR_KAPPA)
    size_of_lean = abs(lean.value or 0)
    may_lean = size_of_lean > NOTABLE_LEAN and not lean.interval[0] <= 0 <= lean.interval[1]

    def found(finding: Finding, poor: bool, more: int | None = None) -> Assessment:
        return Assessment(finding, poor, _clipped(judge), people and _clipped(people), _clipped(lean), more)

    def more_for(statistic: _Statistic, distance: float, resolution: float) -> int:
        return _more_labels(tasks, statistic, max(distance * _POWER, resolution), has_overlap)

    if n < MIN_LABELS:
        return found("too_few", is_poor, MIN_LABELS - n)
    if lean.interval[0] > NOTABLE_LEAN or lean.interval[1] < -NOTABLE_LEAN:
        return found("leans", True)
    if is_one_sided:
        return found("one_sided", may_lean, _rounded_up(n * _MIN_EXCEPTIONS / max(exceptions, 0.5) - n))
    if people is not None and are_apart and people.interval[1] < POOR_KAPPA:
        return found("people_disagree", True)
    if above.interval[1] < 0:
        return found("agrees_too_little", True)
    if not (are_apart or may_lean) and above.interval[0] > 0 and max(map(abs, lean.interval)) < MAX_LEAN:
        return found("stands_in", False)

    # One failing measure is enough for a no, and a yes takes both.
    more = more_for(margin, abs(above.value or 0), _RESOLUTION)
    if people is not None and are_apart:
        more = more_for(_people_kappa, POOR_KAPPA - (people.value or 0), _RESOLUTION)
    elif (above.value or 0) > 0 and size_of_lean > NOTABLE_LEAN:
        more = more_for(_lean, size_of_lean - NOTABLE_LEAN, NOTABLE_LEAN / 2)
    elif (above.value or 0) > 0:
        more = max(more, more_for(_lean, MAX_LEAN - size_of_lean, 0))
    return found("too_few" if more else "borderline", is_poor or may_lean, more or None)


def against_consensus(tasks: Tasks) -> Counter[tuple[float, float]]:
    """How many tasks got each (people's consensus, judge's score)."""
    joint: Counter[tuple[float, float]] = Counter()
    for (judge, people), count in tasks.items():
        joint[consensus(people), judge] += round(count)
    return joint


def _judge_kappa(sums: _Totals) -> float:
    """Cohen's, with linear weights."""
    shares = (part / sums.tasks for part in (sums.judge_a, sums.judge_b, sums.people_a, sums.people_b))
    return 1 - sums.judge_apart / sums.tasks / _apart_by_chance(*shares)


def _people_kappa(sums: _Totals) -> float:
    """Fleiss's, with the same weights, so that it does not matter who labelled which task."""
    a, b = sums.shared_a / sums.shared, sums.shared_b / sums.shared
    return 1 - sums.people_apart / sums.shared / _apart_by_chance(a, b, a, b)


def _lean(sums: _Totals) -> float:
    return sums.lean / sums.tasks


def _apart_by_chance(one_a: float, one_b: float, two_a: float, two_b: float) -> float:
    """For two raters who choose A and B with these chances, whatever the task."""
    return (one_a * (1 - two_a) + two_a * (1 - one_a) + one_b * (1 - two_b) + two_b * (1 - one_b)) / 2


def _of_task(judge: float, people: tuple[float, ...]) -> _Totals:
    a, b = people.count(0) / len(people), people.count(1) / len(people)
    apart = [abs(one - two) for one, two in combinations(people, 2)]
    shared = (1, fmean(apart), a, b) if apart else (0, 0, 0, 0)
    from_judge = fmean(abs(judge - score) for score in people)
    return _Totals(1, judge - consensus(people), from_judge, judge == 0, judge == 1, a, b, *shared)


def _total(tasks: Tasks) -> _Totals:
    rows = ([count * part for part in _of_task(*scores)] for scores, count in tasks.items())
    return _Totals(*map(sum, zip(*rows, strict=True)))


def _padded(tasks: Tasks) -> Tasks:
    return {scores: tasks.get(scores, 0) + _MADE_UP.get(scores, 0) for scores in (*tasks, *_MADE_UP)}


def _measure(tasks: Tasks, statistic: _Statistic) -> Measure:
    """The interval reaches from the value both with and without the made-up tasks, so they favour no finding."""
    padded = _padded(tasks)
    centres, half = [statistic(_total(padded))], Z * _standard_error(padded, statistic)
    try:
        value = statistic(_total(tasks))
    except ZeroDivisionError:  # Everyone always said the same.
        return Measure(None, (centres[0] - half, 1.0))
    return Measure(value, (min(value, *centres) - half, max(value, *centres) + half))


def _standard_error(tasks: Tasks, statistic: _Statistic) -> float:
    """By the infinitesimal jackknife: how far the statistic moves with the weight of each task."""
    total = _total(tasks)
    value, variance = statistic(total), 0.0
    for scores, count in tasks.items():
        moved = _Totals(*(whole + _STEP * part for whole, part in zip(total, _of_task(*scores), strict=True)))
        variance += count * ((statistic(moved) - value) / _STEP) ** 2
    return sqrt(variance)


def _more_labels(tasks: Tasks, statistic: _Statistic, distance: float, has_overlap: bool) -> int:
    """How many more tasks like these would narrow the interval to `distance` each way. 0 if it is that narrow."""
    like = {scores: count for scores, count in tasks.items() if len(scores[1]) > 1 or not has_overlap}
    size = sum(like.values())
    for more in (0, *_MORE):
        grown = {scores: count + more * like.get(scores, 0) / size for scores, count in tasks.items()}
        if Z * _standard_error(_padded(grown), statistic) <= distance:
            return more
    return _MORE[-1]


def _rounded_up(more: float) -> int:
    return next((step for step in _MORE if step >= more), _MORE[-1])


def _consensus_counts(tasks: Tasks) -> Counter[float]:
    counts: Counter[float] = Counter()
    for (_, people), count in tasks.items():
        counts[consensus(people)] += round(count)
    return counts


def _clipped(measure: Measure) -> Measure:
    low, high = measure.interval
    return Measure(measure.value, (max(-1.0, low), min(1.0, high)))
