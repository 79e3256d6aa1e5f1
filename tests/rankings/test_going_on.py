"""Nothing that a ranking's id has paid for is paid for again, whatever has become of its variants and of Redis."""

import pytest

from pairwise_workers import InputError, Settings, attach, evaluate_pairwise, explain, load_result
from tests.support.league import assert_shows_what_was_judged, every_pair, expire, results_of
from tests.support.provider import Error
from tests.themes.conftest import grouped, groups, is_for_themes


def files(league):
    return sorted(path.name.removeprefix(league.folder.name) for path in (league.folder / "runs").glob("*.pairs"))


@pytest.mark.parametrize(
    "where", ["fleet", *(pytest.param(where, marks=pytest.mark.slow) for where in ("expired", "embedded", "no folder"))]
)
async def test_one_more_variant_pays_only_for_its_pairs(league, where):
    more = {"embedded": {"settings": Settings()}, "no folder": {"store_dir": None}}.get(where, {})
    before = await league.rank("bCd", **more)
    await expire(league) if where == "expired" else league.forget_calls()
    after = await league.rank("abCdE", **more)
    assert league.answered() == {"a": 6}
    assert league.judged() == every_pair("abCdE", 6) - every_pair("bCd", 6)
    assert after.usage.calls == before.usage.calls + len(league.provider.calls)
    assert after.leaderboards["judge"].order == ["d", "b", "a", "E", "C"]
    if where != "no folder":
        assert files(league) == [".pairs"]
        for result in results_of(after, league.folder / "runs").values():
            assert_shows_what_was_judged(result)


@pytest.mark.slow
async def test_a_variant_that_is_left_out_keeps_its_results_and_comes_back_for_nothing(league):
    first = await league.rank("abc")
    league.forget_calls()
    await league.rank("abd")
    for result in results_of(first, league.folder / "runs").values():
        assert_shows_what_was_judged(result)
    assert len(files(league)) == 2
    await league.rank("abcd")
    assert league.answered() == {"d": 6} and league.judged() == {"ad": 6, "bd": 6, "cd": 6}
    assert files(league) == [".pairs"]


async def test_variants_in_another_order_keep_their_meetings(league):
    await league.rank("abC", 3)
    league.forget_calls()
    assert (await league.rank("Cdba", 3)).variants == ("a", "d", "b", "C")
    assert league.answered() == {"d": 3} and league.judged() == {"ad": 3, "bd": 3, "Cd": 3}
    assert files(league) == [".pairs"]


@pytest.mark.slow
async def test_themes_stay_with_their_cases_when_one_more_variant_brings_more_tasks(league):
    league.provider.script = lambda call: (groups if is_for_themes(call) else league.script)(call)
    files = {"A": league.file("A", range(12)), "B": league.file("B", range(6))}
    [meeting] = (await league.rank("", sources=files, suite=None)).runs
    await explain(path := league.folder / "runs" / f"{meeting.run_id}.json", settings=league.settings)
    before = load_result(path)
    await league.rank("", sources=files | {"C": league.file("C", range(12))}, suite=None)
    after = load_result(path)
    assert [pair.position for pair in after.table.pairs()] != [pair.position for pair in before.table.pairs()]
    assert grouped(after) == grouped(before) != {}


@pytest.mark.slow
async def test_a_ranking_that_ran_out_of_budget_takes_one_more_variant(league):
    short = await league.rank("abC", 10, concurrency=1, options={"max_tokens": 2500})
    assert short.status == "budget_exhausted" and 0 < league.judged().total() < 30
    await league.rank("abCd", 10)
    assert league.answered() == dict.fromkeys("abd", 10) and league.judged() == every_pair("abCd", 10)


async def test_from_its_files_it_replays_with_its_failures_until_they_are_retried(league, caplog):
    league.provider.script = lambda call: Error(400) if "C on 1" in call.prompt else league.script(call)
    first = await league.rank("abC")
    league.provider.script = league.script
    await expire(league)
    assert (await league.rank("abC")).model_dump() == first.model_dump()
    assert not league.provider.calls and "This is a replay" in caplog.text
    await expire(league)
    await league.rank("abC", options={"retry_failed": True})
    assert (league.answered(), league.judged()) == ({}, {"Ca": 1, "Cb": 1})


async def test_a_meeting_whose_result_is_removed_is_judged_again(league):
    first = await league.rank("abC")
    await expire(league)
    (league.folder / "runs" / f"{first.runs[0].run_id}.json").unlink()
    assert (await league.rank("abC")).usage == first.usage
    assert (league.answered(), league.judged()) == ({}, {"ab": 6})


@pytest.mark.slow
async def test_without_its_file_verdicts_stand_on_given_answers_and_made_ones_are_missed(league):
    await league.rank("ABC")
    await expire(league)
    (file := league.folder / "runs" / f"{league.folder.name}.pairs").unlink()
    ranking = await league.rank("ABCd")
    assert league.judged() == {"Ad": 6, "Bd": 6, "Cd": 6}
    assert_shows_what_was_judged(results_of(ranking, league.folder / "runs")["AB"])
    await expire(league)
    file.unlink()
    with pytest.raises(InputError, match="answers of d were kept in"):
        await league.rank("ABCd")


async def test_a_variant_that_has_changed_is_refused_and_nothing_is_touched(league):
    first = await league.rank("aB")
    league.forget_calls()
    with pytest.raises(InputError, match="compared a and B before"):
        await league.rank({"a": league.provider.config("z"), "B": league.file("B", range(6))})
    assert await league.rank("aB") == first and not league.provider.calls


@pytest.mark.parametrize("ranking_first", [True, False])
@pytest.mark.slow
async def test_a_run_and_a_ranking_may_have_one_id(league, ranking_first):
    arguments = league.arguments("")
    del arguments["sources"]
    if ranking_first:
        await league.rank("aBC")
    await evaluate_pairwise(
        league.file("X", range(6)), league.file("Y", range(6)), variant_a="X", variant_b="Y", **arguments
    )
    ranking = await league.rank("aBC")
    assert league.answered() == {"a": 6} and league.judged() == every_pair("aBC", 6) + every_pair("XY", 6)
    runs, name = league.folder / "runs", league.folder.name
    for result in (load_result(runs / f"{name}.json"), *results_of(ranking, runs).values()):
        assert_shows_what_was_judged(result)
    assert ranking.ranking_id == name and files(league) == [".pairs", ".ranking.pairs"]
    async with await attach(f"{name}.ranking", settings=league.settings) as run:
        assert await run.result() == ranking
