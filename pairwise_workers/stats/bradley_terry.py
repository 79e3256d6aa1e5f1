"""Bradley-Terry strengths: i beats j with chance s[i] / (s[i] + s[j]). A tie is half a win for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special
from scipy.sparse.csgraph import connected_components

from .tally import ALPHA, Interval

Floats = NDArray[np.float64]


class Game(NamedTuple):
    """Tasks and players are numbered from 0."""

    task: int
    first: int
    second: int
    score: float
    """The second player's: 1, 0.5 or 0."""


class Fit(NamedTuple):
    log_strengths: list[float]
    """Their mean is 0."""
    intervals: list[Interval]
    smoothed: bool
    """Some group never lost to the rest, so its strength had no limit. Each pairing got a win and a loss more."""


class NeverMet(Exception):
    """No chain of games joins these groups of players, so they have no common scale."""

    def __init__(self, groups: list[list[int]]) -> None:
        self.groups = groups


def fit_strengths(games: Sequence[Game], players: int, resamples: int = 1000) -> Fit:
    """The interval resamples whole tasks, since the games of one task share its answers."""
    table = np.array(games, dtype=float).reshape(-1, 4)
    (tasks, first, second), scores = table[:, :3].T.astype(np.intp), table[:, 3]
    places = np.concatenate((second * players + first, first * players + second))
    points = np.concatenate((scores, 1 - scores))
    wins = np.bincount(places, points, players**2).reshape(players, players)
    met = (wins + wins.T > 0).astype(float)
    count, groups = connected_components(met, directed=False)
    if count > 1:
        raise NeverMet([np.flatnonzero(groups == group).tolist() for group in range(count)])

    smoothed = not _is_bounded(wins)
    estimate = _maximise(wins + met if smoothed else wins, np.zeros(players), 1e-11)

    rows = np.unique(tasks, return_inverse=True)[1]
    by_task = sparse.csr_array((points, (np.tile(rows, 2), places)), shape=(rows.max() + 1, players**2))
    if not _is_bounded(np.bincount(places, points == 1, players**2).reshape(players, players)):
        # Resampling cannot show an outcome that never happened, and would give an interval of no width.
        by_task = sparse.vstack((by_task, sparse.eye_array(players**2, format="csr")[np.flatnonzero(met)]))
    rng, size, draws = np.random.default_rng(0), by_task.shape[0], []
    for _ in range(resamples):
        drawn = (np.bincount(rng.integers(size, size=size), minlength=size) @ by_task).reshape(players, players)
        draws.append(_maximise(drawn if _is_bounded(drawn) else drawn + met, estimate, 1e-7))
    low, high = np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    ends = zip(np.minimum(low, estimate).tolist(), np.maximum(high, estimate).tolist(), strict=True)
    return Fit(estimate.tolist(), list(ends), smoothed)


def _is_bounded(wins: NDArray[np.number]) -> bool:
    """The likelihood has a maximum only if a chain of wins leads from every player to every other."""
    return bool(wins[~np.eye(len(wins), dtype=bool)].all() or connected_components(wins, connection="strong")[0] == 1)


def _maximise(wins: NDArray[np.number], start: Floats, tolerance: float) -> Floats:
    """`wins[i, j]` is i's points against j. The term in sum(theta) fixes the scale, which the games leave free."""
    shares = wins / wins.sum()

    def loss(theta: Floats) -> tuple[float, Floats]:
        gaps = theta[:, None] - theta
        upsets = shares * special.expit(-gaps)
        value = theta.sum() ** 2 / 2 - (shares * special.log_expit(gaps)).sum()
        return value, theta.sum() + upsets.sum(axis=0) - upsets.sum(axis=1)

    def curvature(theta: Floats) -> Floats:
        chances = special.expit(theta[:, None] - theta)
        weights = (shares + shares.T) * chances * chances.T
        matrix: Floats = 1 + np.diag(weights.sum(axis=1)) - weights
        return matrix

    best = optimize.minimize(loss, start, jac=True, hess=curvature, method="trust-exact", tol=tolerance).x
    centred: Floats = best - best.mean()
    return centred
