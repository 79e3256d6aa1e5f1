"""Which cases themes may speak of: a fair sample of each side's wins, and only while those cases stay as they were."""

import hashlib
import json
from collections.abc import Iterator

from ..model.outcome import Side
from .rows import Decided, Row
from .sample import Sample
from .table import Table
from .themes import SIDES, Explanation, SideThemes, Themes


def case_digest(row: Row, case: Decided) -> str:
    facts = [row.task_id, row.length_a, row.length_b, case.winner, case.reasoning, case.swapped_reasoning]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]


def still_true(themes: Themes, table: Table, sample: Sample, stopped_at: int | None) -> Themes:
    """The themes, less each case that has changed, has left the verdict, or whose task that side no longer wins."""
    explained = {key: explanation for key, explanation in themes.by_key.items() if key in table.keys}
    wanted = {
        (key, position): (side, digest)
        for key, explanation in explained.items()
        for side in SIDES
        for group in explanation.side(side).groups
        for position, digest in group.cases.items()
    }
    unchanged = {
        (case.key, row.task_id): (row.position, case.winner)
        for row, case in wins_in_verdict(table, stopped_at)
        if (case.key, row.position) in wanted
        and wanted[case.key, row.position] == (case.winner, case_digest(row, case))
    }
    kept = {
        (key, found[0])
        for task in sample.tasks()
        for key, mark in zip(table.keys, task.marks, strict=True)
        if (found := unchanged.get((key, task.task_id))) and found[1] == mark
    }

    def pruned(key: str, explanation: Explanation, side: Side) -> SideThemes:
        groups = tuple(
            group.model_copy(update={"cases": {at: seen for at, seen in group.cases.items() if (key, at) in kept}})
            for group in explanation.side(side).groups
        )
        return explanation.side(side).model_copy(update={"groups": groups})

    return Themes(
        by_key={
            key: explanation.model_copy(update={side: pruned(key, explanation, side) for side in SIDES})
            for key, explanation in explained.items()
        }
    )


def wins_in_verdict(table: Table, stopped_at: int | None) -> Iterator[tuple[Row, Decided]]:
    for row in table.rows():
        if stopped_at is None or row.position < stopped_at:
            yield from ((row, cell) for cell in row.cells if isinstance(cell, Decided) and cell.winner != "tie")
