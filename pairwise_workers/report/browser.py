"""The data of the page's case browser: every pair of a small run, and a sample of a large one."""

import json
import random
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from ..model.codec import DamagedDataError
from ..model.errors import MissingFileError
from ..model.outcome import Failure, Mark
from ..results.biases import judge_picks, lean
from ..results.result import PairwiseResult
from ..results.rows import Cell, Decided, Row, mark_of
from ..results.sample import is_unlabelled
from ..results.stored import stored_pairs
from .transcripts import MAX_TOOL_TEXT, Gallery, as_text, clip, transcript

MAX_PAIRS = 2_000
MAX_BYTES = 12_000_000
"""Within these the page opens at once, and can be sent by mail."""
_NOTABLE = 100  # Of each rare kind, so that a sample still has them.
_SAID_IN_HEADINGS = ("order1", "order2", "shown_first")


class Browser(NamedTuple):
    pairs: list[dict[str, Any]]
    without_text: str | None
    """Why there are no questions and answers, if there are none."""
    images: list[str]


def browser_of(result: PairwiseResult) -> Browser:
    labelled = result.table.label_keys
    chosen = _choose(result, labelled)
    without_text, texts, gallery = None, {}, Gallery()
    try:
        for position, pair in stored_pairs(result, (row.position for _, row in chosen)):
            texts[position] = transcript(pair, gallery)
    except (MissingFileError, DamagedDataError) as error:
        without_text = str(error)

    stopped_at, size, entries = result.facts.stopped_at, gallery.size, {}
    for order, row in chosen:
        entries[order] = {
            "id": clip(row.task_id),
            "tags": [clip(tag) for tag in row.tags],
            "late": stopped_at is not None and row.position >= stopped_at,
            "cases": list(map(_case, row.cells)),
            "text": texts.get(row.position),
        }
        size += len(json.dumps(entries[order], ensure_ascii=False).encode())
        if size > MAX_BYTES:
            break
    return Browser([entries[order] for order in sorted(entries)], without_text, list(gallery.places))


def _choose(result: PairwiseResult, labelled: frozenset[str]) -> list[tuple[int, Row]]:
    """Rows with their places in A's order, in such an order that any first part of them is a useful sample."""
    total, rng = len(result.table), random.Random(0)
    drawn = rng.sample(range(total), min(total, MAX_PAIRS))
    at_random, found = set(drawn), {}
    notable: dict[str, list[int]] = {"failed": [], "flipped": [], "disputed": [], "labelled": []}
    for order, row in enumerate(result.table.rows()):
        if labelled:
            row = row._replace(cells=[None if c and c.key in labelled and is_unlabelled(c) else c for c in row.cells])
        kinds = [kind for kind in _kinds(row, labelled) if len(notable[kind]) < _NOTABLE]
        for kind in kinds:
            notable[kind].append(order)
        if kinds or order in at_random:
            found[order] = row
    turns = (order for turn in zip_longest(drawn, *notable.values()) for order in turn if order is not None)
    return [(order, found[order]) for order in dict.fromkeys(turns)][:MAX_PAIRS]


def _kinds(row: Row, labelled: frozenset[str]) -> Iterator[str]:
    decided = [cell for cell in row.cells if isinstance(cell, Decided)]
    if any(isinstance(cell, Failure) for cell in row.cells):
        yield "failed"
    if any(lean(case.judging) for case in decided):
        yield "flipped"
    if len({case.winner for case in decided}) > 1:
        yield "disputed"
    if any(case.key in labelled for case in decided):
        yield "labelled"


def _case(cell: Cell) -> dict[str, Any] | None:
    if cell is None:
        return None
    if isinstance(cell, Failure):
        notes = [[f"{clip(cell.kind)}, after {cell.attempts} attempt(s)", clip(cell.message)]]
        return {"mark": Mark.FAILED, "notes": notes, "traceback": cell.traceback and clip(cell.traceback)}
    notes = [["", clip(as_text(cell.reasoning))]] if cell.reasoning else []
    if picks := judge_picks(cell.judging):
        showings = ("BA", "AB") if cell.judging and cell.judging.first == "b" else ("AB", "BA")
        notes = [
            [_order_heading(pick, shown), clip(reason or "The reasoning was not recorded.")]
            for pick, shown, reason in zip(picks, showings, (cell.reasoning, cell.swapped_reasoning), strict=False)
        ]
    told = _SAID_IN_HEADINGS if picks else ()
    detail = ", ".join(f"{name}: {as_text(value)}" for name, value in cell.detail.items() if name not in told)
    flipped = bool(lean(cell.judging))
    return {"mark": mark_of(cell), "flipped": flipped, "notes": notes, "detail": clip(detail, MAX_TOOL_TEXT)}


def _order_heading(pick: object, shown: str) -> str:
    choice = shown[0] if pick == "first" else shown[1] if pick == "second" else "a tie"
    return f"With {shown[0]} shown first, it chose {choice}"
