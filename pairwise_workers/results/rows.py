"""A result as a table: a row for each pair, a column for each key."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from ag2.eval import PairwiseCase

from ..model.ids import id_text
from ..model.outcome import Failure, FailureKind

if TYPE_CHECKING:
    from .result import PairwiseResult

Cell = PairwiseCase | Failure | None
"""What one comparator made of one pair. None if it did not run."""


@dataclass(frozen=True, slots=True)
class PairInfo:
    """One pair that has at least one outcome."""

    task_id: str
    marks: str
    """A letter for each key: a, b, t (tie), f (failure) or - (not run). Cases and failures follow this order."""
    position: int
    """Its place in the shuffled order in which pairs went out."""
    tags: tuple[str, ...] = ()
    length_a: int | None = None
    length_b: int | None = None
    """Characters in the answer. None if there is no answer."""

    def length(self, side: str) -> int | None:
        return self.length_a if side == "a" else self.length_b


class Row(NamedTuple):
    pair: PairInfo
    cells: list[Cell]
    swapped_reasoning: list[str | None]


def rows(result: "PairwiseResult") -> Iterator[Row]:
    """The pairs in A's order, each with its cases and failures. No cell is a failure dressed as a tie."""
    return _rows(result.pairs, result.cases, result.failures, result.swapped_reasoning)


def _rows(
    pairs: Iterable[PairInfo], cases: Iterable[PairwiseCase], failures: Iterable[Failure], swapped: Mapping[int, str]
) -> Iterator[Row]:
    decided, failed = enumerate(cases), iter(failures)
    for pair in pairs:
        row = Row(pair, [], [])
        for mark in pair.marks:
            if mark in "abt":
                index, case = next(decided)
                row.cells.append(hidden_failure(case) or case)
                row.swapped_reasoning.append(swapped.get(index))
            else:
                row.cells.append(next(failed) if mark == "f" else None)
                row.swapped_reasoning.append(None)
        yield row


def mark_of(cell: Cell) -> str:
    return "-" if cell is None else "f" if isinstance(cell, Failure) else cell.winner[0]


def hidden_failure(case: PairwiseCase) -> Failure | None:
    """AG2 writes a tie where a comparator raised, a label is missing or its judge gave no verdict."""
    if case.winner != "tie":
        return None
    if case.detail.get("error") is True:
        kind = FailureKind.ERROR
    elif case.detail.get("missing") is True:
        kind = FailureKind.MISSING_DATA
    elif case.reasoning == "judge returned no verdict":
        kind = FailureKind.NO_VERDICT
    else:
        return None
    return Failure(case.task_id, case.key, kind.value, case.reasoning or "", 1)


def unmask(
    pairs: Iterable[PairInfo], cases: Iterable[PairwiseCase], failures: Iterable[Failure], swapped: Mapping[int, str]
) -> tuple[tuple[PairInfo, ...], tuple[PairwiseCase, ...], tuple[Failure, ...], dict[int, str]]:
    """The same four, with every failure that was dressed as a tie moved to the failures."""
    marked, failed, reasons = [], [], {}
    decided: list[PairwiseCase] = []
    for row in _rows(pairs, cases, failures, swapped):
        marked.append(replace(row.pair, marks=sys.intern("".join(map(mark_of, row.cells)))))
        for cell, reasoning in zip(row.cells, row.swapped_reasoning, strict=True):
            if isinstance(cell, Failure):
                failed.append(cell)
            elif cell is not None:
                if reasoning is not None:
                    reasons[len(decided)] = reasoning
                decided.append(cell)
    return tuple(marked), tuple(decided), tuple(failed), reasons


def arrange(
    keys: Sequence[str], outcomes: Iterable[PairwiseCase | Failure]
) -> tuple[tuple[PairwiseCase, ...], tuple[Failure, ...], tuple[PairInfo, ...]]:
    """Work out the pairs of a result that lists none, such as AG2's. A task's second case of a key is a second pair."""
    columns = {key: column for column, key in enumerate(keys)}
    seen: Counter[tuple[str, str]] = Counter()
    table: dict[tuple[str, int], list[Cell]] = {}
    for outcome in outcomes:
        task_id = id_text(outcome.task_id)
        cells = table.setdefault((task_id, seen[task_id, outcome.key]), [None] * len(keys))
        cells[columns[outcome.key]] = (isinstance(outcome, PairwiseCase) and hidden_failure(outcome)) or outcome
        seen[task_id, outcome.key] += 1
    return (
        tuple(cell for cells in table.values() for cell in cells if isinstance(cell, PairwiseCase)),
        tuple(cell for cells in table.values() for cell in cells if isinstance(cell, Failure)),
        tuple(
            PairInfo(task_id, sys.intern("".join(map(mark_of, cells))), position)
            for position, ((task_id, _), cells) in enumerate(table.items())
        ),
    )
