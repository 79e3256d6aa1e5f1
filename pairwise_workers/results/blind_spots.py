"""Signs that a comparator could not have told a worse B from A. The gate and the cautions both look for them."""

from typing import TYPE_CHECKING

from .verdict import Verdict
from .wording import count

if TYPE_CHECKING:
    from .result import PairwiseResult

_NEARLY_ALWAYS = 0.9
"""A sound judge falls back on position where two answers are equally good, so even a majority of flips is no proof."""
_AGAINST_REFERENCE = ("exact-match", "contains")
"""Of any other comparator's scores it is not known whether False is the bad one."""


def always_a_first(verdict: Verdict) -> bool:
    """A few cases in other orders, as when an old run was resumed, do not make up for the rest."""
    bias = verdict.position
    return bias is not None and bias.one_order > bias.both_orders + bias.drawn_order


def follows_position(verdict: Verdict) -> str | None:
    """Such a judge gives ties, or an even split, whatever the answers are."""
    if (bias := verdict.position) is None or bias.favours is None:
        return None
    judged = bias.both_orders + bias.drawn_order
    followed = bias.toward_first + bias.first_won if bias.favours == "first" else bias.toward_second + bias.second_won
    if followed < _NEARLY_ALWAYS * judged or followed <= verdict.n / 2:
        return None
    return (
        f"The judge went by position in {followed:,} of {count(judged, 'case')}, so it could not have shown that B "
        "is worse. Try another judge or criterion."
    )


def both_always_wrong(result: "PairwiseResult", key: str) -> str | None:
    if key not in _AGAINST_REFERENCE or not result.verdicts[key].n:
        return None
    if any(case.detail != {"a": False, "b": False} for case in result.cases if case.key == key):
        return None
    return "Neither side matched the reference on any task, so the ties say nothing. Check the references' form."
