"""The HTML report, in Chromium and Firefox."""

import base64
import random
from dataclasses import replace

import pytest
from ag2.events import ToolCallEvent, ToolErrorEvent, ToolResultEvent
from selenium.webdriver import Keys

from pairwise_workers import write_report
from pairwise_workers.model.context import SideContext
from pairwise_workers.model.conversation import message
from pairwise_workers.model.spec import Inputs
from pairwise_workers.report import bundle
from pairwise_workers.report.filters import Filters, parse_search
from tests.results.building import Made, result_of
from tests.support.browser import PHONE

IDS = ".row .id"
MARKDOWN = f"""1. The **Moon** pulls:
   ```python
   def tide(hour):
       return {" + ".join(["amplitude_of_the_moon"] * 8)}
   ```

| Sea | Metres |
|--|--|
| Fundy | 16 |"""


@pytest.fixture
def show(browser, tmp_path):
    return lambda result, place="": browser.open(write_report(result, tmp_path / "report.html").as_uri() + place)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    found, broken = ToolCallEvent("search", arguments='{"q": "tides"}'), ToolCallEvent("fetch")
    tools = [
        found,
        ToolResultEvent.from_call(found, "3 hits"),
        broken,
        ToolErrorEvent.from_call(broken, OSError("gone")),
    ]
    texts = {"question": "Why tides?", "a": "The wind.", "b": "The Moon.", "reasons": ("Wordier.", "Shorter.")}
    made = [
        Made("tt", "flip", ("sea",), orders=("first", "first"), events_b=tools, **texts),
        Made("fb", "failed", ("sea",), kind="no_verdict"),
        Made("ab", "disputed", ("land",), a="It says no_verdict, as the moon pulls nothing.", b="Pulls? The Moon."),
        Made("bb", "long", a=MARKDOWN + "\n\nMore." * 40 + " The end.", b=MARKDOWN.replace("16", "17")),
        *(Made("bb", f"customer-support-orders-{n:03}", a="x" * 50, b="y" * (10 + 3 * n)) for n in range(60)),
    ]
    folder = tmp_path_factory.mktemp("report")
    return result_of(made, keys=("help", "tone"), store_dir=folder, shuffle=True, names=("old", "new"))


@pytest.fixture(scope="module")
def url(result):
    return write_report(result, result.store_dir / "report.html").as_uri()


def search(page, text):
    """Pastes it, since typing takes a search for each letter."""
    page.press(Keys.ESCAPE, "/")
    page.run("document.execCommand('insertText', false, arguments[0])", text)


def test_the_page_opens_on_the_verdict_and_plots_it(browser, url, result):
    page = browser.open(url)
    page.expect("h1", "new (B) is better on 'help' and 'tone'.")
    assert page.texts(".tally")[0] == "1 A 1 tie 61 B 1 failed"
    track, drawn = page.box(".track"), page.box(".track .range")
    ends = [(drawn[end] - track["x"]) / track["width"] for end in ("left", "right")]
    assert ends == pytest.approx(result.verdicts["help"].interval, abs=0.01)
    assert len(page.texts("#key-0 .lengths text")) > 5
    for scheme, background in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(16, 19, 24)")):
        page.set_scheme(scheme)
        page.until(
            lambda wanted=background: page.run("return getComputedStyle(document.body).backgroundColor") == wanted
        )


def test_a_task_shows_its_answers_side_by_side_with_tool_calls_and_both_reasons(browser, url):
    page = browser.open(url + "#task=flip")
    page.expect(".answer.b .tool", 'search({"q": "tides"}) → 3 hits', "fetch({}) → OSError: gone")
    page.expect(".reason", "With A shown first, it chose A Wordier.", "With B shown first, it chose B Shorter.")
    assert page.box(".answer.a")["y"] == page.box(".answer.b")["y"]


@pytest.mark.slow
def test_filters_narrow_the_tasks_and_a_count_leads_to_its_own(browser, url):
    page = browser.open(url)
    for name, label, ids in [
        ("outcome", "A wins", ["disputed"]),
        ("tag", "sea", ["flip", "failed"]),
        ("only", "Position flips", ["flip"]),
        ("only", "Comparators disagree", ["disputed"]),
    ]:
        page.choose(name, label)
        page.expect(IDS, *ids)
        page.choose(name, "Any")
    page.click(".tally a", "failed")
    page.expect(IDS, "failed")
    page.choose("comparator", "tone")
    page.expect("#count, #empty", "0 tasks", "No task matches. Clear the filters")


