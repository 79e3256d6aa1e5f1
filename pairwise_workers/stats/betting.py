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


def betting_interval(tally: Tally) -> Interval:
    wins, losses, ties = tally.wins, tally.losses, tally.ties
    # Averaging over s has a closed form once the ties are expanded: term j takes j of them as wins.
    j = np.arange(ties + 1)
    growth = np.log((ties - j[:-1]) / (j[:-1] + 1) * (wins + j[:-1] + PRIOR) / (losses + ties - j[:-1] - 1 + PRIOR))
    first = log_beta(wins + PRIOR, losses + ties + PRIOR) - log_beta(PRIOR, PRIOR) - ties * log(2)
    weights = first + np.concatenate(([0.0], np.cumsum(growth)))

    def is_refuted(rate: float) -> bool:
        terms = weights - (wins + j) * log(rate) - (losses + ties - j) * log(1 - rate)
        return bool(terms.max() + np.log(np.exp(terms - terms.max()).sum()) > log(1 / ALPHA))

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
