"""Bradley-Terry strengths: i beats j with chance s[i] / (s[i] + s[j]). A tie is half a win for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from .tally import ALPHA, Interval

Floats = NDArray[np.float64]

_CELLS_AT_ONCE = 2**18
_MOST_STEPS, _TOLERANCE = 500, 1e-9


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
    estimate = _maximise((wins + met if smoothed else wins)[None], np.zeros(players))[0]

    rows = np.unique(tasks, return_inverse=True)[1]
    by_task = sparse.csr_array((points, (np.tile(rows, 2), places)), shape=(rows.max() + 1, players**2))
    if not _is_bounded(np.bincount(places, points == 1, players**2).reshape(players, players)):
        # Resampling cannot show an outcome that never happened, and would give an interval of no width.
        by_task = sparse.vstack((by_task, sparse.eye_array(players**2, format="csr")[np.flatnonzero(met)]))
    rng, size, at_once = np.random.default_rng(0), by_task.shape[0], max(1, _CELLS_AT_ONCE // players**2)
    by_place = by_task.T.tocsr()

    def resampled() -> Floats:
        drawn: Floats = (by_place @ np.bincount(rng.integers(size, size=size), minlength=size)).reshape(
            players, players
        )
        return drawn if _is_bounded(drawn) else drawn + met

    counts = (min(at_once, resamples - done) for done in range(0, resamples, at_once))
    draws = np.concatenate([_maximise(np.array([resampled() for _ in range(count)]), estimate) for count in counts])
    low, high = np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    ends = zip(np.minimum(low, estimate).tolist(), np.maximum(high, estimate).tolist(), strict=True)
    return Fit(estimate.tolist(), list(ends), smoothed)


def _is_bounded(wins: NDArray[np.number]) -> bool:
    """The likelihood has a maximum only if a chain of wins leads from every player to every other."""
    reach = (wins > 0) + np.eye(len(wins))
    for _ in range(len(wins).bit_length()):
        reach = np.sign(reach @ reach)
    return bool(reach.all())


def _maximise(wins: NDArray[np.number], start: Floats) -> Floats:
    """`wins[n, i, j]` is i's points against j in the nth table. Returns the log strengths for each table.

    Newton's method on all the tables at once, which is many times quicker than an optimiser's call for each. No step
    is longer than 1, so none overshoots. The term in sum(theta) fixes the scale, which the games leave free.
    """
    shares = wins / wins.sum(axis=(1, 2), keepdims=True)
    theta, diagonal = np.tile(start, (len(wins), 1)), np.eye(len(start))
    for _ in range(_MOST_STEPS):
        chances = special.expit(theta[:, :, None] - theta[:, None, :])
        upsets = shares * chances.swapaxes(1, 2)
        slope = theta.sum(axis=1, keepdims=True) + upsets.sum(axis=1) - upsets.sum(axis=2)
        weights = (shares + shares.swapaxes(1, 2)) * chances * chances.swapaxes(1, 2)
        step = np.linalg.solve(1 + diagonal * weights.sum(axis=2, keepdims=True) - weights, slope[:, :, None])[:, :, 0]
        length = np.ptp(step, axis=1, keepdims=True)
        theta -= step / np.maximum(1, length)
        if length.max() < _TOLERANCE:
            break
    centred: Floats = theta - theta.mean(axis=1, keepdims=True)
    return centred
