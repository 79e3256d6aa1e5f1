"""A run's cases, as the server sends them: filters, search, paging, and the index behind them."""

import json
import random
import shutil
from urllib.parse import urlencode

import pytest

from pairwise_workers import load_result
from pairwise_workers.model.spec import Inputs
from pairwise_workers.report.filters import Filters, parse_search
from pairwise_workers.viewer import case_index, indexes, run_pages, selection, text_index
from tests.results.building import Made, result_of
from tests.support.servers import ROOT, wait_until
from tests.support.viewer import Page, viewing

RUN = "/runs/made"


@pytest.fixture
def viewer(tmp_path):
    with viewing(tmp_path) as client:
        yield client


def all_ids(page):
    return [task_id for one in page.and_later() for task_id in one.ids]


def test_every_loss_of_3000_pairs_can_be_read(tmp_path, viewer):
    marks = random.Random(0).choices("abbt", k=3_000)
    result_of([Made(mark, reasons=(f"Reason for t{n}.", None)) for n, mark in enumerate(marks)]).save(tmp_path)
    losses = [f"t{n}" for n, mark in enumerate(marks) if mark == "a"]

    first = Page(viewer, RUN, outcome="a")
    assert first.count == f"{len(losses)} tasks" and all_ids(first) == losses
    last = Page(viewer, f"{RUN}/tasks/{losses[-1]}", outcome="a")
    assert f"Reason for {losses[-1]}." in last.text and f"{len(losses)} of {len(losses)}" in last.text
    assert last.follow("next") is None and last.follow("prev").path.endswith(f"/{losses[-2]}")
    assert last.follow("up").ids == losses[(len(losses) - 1) // 50 * 50 :]


def test_after_an_early_stop_a_filter_counts_what_the_headline_counts(tmp_path, viewer):
    result_of("b" * 20 + "a", store_dir=tmp_path, n_pairs=100, stopped_at=15, stop_early=True, status="stopped_early")
    for search in ("", "answer"):
        wins, losses = (Page(viewer, RUN, outcome=side, q=search) for side in "ba")
        assert "0 A 15 B" in wins.text and wins.count == "15 tasks in the verdict, and 5 outside it"
        assert losses.count == "0 tasks in the verdict, and 1 outside it" and "chip plain outside" in losses.html


def test_with_repeats_a_filter_counts_tasks_and_a_task_shows_each_sample(tmp_path, viewer):
    samples = [Made(mark, f"t{n}", b=f"Sample {at}") for n in range(15) for at, mark in enumerate("bba")]
    result_of(samples, store_dir=tmp_path, inputs=Inputs(repeats=3))
    assert [Page(viewer, RUN, outcome=side).count for side in "ba"] == ["15 tasks", "0 tasks"]
    assert Page(viewer, RUN, q='"sample 2"').count == "15 tasks"
    assert Page(viewer, f"{RUN}/tasks/t14").html.count('<details class="sample"') == 3


def test_seven_failures_in_500_are_counted_and_found_by_their_kind(tmp_path, viewer):
    result_of([*"b" * 492, Made("a", reasons=("Not a no_verdict.", None)), *[Made("f", kind="no_verdict")] * 7]).save(
        tmp_path
    )
    page = Page(viewer, RUN)
    assert "7 failed" in page.text
    failures = [f"t{n}" for n in range(493, 500)]
    assert Page(viewer, page.links('class="f"')[0]).ids == Page(viewer, RUN, q="no_verdict").ids == failures
    assert Page(viewer, RUN, q='"no_verdict"').ids == ["t492", *failures]
    assert Page(viewer, RUN, q="t49").ids == ["t49"] and Page(viewer, RUN, q="t49", outcome="a").ids == []


def test_any_mix_of_filters_and_search_finds_what_reading_every_task_finds(tmp_path, viewer, monkeypatch):
    for module, name, small in ((case_index, "_BLOCK", 16), (text_index, "_BLOCK_TASKS", 8), (run_pages, "PAGE", 7)):
        monkeypatch.setattr(module, name, small)
    chance = random.Random(0)
    made = [
        Made(
            "".join(chance.choices("abbt", k=2)),
            f"t{n}",
            tuple(tag for tag, share in (("often", 0.6), ("seldom", 0.1)) if chance.random() < share),
            b=" ".join(chance.choices(["red", "green", "grey", "blue"], k=3)),
        )
        for n in range(90)
    ]
    result_of(made, keys=("x", "y"), store_dir=tmp_path, shuffle=True)
    searches = {"": "", "red": "red", '"red blue"': "red blue", "gre*": "gre"}
    for q, part in searches.items():
        for tag, outcome in (("", "a"), ("seldom", ""), ("often", "b")):
            wanted = [
                one.task_id for one in made if part in one.b and tag in ("", *one.tags) and outcome in one.marks[1]
            ]
            filters = {"q": q, "tag": tag, "outcome": outcome, "comparator": "y"}
            pages = list(Page(viewer, RUN, **filters).and_later())
            assert [task_id for page in pages for task_id in page.ids] == wanted
            assert pages[-1].count.startswith(f"{len(wanted)} task")
            assert len(pages) == 1 or pages[-1].follow("prev").ids == pages[-2].ids
            if len(wanted) > 1:
                task = Page(viewer, f"{RUN}/tasks/{wanted[-1]}", **filters)
                assert task.follow("prev").path == f"{RUN}/tasks/{wanted[-2]}"
                assert task.follow("up").ids[int(task.links('rel="up"')[0].rpartition("#row-")[2])] == wanted[-1]


@pytest.mark.parametrize("limit", [("_BLOCK_PLACES", 150), ("_BLOCK_WORDS", 25)])
def test_any_phrase_finds_what_reading_every_task_finds(tmp_path, viewer, monkeypatch, limit):
    """The index is shrunk, so that words share groups, and their places fill many rows and blocks."""
    small = {"_OWN_GROUPS": 3, "_GROUPS": range(5), "_ROW_ENTRIES": 3, "_WORDS_AT_A_TIME": 2, "_FEW_PLACES": 4}
    for name, value in (*small.items(), limit):
        monkeypatch.setattr(text_index, name, value)
    chance, known = random.Random(limit[0]), ["z", "zo", "y", "zoo", "yé", "x", "zé", "xy"]

    def some(most):
        return chance.choices(known, [1 / rank for rank in range(1, 9)], k=chance.randint(1, most))

    made = [Made(chance.choice("aab"), f"t{n}", b=" ".join(some(25)), question=f"Case {n}") for n in range(40)]
    result_of(made, store_dir=tmp_path)
    sizes = set()
    for _ in range(80):
        terms = ["-".join(some(5)) + "*" * (chance.random() < 0.3) for _ in range(chance.choice((1, 1, 2)))]
        parts = [" " + (term[:-1] if "*" in term else term + " ").replace("-", " ") for term in terms]
        outcome = chance.choice(("", "", "b"))
        wanted = [one.task_id for one in made if outcome in one.marks and all(part in f" {one.b} " for part in parts)]
        assert Page(viewer, RUN, q=" ".join(terms), outcome=outcome).ids == wanted, terms
        sizes.add(len(wanted))
    assert 0 in sizes and len(sizes) > 15
    # A task's text begins with its question, and ends with its id.
    assert Page(viewer, RUN, q='"case 7"').ids == ["t7"]
    assert Page(viewer, RUN, q='"t0 case"').ids == []


def test_a_search_reads_words_as_the_static_report_does_and_has_no_operators(tmp_path, viewer):
    texts = ["don't stop", "foo_bar(1.50)", "ÉCOLE naïve", "潮汐是月亮引起的", "İstanbul", "this AND NOT that: NEAR(x)"]
    result_of([Made("b", b=text) for text in texts], store_dir=tmp_path)
    for q in (
        *texts,
        "do",
        "do*",
        '"foo bar"',
        "“bar foo”",
        "école",
        "ecole",
        "月亮",
        "月汐",
        '"stop',
        "*",
        "a OR",
        "^x\0",
    ):
        terms = parse_search(Filters(q=q), lambda _: False, ()).terms
        wanted = [f"t{n}" for n, text in enumerate(texts) if all(term.pattern().search(text) for term in terms)]
        assert Page(viewer, RUN, q=q).ids == wanted, q


def test_a_search_with_too_many_matches_to_count_says_so_and_can_count_them(tmp_path, viewer, monkeypatch):
    monkeypatch.setattr(text_index, "_BLOCK_TASKS", 13)
    monkeypatch.setattr(selection, "ALWAYS_COUNTED", 65)
    monkeypatch.setattr(selection, "_COUNT_SECONDS", -1)
    result_of([Made("b", reasons=("Kinder.", None))] * 120).save(tmp_path)
    page = Page(viewer, RUN, q="kinder")
    assert page.count == "More than 60 tasks" and len(all_ids(page)) == 120
    assert Page(viewer, page.texts(r'href="([^"]*)">Count them all')[0]).count == "120 tasks"


def test_every_task_opens_whatever_its_id(tmp_path, viewer):
    ids = ["a/b/", "..", ".", "two\nlines", "?#%41 +", "é😀", "\ud800", "x" * 70_000, "tasks/../x"]
    result_of([Made("b", task_id, b=f"Answer {n}.") for n, task_id in enumerate(ids)], store_dir=tmp_path)
    links = Page(viewer, RUN).links('class="row"')
    assert len(links) == len(ids)
    assert all(f"Answer {n}." in Page(viewer, link).text for n, link in enumerate(links))
    assert "no outcome for a task 'gone'" in Page(viewer, f"{RUN}/tasks/gone", 404).text


def test_an_address_that_was_mistyped_gives_a_page(tmp_path, viewer):
    result_of("ba", store_dir=tmp_path)
    for start in ("-1", "x", "²", "9" * 5_000):
        assert Page(viewer, RUN, start=start).ids == ["t0", "t1"]
    assert Page(viewer, RUN, start=99).follow("prev").ids == ["t0", "t1"]
    assert "No task matches" in Page(viewer, RUN, outcome="won", tag="<none>").text
    Page(viewer, f"{RUN}/tasks/", 404, number=2)
    result_of([], store_dir=tmp_path)
    assert Page(viewer, RUN, q="anything").count == "0 tasks"


def test_a_themes_count_leads_to_its_cases(tmp_path, viewer):
    path = shutil.copy(ROOT / "tests/themes/samples/themes-1.json", tmp_path / "made.json")
    themes, page = load_result(path).themes.listed, Page(viewer, RUN)
    assert themes
    for theme in themes:
        (link,) = {
            link for link in page.links("") + page.texts(r'href="([^"]*)"') if urlencode({"theme": theme.id}) in link
        }
        assert len(Page(viewer, link).ids) == theme.size


def test_the_pages_follow_the_result_and_leave_its_files_alone(tmp_path, viewer):
    result_of([Made("b", b="Before")], store_dir=tmp_path)
    files = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()}
    assert Page(viewer, RUN, q="before").ids == ["t0"] and "made" in Page(viewer, "/").runs
    assert files == {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.glob("[!.]*")}

    result = result_of([Made("a", b="After")], store_dir=tmp_path)
    assert (Page(viewer, RUN, q="after", outcome="a").ids, Page(viewer, RUN, q="before").ids) == (["t0"], [])
    (text,) = tmp_path.rglob("text.sqlite")
    made_at = text.stat().st_mtime_ns
    result.gate("better")
    result.save()
    assert "Gate better: not passed" in Page(viewer, RUN, q="after").text and text.stat().st_mtime_ns == made_at
    assert "not passed" in Page(viewer, "/").runs["made"]

    (tmp_path / "made.json").unlink()
    assert not Page(viewer, "/").runs and not text.parent.exists()


