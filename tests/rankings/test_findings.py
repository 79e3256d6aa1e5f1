"""What a ranking says in words, and the formats in which it is stored."""

import json
import shutil
from pathlib import Path

import pytest

from pairwise_workers import InputError, Settings, load_ranking, rank, write_report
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