@pytest.mark.slow
def test_the_address_holds_the_view_through_a_reload_back_and_another_window(browser, url):
    page = browser.open(url)
    page.choose("tag", "sea")
    page.choose("outcome", "Ties")
    page.expect(IDS, "flip")
    page.click(".row")
    page.click(".views label", "Diff")
    page.expect(".own", "wind", "Moon")
    address = page.driver.current_url
    page.driver.refresh()
    page.expect(".task h2, .views label:has(:checked)", "flip", "Diff")
    for ids, chosen in ((["flip"], ["tie", "sea"]), (["flip", "failed"], ["", "sea"])):
        page.driver.back()
        page.expect(IDS, *ids)
        assert [page.find(f"[name={name}]").get_property("value") for name in ("outcome", "tag")] == chosen
    page.open("about:blank").open(address).expect(".task h2, .place", "1 of 1", "flip")


@pytest.mark.parametrize("run", ["stopped early", "repeats"])
@pytest.mark.slow
def test_the_list_counts_what_the_headline_counts(show, run):
    if run == "repeats":
        samples = [Made(mark, f"t{n}") for n, marks in enumerate(["bba"] * 15 + ["abt"]) for mark in marks]
        page = show(result_of(samples, inputs=Inputs(repeats=3)))
        counts, marked = ("15 tasks", "0 tasks"), 0
    else:
        page = show(result_of("b" * 20 + "a", n_pairs=100, stopped_at=15, stop_early=True, status="stopped_early"))
        counts, marked = ("15 tasks in the verdict, and 5 outside it", "0 tasks in the verdict, and 1 outside it"), 1
    assert page.texts(".tally :is(.a, .b)") == ["0 A", "15 B"]
    for label, count in zip(("B wins", "A wins"), counts, strict=True):
        page.choose("outcome", label)
        page.expect("#count", count)
    page.expect(".row .chip.outside", *["outside the verdict"] * marked)


@pytest.mark.slow
def test_every_loss_of_3000_pairs_can_be_read(browser, large_report):
    url, losses = large_report
    page = browser.open(url + "#outcome=a")
    page.expect("#count", f"{len(losses)} tasks")
    page.open(f"{url}#outcome=a&task={losses[-1]}").expect(".place", f"{len(losses)} of {len(losses)}")
    page.expect(".reason", f"Reason for {losses[-1]}")


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    marks = random.Random(0).choices("abbt", k=3_000)
    result = result_of([Made(mark, reasons=(f"Reason for t{n}", None)) for n, mark in enumerate(marks)])
    url = write_report(result, tmp_path_factory.mktemp("large") / "report.html").as_uri()
    return url, [f"t{n}" for n, mark in enumerate(marks) if mark == "a"]


