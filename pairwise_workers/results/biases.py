"""Checks on a comparator: does it follow position or length?"""

from collections import Counter
from typing import NamedTuple

from ..model.outcome import Decider, Judging
from ..stats.fixed import sign_test
from ..stats.tally import ALPHA
from .sample import SCORES, Sample
from .table import Table
from .verdict import LengthControl, PositionBias

MIN_FOR_LENGTH = 20
"""The method leans on a large-sample interval, which covers too little below this."""
_MAX_DIFFERENCES = 20_000
_KEPT_BITS = 9
"""Past that many distinct differences in length and outcome, a difference keeps these leading bits: within 0.2%."""
_LIKE = 0.8
_FEW_ALIKE, _SELDOM_LONGER = 0.25, 0.2
"""Shares of the tasks. Below either, the win rate at equal length is an extrapolation. Below both, it is declined."""
_NEARLY_ALWAYS = 0.9
"""A sound judge falls back on position where two answers are equally good, so even a majority of flips is no proof."""
_AGAINST_REFERENCE = ("exact-match", "contains")
"""Of any other comparator's scores it is not known whether False is the bad one."""


class Lengths(NamedTuple):
    """Of the decided tasks where both sides answered."""

    tasks: Counter[tuple[int, float]]
    """By B's length less A's, and by B's score."""
    total_a: int
    total_b: int
    alike: Counter[float]
    """Those of like length, by B's score."""


def judge_picks(judging: Judging | None) -> tuple[str, ...]:
    """What a judge chose in each order that it saw. Empty if no judge decided."""
    return judging.picks if judging is not None and judging.by is Decider.JUDGE else ()


def lean(judging: Judging | None) -> int | None:
    """Above 0 if the two orders flipped toward the first position, below 0 toward the second, 0 if they agreed."""
    picks = judge_picks(judging)
    return picks.count("first") - picks.count("second") if len(picks) == 2 else None


def judgings_of(table: Table, key: str, stopped_at: int | None) -> Counter[Judging]:
    """Cases that came in after an early stop are left out, or they could undo what the run stopped for."""
    if stopped_at is None:
        return table.counts[key].judgings
    column, known = table.keys.index(key), table.judgings
    numbers = Counter(numbers[column] for _, _, position, *_, numbers in table.pair_values if position < stopped_at)
    return Counter({known[number]: count for number, count in numbers.items() if number is not None})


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


def went_by_position(bias: PositionBias | None, decided: int) -> int:
    """In how many cases, if that is nearly all, and otherwise 0. Such a judge says the same of any answers."""
    if bias is None or bias.favours is None:
        return 0
    followed = bias.toward_first + bias.first_won if bias.favours == "first" else bias.toward_second + bias.second_won
    is_blind = followed >= _NEARLY_ALWAYS * (bias.both_orders + bias.drawn_order) and followed > decided / 2
    return followed if is_blind else 0


def never_matched(table: Table, key: str) -> bool:
    """Whether a comparator that checks against the reference found both sides wrong on every task."""
    counts = table.counts[key]
    return key in _AGAINST_REFERENCE and counts.both_wrong >= counts.winners.total() > 0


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
    alike: Counter[float] = Counter()
    total_a, total_b, is_rounding = 0, 0, False
    for _, marks, _, length_a, length_b, _, _ in sample.values:
        if length_a is None or length_b is None or (score := SCORES.get(marks[column])) is None:
            continue
        total_a += length_a
        total_b += length_b
        if length_a >= _LIKE * length_b and length_b >= _LIKE * length_a:
            alike[score] += 1
        tasks[_rounded(length_b - length_a) if is_rounding else length_b - length_a, score] += 1
        if not is_rounding and len(tasks) > _MAX_DIFFERENCES:
            exact, tasks, is_rounding = tasks, Counter(), True
            for (difference, score), count in exact.items():
                tasks[_rounded(difference), score] += count
    return Lengths(tasks, total_a, total_b, alike)


def _rounded(difference: int) -> int:
    step = 1 << max(0, int(difference).bit_length() - _KEPT_BITS)
    return round(difference / step) * step


def length_control(sample: Sample, column: int) -> LengthControl:
    tasks, total_a, total_b, alike = measured(sample, column)
    if not (n := tasks.total()):
        return LengthControl(n=0, declined="no decided task has the lengths of both answers")
    facts = LengthControl(
        n=n,
        mean_length_a=total_a / n,
        mean_length_b=total_b / n,
        like_length=alike.total(),
        like_length_win_rate=(alike[1] + alike[0.5] / 2) / alike.total() if alike else None,
    )
    if n < MIN_FOR_LENGTH:
        return facts.model_copy(update={"declined": f"it takes at least {MIN_FOR_LENGTH} decided tasks"})
    from ..stats.length import Declined, control_for_length  # Late, since it brings numpy.

    try:
        fit = control_for_length(tasks, total_a / n)
    except Declined as reason:
        return facts.model_copy(update={"declined": str(reason)})
    rarer = min(sum(count for (difference, _), count in tasks.items() if difference * sign >= 0) for sign in (1, -1))
    doubts = alike.total() < _FEW_ALIKE * n, rarer < _SELDOM_LONGER * n
    if all(doubts):
        return facts.model_copy(update={"declined": "it would be a long extrapolation", "extrapolated": True})
    return facts.model_copy(update={**fit._asdict(), "extrapolated": any(doubts)})
