"""The test that may be looked at after every pair. Workers import it, so it needs only the standard library.

The e-value is the wealth of a gambler who starts with 1 and bets that wins and losses are not equally likely. If
they are, the chance that it *ever* reaches 1/alpha is at most alpha (Ville's inequality).
"""

from math import exp, lgamma, log

from .tally import ALPHA, Tally

PRIOR = 10
"""The bets are spread as Beta(PRIOR, PRIOR), which favours the modest leads that real changes have."""


def log_beta(x: float, y: float) -> float:
    return lgamma(x) + lgamma(y) - lgamma(x + y)


def log_e_value(wins: int, losses: int) -> float:
    return (wins + losses) * log(2) + log_beta(wins + PRIOR, losses + PRIOR) - log_beta(PRIOR, PRIOR)


def anytime_p_value(wins: int, losses: int) -> float:
    """Valid whenever, and for whatever reason, the run stopped."""
    return exp(-max(0.0, log_e_value(wins, losses)))


def is_certain(wins: int, losses: int, failed: int, keys: int, missing: int = 0) -> bool:
    """Whether one of a run's `keys` comparators has its answer, even if every failed case went against the leader.

    Tasks that B lacks count against B alone, so they never delay a stop in A's favour.
    """
    worst = Tally(wins, losses, unknown=failed + (missing if wins > losses else 0)).against_leader()
    return log_e_value(worst.wins, worst.losses) > log(keys / ALPHA)
