"""Taking what is already paid for into a ranking: from its meetings' results, and from the files of its earlier forms.

A ranking with other variants has another grid, and so another file. The earlier file is set aside, and goes once no
result needs it.
"""

import glob
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from ..ledger.spending import counters_of
from ..model.errors import InputError, SaveError
from ..model.outcome import Mark, Outcome
from ..model.spec import RunSpec, Unit
from ..results.assemble import outcomes_of
from ..results.result import PairwiseResult
from ..storage.run_file import RunFile, as_stored, run_file_path, set_aside_path, trace_name
from .files import ranking_in
from .restore import DECIDED, IMPORTED

_PAGE = 256

Results = Mapping[int, PairwiseResult]
"""By the number of their meeting."""


def files_set_aside(folder: Path, spec: RunSpec) -> list[tuple[Path, RunSpec]]:
    """The oldest first."""
    assert spec.ranking is not None
    pattern = set_aside_path(Path(), glob.escape(spec.ranking.ranking_id), "?" * 12).name
    found = ((path, ranking_in(path)) for path in sorted(folder.glob(pattern), key=lambda path: path.stat().st_mtime))
    return [
        (path, earlier)
        for path, earlier in found
        if earlier and earlier.ranking and earlier.ranking.ranking_id == spec.ranking.ranking_id
    ]


def drop_files_set_aside(folder: Path, spec: RunSpec, results: Iterable[PairwiseResult]) -> None:
    """Those with nothing that the ranking's own file lacks. `results` are its meetings', as they are saved."""
    needed = {result.facts.ranking.fingerprint for result in results if result.facts.ranking} - {spec.fingerprint}
    own = {meeting.run_id for meeting in spec.meetings}
    with suppress(OSError, SaveError):
        for path, earlier in files_set_aside(folder, spec):
            if earlier.fingerprint not in needed and own.issuperset(meeting.run_id for meeting in earlier.meetings):
                path.unlink()


def carry_over(file: RunFile, spec: RunSpec, folder: Path, results: Results) -> None:
    """Make the ranking's file agree with the results. A meeting whose result has been removed is judged again."""
    grid = _Grid(file, spec)
    with file.transaction():
        counters: dict[str, int] = file.get("counters") or {}
        if file.is_draft:
            for path, earlier in files_set_aside(folder, spec):
                with closing(RunFile(path)) as source:
                    counters |= _copy(source, earlier, grid, results)
        elif file.get("saved"):
            counters = _forget_removed(file, spec, results, counters)
        decided, failed = file.count(*DECIDED), file.count(Mark.FAILED)
        for number, result in results.items():
            columns = spec.columns_of(number)
            in_file = [sum(counts[column] for column in columns) for counts in (decided, failed)]
            in_result = [
                sum(sum(result.tally(key)) for key in spec.keys),
                sum(result.table.counts[key].failures.total() for key in spec.keys),
            ]
            if in_file < in_result:
                _require_answers(spec, number, folder)
                _add(file, outcomes_of(result, grid.places_of(result, number), len(columns)))
                counters |= counters_of(result.usage, spec, number)
        file.set({"counters": counters})


class _Grid:
    def __init__(self, file: RunFile, spec: RunSpec) -> None:
        self.file, self.spec = file, spec
        self.rows: dict[str, dict[int, int]] = {}
        """The positions of each task's samples."""
        self.asked: dict[int, bytes] = {}
        self.orders: list[array[int]] = []
        """For each meeting and position, the pair's place in A's order, or -1."""

    def read(self) -> None:
        """Not for a ranking that begins with nothing."""
        if self.orders:
            return
        self.orders = [array("i", [-1]) * self.spec.pairs for _ in self.spec.meetings]
        for position, task_id, sample, seating in self.file.seatings():
            self.rows.setdefault(task_id, {})[sample] = position
            if seating.asked is not None:
                self.asked[position] = seating.asked[1]
            for number, seat in seating.seats.items():
                self.orders[number][position] = seat.order

    def places_of(self, result: PairwiseResult, number: int) -> Iterator[tuple[Unit, int] | None]:
        """For each of its pairs. Where it has only some samples of a task, which they are is not known."""
        self.read()
        orders, first = self.orders[number], self.spec.columns_of(number)[0]
        samples: dict[str, list[int]] = defaultdict(list)
        for place, task_id in enumerate(result.table.task_ids()):
            samples[as_stored(task_id)].append(place)
        places: list[tuple[Unit, int] | None] = [None] * len(result.table)
        for task_id, own in samples.items():
            pairs = sorted((orders[at], at) for at in self.rows.get(task_id, {}).values() if orders[at] >= 0)
            for place, (order, position) in zip(own, pairs, strict=True) if len(own) == len(pairs) else ():
                places[place] = Unit(position, first), order
        return iter(places)


