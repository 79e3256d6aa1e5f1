import random
import subprocess
import sys
from statistics import median

import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.stopping import watched_run
from pairwise_workers.stats.decision import Method, decide
from pairwise_workers.stats.sequential import is_certain
from pairwise_workers.stats.tally import Tally


def chance_of_a_wrong_stop(pairs, keys):
    """Exactly, by carrying forward the distribution of wins over the runs of equal variants that have not stopped."""
    going, edge = np.array([1.0]), 0
    for seen in range(1, pairs + 1):
        going = np.convolve(going, [0.5, 0.5])
        while edge <= seen and not (edge > seen / 2 and is_certain(edge, seen - edge, 0, keys)):
            edge += 1
        going[edge:] = going[: seen + 1 - edge] = 0
    return 1 - going.sum()


@pytest.mark.parametrize("keys", [1, 3])
def test_equal_variants_stop_wrongly_in_at_most_five_runs_in_a_hundred(keys):
    assert 0.03 < keys * chance_of_a_wrong_stop(5000, keys) <= 0.05


def test_watched_runs_of_equal_variants_keep_the_error_rate_whether_or_not_they_stop():
    rng = random.Random(0)
    tallies = [watched_run(rng, 0.35, 0.35, 400) for _ in range(1000)]
    assert 0 < sum(decide([tally], Method.SEQUENTIAL) != ["inconclusive"] for tally in tallies) <= 50


def test_a_clear_lead_stops_early_with_the_right_answer_and_an_honest_interval():
    rng = random.Random(0)
    tallies = [watched_run(rng, 0.45, 0.25, 5000) for _ in range(200)]
    assert median(tally.n for tally in tallies) < 200
    assert {decide([tally], Method.SEQUENTIAL)[0] for tally in tallies} == {"b"}
    assert sum(low <= 0.6 <= high for low, high in map(Method.SEQUENTIAL.interval, tallies)) >= 190


def test_failures_and_further_keys_delay_the_stop():
    assert is_certain(40, 13, 0, 1) and is_certain(13, 40, 0, 1)
    assert not is_certain(40, 13, 5, 1) and not is_certain(13, 40, 5, 1)
    assert not is_certain(40, 13, 0, 10)


def test_failures_alone_never_stop_a_run():
    assert not is_certain(0, 0, 500, 1)
    assert not is_certain(3, 1, 500, 1)


def test_the_intervals_ends_are_where_the_gamblers_wealth_reaches_twenty():
    for rate in Method.SEQUENTIAL.interval(Tally(45, 25, 30)):

        def wealth(stake, rate=rate):
            won, lost = stake / rate, (1 - stake) / (1 - rate)
            return won**45 * lost**25 * ((won + lost) / 2) ** 30 * stats.beta.pdf(stake, 10, 10)

        assert integrate.quad(wealth, 0, 1)[0] == pytest.approx(20, rel=1e-5)


def test_workers_import_the_rule_without_numpy():
    code = "import sys, pairwise_workers.stats.sequential; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
