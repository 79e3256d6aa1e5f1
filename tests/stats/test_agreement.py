from collections import Counter

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from benchmarks.stopping import coverage
from pairwise_workers.stats.agreement import agreement_rate, cohen_kappa, corrected_win_rate

JOINT = {(1, 1): 30, (1, 0.5): 4, (1, 0): 2, (0.5, 1): 6, (0.5, 0.5): 5, (0, 1): 9, (0, 0.5): 3, (0, 0): 21}


def test_kappa_is_that_of_statsmodels():
    table = [[JOINT.get((label, score), 0) for score in (0, 0.5, 1)] for label in (0, 0.5, 1)]
    assert cohen_kappa(JOINT) == pytest.approx(cohens_kappa(table).kappa)


def test_what_is_undefined_is_none():
    assert cohen_kappa({(1, 1): 9}) is cohen_kappa({}) is agreement_rate({}) is None


def test_the_correction_is_ppi_with_four_made_up_tasks():
    rows = [*Counter(JOINT).elements(), (0, 0), (0, 1), (1, 0), (1, 1)]
    (y, f), g = np.array(rows).T, np.repeat([1, 0.5, 0], [500, 150, 250])
    trust = np.cov(y, f, bias=True)[0, 1] / (f.var() + 84 / 900 * g.var())
    centre = y.mean() + trust * (g.mean() - f.mean())
    half = 1.96 * np.sqrt((y - trust * f).var() / 80 + trust**2 * g.var() / 900)
    estimate, interval = corrected_win_rate(JOINT, {1: 500, 0.5: 150, 0: 250})
    assert (estimate, *interval) == pytest.approx((centre, centre - half, centre + half), abs=1e-5)
    assert estimate == pytest.approx(0.5195735, abs=0.005)  # From ppi-python 0.2.3, which adds no tasks.


@pytest.mark.parametrize("labels", [20, 50, 100])
def test_the_corrected_interval_holds_a_rate_near_ninety_per_cent(labels):
    assert coverage(0.9, 0.0, 0.6, 1.0, labels, 1000, 1000) >= 0.94


def test_labels_remove_a_judges_bias_and_beat_the_labels_alone():
    rng, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(400):
        people = rng.choice([0, 0.5, 1], 1000, p=[0.45, 0.1, 0.45])
        judge = np.where(rng.random(1000) < 0.2, 1, people)  # It reports 60% where people would say 50%.
        joint = Counter(zip(people[:100].tolist(), judge[:100].tolist(), strict=True))
        _, (low, high) = corrected_win_rate(joint, Counter(judge[100:].tolist()))
        covered += low < 0.5 < high
        widths.append((high - low) / (2 * 1.96 * people[:100].std() / 10))
    assert covered >= 0.92 * 400
    assert np.mean(widths) < 0.75


def test_with_every_task_labelled_or_a_constant_judge_the_labels_stand_alone():
    assert corrected_win_rate(JOINT, {})[0] == pytest.approx(41.5 / 80)
    assert corrected_win_rate({(1, 1): 15, (0, 1): 5}, {1: 400})[0] == pytest.approx(0.75, abs=0.03)


def test_unanimous_labels_do_not_claim_certainty():
    assert corrected_win_rate({(1, 1): 20}, {1: 400})[1][0] < 0.91
