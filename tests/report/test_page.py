"""The HTML report, in headless Chromium."""

import base64
import shutil

import pytest
import pytest_asyncio
from ag2.events import ToolCallEvent, ToolErrorEvent, ToolResultEvent
from playwright.async_api import async_playwright, expect

from pairwise_workers import write_report
from pairwise_workers.model.context import SideContext
from pairwise_workers.model.conversation import message
from tests.results.building import Made, result_of

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"

pytestmark = [
    pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH"),
    pytest.mark.asyncio(loop_scope="module"),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=[*OFFLINE.split(), "--disable-sync"])
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def show(browser, tmp_path):
    """Opens a result's report. Any error on the page, or request for anything else, fails the test."""
    page, trouble, path = await browser.new_page(offline=True), [], tmp_path / "report.html"
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    async def show(result):
        await page.goto(write_report(result, path).as_uri())
        return page

    yield show
    await page.close()
    assert trouble == []


@pytest.fixture
def result(tmp_path):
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
        Made("fb", "failed", ("sea",)),
        Made("ab", "disputed", ("land",)),
        *(Made("bb", a="x" * 50, b="y" * (10 + 3 * n)) for n in range(40)),
    ]
    return result_of(made, keys=("help", "tone"), store_dir=tmp_path, shuffle=True, names=("old", "new"))


async def test_the_page_opens_on_the_verdict_and_plots_it(show, result):
    page = await show(result)
    await expect(page.locator("h1")).to_have_text("new (B) is better on 'help' and 'tone'.")
    await expect(page.get_by_role("img", name="B wins: 40. ties: 1. A wins: 1. failed: 1.")).to_be_visible()
    await expect(page.locator("#key-0 .lengths circle")).to_have_count(4)
    track, drawn = [await page.locator(part).first.bounding_box() for part in (".track", ".track .range")]
    ends = [(x - track["x"]) / track["width"] for x in (drawn["x"], drawn["x"] + drawn["width"])]
    assert ends == pytest.approx(result.verdicts["help"].interval, abs=0.01)


async def test_a_case_shows_its_answers_side_by_side_with_tool_calls_and_both_reasons(show, result):
    page = await show(result)
    await page.get_by_text("Why tides?").click()
    for text in ('search({"q": "tides"}) → 3 hits', "OSError: gone", "it chose AWordier.", "it chose BShorter."):
        await expect(page.locator(".body")).to_contain_text(text)
    a, b = page.locator(".panel.a", has_text="The wind."), page.locator(".panel.b", has_text="The Moon.")
    assert (await a.bounding_box())["y"] == (await b.bounding_box())["y"]


async def test_search_and_filters_narrow_the_cases(show, result):
    page = await show(result)
    field = page.locator("#filters").locator
    for act, ids in [
        (lambda: field("[name=search]").fill("MOON shorter"), ["flip"]),
        (lambda: field("[name=winner]").select_option("A"), ["disputed"]),
        (lambda: field("[name=tag]").select_option("sea"), ["flip", "failed"]),
        (field("[name=flips]").check, ["flip"]),
        (field("[name=failures]").check, ["failed"]),
        (field("[name=disagreement]").check, ["disputed"]),
        (page.locator("#key-0").get_by_role("link", name="land").click, ["disputed"]),
    ]:
        await act()
        await expect(page.locator(".pair .id")).to_have_text(ids)
        await page.get_by_role("button", name="Clear").click()
        await expect(page.locator("#count")).to_have_text("43 of 43 pairs")
    await field("[name=key]").select_option("tone")
    await field("[name=winner]").select_option("A")
    await expect(page.locator("#count")).to_have_text("0 of 43 pairs")


async def test_the_cases_can_be_read_by_keyboard_alone(show, result):
    page = await show(result)
    for key in ["j"] * 28 + ["k", "Enter"]:
        await page.keyboard.press(key)
    await expect(page.locator(".pair[open] .id")).to_have_text("t26")
    for key in ["/", *"tides", "Enter", "Enter"]:
        await page.keyboard.press(key)
    await expect(page.locator(".pair[open]")).to_contain_text("The Moon.")


