"""The reports of a ranking, from the files that release 0.1.0 wrote and from new ones."""

import csv
import shutil
from pathlib import Path

import pytest

from pairwise_workers import InputError, load_ranking, load_result, write_report
from tests.support.browser import PHONE

RELEASED = Path(__file__).parents[1] / "upgrade/samples/project/runs"


@pytest.fixture
def released(tmp_path):
    for path in RELEASED.glob("ranking.*"):
        shutil.copy(path, tmp_path)
    return tmp_path / "ranking.ranking.json"


@pytest.mark.slow
def test_the_page_has_the_leaderboard_and_a_matrix_that_leads_to_the_cases(browser, released, tmp_path):
    ranking = load_ranking(released)
    [board] = ranking.leaderboards.values()
    best, second = (standing.variant for standing in board.standings[:2])
    browser.resize(*PHONE)
    page = browser.open(write_report(released, tmp_path / "r.html").as_uri())
    page.expect(".leaderboard .figure b", *(f"{standing.rating:.0f}" for standing in board.standings))
    assert page.fits() and page.texts("h1, .finding") == list(board.findings)
    met = board.matrix[best][second]
    assert page.find(".matrix a").text.startswith(f"{met.win_rate:.1%}")
    page.click(".matrix a")
    page.expect("#count", f"{met.n + met.failed} comparisons")
    page.click(".row")
    page.find(".answer")
    assert {heading.split()[0] for heading in page.texts(".answer h3")} == {best, second}


def test_markdown_and_csv_come_from_the_command(cli, released):
    ranking = load_ranking(released)
    [board] = ranking.leaderboards.values()
    renamed = released.with_name("printed.json")
    renamed.write_text(released.read_text(), encoding="utf-16")  # As PowerShell saves what a command prints.
    assert [cli("report", renamed, "-o", name).returncode for name in ("r.md", "r.csv")] == [0, 0]
    for place, standing in enumerate(board.standings, 1):
        assert f"| {place} | {standing.variant} | {standing.rating:.0f} |" in Path("r.md").read_text()
    with open("r.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == sum(load_result(f"{run.run_id}.json").n_pairs for run in ranking.runs)
    for run in ranking.runs:
        own = [row for row in rows if (row["variant_a"], row["variant_b"]) == (run.variant_a, run.variant_b)]
        scores = [{"a": 0, "tie": 0.5, "b": 1}[row["winner"]] for row in own]
        assert float(own[0]["win_rate_b"]) == pytest.approx(sum(scores) / len(scores)) and own[0]["answer_b"]
    assert "no JUnit report" in cli("report", renamed, "-o", "r.xml").stderr


def test_a_result_that_is_not_beside_the_ranking_is_named(released, tmp_path):
    lost = tmp_path / f"{load_ranking(released).runs[1].run_id}.json"
    lost.unlink()
    assert f"kept in {lost.name}, which is not beside" in write_report(released, tmp_path / "r.html").read_text()
    with pytest.raises(InputError, match=lost.name):
        write_report(released, tmp_path / "r.csv")
    assert "Win matrix" in write_report(load_ranking(released), tmp_path / "r.html").read_text()
