"""A ranking is one run: detached, estimated, cancelled and resumed like any other."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from ag2.stream import MemoryStream

from pairwise_workers import (
    InputError,
    PairwiseCompared,
    PairwiseCompleted,
    PairwiseStarted,
    Ranking,
    RunOptions,
    attach,
    evaluate_pairwise,
    load_ranking,
    open_source,
    rank,
    submit_ranking,
)
from pairwise_workers.model.answers import answers
from tests.support.league import assert_shows_what_was_judged, every_pair, results_of
from tests.support.provider import Error
from tests.support.samples import source
from tests.support.servers import until


async def test_each_answer_is_made_or_stored_once_and_each_meeting_has_a_result(league):
    ranking, folder = await league.rank("aBcD", repeats=2), league.folder / "runs"
    assert league.answered() == {"a": 12, "c": 12}
    assert league.judged() == every_pair("aBcD", 12) - every_pair("BD", 6)
    assert {name: spend.calls for name, spend in ranking.usage.by_variant.items()} == {"a": 12, "c": 12}
    assert ranking.usage.calls == len(league.provider.calls)
    [shared] = folder.glob("*.pairs")
    with closing(sqlite3.connect(shared)) as db:
        assert db.execute("SELECT count(*) FROM traces").fetchone() == (4 * 12,)
    for names, result in results_of(ranking, folder).items():
        assert result.verdicts["judge"].n == 6 and result.usage.calls == league.judged()["".join(sorted(names))]
        assert [pair.task_id for pair in result.pairs][:: result.n_pairs // 6] == [f"t{n}" for n in range(6)]
        assert_shows_what_was_judged(result)
    reused = open_source(f"{folder}/{ranking.runs[1].run_id}.json#c")
    assert [answers(await reused.load(ref)) async for ref in reused.list()][::2] == [[f"c on {n}"] for n in range(6)]


async def test_a_meeting_says_what_a_run_of_its_two_would(league):
    files = {
        "A": league.file("A", range(12)),
        "B": league.file("B", range(3, 15)),
        "C": league.file("C", [9, 9, 4, 20]),
    }
    league.by_chance(lambda x, y: (0.4, 0.4))
    arguments = league.arguments(files, suite=None)
    ranking = await rank(**arguments)
    for (a, b), met in results_of(ranking, league.folder / "runs").items():
        shared = {name: arguments[name] for name in ("comparators", "settings", "options")}
        alone = await evaluate_pairwise(files[a], files[b], store_dir=None, **shared)
        assert (met.cases, met.verdicts, met.unmatched) == (alone.cases, alone.verdicts, alone.unmatched)
        assert met.facts.fingerprint == alone.facts.fingerprint
        assert_shows_what_was_judged(met)


async def test_how_a_source_pairs_with_one_variant_has_no_bearing_on_its_next_meeting(league):
    texts = {"A": "id,input,output\nt1,One?,A on 1", "B": "input,output\nTwo?,B on 2\nOne?,B on 1"}
    for name, text in (texts | {"C": "id,input,output\nc1,One?,C on 1"}).items():
        (league.folder / f"{name}.csv").write_text(text)
    sources = {name: open_source(league.folder / f"{name}.csv") for name in "BAC"}
    ranking = await league.rank(sources, suite=None, baseline="B")
    ids = {names: result.cases[0].task_id for names, result in results_of(ranking, league.folder / "runs").items()}
    assert ids == {"BA": "t1", "BC": "c1"}


async def test_answers_in_json_stay_text_only_beside_a_file_that_keeps_them_so(league):
    wrapped = '"{""answer"": ""Yes""}"'
    for name, last in {"A": wrapped, "B": "No", "C": wrapped}.items():
        (league.folder / f"{name}.csv").write_text(f"id,output\nt0,{wrapped}\nt1,{wrapped}\nt2,{last}\n")
    files = [league.folder / f"{name}.csv" for name in "ABC"]
    results = results_of(
        await league.rank("", sources=files, suite=None, comparators=["shorter"]), league.folder / "runs"
    )
    assert [results[names].pairs[0].length_a for names in ("AB", "AC")] == [len('{"answer": "Yes"}'), len("Yes")]


async def test_a_detached_ranking_ends_without_its_controller(league):
    async with await submit_ranking(**league.arguments("abC")) as run:
        run_id = run.id
    async with await attach(run_id, settings=league.settings) as run:
        while not (status := await run.status()).status.ended:
            await asyncio.sleep(0.05)
        assert (status.variants, status.done, status.total, status.traces_total) == (["a", "b", "C"], 18, 18, 12)
        ranking = await run.result()
    assert ranking == load_ranking(league.folder / "runs" / f"{run_id}.ranking.json")
    assert ranking.leaderboards["judge"].order == ["b", "a", "C"]
    assert_shows_what_was_judged(results_of(ranking, league.folder / "runs")["bC"])

    async with await attach(ranking.runs[2].run_id, settings=league.settings) as meeting:
        assert (await meeting.result()).tally("judge") == (6, 0, 0)
        assert len([event async for event in meeting.events()]) == 8


async def test_a_stream_gets_the_events_of_each_meeting(league):
    stream, events = MemoryStream(), []

    async def note(event):
        events.append(event)

    stream.subscribe(note)
    ranking = await league.rank("ABC", stream=stream)
    for run in ranking.runs:
        own = [event for event in events if event.run_id == run.run_id]
        assert list(map(type, own)) == [PairwiseStarted, *[PairwiseCompared] * 6, PairwiseCompleted]
        assert (own[0].variant_a, own[0].total, own[-1].result.variant_b) == (run.variant_a, 6, run.variant_b)


@pytest.mark.slow
async def test_a_cancelled_ranking_rests_on_what_it_reached_and_resumes(league):
    league.provider.delay = 0.02
    async with await submit_ranking(**league.arguments("abC", 20, concurrency=2)) as run:
        while (await run.status()).done < 6:
            await asyncio.sleep(0.02)
        with pytest.raises(InputError, match="still under way"):
            await league.rank("abCD", 20)
        await run.cancel()
        cut = await run.result()
        assert cut.status == "cancelled" and "was cancelled with" in cut.cautions[0]
        assert all(0 < r.verdicts["judge"].n < 20 and r.verdicts["judge"].unfinished < 3 for r in run.results)
        league.provider.delay = 0
        await run.resume()
        assert (await run.result()).status == "complete"
    assert sum(league.answered().values()) <= 42 and sum(league.judged().values()) <= 62


async def test_a_failed_answer_fails_only_its_own_cases_and_is_retried(league):
    league.provider.script = lambda call: (
        Error(400) if (call.body["model"], call.prompt) == ("b", "Question 2?") else league.script(call)
    )
    async with await submit_ranking(**league.arguments("abC")) as run:
        await run.result()
        assert [result.n_failures for result in run.results] == [1, 0, 1]
        assert "Variant 'b' gave no trace" in run.results[0].failures[0].message
        league.provider.script = league.script
        league.forget_calls()
        await run.retry_failed()
        await run.result()
    assert (league.answered(), league.judged()) == ({"b": 1}, {"ab": 1, "Cb": 1})
    assert [result.n_failures for result in run.results] == [0, 0, 0]


async def test_live_objects_are_ranked_in_the_controller(league):
    def variant(size):
        return lambda question: "x" * size

    sources = {"long": variant(9), "short": variant(1), "given": source(dict.fromkeys(("t0", "t1", "t2"), "xxx"))}
    ranking = await league.rank("", 3, sources=sources, comparators=["shorter"])
    assert ranking.leaderboards["shorter"].order == ["short", "given", "long"]
    with pytest.raises(InputError, match="resume=True"):
        await league.rank("", 3, sources=sources | {"more": variant(5)}, comparators=["shorter"])


async def test_a_ranking_has_no_gate(league):
    with pytest.raises(InputError, match="no gate"):
        await league.rank("AB", options={"gate": "better"})
    async with await submit_ranking(**league.arguments("AB", 30, concurrency=1, options={"max_tokens": 1})) as run:
        await run.result()
        with pytest.raises(InputError, match="no gate"):
            await run.resume(RunOptions(gate="better"))


@pytest.mark.slow
def test_the_commands_estimate_detach_and_fetch_a_ranking(cli, league):
    league.file("C", range(40))
    (league.folder / "suite.csv").write_text("id,question\n" + "".join(f"t{n},Question {n}?\n" for n in range(40)))
    url, name = league.provider.url, league.folder.name
    flags = "--suite", "suite.csv", "--model-url", url, "--judge-url", url, "--judge-model", "j", "--no-cache"
    command = "rank", "a=openai/a", "b=openai/b", "C=C.csv", *flags, "--criterion", "Better?", "--run-id", name

    planned = json.loads(cli(*command, "--dry-run", "--json").stdout)
    assert (planned["cases"], planned["usage"]["calls"], league.provider.calls) == (120, 80 + 240, [])
    assert "--best would judge at most 67%" in planned["savings"][0]
    sampled = cli(*command, "--dry-run", "--sample", 2)
    assert "3 variants, 120 pairs" in sampled.stdout and len(league.provider.calls) == 4 + 12
    league.forget_calls()

    assert cli(*command, "--detach").stdout.strip() == name
    watched = cli("watch", name)
    assert watched.returncode == 0 and "b is better than every other variant." in watched.stdout
    assert cli("watch", name).stderr.count("120/120 done") == 1
    assert "A ranking of 'a', 'b', 'C'" in cli("status", name).stdout and name in cli("runs", "--json").stdout
    assert len(league.provider.calls) == planned["usage"]["calls"]
    more = json.loads(cli(*command[:4], "d=openai/d", *command[4:], "--dry-run", "--json").stdout)
    assert more["usage"]["calls"] == 40 + 240

    assert cli("delete", name).returncode == 0
    assert Ranking.model_validate_json(cli("result", name, "--json").stdout).usage.calls == 320
    assert cli(*command, "--margin", 0.1).returncode == cli(*command, "--allow-missing").returncode == 2


def test_tasks_beyond_the_suite_are_warned_of_and_kept_out_of_a_sample(cli, league):
    (league.folder / "suite.csv").write_text("id,question\nt7,Question 7?\n")
    files, model = [league.file(name, range(40)) for name in "AB"], ("openai/c", "--model-url", league.provider.url)
    tried = cli("rank", *files, *model, "--suite", "suite.csv", "--comparator", "shorter", "--dry-run", "--sample", 1)
    assert tried.returncode == 0 and league.answered() == {"c": 1}
    assert "A and B are also compared on 39 task(s) that are not in the suite" in tried.stderr


def test_a_ranking_that_was_cut_short_says_why(cli, league):
    files, name = [league.file(name, range(20)) for name in "AB"], league.folder.name
    judge = "--judge-url", league.provider.url, "--judge-model", "j", "--criterion", "Better?", "--no-cache"
    cli("rank", *files, *judge, "--max-tokens", 1, "--concurrency", 1, "--run-id", name, "--detach")
    watched = cli("watch", name)
    assert watched.returncode == 3 and "Cause: The run has spent its max_tokens." in watched.stdout


@pytest.mark.slow
async def test_a_file_of_battles_has_units_only_where_two_models_met(league):
    names = [f"m{n:02}" for n in range(12)]
    rows = [(names[n % 12], names[(n + 1 + n // 12 % 2) % 12], n) for n in range(48)]
    lines = (f"Question {n}?,{x},{y},{x} on {n},{y} on {n}\n" for x, y, n in rows)
    (path := league.folder / "votes.csv").write_text(
        "question,model_a,model_b,response_a,response_b\n" + "".join(lines)
    )
    seen = []
    ranking = await league.rank("", sources=path, suite=None, on_status=seen.append)
    assert (len(ranking.runs), len(league.provider.calls), seen[-1].done, seen[-1].total) == (24, 48, 48, 48)
    assert ranking.leaderboards["judge"].order[0] == "m11"


@pytest.mark.slow
async def test_a_search_that_redis_loses_is_rebuilt_and_comes_to_the_same_end(league, new_fleet):
    league.by_chance(lambda x, y: (0.2, 0.7))
    unbroken = await league.rank("abC", 200, best=True, run_id=f"{league.folder.name}-unbroken")
    paid, fleet = len(league.provider.calls), new_fleet()
    fleet.start_workers()
    league.forget_calls()
    league.provider.delay = 0.02
    running = asyncio.create_task(league.rank("abC", 200, best=True, settings=fleet.settings))
    await until(lambda: len(league.provider.calls) > paid / 2)
    await asyncio.to_thread(fleet.server.restart, empty=True)
    assert (await running).leaderboards == unbroken.leaderboards and len(league.provider.calls) < 1.4 * paid
