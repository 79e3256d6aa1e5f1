from collections import Counter

import numpy as np
import pytest
from scipy.special import expit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from pairwise_workers.stats.length import Declined, control_for_length


def controlled(lengths_a, lengths_b, scores):
    return control_for_length(Counter(zip(lengths_b - np.array(lengths_a), scores, strict=True)), np.mean(lengths_a))


def wordy_b(seed, size, theta=0.0):
    """B is usually longer, the judge likes that, and a fifth of the tasks are ties where the odds allow."""
    rng = np.random.default_rng(seed)
    difference = np.rint(rng.normal(200, 300, size))
    x = np.tanh(difference / difference.std(ddof=1))
    chance, draw = expit(theta + 1.5 * x), rng.random(size)
    scores = np.where(draw < chance - 0.1, 1, np.where(draw < chance + 0.1, 0.5, 0))
    return np.full(size, 2000), 2000 + difference, scores, x


def test_the_fit_is_that_of_statsmodels():
    *data, x = wordy_b(0, 300, theta=0.3)
    theta, phi = GLM(data[2], np.column_stack([np.ones(300), x]), family=Binomial()).fit().params
    fit = controlled(*data)
    assert (fit.win_rate, fit.slope) == pytest.approx((expit(theta), phi), abs=1e-4)


def test_a_lead_that_comes_from_length_alone_disappears():
    *data, _ = wordy_b(1, 20_000)
    low, high = controlled(*data).interval
    assert data[2].mean() > 0.62
    assert 0.48 < low < 0.5 < high < 0.52


def test_the_interval_covers_the_true_rate():
    intervals = [controlled(*wordy_b(seed, 80)[:3]).interval for seed in range(60)]
    assert sum(low < 0.5 < high for low, high in intervals) >= 53


@pytest.mark.parametrize(
    ("differences", "scores", "reason"),
    [
        ([0, 1, -1, 0], [1, 0, 1, 0], "hardly varies"),
        ([50, 200, 300, 90], [1, 0, 1, 0], "B's answer is nearly always the longer"),
        ([-50, -200, -300, -90], [1, 0, 1, 0], "A's answer is nearly always the longer"),
        ([-50, 200, -300, 90], [1, 1, 1, 0.5], "A hardly ever wins"),
        ([-50, 200, 0, 90], [0, 1, 0.5, 1], "length alone predicts"),
    ],
)
def test_it_declines_where_length_cannot_be_told_from_quality(differences, scores, reason):
    with pytest.raises(Declined, match=reason):
        controlled([1000] * 40, 1000 + np.array(differences * 10), scores * 10)
