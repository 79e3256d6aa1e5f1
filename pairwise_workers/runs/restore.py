"""Going on from work that is already paid for, when Redis no longer has it: from the run's file, or its result."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice

from ..ledger.layout import units_a_row
from ..ledger.marks import Marks
from ..ledger.record import Restored
from ..ledger.spending import counters_of
from ..model.errors import PairwiseError
from ..model.outcome import FailureKind, Mark, Outcome, PairFacts
from ..model.spec import RunSpec, Unit, Wave
from ..results.assemble import decided_outcomes
from ..results.result import PairwiseResult
from ..storage.base import Storage
from ..storage.format_1 import read_format_1
from ..storage.run_file import RunFile, run_file_path

IMPORTED = 1
"""The generation of outcomes that come from a result file, or from format 1."""
DECIDED = (Mark.A, Mark.B, Mark.TIE)
_PAGE = 64
_PAGE_UNITS = 4096


def take_over(file: RunFile, saved: PairwiseResult | None, spec: RunSpec) -> None:
    """Make the run's file agree with its result, or with there being none. It may also be ahead of the result."""
    if saved is None:
        if file.get("saved"):  # The result has been removed, and with it the run.
            with file.transaction():
                file.clear_outcomes()
                file.drop_replies()
                file.set({"saved": False, "counters": {}, "batches": None})
        return
    own_cases = sum(sum(saved.tally(key)) for key in spec.keys)
    if not file.is_draft and file.count(*DECIDED).total() >= own_cases:
        return
    orders = array("I", bytes(4 * spec.pairs))
    for order, position in enumerate(file.positions()):
        orders[position] = order
    with file.transaction():
        file.clear_outcomes()  # Its traces need not be those that the result's verdicts were given on.
        sources = [decided_outcomes(saved, spec, orders)]
        sources += [_format_1_traces(saved, spec, orders)] if spec.variants and file.is_draft else []
        for outcomes in sources:
            while page := list(islice(outcomes, _PAGE)):
                file.add_outcomes(IMPORTED, page)
        file.set({"counters": counters_of(saved.usage, spec)})


def _format_1_traces(saved: PairwiseResult, spec: RunSpec, orders: "array[int]") -> Iterator[Outcome]:
    if saved.store_dir is None:
        return
    with suppress(OSError, PairwiseError):
        for stored in read_format_1(run_file_path(saved.store_dir, spec.run_id), spec.fingerprint):
            facts = PairFacts(orders[stored.position], "")
            for column, trace in enumerate((stored.produced_a, stored.produced_b)):
                if trace is not None:
                    yield Outcome(Unit(stored.position, column), Mark.PRODUCED, facts, trace=trace)


def restore(file: RunFile, spec: RunSpec, storage: Storage, wanted: Marks | None) -> Restored:
    """Copy the file's outcomes to the storage: those with the `wanted` marks, or else all but the failures.

    A ranking keeps those too, unless it is to retry them, since it has no other way to replay a result.
    """
    last, marks, waves, excused = file.last_generation(), _unplayed(file, spec), [], 0
    dropped = None if spec.ranking and not spec.options.retry_failed else Mark.FAILED
    page = max(1, min(_PAGE, _PAGE_UNITS // units_a_row(spec)))
    for start in range(0, spec.pairs if last else 0, page):
        found = [
            outcome
            for outcome in file.outcomes_at(start, page)
            if (outcome.mark is not dropped if wanted is None else outcome.mark is wanted[outcome.unit])
            and marks[outcome.unit] is not Mark.ABSENT
        ]
        rows = (list(row) for _, row in groupby(found, key=lambda outcome: outcome.unit.position))
        if outcomes := [outcome for row in rows for outcome in _restored_row(row, file, spec, storage)]:
            waves.append(Wave(last + 1, start, page))
            storage.write_wave(waves[-1], [outcome.to_bytes() for outcome in outcomes])
            for outcome in outcomes:
                marks[outcome.unit] = outcome.mark
                excused += outcome.kind == FailureKind.MISSING_DATA
    return Restored(last + 1, waves, marks, file.get("counters") or {}, excused)


def _unplayed(file: RunFile, spec: RunSpec) -> Marks:
    if spec.ranking is None:
        return Marks(spec)
    marks = Marks(spec, Mark.ABSENT.encode() * (spec.pairs * spec.width))
    for position, _, _, seating in file.seatings():
        for column in seating.columns(spec):
            marks[Unit(position, column)] = Mark.TO_DO
    return marks


def _restored_row(row: list[Outcome], file: RunFile, spec: RunSpec, storage: Storage) -> list[Outcome]:
    """A verdict stays only with the traces that it was given on, or with none."""
    cases = [outcome for outcome in row if spec.is_case(outcome.unit.column)]
    traces = {}
    for outcome in row[: len(row) - len(cases)]:
        if (trace := file.trace_of(outcome)) is not None or outcome.mark is Mark.FAILED:
            traces[outcome.unit.column] = storage.with_trace(outcome, trace)
    backed = [case for case in cases if all(column in traces for column in spec.variants_for(case.unit.column))]
    if backed or spec.ranking or sum(case.mark is not Mark.FAILED for case in cases) < len(spec.comparators):
        return [*traces.values(), *backed]
    position, facts = row[0].unit.position, cases[0].pair
    lost = (
        Outcome(Unit(position, c), Mark.PRODUCED, facts, variant=spec.side_of(c)) for c in range(len(spec.variants))
    )
    return [*(traces.get(outcome.unit.column, outcome) for outcome in lost), *cases]
