"""Drawing a fair sample of each side's wins, with the judge's reason for each."""

import hashlib
import heapq
from collections.abc import Mapping
from typing import NamedTuple

from ..model.outcome import Decider, Pick, Side
from ..model.text import shorten
from ..results.data import ResultData
from ..results.rows import Decided
from ..results.theme_cases import case_digest, wins_in_verdict
from ..results.themes import SIDES

_LONGEST_REASON = 1000
"""Characters. Our judge is asked for three sentences at most, and a user's own prompt may get it to write pages."""


class Reason(NamedTuple):
    position: int
    digest: str
    text: str
    """Empty if the judge gave none, as when the other side crashed."""
    winner: Pick
    """Which answer won, in the order that this text speaks of."""


class Draw(NamedTuple):
    wins: int
    reasons: list[Reason]
    """In random order, so that the first ones are a fair sample too."""


def draw(result: ResultData, sizes: Mapping[str, int]) -> dict[tuple[str, Side], Draw]:
    """By key and side, up to so many of the tasks that the verdict counts as that side's wins.

    Of a task with several samples, the first that its winner won stands for it.
    """
    sample, wins, chosen = result.sample(), {}, {}
    for key, size in sizes.items():
        column = result.keys.index(key)
        for side in SIDES:
            wins[key, side] = sum(task.marks[column] == side for task in sample.tasks())
            won = (task.task_id for task in sample.tasks() if task.marks[column] == side)
            chosen[key, side] = heapq.nsmallest(size, won, key=_lot)

    wanted = {(key, side, task_id) for (key, side), task_ids in chosen.items() for task_id in task_ids}
    found: dict[tuple[str, str, str], Reason] = {}
    for row, case in wins_in_verdict(result.table, result.facts.stopped_at):
        if (name := (case.key, case.winner, row.task_id)) in wanted and not (name in found and found[name].text):
            reason = Reason(row.position, case_digest(row, case), *_reason_of(case))
            found[name] = reason if reason.text else found.get(name, reason)
    return {
        (key, side): Draw(wins[key, side], [found[key, side, task_id] for task_id in task_ids])
        for (key, side), task_ids in chosen.items()
    }


def _lot(task_id: str) -> bytes:
    """By id, so that a larger sample, or one drawn after a retry, holds the tasks that were already paid for.

    The prefix keeps it apart from the digest that draws a judge's one order, or all drawn tasks would have one order.
    """
    return hashlib.sha256(f"themes {task_id}".encode(errors="surrogatepass")).digest()


def _reason_of(case: Decided) -> tuple[str, Pick]:
    """Of two orders, that in which the winner came first is taken, so that most reasons read the same way round."""
    picks = case.judging.picks if case.judging and case.judging.by is Decider.JUDGE else ()
    texts = (" ".join((text or "").split()) for text in (case.reasoning, case.swapped_reasoning))
    given = [(_within_limit(text), pick) for text, pick in zip(texts, picks, strict=False) if text and pick != "tie"]
    return min(given, key=lambda reason: reason[1] != "first", default=("", "first"))


def _within_limit(text: str) -> str:
    """A long reason keeps its end, which is where it comes to its conclusion."""
    half = _LONGEST_REASON // 2
    return text if len(text) <= _LONGEST_REASON else f"{shorten(text, half)} {text[-half:]}"
