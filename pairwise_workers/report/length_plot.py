"""The points of the plot of win rate against length difference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..results.biases import measured
from ..results.rows import PairInfo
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


def length_groups(tasks: Sequence[PairInfo], column: int) -> list[Group]:
    """Groups of about equal size, in order. Empty if there would be fewer than two."""
    lengths_a, lengths_b, scores = map(np.asarray, measured(tasks, column))
    differences, wanted = lengths_b - lengths_a, min(_MAX_GROUPS, len(scores) // _MIN_GROUP, int(len(scores) ** 0.4))
    if wanted < 2:
        return []
    edges = np.quantile(differences, np.arange(1, wanted) / wanted)
    places = np.searchsorted(edges, differences)
    groups = []
    for place in np.unique(places):
        values, own = differences[places == place], scores[places == place]
        tally = Tally(*(int((own == score).sum()) for score in (1, 0, 0.5)))
        shortest, median, longest = map(round, np.quantile(values, [0, 0.5, 1]).tolist())
        groups.append(Group(shortest, median, longest, tally.n, float(own.mean()), win_rate_interval(tally)))
    return groups if len(groups) > 1 else []
