"""A result's rows: one for each pair, with a cell for each key. Also how they are made from plain lists of cases."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ag2.eval import PairwiseCase

from ..model.disk_sort import Sort, numbered_groups, sorted_on_disk
from ..model.ids import id_text
from ..model.outcome import Failure, FailureKind, Judging, Mark

Winner = Literal["a", "b", "tie"]

_MARKS = {"a": Mark.A, "b": Mark.B, "tie": Mark.TIE}


@dataclass(frozen=True, slots=True)
class PairInfo:
    """One pair that has at least one outcome."""

    task_id: str
    marks: str
    """A `Mark` for each key: a, b, t (tie), f (failure) or - (not run). Cases and failures follow this order."""
    position: int
    """Its place in the shuffled order in which pairs went out."""
    tags: tuple[str, ...] = ()
    length_a: int | None = None
    length_b: int | None = None
    """Characters in the answer. None if there is no answer."""


class Decided(NamedTuple):
    """AG2's `PairwiseCase`, and what that has no room for."""

    task_id: str
    key: str
    winner: Winner
    reasoning: str | None
    detail: Mapping[str, Any]
    swapped_reasoning: str | None = None
    judging: Judging | None = None
    """None where only the detail can say it. A `Table` fills it in."""


Cell = Decided | Failure | None
"""What one comparator made of one pair. None if it did not run."""


class Row(NamedTuple):
    """A `PairInfo` with its cells in place of their marks."""

    task_id: str
    cells: Sequence[Cell]
    position: int
    tags: tuple[str, ...] = ()
    length_a: int | None = None
    length_b: int | None = None


def mark_of(cell: Cell) -> Mark:
    return Mark.TO_DO if cell is None else Mark.FAILED if isinstance(cell, Failure) else _MARKS[cell.winner]


def hidden_failure(case: PairwiseCase | Decided) -> Failure | None:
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


def joined(
    keys: Sequence[str],
    pairs: Iterable[tuple[PairInfo, Sequence[Judging | None] | None]],
    cases: Iterator[Decided],
    failures: Iterator[Failure],
) -> Iterator[Row]:
    """Give each pair its cells, and them their judging, if that is known.

    Verdicts count the pairs' marks, and AG2's methods count cases. Where they differ there would be two answers.
    """
    unknown = [None] * len(keys)
    for pair, judgings in pairs:
        if len(pair.marks) != len(keys):
            raise ValueError(f"the marks of task {pair.task_id!r} do not match its keys")
        cells: list[Cell] = []
        for key, mark, judging in zip(keys, pair.marks, judgings or unknown, strict=True):
            if mark == Mark.TO_DO:
                cells.append(None)
                continue
            cell = next(failures, None) if mark == Mark.FAILED else next(cases, None)
            if cell is None or (id_text(cell.task_id), cell.key, mark_of(cell)) != (pair.task_id, key, mark):
                raise ValueError(f"its pairs and its cases differ at task {pair.task_id!r}, as if it had been edited")
            cells.append(Decided(*cell[:-1], judging) if judging and isinstance(cell, Decided) else cell)
        yield Row(pair.task_id, cells, pair.position, pair.tags, pair.length_a, pair.length_b)
    if extra := next(cases, None) or next(failures, None):
        raise ValueError(f"task {extra.task_id!r} has a case and no pair, as if the file had been edited")


def arranged(keys: Sequence[str], outcomes: Iterable[Decided | Failure], sort: Sort = sorted_on_disk) -> Iterator[Row]:
    """Work out the pairs of a result that lists none, such as AG2's. A task's second case of a key is a second pair."""
    columns = {key: column for column, key in enumerate(keys)}

    def pairs_by_task() -> Iterator[tuple[int, str, list[Cell]]]:
        for group in numbered_groups(((id_text(outcome.task_id), outcome) for outcome in outcomes), sort):
            seen: Counter[str] = Counter()
            pairs: list[tuple[int, str, list[Cell]]] = []
            for task_id, place, outcome in group:
                if seen[outcome.key] == len(pairs):
                    pairs.append((place, task_id, [None] * len(keys)))
                pairs[seen[outcome.key]][2][columns[outcome.key]] = outcome
                seen[outcome.key] += 1
            yield from pairs

    return (Row(task_id, cells, position) for position, (_, task_id, cells) in enumerate(sort(pairs_by_task())))
