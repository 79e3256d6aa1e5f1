"""The test and the interval for a run whose size was fixed beforehand."""

from math import comb, sqrt

from .tally import ALPHA, Interval, Tally, Z

_SUM_DIRECTLY = 1000  # Up to here the exact sum is quicker than importing scipy.


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value of "wins and losses are equally likely"."""
    count, fewer = wins + losses, min(wins, losses)
    if count <= _SUM_DIRECTLY:
        return min(1.0, 2 * sum(comb(count, k) for k in range(fewer + 1)) / (1 << count))
    from scipy.special import betainc

    return min(1.0, 2 * float(betainc(count - fewer, fewer + 1, 0.5)))


def win_rate_interval(tally: Tally) -> Interval:
    """Bonett and Price's interval, widened to 1/2 where it alone would claim a difference."""
    size = tally.n + 2
    won, lost = (tally.wins + 1) / size, (tally.losses + 1) / size
    centre = (1 + won - lost) / 2
    half = Z / 2 * sqrt((won + lost - (won - lost) ** 2) / size)
    low, high = max(0.0, centre - half), min(1.0, centre + half)
    if not low <= 0.5 <= high and sign_test(tally.wins, tally.losses) >= ALPHA:
        return min(low, 0.5), max(high, 0.5)
    return low, high
