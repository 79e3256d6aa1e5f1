"""The list of runs, a label's history, rankings and live runs."""

import asyncio
import json
import signal
import threading

import pytest

from pairwise_workers import Settings, evaluate_pairwise, load_result, rank, submit, submit_ranking
from pairwise_workers.model.usage import Usage
from pairwise_workers.results import wording
from pairwise_workers.stats.decision import Method
from pairwise_workers.stats.tally import Tally
from pairwise_workers.viewer import indexes, run_list
from tests.results.building import result_of
from tests.results.test_criteria import judged_by
from tests.support.league import League
from tests.support.provider import prefers_longer
from tests.support.samples import answers, source, sources
from tests.support.servers import until, wait_until
from tests.support.viewer import Page, viewing


def store(folder, name, marks, gate=None, **fields):
    result = result_of(marks, names=("old", "new"), usage=Usage(calls=40, cost_usd=1.5))
    if gate:
        result.gate(gate)
    (folder / f"{name}.json").write_text(json.dumps(result.to_dict() | fields))


@pytest.fixture
def held(provider):
    """The judge answers 40 calls, which is about 20 tasks, and the rest once the event is set."""
    going_on = threading.Event()

    async def script(call):
        while call not in provider.calls[:40] and not going_on.is_set():
            await asyncio.sleep(0.02)
        return prefers_longer(call)

    provider.script = script
    yield going_on
    going_on.set()


def test_each_run_has_a_row_with_its_verdict_gate_and_cost_and_a_bad_file_one_with_its_cause(tmp_path):
    store(tmp_path, "won", "b" * 20, "better", created_at="2026-03-01T00:00:00+00:00")
    store(tmp_path, "lost", "a" * 20, "not-worse", created_at="2026-02-01T00:00:00+00:00", label="nightly")
    store(tmp_path, "odd date", "ab", created_at="yesterday", status="running")
    store(tmp_path, "newer", "b", format_version=99)
    (tmp_path / "cut.json").write_text((tmp_path / "won.json").read_text()[:300])
    (tmp_path / "later.ranking.json").write_text('{"format_version": 99}')
    (tmp_path / "folder.json").mkdir()
    with viewing(tmp_path) as viewer:
        rows = Page(viewer, "/").runs
        assert list(rows)[-2:] == ["won", "lost"] and len(rows) == 6
        assert rows["won"].endswith("new (B) is better than old (A). judge 100.0% passed better $1.50")
        assert "old (A) is better" in rows["lost"] and "not passed not-worse" in rows["lost"]
        assert "saved before its end new against old" in rows["odd date"] and Page(viewer, "/runs/odd%20date").ids == [
            "t0",
            "t1",
        ]
        assert "later release" in rows["newer"] and "later release" in rows["later"] and "not valid JSON" in rows["cut"]
        assert "not valid JSON" in Page(viewer, "/runs/cut", 422).text
        assert list(Page(viewer, "/", q="NIGHT old").runs) == ["lost"]
        store(tmp_path, "cut", "b" * 20)
        assert "is better" in Page(viewer, "/").runs["cut"]


def test_a_file_with_an_odd_name_has_a_row_that_leads_to_it(tmp_path):
    names = ["a#b?c=d&e", "<img src=x>", "100%2f", "naïve 名", "v1.2.json", "two\nlines", "back\\slash"]
    for name in names:
        store(tmp_path, name, "ab")
    with viewing(tmp_path) as viewer:
        page = Page(viewer, "/")
        links = page.texts(r'href="(/runs/[^"]*)"')
        assert len(set(links)) == len(names) and "<img" not in page.html
        for link in links:
            run = Page(viewer, link)
            assert Page(viewer, run.links('class="row"')[1]).texts(r'<h2 class="id".*?</h2>') == ["t1"]
            assert "no answers to label" in Page(viewer, f"{link}/labels").text


def test_a_long_list_has_pages_and_an_empty_one_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(run_list, "PAGE", 2)
    with viewing(tmp_path) as viewer:
        assert "pairwise demo" in Page(viewer, "/").text and not list(tmp_path.iterdir())
        for day in range(1, 6):
            store(tmp_path, f"day{day}", "b", created_at=f"2026-01-0{day}")
        pages = [list(page.runs) for page in Page(viewer, "/").and_later()]
        assert pages == [["day5", "day4"], ["day3", "day2"], ["day1"]]


