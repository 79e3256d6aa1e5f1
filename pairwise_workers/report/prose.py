"""Users' text as HTML: rendered Markdown, and the raw text with the words marked that the other answer lacks.

Whatever the text holds, the HTML has no tag of the user's, loads nothing, and links only to the web.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape
from rapidfuzz.distance import Indel

from ..model.text import printable
from .highlighting import highlighted

MAX_TEXT = 20_000
_MAX_RENDERED = 50_000
"""Characters. A longer text is shown raw, and has no diff."""
_MAX_GROWTH = 20
"""A table of many columns and short rows would make megabytes of empty cells."""
_LONG_ANSWER, _LONG_QUESTION = (30, 90), (12, 180)
"""Lines, and characters to a line. Past these a text is folded, to a height that page.css has."""
_MIN_SHARED = 3
"""Fewer words than this between two changes match by chance, as "the" does."""
_WORDS = re.compile(r"\w+\s*|[^\w\s]\s*|\s+")
_WEB = re.compile(r"https?://", re.IGNORECASE)
# TeX in its four kinds of brackets, and a star that multiplies. A price has no backslash, caret or underscore.
_MATH = re.compile(
    r"\\\(.{0,1000}?\\\)|\\\[.{0,1000}?\\\]|\$\$.{0,1000}?\$\$"
    r"|\$(?=[^$\n]{0,200}[\\^_])[^\s$][^$\n`]{0,200}(?<!\s)\$(?!\d)|(?<=[0-9a-zA-Z)])\*{1,2}(?=[0-9a-zA-Z(])",
    re.DOTALL,
)
_CELL_BORDER = re.compile(r"(?<!\\)\|")


class Prose(NamedTuple):
    raw: Markup
    rendered: Markup | None = None
    """None where it would look like the raw text."""
    is_long: bool = False


def clip(text: str, limit: int = MAX_TEXT) -> str:
    rest = f"\n[... {len(text) - limit:,} more characters]" if len(text) > limit else ""
    return printable(text[:limit].replace("\r\n", "\n")) + rest


def prose(text: str, limit: int = MAX_TEXT) -> Prose:
    """For what a model wrote."""
    text = clip(text, limit)
    return Prose(escape(text), _rendered(text), _is_long(text, *_LONG_ANSWER))


def verbatim(text: str, limit: int = MAX_TEXT) -> Prose:
    """For what a person wrote. People paste code and data as they are, so only a fence shows that it is Markdown."""
    text = clip(text, limit)
    return Prose(escape(text), _rendered(text) if "```" in text else None, _is_long(text, *_LONG_QUESTION))


def compared(a: str, b: str, limit: int = MAX_TEXT) -> tuple[Prose, Prose]:
    """Two answers. In the raw text of each, a span of the class "own" surrounds what the other does not have."""
    both, texts = (prose(a, limit), prose(b, limit)), (clip(a, limit), clip(b, limit))
    if max(map(len, texts)) > _MAX_RENDERED:
        return both
    words_a, words_b = map(_WORDS.findall, texts)
    numbers: dict[str, int] = {}
    coded = [[numbers.setdefault(word.rstrip(), len(numbers)) for word in words] for words in (words_a, words_b)]
    shared = [
        block
        for block in Indel.opcodes(*coded).as_matching_blocks()
        if block.size >= _MIN_SHARED or block.a == block.b == 0 or block.a + block.size == len(words_a)
    ]
    return (
        both[0]._replace(raw=Markup("".join(_marked(words_a, [(block.a, block.size) for block in shared])))),
        both[1]._replace(raw=Markup("".join(_marked(words_b, [(block.b, block.size) for block in shared])))),
    )


def _marked(words: Sequence[str], shared: Sequence[tuple[int, int]]) -> Iterator[str]:
    done = 0
    for start, size in (*shared, (len(words), 0)):
        if own := "".join(words[done:start]):
            yield f'<span class="own">{escape(own.rstrip())}</span>{own[len(own.rstrip()) :]}'
        done = start + size
        yield escape("".join(words[start:done]))


def _is_long(text: str, lines: int, width: int) -> bool:
    return sum(len(line) // width + 1 if line else 0.5 for line in text.splitlines()) > lines


def _rendered(text: str) -> Markup | None:
    if len(text) > _MAX_RENDERED:
        return None
    parser = _parser()
    tokens = parser.parse(text)
    # Past its depth of nesting the parser drops text without a word.
    if all(map(_is_plain, tokens)) or any(token.level >= parser.options["maxNesting"] - 1 for token in tokens):
        return None
    if _drops_cells(tokens, text.split("\n")):
        return None
    html = parser.renderer.render(tokens, parser.options, {})
    return Markup(html) if len(html) <= _MAX_GROWTH * len(text) + 1_000 else None


def _drops_cells(tokens: Sequence[Token], lines: Sequence[str]) -> bool:
    """The parser cuts a table's row to the length of its head."""
    columns = 0
    for token in tokens:
        columns = 0 if token.type == "table_open" else columns + (token.type == "th_open")
        if token.type == "tr_open" and columns and token.map and token.map[0] < len(lines):
            cells = _CELL_BORDER.split(lines[token.map[0]].lstrip("> \t").removeprefix("|"))
            if "".join(cells[columns:]).strip():
                return True
    return False


def _is_plain(token: Token) -> bool:
    if token.type == "inline":
        return all(child.type in ("text", "softbreak") for child in token.children or ())
    return token.type in ("paragraph_open", "paragraph_close")


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    # A definition of a link would vanish from the page, and an entity could spell a character that `clip` keeps out.
    parser.disable(["reference", "entity"])
    parser.validateLink = lambda url: _WEB.match(url) is not None  # type: ignore[method-assign]
    parser.inline.ruler.before("escape", "math", _math)
    rules = {
        "fence": _code,
        "code_block": _code,
        "image": _image,
        "link_open": _link,
        "link_close": _link,
        "list_item_open": _item,
    }
    for name, rule in (rules | {"heading_open": _heading, "heading_close": _heading}).items():
        parser.add_render_rule(name, rule)
    return parser


def _math(state: StateInline, silent: bool) -> bool:
    """Mathematics stays as it is written. Markdown would take its backslashes, stars and underscores."""
    if (found := _MATH.match(state.src, state.pos, state.posMax)) is None:
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _item(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    """A browser would count for itself, and so mend an answer's mistake."""
    return f'<li value="{int(tokens[at].info)}">' if tokens[at].info else "<li>"


def _code(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    language = next(iter(tokens[at].info.split()), "")
    return f"<pre>{highlighted(tokens[at].content, language)}</pre>"


def _image(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    return f"<small>[Image not loaded: {escape(tokens[at].content)} {escape(tokens[at].attrs['src'])}]</small>"


def _link(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    """One with no address is code, such as handlers[name]()."""
    opening = next(tokens[back] for back in range(at, -1, -1) if tokens[back].type == "link_open")
    address = escape(opening.attrs["href"])
    if tokens[at] is not opening:
        return "</a>" if address else "]()"
    return (
        f'<a href="{address}" title="{address}" target="_blank" rel="noopener noreferrer nofollow">' if address else "["
    )


def _heading(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    """An answer's headings are no part of the page's outline."""
    return f'<p class="heading {tokens[at].tag}">' if tokens[at].nesting > 0 else "</p>"
