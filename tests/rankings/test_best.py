"""`best=True`: finding the best variant, and paying for little else."""

import random

import pytest

from benchmarks.best import simulate, strengths
from pairwise_workers import InputError, RunOptions, submit_ranking
from pairwise_workers.stats.race import Race
from tests.support.league import assert_shows_what_was_judged, every_pair, expire, results_of
from tests.support.provider import Error


def a_clear_order(x, y):
    """`a` is hopeless, and `d` only somewhat better than the others."""
    return (0, 1) if x == "a" else (0.1, 0.8) if y == "d" else (0.4, 0.4)


async def test_variants_are_dropped_and_their_answers_are_no_longer_paid_for(league):
    league.by_chance(a_clear_order)
    ranking = await league.rank("abcd", 200, best=True)
    board, answered = ranking.leaderboards["judge"], league.answered()
    assert (ranking.status, board.best, board.order[0]) == ("stopped_early", ("d",), "d")
    assert board.findings[0].startswith("d is the best, after") and board.dropped[0].variant == "a"
    assert answered["a"] <= board.dropped[0].tasks + 20 and answered["a"] < answered["d"] < 100
    assert league.judged().total() < 0.15 * 6 * 200
    for drop in board.dropped:
        result = results_of(ranking, league.folder / "runs")["".join(sorted(drop.variant + drop.by))]
        verdict = result.verdicts["judge"]
        assert (verdict.decision, verdict.method, verdict.unfinished) == ("b", "sequential", 0)
        assert verdict.n <= drop.tasks and result.status == "stopped_early"
        assert_shows_what_was_judged(result)
    unsettled = results_of(ranking, league.folder / "runs")["bc"].gate("not-worse")
    assert f"run ranking {ranking.ranking_id} again without --best" in repr(unsettled)

    league.forget_calls()
    assert await league.rank("abcd", 200, best=True) == ranking
    await expire(league)
    assert (await league.rank("abcd", 200, best=True)).leaderboards == ranking.leaderboards
    assert not league.provider.calls


async def test_without_best_the_same_id_goes_on_to_the_whole_ranking(league):
    league.by_chance(lambda x, y: (0, 1) if x == "a" else (0.4, 0.4))
    first = await league.rank("abc", 36, best=True)
    assert first.status == "complete" and set(first.leaderboards["judge"].best) == {"b", "c"}
    assert "but 36 tasks could not show which" in first.leaderboards["judge"].findings[0]
    whole = await league.rank("abc", 36)
    assert league.judged() == every_pair("abc", 36) and league.answered() == dict.fromkeys("abc", 36)
    assert {run.status for run in whole.runs} == {"complete"}
    assert "cannot be told apart" in whole.leaderboards["judge"].findings[0]


@pytest.mark.slow
async def test_those_within_the_margin_are_all_named(league):
    league.winner = lambda x, y, task: y if x == "A" else None
    board = (await league.rank("ABC", 200, best=True, options={"margin": 0.2})).leaderboards["judge"]
    assert set(board.best) == {"B", "C"} and "within 20 points" in board.findings[0]
    assert league.judged().total() < 150


async def test_a_variant_gains_nothing_by_the_tasks_that_it_lacks(league):
    files = {name: league.file(name, range(0, 60, 3 if name == "Z" else 1)) for name in "ZAB"}
    board = (await league.rank("", 60, sources=files, best=True)).leaderboards["judge"]
    assert board.best == ("B", "Z") and [(drop.variant, drop.by) for drop in board.dropped] == [("A", "B")]
    assert "The tasks that Z did not answer count against it" in board.findings[1]


async def test_a_search_that_read_every_task_answers_a_new_question_for_nothing(league):
    files = {"A": league.file("A", range(48)), "B": league.file("B", range(24))}
    assert (await league.rank("", sources=files, best=True)).leaderboards["judge"].best == ("A", "B")
    allowed = await league.rank("", sources=files, best=True, options={"allow_missing": True})
    assert allowed.leaderboards["judge"].best == ("B",) and league.judged() == {"AB": 24}


async def test_a_whole_ranking_names_its_best_when_that_is_asked_for_later(league):
    await league.rank("ABC", 12)
    assert (await league.rank("ABC", 12, best=True)).leaderboards["judge"].best == ("C",)
    assert league.judged() == every_pair("ABC", 12)


