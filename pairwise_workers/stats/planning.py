"""How many more tasks would settle an inconclusive run."""

from math import ceil, log, log10, sqrt

from .decision import Method
from .sequential import PRIOR
from .tally import ALPHA, Tally, Z

_Z_POWER = 0.8416212335729143  # The normal quantile of 80%.


def more_tasks(tally: Tally, method: Method) -> int | None:
    """Tasks to add for an 80% chance of a decision, if the rates seen so far are the true ones.

    None where neither side leads once the unknown tasks count against it: no number would be enough.
    """
    worst = tally.against_leader()
    if worst.wins == worst.losses:
        return None
    lead, decisive = abs(worst.wins - worst.losses) / worst.n, (worst.wins + worst.losses) / worst.n

    def size(threshold: float) -> float:
        # The normal approximation to the sign test; the last term is its continuity correction.
        return ((threshold * sqrt(decisive) + _Z_POWER * sqrt(decisive - lead**2)) / lead) ** 2 + 2 / lead

    needed = size(Z)
    if method is Method.SEQUENTIAL:
        for _ in range(8):  # The threshold moves slowly with the size, so this converges at once.
            needed = size(_sequential_threshold(needed * decisive))
    return _round_up(max(1.0, needed - worst.n))


def _sequential_threshold(decisive_tasks: float) -> float:
    """The z-score at which the e-value reaches 1/ALPHA."""
    ratio = decisive_tasks / (2 * PRIOR)
    return sqrt((1 + 1 / ratio) * (2 * log(1 / ALPHA) + log(1 + ratio)))


def _round_up(count: float) -> int:
    """To two digits, since the estimate is no better than that."""
    step: int = 10 ** max(0, int(log10(count)) - 1)
    return ceil(count / step) * step
