import csv
from itertools import combinations

import evalica
import numpy as np
import pytest
from scipy.special import expit, softmax

from pairwise_workers.stats.bradley_terry import Game, NeverMet, fit_strengths
from tests.results.building import needs_data
from tests.support.samples import SHARED_DATA

TRUTH = np.array([-0.6, 0.0, 0.1, 0.5])


def tournament(tasks, seed=0):
    rng = np.random.default_rng(seed)
    return [
        Game(task, first, second, rng.binomial(2, expit(TRUTH[second] - TRUTH[first])) / 2)
        for task in range(tasks)
        for first, second in combinations(range(4), 2)
    ]


@needs_data
def test_the_fit_reproduces_the_golden_scores_of_llmfao():
    with (SHARED_DATA / "bradley_terry/llmfao-golden.csv").open(encoding="utf-8") as file:
        golden = {
            row["item"]: float(row["score"]) for row in csv.DictReader(file) if row["algorithm"] == "bradley_terry"
        }
    names, scores = list(golden), {"left": 0, "tie": 0.5, "right": 1}
    with (SHARED_DATA / "bradley_terry/llmfao.csv").open(encoding="utf-8") as file:
        games = [
            Game(int(vote["prompt"]), names.index(vote["left"]), names.index(vote["right"]), scores[vote["winner"]])
            for vote in csv.DictReader(file)
        ]
    fit = fit_strengths(games, len(names), resamples=5)
    assert not fit.smoothed
    assert softmax(fit.log_strengths) == pytest.approx(list(golden.values()), abs=1e-6)


def test_the_fit_is_that_of_evalica():
    games = tournament(30)
    winners = {0: evalica.Winner.X, 0.5: evalica.Winner.Draw, 1: evalica.Winner.Y}
    columns = zip(*((str(game.first), str(game.second), winners[game.score]) for game in games), strict=True)
    theirs = evalica.bradley_terry(*map(list, columns), tolerance=1e-10, limit=1000).scores.sort_index()
    assert softmax(fit_strengths(games, 4, resamples=2).log_strengths) == pytest.approx(
        list(theirs / theirs.sum()), abs=1e-6
    )


def test_the_intervals_match_the_spread_between_tournaments():
    spread = np.std([fit_strengths(tournament(60, seed), 4, resamples=1).log_strengths for seed in range(100)], axis=0)
    widths = np.ptp(fit_strengths(tournament(60), 4, resamples=300).intervals, axis=1)
    assert widths == pytest.approx(2 * 1.96 * spread, rel=0.3)


def test_games_of_one_task_are_resampled_together():
    games = tournament(30)
    once, tenfold = (fit_strengths(games * times, 4, resamples=50).intervals for times in (1, 10))
    assert np.array(tenfold) == pytest.approx(np.array(once), abs=1e-6)


def test_an_unbeaten_player_gets_a_finite_strength_and_a_real_interval():
    fit = fit_strengths([Game(task, 0, 1, 1.0) for task in range(10)], 2, resamples=100)
    assert fit.smoothed
    assert softmax(fit.log_strengths) == pytest.approx([1 / 12, 11 / 12])
    assert fit.intervals[1][1] - fit.intervals[1][0] > 0.5


def test_a_few_ties_do_not_prove_players_equal():
    low, high = fit_strengths([Game(task, 0, 1, 0.5) for task in range(5)], 2, resamples=100).intervals[0]
    assert low < -0.1 < 0.1 < high


@pytest.mark.parametrize(
    ("games", "groups"), [([Game(0, 0, 1, 0.5), Game(0, 2, 3, 1)], [[0, 1], [2, 3]]), ([], [[0], [1], [2], [3]])]
)
def test_groups_that_never_met_have_no_common_scale(games, groups):
    with pytest.raises(NeverMet) as caught:
        fit_strengths(games, 4)
    assert caught.value.groups == groups