def test_a_result_that_takes_long_to_read_holds_up_no_other(tmp_path, monkeypatch):
    store(tmp_path, "small", "b")
    store(tmp_path, "large", "b" * 200)
    read = threading.Event()
    monkeypatch.setattr(indexes, "_LARGE_BYTES", 20_000)
    monkeypatch.setattr(
        indexes, "load_result", lambda path: (path.stem == "small" or read.wait(60)) and load_result(path)
    )
    monkeypatch.setattr(run_list, "patience_of", lambda request: 0)
    with viewing(tmp_path) as viewer:
        wait_until(lambda: "1 pair" in Page(viewer, "/").runs["small"])
        assert "Reading" in Page(viewer, "/").runs["large"]
        read.set()
        wait_until(lambda: "200 pairs" in Page(viewer, "/").runs["large"])


def test_a_labels_history_plots_its_runs_in_the_order_of_time(tmp_path):
    label = "night & day/1"
    for name, day, marks in (("z", 1, "a" * 10), ("y", 3, "b" * 10), ("x", 2, "ab" * 5), ("w", 4, "ff")):
        store(tmp_path, name, marks, label=label, created_at=f"2026-01-0{day}T00:00:00+00:00")
    store(tmp_path, "other", "b", label="weekly")
    with viewing(tmp_path) as viewer:
        page = Page(viewer, Page(viewer, "/runs/x").texts(r'href="(/history[^"]*)"')[0])
        assert list(page.runs) == ["w", "y", "x", "z"] and f"History of {label}" in page.text
        assert page.texts(r"<title>(\w: [\d.]+%)") == ["z: 0.0%", "x: 50.0%", "y: 100.0%"]
        assert page.texts(r'cy="(.*?)"') == ["100.00%", "50.00%", "0.00%"]
        assert "<tspan" not in page.html
        store(tmp_path, "v", "b", label=label, created_at="2026-01-04T09:30:00+00:00")
        assert Page(viewer, "/history", label=label).texts("<tspan.*?</tspan>")[-1] == "09:30"
        Page(viewer, "/history", 404, label="never")


def test_a_history_breaks_its_line_where_the_criterion_changed(tmp_path):
    for day, criterion in enumerate(("Kinder?", "Kinder?", "Shorter?", "Shorter?"), 1):
        fields = result_of("ba", inputs=judged_by(judge=criterion)).to_dict()
        (tmp_path / f"day{day}.json").write_text(json.dumps(fields | {"label": "n", "created_at": f"2026-01-0{day}"}))
    with viewing(tmp_path) as viewer:
        page = Page(viewer, "/history", label="n")
    assert page.html.count('class="trend"') == 2 and "the judge changed at day3." in page.text


async def test_a_ranking_is_one_row_and_its_matrix_leads_to_each_meetings_answers(tmp_path, fleet):
    a, b = answers(12)
    variants = {"short": source(a), "mixed": source(b), "long": source(dict.fromkeys(a, "y" * 99))}
    await rank(variants, comparators=["shorter"], store_dir=tmp_path, run_id="three", settings=fleet.settings)
    with viewing(tmp_path) as viewer:
        assert list(rows := Page(viewer, "/").runs) == ["three"] and "ranking of 3" in rows["three"]
        page = Page(viewer, "/runs/three")
        cells = page.texts(r'<td[^>]*>\s*<a href="([^"]*)"')
        assert page.path == "/rankings/three" and len(cells) == 6 and len(set(cells)) == 3
        assert "fewer characters" in page.text
        tasks = [Page(viewer, Page(viewer, cell).links('class="row"')[0]).text for cell in set(cells)]
        assert sorted((a["t0"] in text, b["t0"] in text, "y" * 99 in text) for text in tasks) == [
            (False, True, True),
            (True, False, True),
            (True, True, False),
        ]


@pytest.mark.slow
async def test_a_search_for_the_best_marks_it_and_says_once_who_was_dropped(tmp_path, fleet, provider):
    ranking = await League(provider, fleet.settings, tmp_path).rank("ABCDE", 60, best=True)
    with viewing(tmp_path / "runs") as viewer:
        assert "and 1 more" in Page(viewer, "/").runs[ranking.ranking_id]
        page = Page(viewer, f"/rankings/{ranking.ranking_id}")
        assert "1 E best" in page.text and page.text.count("beaten by") == 4 and "A star" not in page.text
        met = ranking.leaderboards["judge"].matrix["E"]["A"]
        assert page.texts("E against A.*?</li>")[-1].endswith(f"% of {met.n}")
        assert f"← Ranking {ranking.ranking_id}" in Page(viewer, page.links('class="row"')[0]).text


