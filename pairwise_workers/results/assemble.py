"""From the ledger's outcomes to a result, and back."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import cast

from ..model.disk_list import DiskList
from ..model.outcome import Mark, Outcome, PairFacts
from ..model.spec import RunSpec, Unit
from .facts import RunFacts
from .result import PairwiseResult
from .rows import Cell, Decided, Row, Winner, mark_of
from .table import Table


def assemble(
    spec: RunSpec, outcomes: Iterable[Outcome], facts: RunFacts, duration_ms: int, store_dir: Path | None
) -> PairwiseResult:
    """`outcomes` has at most one for each case, sorted by `pair.order` and then by column. It is read once."""
    crashed: dict[str, DiskList[str]] = {"a": DiskList(), "b": DiskList()}
    thinking: dict[str, DiskList[str]] = {"a": DiskList(), "b": DiskList()}

    def rows() -> Iterator[Row]:
        for position, pair, cells in _pairs(spec, outcomes):
            if pair.crashed_a:
                crashed["a"].append(pair.task_id)
            if pair.crashed_b:
                crashed["b"].append(pair.task_id)
            if pair.thinking_a:
                thinking["a"].append(pair.task_id)
            if pair.thinking_b:
                thinking["b"].append(pair.task_id)
            yield Row(pair.task_id, cells, position, pair.tags, pair.length_a, pair.length_b)

    table = Table(spec.keys, rows())
    return PairwiseResult(
        run_id=spec.run_id,
        label=spec.label,
        table=table,
        variant_a=spec.variant_a,
        variant_b=spec.variant_b,
        keys=spec.keys,
        created_at=spec.created_at,
        duration_ms=duration_ms,
        n_pairs=spec.pairs,
        store_dir=store_dir,
        facts=facts.with_task_ids(variant_errors=crashed, thinking=thinking),
    )


def _pairs(spec: RunSpec, outcomes: Iterable[Outcome]) -> Iterator[tuple[int, PairFacts, list[Cell]]]:
    """The position, the facts and the cells of each pair that has the outcome of a case."""
    keys, offset, last = spec.keys, len(spec.variants), (-1, -1)
    for order, group in groupby(outcomes, attrgetter("pair.order")):
        cells: list[Cell] = [None] * len(keys)
        pair = None
        for outcome in group:
            position, column = outcome.unit
            if column < offset:
                continue
            if (order, column) <= last:  # It would be counted twice, or as another pair.
                raise ValueError(f"The outcome of task {outcome.pair.task_id!r} is repeated or out of order.")
            last, key = (order, column), keys[column - offset]
            if outcome.mark == Mark.FAILED:  # It may have failed before the answers were read.
                pair, cells[column - offset] = pair or outcome.pair, outcome.failure(key)
            else:
                pair, cells[column - offset] = outcome.pair, _decided(outcome, key)
        if pair is not None:
            yield position, pair, cells


def _decided(outcome: Outcome, key: str) -> Decided:
    winner, detail = cast(Winner, str(outcome.winner)), outcome.read_detail()
    return Decided(outcome.pair.task_id, key, winner, outcome.text, detail, outcome.swapped_reasoning, outcome.judging)


def decided_outcomes(result: PairwiseResult, spec: RunSpec, orders: Sequence[int]) -> Iterator[Outcome]:
    """A saved result's decided cases as ledger outcomes. `orders` gives each position's place in A's order."""
    places = ((Unit(pair.position, len(spec.variants)), orders[pair.position]) for pair in result.table.pairs())
    return (outcome for outcome in outcomes_of(result, places, len(spec.keys)) if outcome.mark is not Mark.FAILED)


def outcomes_of(result: PairwiseResult, places: Iterable[tuple[Unit, int] | None], keys: int) -> Iterator[Outcome]:
    """`places` has each pair's first unit and its place in A's order. People's labels come after the run's `keys`."""
    table = result.table
    lists = (sides.get(side, ()) for sides in (result.facts.variant_errors, result.facts.thinking) for side in "ab")
    for row, place, flags in zip(table.rows(), places, zip(*map(table.listed_in, lists), strict=True), strict=True):
        if place is None:
            continue
        (position, first), order = place
        pair = PairFacts(order, row.task_id, row.tags, row.length_a, row.length_b, *flags)
        for column, cell in enumerate(row.cells[:keys], start=first):
            unit = Unit(position, column)
            if isinstance(cell, Decided):
                mark, detail = mark_of(cell), json.dumps(cell.detail)
                yield Outcome(unit, mark, pair, cell.reasoning, detail, cell.swapped_reasoning, judging=cell.judging)
            elif cell is not None:
                failure = Outcome(unit, Mark.FAILED, pair, cell.message, attempts=cell.attempts, kind=cell.kind)
                yield failure._replace(traceback=cell.traceback)
