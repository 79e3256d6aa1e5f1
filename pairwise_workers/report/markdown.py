"""Markdown, short enough for a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..model.text import printable, shorten
from ..results import theme_wording, wording
from ..results.cautions import Caution, key_cautions, run_cautions
from ..results.files import replacing
from ..results.provenance import questions_asked, subjects
from ..results.ranking import Meeting, Ranking
from ..results.result import PairwiseResult
from ..results.summary import title
from ..results.trust_wording import trust_warnings

# Markup, and what GitHub would turn into a link. An underscore inside a word is harmless.
_MARKUP = re.compile(r"[\\`*\[\]|~#]|\$(?!\d)|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u200b"})  # The last stops a mention.
_NESTED_LIST = re.compile(r"^(\d*)([-+.)])")  # As at the start of a sentence about the variant "1."
_MAX_SENTENCES = 30
_MAX_UNSTABLE = 30
_MAX_LISTED = 40_000
_MAX_FACT = 1_500
"""In characters. GitHub refuses a comment of over 65,536."""


def write_markdown(result: PairwiseResult, path: Path) -> None:
    with replacing(path) as file:
        file.write(markdown(result).encode())


def write_ranking_markdown(ranking: Ranking, folder: Path | None, path: Path) -> None:
    with replacing(path) as file:
        file.write(_joined(_ranking_blocks(ranking)).encode())


def markdown(result: PairwiseResult) -> str:
    return _joined(_blocks(result))


def escape(text: str) -> str:
    """One line that renders as the text itself, after a heading mark, a bullet or a table bar."""
    return _MARKUP.sub(lambda found: "\\" + found[0], " ".join(printable(text).split())).translate(_ENTITIES)


def _blocks(result: PairwiseResult) -> Iterator[str]:
    yield f"## {escape(wording.headline(result))}"
    yield from (f"**Trust:** {escape(warning)}" for warning in trust_warnings(result))
    yield "\n".join(f"- Asked by {escape(f'{key!r}: {line}')}" for key, line in questions_asked(result).items())
    if (gate := result.last_gate) is not None:
        yield f"**Gate {escape(gate.rule)}: {'passed' if gate else 'not passed'}.** {escape(gate.terms)}"
        yield "\n".join(f"- Reason: {escape(reason)}" for reason in gate.reasons)
    yield escape(f"{title(result)}. {wording.usage_sentence(result.usage, result.replayed) or ''}")
    yield _bullets(run_cautions(result))
    verdicts = result.verdicts
    yield _table(("Comparator", *wording.COLUMNS), ([key, *wording.cells(verdicts[key])] for key in verdicts))
    for key in result.judged_keys:
        verdict = verdicts[key]
        yield f"### {escape(key)}"
        yield f"**{escape(wording.claim(result, key))}.** {escape(wording.evidence(verdict))}".rstrip()
        yield _bullets(key_cautions(result, key))
        if key in result.themes.by_key:
            yield from _themes(result, key)
        if verdict.slices:
            yield f"<details><summary>{wording.count(len(verdict.slices), 'slice')}</summary>"
            yield _table(
                ("Slice", *wording.COLUMNS[:-1], "Adjusted p"),
                ([s.tag, *wording.cells(s)[:-1], wording.p_text(s.adjusted_p_value)] for s in verdict.slices),
            )
            yield "</details>"
        if verdict.stability and (tasks := verdict.stability.tasks[:_MAX_UNSTABLE]):
            unstable = wording.count(verdict.stability.unstable, "unstable task")
            yield f"<details><summary>{len(tasks):,} of {unstable}</summary>"
            yield _table(
                ("Task", "B", "Ties", "A"),
                ([shorten(t.task_id, 80), str(t.wins), str(t.ties), str(t.losses)] for t in tasks),
            )
            yield "</details>"
    yield from _unmatched(result)
    yield from _provenance(result)


def _themes(result: PairwiseResult, key: str) -> Iterator[str]:
    for side in theme_wording.side_reports(result, key):
        yield f"**{escape(side.heading)}.** {side.basis}"
        if side.themes:
            lines = (
                [
                    ": ".join(filter(None, (theme.name, theme.description))),
                    ", ".join(shorten(task_id, 80) for task_id in result.task_ids_of(theme)[:2]),
                    f"{theme.size:,}",
                    side.share(theme),
                ]
                for theme in side.themes
            )
            yield _table(("Theme (model-labelled)", "Such as", "Wins", "Share"), lines)
    notes = (theme_wording.origin_sentence, theme_wording.cost_sentence, theme_wording.shortfall_sentence)
    yield escape(" ".join(filter(None, (note(result, key) for note in notes))))


def _unmatched(result: PairwiseResult) -> Iterator[str]:
    room = _MAX_LISTED
    for side, other in ("ab", "ba"):
        if ids := result.facts.inputs.unmatched[side]:
            listed = []
            for text in map(escape, ids):
                if (room := room - len(text) - 2) < 0:
                    break
                listed.append(text)
            if rest := len(ids) - len(listed):
                listed.append(f"{rest:,} more that the HTML and CSV reports list")
            yield f"<details><summary>{wording.count(len(ids), 'task')} that {other.upper()} lacks</summary>"
            yield f"Only {side.upper()} has: {', '.join(listed)}"
            yield "</details>"


def _provenance(result: PairwiseResult) -> Iterator[str]:
    if described := subjects(result):
        yield "<details><summary>What was judged</summary>"
        lines = (
            f"| {escape(name)} | {label} | {escape(shorten(text, _MAX_FACT))} |"
            for name, facts in described
            for label, text in facts.items()
        )
        yield "\n".join(("| Of | What | Value |", "| --- | --- | --- |", *lines))
        yield "</details>"


def _ranking_blocks(ranking: Ranking) -> Iterator[str]:
    yield f"## Ranking of {wording.count(len(ranking.variants), 'variant')}"
    state = str(ranking.status).replace("_", " ")
    yield escape(
        f"Run {ranking.ranking_id}: {state}. {ranking.cause or ''} {wording.usage_sentence(ranking.usage) or ''}"
    )
    yield _listed(ranking.cautions)
    for key, board in ranking.leaderboards.items():
        yield f"### {escape(key)}"
        yield _listed(board.findings)
        if board.standings:
            yield _table(
                ("Place", "Variant", "Rating", "95% interval"),
                (
                    [str(place), one.variant, f"{one.rating:.0f}", "{:.0f} to {:.0f}".format(*one.interval)]
                    for place, one in enumerate(board.standings, 1)
                ),
            )
        names = board.order
        yield _table(
            ("No.", "Variant", *(f"vs {place}" for place in range(1, len(names) + 1))),
            (
                [str(place), name, *(_meeting(board.matrix.get(name, {}).get(rival)) for rival in names)]
                for place, name in enumerate(names, 1)
            ),
        )
        yield (
            "Each row's win rate against the numbered variant. "
            "A star marks a difference that holds after allowing for the number of comparisons."
        )
        yield _listed(board.cautions)


def _meeting(met: Meeting | None) -> str:
    if met is None or not met.n + met.failed:
        return ""
    return wording.percent(met.win_rate) + "*" * bool(met.better) + f" ({met.failed:,} failed)" * bool(met.failed)


def _listed(sentences: Sequence[str]) -> str:
    more = [f"- And {len(sentences) - _MAX_SENTENCES:,} more, which the HTML report lists."]
    lines = ["- " + _NESTED_LIST.sub(r"\1\\\2", escape(text)) for text in sentences[:_MAX_SENTENCES]]
    return "\n".join(lines + more * (len(sentences) > _MAX_SENTENCES))


def _joined(blocks: Iterable[str]) -> str:
    return "\n\n".join(block for block in blocks if block) + "\n"


def _bullets(cautions: Iterable[Caution]) -> str:
    return "\n".join(
        f"- {f'**{topic}:**' if serious else f'{topic}:'} {escape(text)}" for topic, text, serious in cautions
    )


def _table(headings: Sequence[str], lines: Iterable[list[str]]) -> str:
    rule = ["---", "---", *["---:"] * (len(headings) - 2)]
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, rule, *(map(escape, cells) for cells in lines)))
