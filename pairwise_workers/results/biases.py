"""Checks on a comparator: does it follow position or length, and does it agree with people?"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ag2.eval import PairwiseCase

from ..stats.agreement import agreement_rate, cohen_kappa, corrected_win_rate
from ..stats.fixed import sign_test
from ..stats.tally import ALPHA
from .rows import PairInfo
from .sample import SCORES
from .verdict import Calibration, LengthControl, PositionBias

MIN_FOR_LENGTH = 20
MIN_LABELS = 20
"""Both methods lean on large-sample intervals, which cover too little below these."""


def lean(case: PairwiseCase) -> int | None:
    """Above 0 if the two orders flipped toward the first position, below 0 toward the second, 0 if they agreed."""
    detail = case.detail
    if "order1" not in detail or "order2" not in detail:
        return None
    picks = detail["order1"], detail["order2"]
    return picks.count("first") - picks.count("second")


def position_biases(cases: Iterable[PairwiseCase]) -> dict[str, PositionBias]:
    leans: defaultdict[str, Counter[int | None]] = defaultdict(Counter)
    drawn: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        if "order1" not in case.detail:
            continue
        if "shown_first" in case.detail and "order2" not in case.detail:
            drawn[case.key][str(case.detail["order1"])] += 1
        else:
            leans[case.key][lean(case)] += 1
    return {key: _position_bias(leans[key], drawn[key]) for key in {*leans, *drawn}}


def _position_bias(leans: Counter[int | None], drawn: Counter[str]) -> PositionBias:
    """Where the order was drawn at random, a fair judge picks each position equally often, whichever side is better."""
    toward_first, toward_second = leans[1] + leans[2], leans[-1] + leans[-2]
    first, second = toward_first + drawn["first"], toward_second + drawn["second"]
    return PositionBias(
        both_orders=leans.total() - leans[None],
        one_order=leans[None],
        drawn_order=drawn.total(),
        first_won=drawn["first"],
        second_won=drawn["second"],
        flips=toward_first + toward_second,
        toward_first=toward_first,
        toward_second=toward_second,
        favours=None if sign_test(first, second) >= ALPHA else "first" if first > second else "second",
    )


def measured(tasks: Iterable[PairInfo], column: int) -> tuple["array[float]", "array[float]", "array[float]"]:
    """A's lengths, B's lengths and B's scores, over the decided tasks where both sides answered."""
    lengths_a, lengths_b, scores = array("d"), array("d"), array("d")
    for task in tasks:
        if task.length_a is not None and task.length_b is not None and task.marks[column] in SCORES:
            lengths_a.append(task.length_a)
            lengths_b.append(task.length_b)
            scores.append(SCORES[task.marks[column]])
    return lengths_a, lengths_b, scores


def length_control(tasks: Iterable[PairInfo], column: int) -> LengthControl:
    lengths_a, lengths_b, scores = measured(tasks, column)
    if not (n := len(scores)):
        return LengthControl(n=0, declined="no decided task has the lengths of both answers")
    facts = LengthControl(n=n, mean_length_a=sum(lengths_a) / n, mean_length_b=sum(lengths_b) / n)
    if n < MIN_FOR_LENGTH:
        return facts.model_copy(update={"declined": f"it takes at least {MIN_FOR_LENGTH} decided tasks"})
    from ..stats.length import Declined, control_for_length  # Late, since it brings numpy.

    try:
        return facts.model_copy(update=control_for_length(lengths_a, lengths_b, scores)._asdict())
    except Declined as reason:
        return facts.model_copy(update={"declined": str(reason)})


def calibrate(tasks: Sequence[PairInfo], column: int, label_column: int) -> Calibration:
    joint: Counter[tuple[float, float]] = Counter()
    unlabelled: Counter[float] = Counter()
    for marks, count in Counter(task.marks for task in tasks).items():
        label, score = SCORES.get(marks[label_column]), SCORES.get(marks[column])
        if score is not None and label is not None:
            joint[label, score] += count
        elif score is not None:
            unlabelled[score] += count
    win_rate, interval = corrected_win_rate(joint, unlabelled) if joint.total() >= MIN_LABELS else (None, None)
    return Calibration(
        n=joint.total(),
        agreed=sum(joint[score, score] for score in SCORES.values()),
        agreement=agreement_rate(joint),
        kappa=cohen_kappa(joint),
        win_rate=win_rate,
        interval=interval,
    )
