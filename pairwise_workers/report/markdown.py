"""Markdown, short enough for a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..model.text import printable
from ..results import wording
from ..results.cautions import Caution, key_cautions, run_cautions
from ..results.files import replacing
from ..results.result import PairwiseResult
from ..results.summary import title

# Markup, and what GitHub would turn into a link. An underscore inside a word is harmless.
_MARKUP = re.compile(r"[\\`*\[\]|~#]|\$(?!\d)|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u200b"})  # The last stops a mention.


def write_markdown(result: PairwiseResult, path: Path) -> None:
    with replacing(path) as file:
        file.write(markdown(result).encode())


def markdown(result: PairwiseResult) -> str:
    return "\n\n".join(block for block in _blocks(result) if block) + "\n"


def escape(text: str) -> str:
    """One line that renders as the text itself, after a heading mark, a bullet or a table bar."""
    return _MARKUP.sub(lambda found: "\\" + found[0], " ".join(printable(text).split())).translate(_ENTITIES)


def _blocks(result: PairwiseResult) -> Iterator[str]:
    yield f"## {escape(wording.headline(result))}"
    yield escape(f"{title(result)}. {wording.usage_sentence(result.usage) or ''}")
    yield _bullets(run_cautions(result))
    verdicts = result.verdicts
    yield _table(("Comparator", *wording.COLUMNS), ([key, *wording.cells(verdicts[key])] for key in verdicts))
    for key, verdict in verdicts.items():
        yield f"### {escape(key)}"
        yield f"**{escape(wording.claim(result, key))}.** {escape(wording.evidence(verdict))}".rstrip()
        yield _bullets(key_cautions(result, key))
        if verdict.slices:
            yield f"<details><summary>{wording.count(len(verdict.slices), 'slice')}</summary>"
            yield _table(
                ("Slice", *wording.COLUMNS[:-1], "Adjusted p"),
                ([s.tag, *wording.cells(s)[:-1], wording.p_text(s.adjusted_p_value)] for s in verdict.slices),
            )
            yield "</details>"


def _bullets(cautions: Iterable[Caution]) -> str:
    return "\n".join(
        f"- {f'**{topic}:**' if serious else f'{topic}:'} {escape(text)}" for topic, text, serious in cautions
    )


def _table(headings: Sequence[str], lines: Iterable[list[str]]) -> str:
    rule = ["---", "---", *["---:"] * (len(headings) - 2)]
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, rule, *(map(escape, cells) for cells in lines)))
