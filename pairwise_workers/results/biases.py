"""Checks on a comparator: does it follow position or length, and does it agree with people?"""

from collections import Counter
from typing import NamedTuple

from ..model.outcome import Decider, Judging
from ..stats.agreement import agreement_rate, cohen_kappa, corrected_win_rate
from ..stats.fixed import sign_test
from ..stats.tally import ALPHA
from .sample import SCORES, Sample
from .verdict import Calibration, LengthControl, PositionBias

MIN_FOR_LENGTH = 20
MIN_LABELS = 20
"""Both methods lean on large-sample intervals, which cover too little below these."""
_MAX_DIFFERENCES = 20_000
_KEPT_BITS = 9
"""Past that many distinct differences in length and outcome, a difference keeps these leading bits: within 0.2%."""


class Lengths(NamedTuple):
    """Of the decided tasks where both sides answered."""

    tasks: Counter[tuple[int, float]]
    """By B's length less A's, and by B's score."""
    total_a: int
    total_b: int


def judge_picks(judging: Judging | None) -> tuple[str, ...]:
    """What a judge chose in each order that it saw. Empty if no judge decided."""
    return judging.picks if judging is not None and judging.by is Decider.JUDGE else ()


def lean(judging: Judging | None) -> int | None:
    """Above 0 if the two orders flipped toward the first position, below 0 toward the second, 0 if they agreed."""
    picks = judge_picks(judging)
    return picks.count("first") - picks.count("second") if len(picks) == 2 else None


def position_bias(judgings: Counter[Judging]) -> PositionBias | None:
    """Where the order was drawn at random, a fair judge picks each position equally often, whichever side is better."""
    leans: Counter[int | None] = Counter()
    drawn: Counter[str] = Counter()
    for judging, count in judgings.items():
        if len(picks := judge_picks(judging)) == 1 and judging.drawn:
            drawn[picks[0]] += count
        elif picks:
            leans[lean(judging)] += count
    if not leans and not drawn:
        return None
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


def lead_from_draw(judgings: Counter[Judging]) -> float:
    """B's wins less its losses, beyond what they would be had each side been drawn first equally often, per case.

    The draw is fair over all ids, but one suite's is the same in every run: ids 0 to 29 show A first 21 times.
    """
    shown: Counter[str | None] = Counter()
    lead: Counter[str | None] = Counter()
    for judging, count in judgings.items():
        if len(picks := judge_picks(judging)) == 1 and judging.drawn:
            shown[judging.first] += count
            if picks[0] != "tie":
                lead[judging.first] += count if (picks[0] == "first") == (judging.first == "b") else -count
    if not shown:
        return 0.0
    # With one order alone, nothing tells a better answer from a favoured place.
    even = (lead["a"] / shown["a"] + lead["b"] / shown["b"]) / 2 if shown["a"] and shown["b"] else 0
    return (lead.total() - even * shown.total()) / judgings.total()


def measured(sample: Sample, column: int) -> Lengths:
    tasks: Counter[tuple[int, float]] = Counter()
    total_a, total_b, is_rounding = 0, 0, False
    for _, marks, _, length_a, length_b, _, _ in sample.values:
        if length_a is None or length_b is None or (score := SCORES.get(marks[column])) is None:
            continue
        total_a += length_a
        total_b += length_b
        tasks[_rounded(length_b - length_a) if is_rounding else length_b - length_a, score] += 1
        if not is_rounding and len(tasks) > _MAX_DIFFERENCES:
            exact, tasks, is_rounding = tasks, Counter(), True
            for (difference, score), count in exact.items():
                tasks[_rounded(difference), score] += count
    return Lengths(tasks, total_a, total_b)


def _rounded(difference: int) -> int:
    step = 1 << max(0, int(difference).bit_length() - _KEPT_BITS)
    return round(difference / step) * step


def length_control(sample: Sample, column: int) -> LengthControl:
    tasks, total_a, total_b = measured(sample, column)
    if not (n := tasks.total()):
        return LengthControl(n=0, declined="no decided task has the lengths of both answers")
    facts = LengthControl(n=n, mean_length_a=total_a / n, mean_length_b=total_b / n)
    if n < MIN_FOR_LENGTH:
        return facts.model_copy(update={"declined": f"it takes at least {MIN_FOR_LENGTH} decided tasks"})
    from ..stats.length import Declined, control_for_length  # Late, since it brings numpy.

    try:
        return facts.model_copy(update=control_for_length(tasks, total_a / n)._asdict())
    except Declined as reason:
        return facts.model_copy(update={"declined": str(reason)})


def calibrate(sample: Sample, column: int, label_column: int) -> Calibration:
    joint: Counter[tuple[float, float]] = Counter()
    unlabelled: Counter[float] = Counter()
    both = Counter((task.marks[label_column], task.marks[column]) for task in sample.tasks())
    for (label_mark, mark), count in both.items():
        label, score = SCORES.get(label_mark), SCORES.get(mark)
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
