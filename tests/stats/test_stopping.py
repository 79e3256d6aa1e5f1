import random
import subprocess
import sys
from statistics import median

import numpy as np
import pytest
from scipy import integrate, stats

from benchmarks.stopping import watched_run
from pairwise_workers.model.question import Question
from pairwise_workers.stats.decision import Method, decide
from pairwise_workers.stats.planning import Rates, repeats_to_pass, tasks_to_pass
from pairwise_workers.stats.sequential import is_certain
from pairwise_workers.stats.stopping import is_settled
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
    tallies = [watched_run(rng, 0.35, 0.35, 400) for _ in range(400)]
    assert 0 < sum(decide([tally], Method.SEQUENTIAL) != ["inconclusive"] for tally in tallies) <= 20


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
    code = "import sys, pairwise_workers.stats.stopping; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


NOT_WORSE, BETTER = (Question(rules={"*": rule}) for rule in ("not-worse", "better"))


def test_equal_variants_pass_not_worse_on_a_fifth_of_the_pairs():
    rng = random.Random(0)
    tallies = [watched_run(rng, 0.35, 0.35, 5000, NOT_WORSE) for _ in range(30)]
    assert median(tally.n for tally in tallies) <= 1000
    assert sum(Method.SEQUENTIAL.passes("not-worse", tally, 0.05) for tally in tallies) >= 28


def test_a_variant_that_is_worse_by_the_margin_seldom_passes():
    rng, question = random.Random(0), Question(rules={"*": "not-worse"}, margin=0.15)
    tallies = [watched_run(rng, 0.2, 0.5, 300, question) for _ in range(200)]
    assert sum(Method.SEQUENTIAL.passes("not-worse", tally, 0.15) for tally in tallies) <= 10


def test_the_rule_passes_a_gate_exactly_when_the_interval_does():
    rng, question, seen = random.Random(0), NOT_WORSE.model_copy(update={"margin": 0.1}), set()
    for _ in range(150):
        size = rng.choice((10, 60, 200))
        tally = Tally(size + rng.randrange(9), size - rng.randrange(9), rng.randrange(3 * size), rng.randrange(5))
        missing = rng.randrange(3)
        passes = Method.SEQUENTIAL.passes("not-worse", tally._replace(unknown=tally.unknown + missing), 0.1)
        assert is_settled(question, {"key": tally}, missing) == passes
        seen.add(passes)
    assert seen == {True, False}


EQUAL, AHEAD, BEHIND, OPEN = Tally(400, 400, 400), Tally(60, 10), Tally(10, 60), Tally(10, 10)


@pytest.mark.parametrize(
    ("question", "tallies", "missing", "settled"),
    [
        (Question(), [EQUAL], 0, False),
        (Question(margin=0.05), [EQUAL, AHEAD], 0, True),
        (Question(margin=0.05), [EQUAL, OPEN], 0, False),
        (Question(margin=0.05), [EQUAL._replace(unknown=60)], 0, False),
        (Question(margin=0.05), [EQUAL], 60, False),
        (Question(margin=0.05, allow_missing=True), [EQUAL], 60, True),
        (BETTER, [EQUAL, OPEN], 0, True),
        (BETTER, [AHEAD, OPEN], 0, False),
        (NOT_WORSE, [BEHIND, OPEN], 0, True),
        (NOT_WORSE, [BEHIND._replace(unknown=40)], 0, False),
        (NOT_WORSE, [Tally(0, 20, 200)], 0, False),
        (Question(rules={"0": "better", "1": "not-worse"}), [AHEAD, EQUAL, BEHIND], 0, True),
        (Question(rules={"0": "better", "1": "not-worse"}), [AHEAD, OPEN, BEHIND], 0, False),
        (Question(rules={"*": "better"}, slices=True), [AHEAD], 0, False),
        (Question(rules={"*": "better"}, slices=True), [BEHIND], 0, True),
        (Question(), [], 0, False),
    ],
)
def test_what_settles_a_question(question, tallies, missing, settled):
    assert is_settled(question, {str(n): tally for n, tally in enumerate(tallies)}, missing) == settled


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize(("rates", "margin"), [(Rates(0.5, 0.5), 0.1), (Rates(0.1, 0.1), 0.05), (Rates(0.4, 0.2), 0)])
def test_the_tasks_that_are_advised_pass_about_four_times_in_five(method, rates, margin):
    draws = np.random.default_rng(0).multinomial(tasks_to_pass(rates, margin, method), [*rates, 1 - sum(rates)], 100)
    assert 70 <= sum(method.passes("not-worse", Tally(*counts), margin) for counts in draws.tolist()) <= 92


def test_repeats_are_advised_only_for_a_lead():
    assert repeats_to_pass(Tally(40, 40, 20), 0.05, Method.FIXED) is None
    repeats = repeats_to_pass(Tally(48, 32, 20), 0, Method.FIXED)
    leads = np.random.default_rng(0).choice((1, -1, 0), (200, 100, repeats), p=(0.48, 0.32, 0.2)).sum(axis=2)
    tallies = (Tally(*(int(found.sum()) for found in (run > 0, run < 0, run == 0))) for run in leads)
    assert 140 <= sum(Method.FIXED.passes("better", tally, 0) for tally in tallies) <= 190
