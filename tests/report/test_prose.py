"""Users' text as HTML."""

import json
import re
from html import unescape
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings, strategies as st

from pairwise_workers.report.prose import compared, prose, verbatim
from tests.results.building import needs_data
from tests.support.samples import SHARED_DATA

TAGS = "p br hr a em strong s code pre i small span ul ol li blockquote table thead tbody tr th td"
PIECES = [
    "<script>",
    "<img src=x>",
    "![a](",
    "[b](",
    "javascript:c",
    "https://d.invalid",
    ")",
    '"',
    "`",
    "```",
    "\n",
    " ",
]
PIECES += ["python", "|", "-", "*", "<", ">", "&#60;", "#", "\\(", "\\)", "data:e", "1. "]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(str(html))
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@settings(max_examples=200, deadline=None, derandomize=True)
@given(*[st.lists(st.sampled_from(PIECES), max_size=14).map("".join)] * 2)
def test_no_text_makes_a_tag_of_its_own_and_the_raw_text_is_exact(a, b):
    for text, shown in zip((a, b), compared(a, b), strict=True):
        assert Page(shown.raw).text == text
        for tag, attributes in Page(shown.raw + (shown.rendered or "")).tags:
            assert tag in TAGS.split() and {*attributes} <= {
                "class",
                "href",
                "title",
                "target",
                "rel",
                "start",
                "value",
                "style",
            }
            assert attributes.get("href", "https://").startswith("https://")


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("**x** ![cat](https://a.invalid/c.png)", "[Image not loaded: cat https://a.invalid/c.png]"),
        ("**x** [go](javascript:alert(1))", "[go](javascript:alert(1))"),
        (r"**x** \(a_1 * b_2 * \{c\}\)", r"\(a_1 * b_2 * \{c\}\)"),
        (r"**x** $a_{1}*b*\{c\}$", r"$a_{1}*b*\{c\}$"),
        ("**x** handlers[name]()", "handlers[name]()"),
        ("**x** 2*3*4 = 24", "2*3*4 = 24"),
        ("**x** costs $5, or **$6** later", "costs $5, or $6 later"),
        ("**x**\n\n[1]: https://a.invalid", "[1]: https://a.invalid"),
        ("**x** <thinking>so</thinking>", "<thinking>so</thinking>"),
        ("| a | b |\n|--|--|\n| 1 | `x|y` | lost |", "lost"),
        ("> " * 40 + "deep", "deep"),
    ],
)
def test_rendering_hides_nothing_that_was_written(text, seen):
    shown = prose(text)
    assert seen in Page(shown.rendered or shown.raw).text


def test_the_numbers_of_a_list_are_the_writers():
    assert re.findall(r'<li value="(\d+)"', prose("1. One\n3. Three\n3. Again").rendered) == ["1", "3", "3"]


def test_a_question_is_markdown_only_if_it_has_a_fence():
    assert verbatim("# include\n__init__").rendered is None
    assert "<pre>" in verbatim("Mend this:\n```c\nint x\n```").rendered


def test_a_diff_marks_the_words_that_the_other_answer_lacks():
    both = compared("It ships on Monday, by air.", "It ships on Friday, by air. Sorry!")
    assert [re.findall(r'"own">(.*?)<', one.raw) for one in both] == [["Monday"], ["Friday", "Sorry!"]]


@needs_data
@pytest.mark.slow
def test_arena_hards_answers_lose_no_word_and_keep_no_fence():
    lines = (SHARED_DATA / "arena_hard/model_answer/gpt-4-0314.jsonl").read_text().splitlines()
    texts = [json.loads(line)["messages"][-1]["content"]["answer"] for line in lines]
    shown = [(text, html) for text in texts if (html := prose(text).rendered)]
    for text, html in shown:
        written = re.sub(r"```\S*", "", text)
        assert {*re.findall(r"[a-zA-Z]{3,}", written)} <= {
            *re.findall(r"[a-zA-Z]{3,}", unescape(html) + Page(html).text)
        }
    assert len(shown) > 400 and sum("```" in Page(html).text for _, html in shown) <= 2
    assert any("<table>" in html for _, html in shown)
