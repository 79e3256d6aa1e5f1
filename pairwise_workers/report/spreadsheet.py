"""CSV: a row for each case, failures included, and for each case that an unmatched task would have had."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from ..model.outcome import Failure
from ..results.biases import lean
from ..results.files import write_sheet
from ..results.result import PairwiseResult
from ..results.sample import is_unlabelled

COLUMNS = (
    *("task_id", "key", "winner", "flipped", "reasoning", "swapped_reasoning", "failure_kind", "failure_message"),
    *("tags", "length_a", "length_b", "in_verdict"),
)


def write_csv(result: PairwiseResult, path: Path) -> None:
    write_sheet(path, COLUMNS, _lines(result))


def _lines(result: PairwiseResult) -> Iterator[tuple[object, ...]]:
    stopped_at, labelled = result.facts.stopped_at, result.table.label_keys
    for row in result.table.rows():
        about = "; ".join(row.tags), row.length_a, row.length_b, stopped_at is None or row.position < stopped_at
        for cell in row.cells:
            if cell is None or (cell.key in labelled and is_unlabelled(cell)):
                continue
            if isinstance(cell, Failure):
                yield row.task_id, cell.key, None, None, None, None, cell.kind, cell.message, *about
            else:
                flipped = None if (leaning := lean(cell.judging)) is None else leaning != 0
                reasons = cell.reasoning, cell.swapped_reasoning
                yield row.task_id, cell.key, cell.winner, flipped, *reasons, None, None, *about
    for side, other in ("ab", "ba"):
        why = f"missing_in_{other}", f"Only {side.upper()} has this task."
        for task_id, key in product(result.facts.inputs.unmatched[side], result.keys):
            if key not in labelled:
                yield task_id, key, None, None, None, None, *why, None, None, None, False
