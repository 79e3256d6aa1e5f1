"""CSV: a row for each case, failures included, and for each case that an unmatched task would have had."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from ..model.outcome import Failure
from ..results.biases import lean
from ..results.result import PairwiseResult
from ..results.rows import rows
from ..results.sample import is_unlabelled, label_keys
from ..results.sheets import write_sheet

COLUMNS = (
    *("task_id", "key", "winner", "flipped", "reasoning", "swapped_reasoning", "failure_kind", "failure_message"),
    *("tags", "length_a", "length_b", "in_verdict"),
)


def write_csv(result: PairwiseResult, path: Path) -> None:
    write_sheet(path, COLUMNS, _lines(result))


def _lines(result: PairwiseResult) -> Iterator[tuple[object, ...]]:
    stopped_at, labelled = result.facts.stopped_at, label_keys(result)
    for pair, cells, swapped_reasoning in rows(result):
        about = "; ".join(pair.tags), pair.length_a, pair.length_b, stopped_at is None or pair.position < stopped_at
        for cell, swapped in zip(cells, swapped_reasoning, strict=True):
            if cell is None or (cell.key in labelled and is_unlabelled(cell)):
                continue
            if isinstance(cell, Failure):
                yield pair.task_id, cell.key, None, None, None, None, cell.kind, cell.message, *about
            else:
                flipped = None if (leaning := lean(cell)) is None else leaning != 0
                yield pair.task_id, cell.key, cell.winner, flipped, cell.reasoning, swapped, None, None, *about
    for side, other in ("ab", "ba"):
        why = f"missing_in_{other}", f"Only {side.upper()} has this task."
        for task_id, key in product(result.facts.inputs.unmatched[side], result.keys):
            if key not in labelled:
                yield task_id, key, None, None, None, None, *why, None, None, None, False
