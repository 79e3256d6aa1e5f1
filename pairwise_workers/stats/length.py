"""The win rate that B would have if both answers were equally long: the minimal form of AlpacaEval's control.

The model is logit p = theta + phi * tanh(difference / sd(difference)), with ties as halves. It assumes that length
sways the judge and says nothing else about quality, so where longer answers really are better it over-corrects.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .tally import ALPHA, Interval

Floats = NDArray[np.float64]

_RESAMPLES = 1000
_GRID = 50  # The bootstrap pools tasks whose tanh agrees to 1/_GRID, so its cost does not grow with the run.
_RIDGE = 1e-4  # Keeps the fit finite in the odd resample where length explains everything.
_FEW = 3


class LengthFit(NamedTuple):
    win_rate: float
    interval: Interval
    slope: float
    """Phi. Above 0, the longer answer tends to win."""


class Declined(Exception):
    """The data cannot tell length from quality. The message says why."""


def control_for_length(tasks: Mapping[tuple[int, float], int], mean_length_a: float) -> LengthFit:
    """`tasks` counts them by B's length less A's, and by score: 1 for B's win, 0.5 for a tie and 0 for A's win."""
    rows = sorted(tasks)
    difference, score = np.array(rows, dtype=float).T
    counts = np.array([tasks[row] for row in rows])
    n = int(counts.sum())
    squares = float(counts @ (difference - counts @ difference / n) ** 2)
    if (squares / n) ** 0.5 < max(1.0, mean_length_a / 100):
        raise Declined("the difference in length hardly varies")
    _check(difference, score, counts)
    x = np.tanh(difference / (squares / (n - 1)) ** 0.5)
    theta, phi = _fit(x, score, counts[None, :].astype(float), (0.0, 0.0))

    cell = np.rint((x + 1) * _GRID).astype(np.intp) * 3 + np.rint(score * 2).astype(np.intp)
    sizes = np.bincount(cell, counts)
    used = np.flatnonzero(sizes)
    resamples = np.random.default_rng(0).multinomial(n, sizes[used] / n, _RESAMPLES)
    centres = np.bincount(cell, x * counts)[used] / sizes[used]
    thetas, _ = _fit(centres, used % 3 / 2, resamples.astype(float), (theta[0], phi[0]))
    low, high = np.quantile(_sigmoid(thetas), [ALPHA / 2, 1 - ALPHA / 2])
    return LengthFit(float(_sigmoid(theta)[0]), (float(low), float(high)), float(phi[0]))


def _check(difference: Floats, score: Floats, counts: NDArray[np.int64]) -> None:
    for side, others in (("B", difference <= 0), ("A", difference >= 0)):
        if counts[others].sum() < max(_FEW, counts.sum() / 20):
            raise Declined(f"{side}'s answer is nearly always the longer")
    for side, won in (("B", score == 1), ("A", score == 0)):
        if counts[won].sum() < _FEW:
            raise Declined(f"{side} hardly ever wins")
    not_lost, not_won = difference[score > 0], difference[score < 1]
    if not_lost.min() >= not_won.max() or not_lost.max() <= not_won.min():
        raise Declined("length alone predicts every outcome")


def _fit(x: Floats, score: Floats, weights: Floats, start: tuple[float, float]) -> tuple[Floats, Floats]:
    """Newton's method on every row of weights at once, which a general optimiser would take one by one."""
    theta, phi = (np.full(len(weights), value) for value in start)
    for _ in range(60):
        fitted = _sigmoid(theta[:, None] + phi[:, None] * x)
        residual, spread = weights * (score - fitted), weights * fitted * (1 - fitted)
        g0, g1 = residual.sum(axis=1) - _RIDGE * theta, residual @ x - _RIDGE * phi
        h00, h01, h11 = spread.sum(axis=1) + _RIDGE, spread @ x, spread @ x**2 + _RIDGE
        step = np.array([h11 * g0 - h01 * g1, h00 * g1 - h01 * g0]) / (h00 * h11 - h01**2)
        # Far from the optimum a full step overshoots.
        step /= np.maximum(1.0, np.abs(step).max(axis=0) / np.maximum(1.0, np.abs(phi) / 2))
        theta, phi = theta + step[0], phi + step[1]
        if np.abs(step).max() < 1e-7:
            break
    return theta, phi


def _sigmoid(logit: Floats) -> Floats:
    chance: Floats = (1 + np.tanh(logit / 2)) / 2
    return chance