def test_a_run_that_does_not_fit_keeps_the_rare_tasks_and_says_how_to_read_the_rest(show, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_TASKS", 40)
    monkeypatch.setattr(bundle, "_MAX_GROUPS", 20)
    made = [Made(mark, tags=(f"user{n}",)) for n, mark in enumerate("abt" * 100)]
    page = show(result_of([*made, Made("f", "rare")]), "#outcome=failed")
    page.expect(IDS, "rare")
    assert "pairwise view" in page.find(".notice", "holds 40 of the 301 tasks").text
    page.choose("outcome", "A wins")
    page.find("#count", "100 tasks. This file holds")
    absent = min({f"t{n}" for n in range(0, 300, 3)} - {*page.texts(IDS)})
    page.press(Keys.ESCAPE, "/", absent)
    page.expect("#count", "0 tasks, among the 40 that this file holds.")
    page.open(page.driver.current_url + f"&task={absent}").find(".task .notice", "pairwise view")


def test_a_search_finds_an_id_a_phrase_and_a_kind_of_failure(browser, url):
    page = browser.open(url)
    for text, ids in [
        ("customer-support-orders-003", ["customer-support-orders-003"]),
        ("no_verdict", ["failed"]),
        ('"no_verdict"', ["failed", "disputed"]),
        ("MOON short*", ["flip"]),
        ('"the moon pulls"', ["disputed", "long"]),
    ]:
        search(page, text)
        page.expect(IDS, *ids)
    page.expect(".row mark", "the moon pulls", "The **Moon** pulls")
    page.click(".row", "long")
    page.expect(".answer.b mark", "The", "Moon", "pulls")
    assert page.texts(".expand") == ["Show all"]
    page.open(url + "#q=end&task=long").expect(".expand", "Show less")


def test_the_script_and_python_read_a_search_alike(browser, url):
    texts = [
        "don't stop",
        "foo_bar(1.50)",
        "ÉCOLE naïve",
        "潮汐是月亮引起的",
        "foobar 150",
        "İstanbul ΟΔΟΣ",
        "हिन्दी भाषा",
    ]
    searches = [
        *texts,
        "don",
        "do",
        "do*",
        '"foo bar"',
        "“bar foo”",
        "1.5",
        "école",
        "月亮",
        "月汐",
        '"stop',
        "*",
        "भाषा",
    ]
    script = """return arguments[0].map((search) => arguments[1].map((text) =>
        window.pairwise.terms(search).every(({ pattern }) => text.search(pattern) >= 0)))"""
    terms = [parse_search(Filters(q=text), lambda _: False, ()).terms for text in searches]
    expected = [[all(term.pattern().search(text) for term in own) for text in texts] for own in terms]
    assert browser.open(url).run(script, searches, texts) == expected
    assert all(expected[at][at] for at in range(len(texts)))


def test_markdown_is_rendered_with_the_raw_text_and_a_diff_a_key_away(browser, url):
    page = browser.open(url + "#task=long")
    page.expect(".answer.b :is(strong, td, li pre .k)", "Moon", "def", "return", "Fundy", "17")
    page.press("r")
    page.expect(".answer.b :is(.prose, .text)", " ".join(MARKDOWN.replace("16", "17").split()))
    plain = page.find(".answer.b .own").value_of_css_property("background-color")
    page.press("d")
    assert page.find(".answer.b .own", "17").value_of_css_property("background-color") != plain


@pytest.mark.slow
def test_on_a_phone_code_keeps_its_lines_an_answer_unfolds_and_the_question_leads(browser, url):
    browser.resize(*PHONE)
    page = browser.open(url + "#q=orders")
    assert page.texts(IDS)[3] == "customer-support-orders-003"
    assert page.run("return arguments[0].scrollWidth <= arguments[0].offsetWidth + 1", page.find(".row .meta"))
    assert page.box(".asked")["bottom"] <= page.box(IDS)["top"] and page.box(".asked")["width"] > 300 and page.fits()
    page.open(url + "#task=long").find(".answer")
    assert page.box(".answer pre")["height"] < 4 * 19 + 20 and page.fits()
    folded = page.box(".answer.a")["height"]
    page.click(".answer.a .expand")
    assert page.box(".answer.a")["height"] > 2 * folded
    assert page.run("return arguments[0].scrollHeight <= arguments[0].clientHeight", page.find(".answer.a .prose"))


def test_seven_failures_in_500_are_counted_in_print(show):
    page = show(result_of("b" * 300 + "a" * 193 + "f" * 7))
    page.click(".tally a", "7 failed")
    page.expect("#count", "7 tasks")


@pytest.mark.slow
def test_the_tasks_can_be_read_by_keyboard_alone(browser, url):
    page = browser.open(url)
    page.press("jjk")
    page.expect(".row:focus .id", "flip")
    page.run("document.querySelector('.rows > :nth-child(49) a').focus()")
    page.press("j", Keys.ENTER)
    page.expect(".task h2", "customer-support-orders-045")
    assert 0 < page.box(".answer")["top"] < page.run("return innerHeight") - 100
    page.press("j")
    page.expect(".task h2", "customer-support-orders-046")
    page.press("u")
    page.expect(".row:focus .id", "customer-support-orders-046")
    assert 0 < page.box(".row:focus")["top"] < page.run("return innerHeight")
    page.press("/", "tides", Keys.ENTER)
    page.expect(".row:focus .id", "flip")
    page.press(Keys.ENTER)
    page.find(".task h2", "flip")
    page.press(Keys.TAB, Keys.ARROW_RIGHT)
    page.expect(".views label:has(:checked)", "Raw")


def test_users_text_stays_text(show, tmp_path):
    text = "</script><!--<script>\"'><img src=x onerror=console.log(1)>{{ 7 * 7 }}&amp; #?%41+/"
    item = Made("a", text, (text,), text, text, text, ("first", "second"), (text, text))
    page = show(result_of([item, Made("b")], keys=(text,), names=(text, text), store_dir=tmp_path))
    page.click("#key-0 [role=rowheader] a")
    page.click(".row")
    page.expect(".task :is(h2, .text)", *[text] * 6)
    assert page.run("return document.images.length") == 0


@pytest.mark.parametrize(("content", "words"), [(None, "made.pairs, which is not beside"), (b"junk", "cannot be read")])
def test_without_the_stored_pairs_the_page_says_so_and_shows_the_outcomes(show, tmp_path, content, words):
    result_of([Made("a", reasons=("Wordier.", None))], store_dir=tmp_path)
    (tmp_path / "made.pairs").unlink()
    if content:
        (tmp_path / "made.pairs").write_bytes(content)
    page = show(tmp_path / "made.json")
    page.find("#cases .notice", words)
    page.click(".row")
    page.expect(".reason", "Wordier.")


def test_a_task_shows_its_context_its_drawn_order_and_a_traceback(show, tmp_path):
    item = Made("bf", orders=("first",), shown_first="b", traceback='File "mine.py", line 3')
    item.context, item.events_b = {"passage": "<b>Shared</b>"}, [SideContext(fields={"retrieved": "B found this"})]
    result_of([replace(item, reference="Forty-two")], keys=("judge", "mine"), store_dir=tmp_path)
    page = show(tmp_path / "made.json", "#task=t0")
    page.expect(".context", "passage <b>Shared</b>", "retrieved B found this")
    for text in ("ReferenceForty-two", "With B shown first, it chose B", 'File "mine.py", line 3'):
        assert text.replace(" ", "") in page.texts(".task")[0].replace(" ", "")


def test_raster_images_are_embedded_once_and_the_rest_only_described(show, tmp_path):
    dot = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
    svg = base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg"/>').decode()
    others = [
        *(f"data:image/{kind};base64,{svg}" for kind in ("svg+xml", "png")),
        "https://images.invalid/cat.png",
        dot + "A" * 2_000_000,
    ]
    made = [Made("a", context={"messages": [message("user", "What is it?", [dot, *others])]}) for _ in "12"]
    page = show(result_of(made, store_dir=tmp_path), "#task=t1")
    page.until(lambda: page.find(".images img").get_property("naturalWidth") == 1)
    for text, part in zip(page.texts(".images small"), ["svg", "image/png", others[2], "1,501 kB"], strict=True):
        assert part in text
    assert (tmp_path / "report.html").read_text().count(dot) == 1


def test_a_hit_below_the_fold_unfolds_its_answer_and_so_does_a_key(browser, url):
    page = browser.open(f"{url}#q=moon+end&task=long")
    assert page.box(".answer.a .prose p:last-child mark")["bottom"] < page.box(".answer.a .expand")["top"]
    page.open("about:blank").open(f"{url}#task=long")
    for label in ("Show less", "Show all"):
        page.press("e")
        page.expect(".answer.a .expand", label)


def test_the_keys_go_on_from_a_filter_and_a_search_that_finds_nothing_says_why(browser, url):
    page = browser.open(url)
    page.choose("tag", "sea")
    page.expect(IDS, "flip", "failed")
    page.run("document.querySelector('[name=tag]').focus()")
    page.press("j")
    page.expect(".row:focus .id", "flip")
    search(page, "tid")
    page.find("#empty .hint", "whole words")
    assert page.box(".top")["top"] == 0 < page.run("return scrollY")


def test_on_a_phone_the_next_task_is_in_reach_at_the_end_of_a_long_one(browser, url):
    browser.resize(*PHONE)
    page = browser.open(f"{url}#task=long")
    page.run("scrollTo(0, 9999)")
    assert 0 <= page.box(".pager [rel=next]")["top"] < 20 < page.run("return scrollY")
