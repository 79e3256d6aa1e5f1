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


class Bets:
    """The gambler's wealth after these tasks, against any rate."""

    def __init__(self, tally: Tally) -> None:
        wins, losses, ties = tally.wins, tally.losses, tally.ties
        self._tally = tally
        # Averaging over s has a closed form once the ties are expanded: term j takes j of them as wins.
        self._weights = weights = np.empty(ties + 1)
        weights[0] = log_beta(wins + PRIOR, losses + ties + PRIOR) - log_beta(PRIOR, PRIOR) - ties * log(2)
        for start in range(0, ties, _AT_ONCE):
            j = np.arange(start, min(start + _AT_ONCE, ties))
            growth = np.log((ties - j) / (j + 1) * (wins + j + PRIOR) / (losses + ties - j - 1 + PRIOR))
            weights[start + 1 : start + 1 + len(j)] = weights[start] + np.cumsum(growth)

    def refute(self, rate: float, alpha: float = ALPHA) -> bool:
        wins, losses, ties, _ = self._tally
        log_wealth = -np.inf
        for start in range(0, ties + 1, _AT_ONCE):
            j = np.arange(start, min(start + _AT_ONCE, ties + 1))
            weights = self._weights[start : start + _AT_ONCE]
            terms = weights - (wins + j) * log(rate) - (losses + ties - j) * log(1 - rate)
            log_wealth = np.logaddexp(log_wealth, terms.max() + np.log(np.exp(terms - terms.max()).sum()))
        return bool(log_wealth > log(1 / alpha))


def betting_interval(tally: Tally) -> Interval:
    bets = Bets(tally)

    def edge(inside: float, outside: float) -> float:
        for _ in range(_HALVINGS):
            if inside == outside:
                break
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if bets.refute(middle) else (middle, outside)
        return outside

    # Wealth is convex in m and at most 1 at the observed rate, so there is one edge on each side of it.
    observed = (tally.wins + tally.ties / 2) / tally.n
    return edge(observed, 0.0), edge(observed, 1.0)
