"""The finding on a judge, against another library and by simulation."""

from collections import Counter

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa, fleiss_kappa

from benchmarks.trust import LOPSIDED, Scenario, coverage, crowd, shares
from pairwise_workers.stats.trust import SHARE, assess, consensus
from tests.results.building import needs_data
from tests.support.samples import SHARED_DATA


def test_the_judges_kappa_is_cohens_with_linear_weights():
    table = np.array([[300, 40, 60], [30, 90, 20], [50, 70, 340]])
    found = assess({(judge / 2, (label / 2,)): int(n) for (judge, label), n in np.ndenumerate(table)}).judge
    theirs = cohens_kappa(table, wt="linear")
    assert found.value == pytest.approx(theirs.kappa)
    assert found.interval == pytest.approx((theirs.kappa_low, theirs.kappa_upp), abs=0.005)


def test_without_ties_peoples_kappa_is_fleisss():
    tasks = Scenario(3, 0.7, 0.7, (0.3, 0, 0.7)).draw(200, np.random.default_rng(0))
    table = [[labels.count(0), labels.count(1)] for _, labels in tasks.elements()]
    assert assess(tasks).people.value == pytest.approx(fleiss_kappa(table))


@pytest.mark.parametrize(("labels", "middle"), [((0, 1), 0.5), ((0.5, 1), 1), ((0, 0, 1), 0), ((0, 0.5, 1), 0.5)])
def test_the_consensus_is_the_middle_label(labels, middle):
    assert consensus(labels) == middle


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "yes", "no"),
    [
        (Scenario(2, 0.85, 0.85), (0.55, 1), (0, 0.01)),
        (Scenario(2, 0.85, 0.85 * SHARE), (0, 0.06), (0, 0.06)),
        (Scenario(2, 0.85, 0, LOPSIDED, (0, 0, 1)), (0, 0), (0.7, 1)),
        (Scenario(2, 0.85, 0.75, guess=(0, 0, 1)), (0, 0.05), (0.2, 1)),
        (Scenario(1, 1, 0.2), (0, 0), (0.98, 1)),
    ],
)
def test_a_yes_and_a_no_are_seldom_wrong(scenario, yes, no):
    said_yes, said_no, _ = shares(scenario, 100, 200)
    assert yes[0] <= said_yes <= yes[1] and no[0] <= said_no <= no[1]


@pytest.mark.slow
def test_the_corrected_interval_holds_where_only_some_tasks_have_two_labels():
    assert coverage(Scenario(2, 0.85, 0.75, guess=(0, 0, 1)), 50, 600) > 0.93


@needs_data
def test_llmfaos_crowd_agrees_too_little_for_any_judge():
    found = assess(Counter(crowd(SHARED_DATA / "bradley_terry/llmfao.csv")))
    assert found.finding == "people_disagree" and found.people.value == pytest.approx(0.28, abs=0.01)
