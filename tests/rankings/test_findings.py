"""What a ranking says in words, and the formats in which it is stored."""

import json
import shutil
from itertools import permutations
from pathlib import Path

import pytest

from pairwise_workers import InputError, Settings, load_ranking, load_result, open_source, rank, write_report
from pairwise_workers.results.findings import what_stands_apart
from tests.support.league import assert_shows_what_was_judged, results_of

SAMPLES = Path(__file__).parent / "samples"


async def test_variants_that_cannot_be_told_apart_are_named_together(league):
    league.winner = lambda x, y, task: y if x == "A" or y == "E" else (x, y)[task % 2]
    ranking = await league.rank("ABCDE", 12)
    top, middle = ranking.leaderboards["judge"].findings
    assert top == "E is better than every other variant."
    assert middle.endswith(" cannot be told apart.") and set(middle[:10]) >= set("BCD")
    assert middle in write_report(ranking, league.folder / "report.md").read_text()
    assert "E on 11" in write_report(ranking, league.folder / "report.html").read_text()


async def test_variants_that_never_met_are_not_said_to_be_alike(league):
    assert (await league.rank("ABC", 12, baseline="A")).leaderboards["judge"].findings == (
        "Every two variants that met can be told apart.",
        "No decided case compares these directly: B and C.",
    )


def test_many_groups_are_summed_up():
    names = [f"m{n}" for n in range(30)]
    records = {
        (names[x], names[y]): None if abs(x - y) < 10 else names[min(x, y)] for x, y in permutations(range(30), 2)
    }
    assert what_stands_apart(names, records) == (
        "m0 comes first, but cannot be told apart from m1, m2, m3, m4, m5, m6 and 3 more.",
        "In 225 of 435 meetings, the two cannot be told apart. See the win matrix.",
    )


async def test_one_flaw_is_not_warned_of_for_every_meeting(league, caplog):
    files = {name: league.file(name, range(2 + place)) for place, name in enumerate("ABCD")}
    await league.rank("", sources=files, suite=None, comparators=["shorter"])
    assert caplog.text.count("are not in A") == 3 and caplog.text.count("More meetings have warnings") == 1


def test_a_ranking_in_the_place_of_a_result_points_to_its_meetings():
    with pytest.raises(InputError, match=r"is a ranking\. Name the result of one of its meetings.*kept.a.B"):
        load_result(path := SAMPLES / "format-2" / "kept.ranking.json")
    with pytest.raises(InputError, match="name a side of one of its meetings"):
        open_source(f"{path}#a")


def test_format_1_gets_its_findings_and_a_later_format_is_refused(tmp_path):
    board = load_ranking(sample := SAMPLES / "format-1.ranking.json").leaderboards["shorter"]
    assert board.order == ["low", "mid", "high"] and board.findings[0] == "low is better than every other variant."
    (later := tmp_path / "later.json").write_text(json.dumps(json.loads(sample.read_text()) | {"format_version": 3}))
    with pytest.raises(InputError, match="later release"):
        load_ranking(later)


async def test_format_2_opens_and_takes_one_more_variant(league, monkeypatch):
    """The sample is a store folder as `rank` left it for the variants a and B below. It is never made again."""
    monkeypatch.setenv("OPENAI_BASE_URL", league.provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    folder = shutil.copytree(SAMPLES / "format-2", league.folder / "runs")
    assert_shows_what_was_judged(results_of(load_ranking(folder / "kept.ranking.json"), folder)["aB"])
    sources = {"a": "openai/a", "B": league.file("B", range(3)), "c": "openai/c"}
    ranking = await rank(**league.arguments(sources, 3, comparators=["shorter"], run_id="kept", settings=Settings()))
    assert league.answered() == {"c": 3} and ranking.usage.calls == 6
    for result in results_of(ranking, folder).values():
        assert_shows_what_was_judged(result)
