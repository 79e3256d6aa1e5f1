"""A comparator against the people who labelled its criterion: each of them, and all together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean

from ..stats.agreement import agreement_rate, cohen_kappa, corrected_win_rate
from ..stats.tally import Tally
from ..stats.trust import MIN_LABELS, against_consensus, assess, consensus
from .sample import SCORES, Sample
from .verdict import Calibration, Kappa, Trust

Scores = Counter[tuple[float, tuple[float, ...]]]
"""How many tasks got each (comparator's score, people's scores). A task that nobody labelled has none of theirs."""


def calibration_of(sample: Sample, column: int, people: Mapping[str, int]) -> dict[str, Calibration]:
    """`people` has the column of each key of labels."""
    by_marks = _by_marks(sample) if people else {}
    return {key: calibrate(_scores(by_marks, column, at)) for key, at in people.items()}


def trust_of(sample: Sample, column: int, people: Mapping[str, int]) -> Trust | None:
    by_marks = _by_marks(sample) if people else {}
    labelled = tuple(key for key, at in people.items() if _labelled(_scores(by_marks, column, at)))
    return _trust(_scores(by_marks, column, *people.values()), labelled)


def consensus_tally(sample: Sample, people: Sequence[int]) -> Tally:
    """Over every task that has a label in these columns, whether or not a comparator decided it."""
    scores = Counter[float]()
    for marks, count in _by_marks(sample).items():
        if labels := _labels(marks, people):
            scores[consensus(labels)] += count
    return Tally(scores[1.0], scores[0.0], scores[0.5])


def _labels(marks: str, people: Sequence[int]) -> tuple[float, ...]:
    return tuple(sorted(SCORES[marks[at]] for at in people if marks[at] in SCORES))


def _by_marks(sample: Sample) -> Mapping[str, int]:
    return Counter(values[1] for values in sample.values)


def _scores(by_marks: Mapping[str, int], column: int, *people: int) -> Scores:
    found: Scores = Counter()
    for marks, count in by_marks.items():
        if (score := SCORES.get(marks[column])) is not None:
            found[score, _labels(marks, people)] += count
    return found


def calibrate(scores: Scores) -> Calibration:
    """The correction takes a task's mean label, whose expected value is the same however many people labelled it."""
    joint = against_consensus(_labelled(scores))
    by_mean: Counter[tuple[float, float]] = Counter()
    unlabelled: Counter[float] = Counter()
    for (score, labels), count in scores.items():
        if labels:
            by_mean[fmean(labels), score] += count
        else:
            unlabelled[score] += count
    win_rate, interval = corrected_win_rate(by_mean, unlabelled) if joint.total() >= MIN_LABELS else (None, None)
    return Calibration(
        n=joint.total(),
        agreed=sum(joint[score, score] for score in SCORES.values()),
        agreement=agreement_rate(joint),
        kappa=cohen_kappa(joint),
        win_rate=win_rate,
        interval=interval,
    )


def _labelled(scores: Scores) -> Scores:
    return Counter({(score, labels): count for (score, labels), count in scores.items() if labels})


def _trust(scores: Scores, people: tuple[str, ...]) -> Trust | None:
    if not (tasks := _labelled(scores)):
        return None
    found = assess(tasks)
    shared = [(labels, count) for (_, labels), count in tasks.items() if len(labels) > 1]
    size = sum(count for _, count in shared)
    alike = sum(count * fmean(one == two for one, two in combinations(labels, 2)) for labels, count in shared)
    return Trust(
        finding=found.finding,
        poor=found.poor,
        more_labels=found.more_labels,
        people=people,
        consensus=calibrate(scores),
        with_a_person=Kappa(**found.judge._asdict()),
        shared=size,
        people_agreement=alike / size if size else None,
        between_people=found.people and Kappa(**found.people._asdict()),
        lean=found.lean.value or 0,
        lean_interval=found.lean.interval,
    )