@pytest.mark.parametrize("is_large", [False, True])
def test_a_label_reaches_the_cases_and_a_large_run_can_be_read_meanwhile(tmp_path, viewer, monkeypatch, is_large):
    result_of("bb", store_dir=tmp_path)
    assert "Ann" not in Page(viewer, RUN).text
    monkeypatch.setattr(indexes, "_LARGE_BYTES", 0 if is_large else 2**30)
    link = viewer.post(f"{RUN}/labels", data={"person": "Ann", "then": "label"}).headers["location"]
    viewer.post(link, data={"item": Page(viewer, link).texts(r'name="item" value="([^"]*)"')[0], "answer": "tie"})
    text = Page(viewer, RUN).text
    assert "Ann: tie" in text or (is_large and "labels are still being read" in text)
    wait_until(lambda: "Ann: tie" in Page(viewer, RUN).text)


@pytest.mark.parametrize("name", ["summary.json", "cases.sqlite", "text.sqlite"])
def test_an_index_that_is_deleted_or_damaged_is_made_again(tmp_path, viewer, name):
    result_of([Made("b", b=f"Word{n} answer") for n in range(60)], store_dir=tmp_path)
    assert Page(viewer, RUN, q="word7").ids == ["t7"]
    (file,) = tmp_path.rglob(name)
    whole = file.read_bytes()
    for damaged in (b"junk", whole[:12_288].ljust(len(whole), b"\xff"), None):
        shutil.rmtree(tmp_path / ".pairwise-view") if damaged is None else file.write_bytes(damaged)
        assert viewer.get(RUN, params={"q": "word7"}).status_code in (200, 202)
        assert Page(viewer, RUN, q="word7").ids == ["t7"] and "60 pairs" in Page(viewer, "/").runs["made"]


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_store_that_cannot_be_written_is_indexed_elsewhere(tmp_path, monkeypatch, has_cache):
    result_of("ba", store_dir=(store := tmp_path / "store"))
    (store / ".pairwise-view").touch()  # Permissions would not stop root.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache" if has_cache else store / ".pairwise-view"))
    with viewing(store) as viewer:
        assert Page(viewer, RUN, q="answer").ids == ["t0", "t1"]
    assert len(list(tmp_path.glob("cache/**/text.sqlite"))) == has_cache and len(list(store.iterdir())) == 3


