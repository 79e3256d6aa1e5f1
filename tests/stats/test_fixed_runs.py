import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.stats import binomtest, multinomial
from statsmodels.stats.multitest import multipletests

from pairwise_workers.stats.decision import Method, decide, holm
from pairwise_workers.stats.planning import more_tasks
from pairwise_workers.stats.tally import Tally

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
counts = st.integers(0, 30) | st.integers(0, 3000)


@pytest.mark.parametrize(
    ("wins", "losses"), [(1, 0), (6, 0), (28, 15), (5, 5), (530, 470), (531, 470), (50_400, 49_600)]
)
def test_the_sign_test_is_scipys(wins, losses):
    assert Method.FIXED.p_value(Tally(wins, losses, 7)) == pytest.approx(binomtest(wins, wins + losses).pvalue)


def test_ties_narrow_the_interval():
    low, high = Method.FIXED.interval(Tally(20, 20, 60))
    assert (low, high) == pytest.approx((0.43773, 0.56227), abs=1e-5)


def test_an_interval_that_would_claim_more_than_the_test_is_widened():
    tally = Tally(28, 15, 57)
    assert Method.FIXED.p_value(tally) > 0.05
    assert Method.FIXED.interval(tally)[0] == 0.5


@seeded
@given(counts, counts, counts, st.sampled_from(Method))
def test_the_interval_holds_the_win_rate_and_agrees_with_the_decision(wins, losses, ties, method):
    tally = Tally(wins, losses, ties + 1)
    low, high = method.interval(tally)
    assert 0 <= low <= tally.win_rate <= high <= 1
    assert decide([tally], method) == ["b" if low > 0.5 else "a" if high < 0.5 else "inconclusive"]
    assert method.interval(Tally(losses, wins, ties + 1)) == pytest.approx((1 - high, 1 - low), abs=1e-9)


@seeded
@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 60), st.sampled_from(Method))
def test_a_decision_stands_however_the_failures_would_have_gone(wins, losses, failed, method):
    extremes = {decide([Tally(wins + failed, losses)], method)[0], decide([Tally(wins, losses + failed)], method)[0]}
    assert decide([Tally(wins, losses, 0, failed)], method)[0] == (
        extremes.pop() if len(extremes) == 1 else "inconclusive"
    )


@pytest.mark.parametrize("chances", [(0.2, 0.2, 0.6), (0.45, 0.25, 0.3), (0.85, 0.1, 0.05), (0.08, 0.02, 0.9)])
def test_the_interval_covers_the_true_rate(chances):
    tallies = [Tally(wins, losses, 60 - wins - losses) for wins in range(61) for losses in range(61 - wins)]
    truth = chances[0] + chances[2] / 2
    covering = [t[:3] for t in tallies if (ends := Method.FIXED.interval(t))[0] <= truth <= ends[1]]
    assert multinomial.pmf(covering, 60, chances).sum() > 0.94


def test_holms_adjustment_is_that_of_statsmodels():
    p_values = [*np.random.default_rng(0).random(12) ** 4, 0.01, 0.01, 1.0]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("tally", [Tally(29, 20, 11), Tally(3, 6, 21), Tally(12, 8, 0)])
def test_the_suggested_number_of_tasks_settles_about_four_runs_in_five(tally, method):
    size = tally.n + more_tasks(tally, method)
    runs = np.random.default_rng(1).multinomial(size, np.array(tally[:3]) / tally.n, 400).tolist()
    assert 0.73 < np.mean([decide([Tally(*run)], method) != ["inconclusive"] for run in runs]) < 0.88


def test_no_number_of_tasks_is_suggested_without_a_lead():
    assert more_tasks(Tally(10, 10, 5), Method.FIXED) is None
    assert more_tasks(Tally(12, 10, 5, unknown=2), Method.FIXED) is None
