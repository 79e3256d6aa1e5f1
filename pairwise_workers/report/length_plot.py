"""The points of the plot of win rate against length difference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..results.biases import measured
from ..results.sample import Sample
from ..stats.fixed import win_rate_interval
from ..stats.tally import Interval, Tally

_MAX_GROUPS = 7
_MIN_GROUP = 10


class Group(NamedTuple):
    """Tasks with similar differences: B's characters less A's."""

    shortest: int
    median: int
    longest: int
    n: int
    win_rate: float
    interval: Interval


def length_groups(sample: Sample, column: int) -> list[Group]:
    """Groups of about equal size, in order. Empty if there would be fewer than two."""
    tasks = measured(sample, column).tasks
    wanted = min(_MAX_GROUPS, tasks.total() // _MIN_GROUP, int(tasks.total() ** 0.4))
    if wanted < 2:
        return []
    differences, scores, counts = np.array([(*row, tasks[row]) for row in sorted(tasks)], dtype=float).T
    places = np.searchsorted(_quantiles(differences, counts, np.arange(1, wanted) / wanted), differences)
    groups = []
    for place in np.unique(places):
        own = places == place
        tally = Tally(*(int(counts[own & (scores == score)].sum()) for score in (1, 0, 0.5)))
        shortest, median, longest = map(round, _quantiles(differences[own], counts[own], [0, 0.5, 1]).tolist())
        groups.append(Group(shortest, median, longest, tally.n, tally.win_rate or 0.0, win_rate_interval(tally)))
    return groups if len(groups) > 1 else []


def _quantiles(values: NDArray[np.float64], counts: NDArray[np.float64], shares: ArrayLike) -> NDArray[np.float64]:
    """What `np.quantile` would give if each of the sorted values stood there as often as its count."""
    ends = np.cumsum(counts)
    ranks = np.asarray(shares) * (ends[-1] - 1)
    below, above = (values[np.searchsorted(ends, rank, side="right")] for rank in (np.floor(ranks), np.ceil(ranks)))
    quantiles: NDArray[np.float64] = below + (above - below) * (ranks % 1)
    return quantiles
