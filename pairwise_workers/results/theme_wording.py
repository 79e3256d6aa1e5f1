"""Themes in words, the same in the terminal and in every report. All of it is plain text."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ..model.outcome import Decider, Side
from .data import ResultData
from .themes import SIDES, Explanation, Theme
from .wording import count, side_name, usage_sentence


class SideReport(NamedTuple):
    side: Side
    heading: str
    basis: str
    """In words, which of the side's wins the counts are of."""
    themes: list[Theme]
    wins: int
    covered: int
    """The wins that the counts are of."""

    @property
    def is_unfinished(self) -> bool:
        return any(theme.kind in ("failed", "unread") for theme in self.themes)

    def share(self, theme: Theme) -> str:
        """While some reasons have no place yet, a theme's share can only grow."""
        if theme.kind in ("named", "other") and self.is_unfinished:
            return f"{theme.size * 100 // self.covered}%+"
        return "<1%" if theme.size * 200 <= self.covered else f"{theme.size / self.covered:.0%}"


def judge_keys(result: ResultData) -> list[str]:
    counts = result.table.counts
    return [key for key in result.keys if any(way.by is Decider.JUDGE for way in counts[key].judgings)]


def can_be_explained(result: ResultData) -> bool:
    """Whether it has no themes, and a judge that gave a side some win."""
    return not result.themes and any(_wins(result, key, side) for key in judge_keys(result) for side in SIDES)


def explain_command(result: ResultData) -> str:
    """Without the folder, since a report is passed on and would tell whose machine it came from."""
    return f"pairwise explain {shlex.quote(f'{result.run_id}.json')}"


def side_reports(result: ResultData, key: str) -> list[SideReport]:
    """Empty if the key has no themes."""
    if (explanation := result.themes.by_key.get(key)) is None:
        return []
    reports = []
    for side in SIDES:
        made, wins = explanation.side(side), _wins(result, key, side)
        if not wins:
            basis = "It won no task."
        elif made.covered == wins:
            basis = "Its one win." if wins == 1 else f"All {wins:,} of its wins."
        elif (made.wins, made.drawn) == (wins, made.covered):
            basis = f"A random sample of {made.covered:,} of its {count(wins, 'win')}."
        else:
            basis = f"{made.covered:,} of its {count(wins, 'win')}. The run has changed since they were drawn."
        heading = f"Why {side_name(result, side)} won"
        reports.append(SideReport(side, heading, basis, result.themes.of_side(key, side), wins, made.covered))
    return reports


def leading_themes(result: ResultData, key: str) -> Iterator[str]:
    """A line for each side that has a named theme, for a summary."""
    for side in side_reports(result, key):
        if named := [f"{theme.name} ({theme.size:,})" for theme in side.themes if theme.kind == "named"]:
            rest = " Some of these have yet to be placed." * side.is_unfinished
            yield f"{side.heading}, model-labelled: {'; '.join(named[:3])}. {side.basis}{rest}"


def origin_sentence(result: ResultData, key: str) -> str:
    model = result.themes.by_key[key].model
    repeats = " A task counts once, by the first of its samples that its winner won." if result.table.repeats else ""
    return f"Model-labelled: {model} named these themes, and put each of the judge's reasons under one.{repeats}"


def left_undone(explanation: Explanation) -> str:
    """Empty if every reason that was drawn has been placed."""
    failed, unread = explanation.count("failed"), explanation.count("unread")
    parts = (
        failed and f"The model failed on {count(failed, 'reason')}.",
        unread and f"It stopped with {count(unread, 'reason')} not read.",
        failed + unread and explanation.cause,
    )
    return " ".join(part for part in parts if isinstance(part, str))


def shortfall_sentence(result: ResultData, key: str) -> str | None:
    """What another `explain` would add, if anything."""
    explanation = result.themes.by_key[key]
    sides = ((explanation.side(side), _wins(result, key, side)) for side in SIDES)
    has_changed = any((made.wins, made.drawn) != (wins, made.covered) for made, wins in sides)
    changed = "The run has changed since, so these themes leave out its new and changed cases." * has_changed
    told = f"{left_undone(explanation)} {changed}".strip()
    return f"{told} To go on: {explain_command(result)}" if told else None


def cost_sentence(result: ResultData, key: str) -> str | None:
    spent = usage_sentence(result.themes.by_key[key].usage)
    return spent and f"Apart from the run's own cost, the themes took {spent}"


def _wins(result: ResultData, key: str, side: Side) -> int:
    return result.verdicts[key].wins if side == "b" else result.verdicts[key].losses
