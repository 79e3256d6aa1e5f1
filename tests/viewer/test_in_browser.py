"""The viewer in Chromium and Firefox. `tests/report/test_page.py` has more on the parts that it shares."""

import threading

import pytest
from selenium.webdriver import Keys

from pairwise_workers import load_result
from pairwise_workers.viewer import indexes, run_pages
from tests.report.test_page import IDS, MARKDOWN
from tests.results.building import Made, result_of
from tests.support.browser import PHONE
from tests.support.viewer import viewing

pytestmark = pytest.mark.slow

HOSTILE = "</script>\"'><img src=x onerror=console.log(1)>{{ 7 * 7 }}&amp; #?%41+/"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    made = [
        Made("t", "flip", ("sea",), "Why tides?", "The wind.", "The Moon."),
        Made("f", "failed", ("sea",)),
        Made("b", "long", a=MARKDOWN + "\n\nMore." * 40, b=MARKDOWN),
        *(Made("b", f"customer-support-orders-{n:03}") for n in range(60)),
    ]
    result_of(made, store_dir=(folder := tmp_path_factory.mktemp("store")), names=("old", "new"))
    with viewing(folder) as viewer:
        viewer.get("/runs/made?q=indexed")
        yield viewer.url


def press(page, *keys):
    """For keys that lead to another page. It waits until that is painted, since Firefox can drop keys before then."""
    page.run("document.body.ariaBusy = 'true'")
    page.press(*keys)
    page.settle()
    page.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


def test_the_address_holds_the_view_through_a_reload_back_and_another_window(browser, url):
    page = browser.open(f"{url}/runs/made")
    page.choose("tag", "sea")
    page.expect(IDS, "flip", "failed")
    page.find("[name=tag]:focus")
    page.choose("outcome", "Ties")
    page.expect(IDS, "flip")
    page.click(".row")
    page.find(".task")
    page.settle()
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


def test_a_full_win_rate_keeps_to_its_line_and_the_tabs_keep_the_filters(browser, tmp_path):
    result_of("bbb", store_dir=tmp_path)
    with viewing(tmp_path) as viewer:
        viewer.get("/runs/made")
        page = browser.open(viewer.url)
        assert page.box(".rate")["height"] < 25
        page.open(f"{viewer.url}/runs/made?outcome=b").click(".top a", "Cases")
        assert page.driver.current_url.endswith("/runs/made?outcome=b#cases")


def test_from_the_list_of_runs_to_a_search_by_keyboard_alone(browser, url):
    page = browser.open(url)
    press(page, "j", Keys.ENTER)
    page.run("document.querySelectorAll('a.row')[48].focus()")
    page.press("j")
    press(page, Keys.ENTER)
    page.expect(".task h2", "customer-support-orders-046")
    assert 0 < page.box(".answer")["top"] < page.run("return innerHeight") - 100
    press(page, "j")
    press(page, "u")
    page.expect(".row:focus .id", "customer-support-orders-047")
    assert page.box(".top")["bottom"] < page.box(".row:focus")["top"] < page.run("return innerHeight")
    press(page, "/", '"the moon pulls"', Keys.ENTER)
    page.expect(".row mark", "The **Moon** pulls")
    press(page, "j", Keys.ENTER)
    page.expect(".answer.b mark", "The", "Moon", "pulls")


def test_on_a_phone_markdown_is_rendered_code_keeps_its_lines_and_the_question_leads(browser, url):
    browser.resize(*PHONE)
    page = browser.open(url)
    assert page.fits() and page.box(".run .track")["width"] > 100
    page.open(f"{url}/runs/made?q=orders")
    assert page.texts(IDS)[3] == "customer-support-orders-003" and page.box(IDS)["right"] < PHONE[0]
    assert page.box(".asked")["bottom"] <= page.box(IDS)["top"] and page.box(".asked")["width"] > 300 and page.fits()
    page.open(f"{url}/runs/made/tasks/long")
    page.expect(".answer.b :is(strong, td, li pre .k)", "Moon", "def", "return", "Fundy", "16")
    assert page.box(".answer pre")["height"] < 4 * 19 + 20 and page.fits()
    folded = page.box(".answer.a")["height"]
    page.click(".answer.a .expand")
    assert page.box(".answer.a")["height"] > 2 * folded
    page.click(".views label", "Raw")
    page.expect(".answer.b :is(.prose, .text)", " ".join(MARKDOWN.split()))


def test_users_text_stays_text_on_every_page(browser, tmp_path):
    answer = f"{HOSTILE} ![](https://images.invalid/cat.png) [link](javascript:console.log(2))"
    result = result_of([Made("a", HOSTILE, (HOSTILE,), HOSTILE, answer)], (HOSTILE,), tmp_path, names=(HOSTILE, "B"))
    (tmp_path / "made.json").write_text(result.save().read_text().replace('"label": null', '"label": "<img src=x>"'))
    with viewing(tmp_path) as viewer:
        viewer.get("/runs/made")
        page = browser.open(viewer.url)
        for link, then in ((".meta a", ".chart"), (".row", "#cases"), (".row", ".task")):
            page.click(link)
            page.find(then)
            assert HOSTILE in page.run("return document.body.textContent")
            assert page.run("return document.querySelectorAll('img, [href^=javascript]').length") == 0


def test_a_page_that_must_wait_opens_by_itself_and_the_list_keeps_up(browser, tmp_path, monkeypatch):
    read = threading.Event()
    monkeypatch.setattr(indexes, "load_result", lambda path: read.wait(60) and load_result(path))
    monkeypatch.setattr(run_pages, "patience_of", lambda request: 0)
    result = result_of("ba", store_dir=tmp_path)
    with viewing(tmp_path) as viewer:
        page = browser.open(f"{viewer.url}/runs/made?outcome=a#cases")
        page.find("progress")
        read.set()
        page.expect(IDS, "t1")
        page.until(lambda: page.run("return scrollY") > 100)
        page.open(viewer.url).press("j")
        result.save(tmp_path / "second.json")
        page.find(".run", "second")
        page.expect(".row:focus", "made")
    page.find(".offline", "does not answer")