async def test_a_live_run_shows_its_interval_so_far_and_then_its_result(tmp_path, fleet, provider, held):
    arguments = {"comparators": [provider.judge("live-model")], "label": "tonight", "settings": fleet.settings}
    run = await submit(*sources(40), **arguments, concurrency=1)
    await until(lambda: fleet.decided(run.id) == 20)
    with viewing(tmp_path, settings=fleet.settings) as viewer:
        assert "running 20 of 40 cases B against A" in Page(viewer, "/").runs[run.id]
        page, verdict = Page(viewer, f"/runs/{run.id}"), (await run.result(partial=True)).verdicts["judge"]
        interval = wording.span(Method.SEQUENTIAL.interval(Tally(verdict.wins, verdict.losses)))
        assert f"{wording.percent(verdict.win_rate)} over 20 tasks (95% interval {interval})" in page.text
        ends = [float(point.split(",")[1]) for point in page.texts(r'class="band" points="(.*?)"')[0].split()]
        assert ends[-1] - ends[0] > ends[len(ends) // 2] - ends[len(ends) // 2 - 1] > 0

        held.set()
        await until(lambda: f"pairwise result {run.id} --store-dir {tmp_path}" in Page(viewer, page.path).text)
        assert not list(tmp_path.iterdir())
        (await run.result()).save(tmp_path)
        await until(lambda: Page(viewer, page.path).path == f"/runs/{run.id}")
        await until(lambda: "40 pairs" in Page(viewer, "/").runs[run.id])
        assert "no run of that id is under way" in Page(viewer, "/runs/never", 404).text


async def test_a_live_run_whose_files_repeat_a_task_claims_no_interval(tmp_path, fleet, provider, held):
    for side, text in (("a", "short"), ("b", "much longer")):
        rows = ({"id": f"t{n % 4}", "input": f"q{n % 4}", "output": f"{text} {n}"} for n in range(40))
        (tmp_path / f"{side}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    files, judge = (tmp_path / "a.jsonl", tmp_path / "b.jsonl"), provider.judge("live-repeats")
    run = await submit(*files, comparators=[judge], concurrency=1, settings=fleet.settings)
    await until(lambda: fleet.decided(run.id) == 20)
    with viewing(tmp_path, settings=fleet.settings) as viewer:
        page = Page(viewer, f"/runs/{run.id}")
    assert "20 of 40" in page.text and "interval" not in page.text
    held.set()
    assert (await run.result()).verdicts["judge"].n == 4


async def test_a_live_ranking_shows_its_progress_and_then_its_leaderboard(tmp_path, fleet, provider, held):
    variants = {name: source({f"t{n}": name * (n + size) for n in range(10)}) for size, name in enumerate("xyz", 1)}
    judge = provider.judge("live-ranking")
    run = await submit_ranking(variants, comparators=[judge], concurrency=1, settings=fleet.settings)
    await until(lambda: fleet.decided(run.id) == 20)
    with viewing(tmp_path, settings=fleet.settings) as viewer:
        assert "ranking of 3 running 20 of 30 cases x, y, z" in Page(viewer, "/").runs[run.id]
        page = Page(viewer, f"/runs/{run.id}")
        assert "Ranking of x, y, z" in page.text and "win rate" not in page.text
        held.set()
        (await run.result()).save(tmp_path)
        await until(lambda: Page(viewer, page.path).path == f"/rankings/{run.id}")


@pytest.mark.slow
async def test_an_embedded_run_in_the_folder_is_live_too(tmp_path, provider, held):
    arguments = {"comparators": [provider.judge()], "store_dir": tmp_path, "run_id": "here", "concurrency": 1}
    running = asyncio.create_task(evaluate_pairwise(*sources(30), **arguments))
    with viewing(tmp_path) as viewer:
        await until(lambda: "running 20 of 30 cases" in Page(viewer, "/").runs.get("here", ""))
        held.set()
        assert (await running).status == "complete"
        await until(lambda: "30 pairs" in Page(viewer, "/").runs.get("here", ""))


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_redis_that_is_down_or_hangs_leaves_the_stored_runs(tmp_path, new_fleet, monkeypatch, fault):
    monkeypatch.setattr(run_list, "_REDIS_SECONDS", 0.1)
    store(tmp_path, "kept", "b" * 10)
    server = new_fleet().server
    server.process.send_signal(fault)
    with viewing(tmp_path, settings=Settings(redis_url=server.url.replace("//", "//:a-long-secret@"))) as viewer:
        cause = "is away" if fault == signal.SIGKILL else "has not answered"
        page = wait_until(lambda: cause in (found := Page(viewer, "/")).text and found)
        assert "live runs cannot be shown" in page.text and "a-long-secret" not in page.html
        assert "is better" in page.runs["kept"] and len(Page(viewer, "/runs/kept").ids) == 10