def _copy(source: RunFile, earlier: RunSpec, grid: _Grid, results: Results) -> dict[str, int]:
    """Returns what the outcomes that it has copied cost."""
    grid.read()
    spec, columns = grid.spec, _same_columns(earlier, grid.spec, results if source.get("saved") else None)
    if not columns:
        return {}

    def outcomes() -> Iterator[Outcome]:
        for old, task_id, sample, seating in source.seatings():
            if (position := grid.rows.get(task_id, {}).get(sample)) is None:
                continue
            is_asked_alike = seating.asked is not None and seating.asked[1] == grid.asked.get(position)
            for outcome in source.outcomes_at(old, 1):
                if (column := columns.get(outcome.unit.column)) is None:
                    continue
                moved = outcome._replace(unit=Unit(position, column))
                if spec.is_case(column):
                    yield moved
                elif is_asked_alike and ((trace := source.read_trace(trace_name(outcome))) or outcome.kind):
                    yield moved._replace(pair=outcome.pair._replace(order=position), variant=column, trace=trace)

    _add(grid.file, outcomes())
    counters = ((*name.partition(":"), amount) for name, amount in (source.get("counters") or {}).items())
    return {f"{columns[int(old)]}:{name}": amount for old, _, name, amount in counters if int(old) in columns}


def _same_columns(earlier: RunSpec, spec: RunSpec, results: Results | None) -> dict[int, int]:
    """Today's column for each earlier one that has one. With `results`, a meeting that has none is left out."""
    columns = {
        old: spec.variants.index(variant)
        for old, variant in enumerate(earlier.variants)
        if variant in spec.variants and earlier.config == spec.config
    }
    numbers = {(meeting.run_id, meeting.fingerprint): number for number, meeting in enumerate(spec.meetings)}
    for old, meeting in enumerate(earlier.meetings):
        number = numbers.get((meeting.run_id, meeting.fingerprint))
        if number is not None and (results is None or number in results):
            columns |= zip(meeting.variants, spec.meetings[number].variants, strict=True)
            columns |= zip(earlier.columns_of(old), spec.columns_of(number), strict=True)
    return columns


def _forget_removed(file: RunFile, spec: RunSpec, results: Results, counters: dict[str, int]) -> dict[str, int]:
    """Returns the counters that are left. A variant's answers go with the last of its results."""
    kept = {column for number in results for column in (*spec.meetings[number].variants, *spec.columns_of(number))}
    if not kept:
        file.clear_outcomes()
    elif len(kept) < spec.width:
        file.drop_outcomes(set(range(spec.width)) - kept)
    if len(kept) < spec.width:
        file.drop_replies()
        file.set({"saved": False, "batches": None})
    return {name: amount for name, amount in counters.items() if int(name.partition(":")[0]) in kept}


def _require_answers(spec: RunSpec, number: int, folder: Path) -> None:
    """Other answers would be made, and the ranking would mix verdicts on the two."""
    if made := spec.meetings[number].variants:
        raise InputError(
            f"The answers of {spec.variants[made[0]].key} were kept in {run_file_path(folder, spec.run_id)}, which is "
            "missing or has lost them. Put it back, or choose another run id. The saved results still open."
        )


def _add(file: RunFile, outcomes: Iterator[Outcome]) -> None:
    while page := list(islice(outcomes, _PAGE)):
        file.add_outcomes(IMPORTED, page)
