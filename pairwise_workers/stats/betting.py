"""An interval for the win rate that stays valid however the run stopped.

It holds every rate m that the gambler of `sequential` could not get rich against. Staking a share s on B multiplies
her wealth by s/m on a win, (1-s)/(1-m) on a loss and the mean of the two on a tie. At m = 1/2 her wealth is exactly
the e-value, so the interval and the test cannot disagree. It depends on the counts alone, not on their order.
"""

from math import log

import numpy as np

from .sequential import PRIOR, log_beta
from .tally import ALPHA, Interval, Tally

_HALVINGS = 34  # To within 1e-10.
_AT_ONCE = 2**15  # Terms. A run of a million ties then needs no more than one array of that size.


def betting_interval(tally: Tally) -> Interval:
    wins, losses, ties = tally.wins, tally.losses, tally.ties
    # Averaging over s has a closed form once the ties are expanded: term j takes j of them as wins.
    starts = range(0, ties + 1, _AT_ONCE)
    weights = np.empty(ties + 1)
    weights[0] = log_beta(wins + PRIOR, losses + ties + PRIOR) - log_beta(PRIOR, PRIOR) - ties * log(2)
    for start in starts:
        j = np.arange(start, min(start + _AT_ONCE, ties))
        growth = np.log((ties - j) / (j + 1) * (wins + j + PRIOR) / (losses + ties - j - 1 + PRIOR))
        weights[start + 1 : start + 1 + len(j)] = weights[start] + np.cumsum(growth)

    def is_refuted(rate: float) -> bool:
        log_wealth = -np.inf
        for start in starts:
            j = np.arange(start, min(start + _AT_ONCE, ties + 1))
            terms = weights[start : start + _AT_ONCE] - (wins + j) * log(rate) - (losses + ties - j) * log(1 - rate)
            log_wealth = np.logaddexp(log_wealth, terms.max() + np.log(np.exp(terms - terms.max()).sum()))
        return bool(log_wealth > log(1 / ALPHA))

    def edge(inside: float, outside: float) -> float:
        for _ in range(_HALVINGS):
            if inside == outside:
                break
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if is_refuted(middle) else (middle, outside)
        return outside

    # Wealth is convex in m and at most 1 at the observed rate, so there is one edge on each side of it.
    observed = (wins + ties / 2) / tally.n
    return edge(observed, 0.0), edge(observed, 1.0)
