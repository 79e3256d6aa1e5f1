import json
import re

import pytest

from pairwise_workers import write_report
from tests.support.browser import PHONE
from tests.support.provider import Error
from tests.support.viewer import viewing
from tests.themes.conftest import expected, groups

HOSTILE = "<img src=x onerror=alert(1)> | [link](https://example.com) \x1b[2J"


def compared(cli, model, *flags):
    judge = "--judge-model", "test-model", "--judge-url", model.url, "--criterion", "Better?", *flags
    return f"runs/{json.loads(cli('compare', 'a.jsonl', 'b.jsonl', *judge, '--json').stdout)['run_id']}.json"


def test_the_command_estimates_explains_and_then_repeats_itself_for_nothing(cli, model):
    path = compared(cli, model, "--price", "test-model=1,2")
    estimate = json.loads(cli("explain", path, "--dry-run", "--json").stdout)
    dearer = json.loads(cli("explain", path, "--dry-run", "--json", "--price", "test-model=10,20").stdout)
    assert not model.asked() and dearer["usage"]["cost_usd"] == pytest.approx(10 * estimate["usage"]["cost_usd"])

    done = cli("explain", path)
    assert done.returncode == 0 and estimate["usage"]["calls"] == len(model.asked()) == 4
    assert "Model-labelled: openai/test-model" in done.stdout and "All 20 of its wins." in done.stdout
    assert "Spent now: 4 model calls" in done.stdout and "$0.00" in done.stdout

    again = json.loads(cli("explain", path, "--json").stdout)
    sides = again["themes"]["judge"]
    found = {(side, theme["name"]): set(theme["task_ids"]) for side in "ab" for theme in sides[side]["themes"]}
    assert found == expected(range(30)) and again["spent"]["calls"] == 0
    assert "won, model-labelled: More detailed (10)" in cli("result", path[5:-5]).stdout


def test_the_command_fails_when_reasons_are_left(cli, model):
    path = compared(cli, model)
    stopped = cli("explain", path, "--max-tokens", 1, "--concurrency", 1)
    assert stopped.returncode == 3 and "It had spent its max_tokens." in stopped.stdout
    model.groups = lambda call: Error(400, "Not today.")
    failed = cli("explain", path, "--judge-model", "another", "--judge-url", model.url)
    assert failed.returncode == 3 and "Not today." in failed.stderr


@pytest.mark.slow
def test_a_ranking_names_its_results_and_each_is_explained_by_its_judge(cli, model, tmp_path):
    (tmp_path / "c.jsonl").write_text((tmp_path / "b.jsonl").read_text().replace("xxxxx", "xxxxxxx"))
    judge = "--judge-model", "test-model", "--judge-url", model.url, "--criterion", "Better?"
    assert cli("compare", "a.jsonl", "b.jsonl", "--comparator", "shorter", "--run-id", "themed").returncode == 0
    assert cli("rank", "a.jsonl", "b.jsonl", "c.jsonl", *judge, "--run-id", "themed").returncode == 0
    refused = cli("explain", "runs/themed.ranking.json")
    assert refused.returncode == 2 and "is a ranking" in refused.stderr
    done = cli("explain", "runs/" + re.search(r"'(themed.+?)'", refused.stderr)[1])
    assert done.returncode == 0 and "More detailed" in done.stdout


async def test_a_viewer_that_is_open_gets_the_themes_and_lists_the_cases_of_each(compare, explained, tmp_path):
    result = await compare(12)
    with viewing(tmp_path) as viewer:
        assert "pairwise explain" in viewer.get(f"/runs/{result.run_id}").text
        await explained(result)
        links = re.findall(r'class="theme \w+" href="([^"]+)"', viewer.get(f"/runs/{result.run_id}").text)
        listed = [set(re.findall(r"/tasks/(t\d+)", viewer.get(link).text)) for link in links]
    assert sorted(map(sorted, listed)) == sorted(map(sorted, expected(range(12)).values()))


@pytest.mark.slow
async def test_a_themes_count_leads_to_its_cases_and_its_name_stays_text(compare, explained, model, browser, tmp_path):
    model.groups = lambda call: groups(call).replace("It is polite.", json.dumps(HOSTILE)[1:-1])
    result = await compare()
    assert "pairwise explain" in write_report(result, tmp_path / "before.html").read_text()
    await explained(result)

    text = write_report(result, tmp_path / "report.md").read_text()
    some = ", ".join(result.task_ids_of(result.themes.listed[0])[:2])
    assert f"| More detailed: It is detailed. | {some} | 12 | 50% |" in text and "Theme (model-labelled)" in text
    assert r"&lt;img src=x onerror=alert(1)&gt; \| \[link\]" in text and "\x1b" not in text + result.summary()

    browser.resize(*PHONE)
    browser.open(write_report(result, tmp_path / "report.html").as_uri())
    assert browser.texts(".themes .b .size b") == ["12", "6", "6"]
    assert "<img src=x" in browser.find(".themes").text and "model-labelled" in browser.find(".themes h2").text
    browser.click(".themes .b .theme")
    browser.until(lambda: set(browser.texts(".row .id")) == expected(range(36))["b", "More detailed"])
    assert browser.fits()