async def test_the_page_fits_a_phone_and_follows_the_colour_scheme(show, result):
    page = await show(result)
    await page.set_viewport_size({"width": 340, "height": 700})
    await page.get_by_text("Why tides?").click()
    await expect(page.locator(".body")).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth") <= 340
    for scheme, background in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(16, 19, 24)")):
        await page.emulate_media(color_scheme=scheme)
        await expect(page.locator("body")).to_have_css("background-color", background)


async def test_users_text_stays_text(show, tmp_path):
    text = "</script><!--<script>\"'><img src=x onerror=console.log(1)>{{ 7 * 7 }}&amp;"
    item = Made("a", text, (text,), text, text, text, ("first", "second"), (text, text))
    page = await show(result_of([item], keys=(text,), names=(text, text), store_dir=tmp_path))
    await page.locator("a[data-tag]").click()
    await page.locator(".pair summary").click()
    await expect(page.locator(".text")).to_have_text([text] * 5)
    assert await page.locator("img").count() == 0


async def test_a_large_run_shows_a_sample_that_keeps_the_rare_cases_and_says_so(show):
    page = await show(result_of([*"abt" * 4000, Made("f", "rare")]))
    await expect(page.locator("#cases")).to_contain_text("a sample of 2,000 of the 12,001 pairs")
    await expect(page.locator(".lead")).to_contain_text("12,000 tasks")
    await expect(page.locator(".pair")).to_have_count(25)
    await page.get_by_label("Failures").check()
    await expect(page.locator(".pair .id")).to_have_text(["rare"])


@pytest.mark.parametrize(("content", "words"), [(None, "made.pairs, which is not beside"), (b"junk", "cannot be read")])
async def test_without_the_stored_pairs_the_page_says_so_and_shows_the_outcomes(show, result, tmp_path, content, words):
    (tmp_path / "made.pairs").unlink()
    if content:
        (tmp_path / "made.pairs").write_bytes(content)
    page = await show(tmp_path / "made.json")
    await expect(page.locator("#cases")).to_contain_text(words)
    await page.locator(".pair summary").first.click()
    await expect(page.locator(".body")).to_contain_text("Wordier.")


async def test_a_case_shows_its_context_its_drawn_order_and_a_traceback(show, tmp_path):
    item = Made("bf", orders=("first",), shown_first="b", traceback='File "mine.py", line 3')
    item.context, item.events_b = {"passage": "<b>Shared</b>"}, [SideContext(fields={"retrieved": "B found this"})]
    result_of([item], keys=("judge", "mine"), store_dir=tmp_path)
    page = await show(tmp_path / "made.json")
    await page.locator(".pair summary").click()
    for text in ("passage<b>Shared</b>", "With B shown first, it chose B", 'File "mine.py", line 3'):
        await expect(page.locator(".body")).to_contain_text(text)
    await expect(page.locator(".panel.b .context")).to_have_text("retrievedB found this")


async def test_raster_images_are_embedded_once_and_the_rest_only_described(show, tmp_path):
    dot = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
    svg = base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg"/>').decode()
    others = [
        *(f"data:image/{kind};base64,{svg}" for kind in ("svg+xml", "png")),
        "https://images.invalid/cat.png",
        dot + "A" * 2_000_000,
    ]
    made = [Made("a", context={"messages": [message("user", "What is it?", [dot, *others])]}) for _ in "12"]
    page = await show(result_of(made, store_dir=tmp_path))
    await page.locator(".pair summary", has_text="images").first.click()
    await expect(page.locator(".images img")).to_have_js_property("naturalWidth", 1)
    await expect(page.locator(".images small")).to_contain_text(["svg", "image/png", others[2], "1,501 kB"])
    assert (tmp_path / "report.html").read_text().count(dot) == 1