@pytest.mark.parametrize(("allowed", "left"), [(False, [0, 1]), (True, [1])])
def test_missing_tasks_may_be_allowed_and_never_save_the_variant_that_lacks_them(allowed, left):
    ahead, behind = (Race(2, 0.05, [(0, 2)], allowed) for _ in range(2))
    for _ in range(100):
        ahead.add([(0, "b")])
        behind.add([(0, "a")])
    assert (ahead.left, behind.left) == (left, [0])


def test_a_variant_that_fails_where_it_would_lose_drops_nobody_and_does_not_keep_the_lead():
    race = Race(3, 0.05, [(0, 0)] * 3)
    for task in range(200):
        marks = ["a" if task % 3 == 0 else "f"] * 2 + ["b"]
        race.add((number, marks[number]) for number in (range(3) if task < 4 else race.to_play(task)))
    assert (race.leader, [drop[:2] for drop in race.drops], race.is_over) == (2, [(1, 2)], False)


@pytest.mark.slow
async def test_a_retry_plans_the_search_anew(league):
    def fails_mostly(call):
        return Error(400) if (call.body["model"], call.prompt[-2] in "048") == ("b", False) else league.script(call)

    league.provider.script = fails_mostly
    async with await submit_ranking(**league.arguments("Ab", 60, best=True)) as run:
        stuck = (await run.result()).leaderboards["judge"]
        assert stuck.best == ("b", "A") and stuck.findings[1].startswith("42 tasks failed in their meetings")
        league.provider.script = league.script
        await run.retry_failed()
        ranking = await run.result()
    assert (ranking.status, ranking.leaderboards["judge"].best) == ("stopped_early", ("b",))
    assert run.results[0].n_failures == 0 and league.answered()["b"] < 60 + 42


@pytest.mark.slow
async def test_a_circle_is_pointed_out(league):
    league.winner = lambda x, y, task: "A" if x + y == "AC" else y
    whole = (await league.rank("ABC", 12, run_id=f"{league.folder.name}-whole")).leaderboards["judge"]
    assert "go round in a circle" in whole.findings[-1] and "A beats C" in whole.findings[-1]
    assert "in a circle" in (await league.rank("ABC", 60, best=True)).leaderboards["judge"].findings[-1]


@pytest.mark.slow
async def test_a_detached_search_runs_out_of_budget_and_resumes_to_the_same_end(league):
    league.by_chance(lambda x, y: (0.1, 0.8))
    unbroken = await league.rank("aBc", 80, best=True, repeats=2, run_id=f"{league.folder.name}-unbroken")
    async with await submit_ranking(
        **league.arguments("aBc", 80, best=True, repeats=2, options={"max_tokens": 9000})
    ) as run:
        short = await run.result()
        assert short.status == "budget_exhausted" and "still in the race" in short.leaderboards["judge"].findings[0]
        await run.resume(RunOptions(max_tokens=10**9))
        assert (await run.result()).leaderboards == unbroken.leaderboards


@pytest.mark.slow
async def test_each_comparator_has_a_best_of_its_own(league):
    arguments = league.arguments({name: league.file(name, range(120)) for name in ("A", "BB", "CCC")}, 120)
    comparators = [*arguments["comparators"], "shorter"]
    ranking = await league.rank(arguments["sources"], 120, best=True, comparators=comparators)
    assert [board.best for board in ranking.leaderboards.values()] == [("CCC",), ("A",)]


async def test_what_cannot_be_raced_is_refused(league):
    with pytest.raises(InputError, match="any two variants must be able to meet"):
        await league.rank("ABC", best=True, baseline="A")
    with pytest.raises(InputError, match="same number of answers"):
        await league.rank({"A": league.file("Z", [0, 0, 1]), "B": league.file("B", range(6))}, best=True)
    assert not league.provider.calls


@pytest.mark.slow
def test_the_best_of_ten_takes_a_tenth_of_the_cases_and_is_seldom_dropped():
    clear = [simulate(random.Random(seed), strengths(10, 0), 500) for seed in range(15)]
    assert sorted(search.calls for search in clear)[7] <= 0.1 and all(search.left == [0] for search in clear)
    equal = [simulate(random.Random(seed), lambda a, b: (0.5, 0.5), 200, variants=3) for seed in range(60)]
    assert sum(0 not in search.left for search in equal) <= 3