def test_without_its_pairs_a_run_shows_the_outcomes_until_they_are_back(tmp_path, viewer):
    result_of([Made("a", b="Tides", reasons=("Wordier.", None))], store_dir=tmp_path)
    kept = (tmp_path / "made.pairs").rename(tmp_path / "kept")
    task = Page(viewer, f"{RUN}/tasks/t0")
    assert "made.pairs, which is not beside" in task.text and "Wordier." in task.text
    assert "cannot be shown or searched" in Page(viewer, RUN, q="tides").text
    (tmp_path / "made.pairs").write_bytes(b"junk")
    assert "cannot be read" in Page(viewer, RUN).text
    kept.replace(tmp_path / "made.pairs")
    assert Page(viewer, RUN, q="tides").ids == ["t0"]


@pytest.mark.parametrize("stored", ["samples/project/runs", "format_2/runs"])
def test_what_earlier_releases_stored_can_be_read(tmp_path, viewer, stored):
    shutil.copytree(ROOT / "tests/upgrade" / stored, tmp_path, dirs_exist_ok=True)
    assert 'class="error"' not in Page(viewer, "/").html
    for path in {*tmp_path.glob("*.json")} - {*tmp_path.glob("ranking.*")}:
        task_id = json.loads(path.read_text())["pairs"][0]["task_id"]
        assert Page(viewer, f"/runs/{path.stem}", q=task_id).ids == [task_id]
        assert 'class="panel answer a"' in Page(viewer, f"/runs/{path.stem}/tasks/{task_id}").html
