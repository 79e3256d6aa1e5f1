"""Reading a run's single cases and its pace, for Flower's pages. Nothing here writes, or returns a trace's text."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ..ledger.connection import Connection
from ..ledger.layout import number_of, unit_of
from ..ledger.record import RunRecord
from ..ledger.state import RunState
from ..model.errors import PairwiseError
from ..model.outcome import Mark, Outcome, PairFacts
from ..model.spec import RunSpec, Unit
from ..model.status import Status
from ..storage.opening import open_storage
from ..storage.outcomes import Outcomes


@dataclass(frozen=True, slots=True)
class Case:
    """A case, or a trace that a variant must produce, as the ledger has it now."""

    number: int
    """What its Celery task is known by."""
    unit: Unit
    is_trace: bool
    key: str
    """The comparator's, or the variant's. A ranking's case also names its two variants."""
    task_id: str | None
    """None if it was not asked for, the storage cannot be read, or the run's tasks have been freed."""
    outcome: Outcome | None
    """Whole for a failure, if the storage can be read. Otherwise only its mark is filled in."""
    lease_ends: float | None
    """Changes for as long as a worker is running it."""


class Cases:
    def __init__(self, redis: Connection, spec: RunSpec, state: RunState) -> None:
        self.run_id = spec.run_id
        self._record = RunRecord(redis, spec.run_id)
        self.spec = spec
        self.state = state
        self._marks = self._record.marks(spec)

    @classmethod
    def of(cls, redis: Connection, run_id: str) -> "Cases | None":
        """None if Redis has no such run."""
        record = RunRecord(redis, run_id)
        state = record.state()
        spec = record.spec() if state else None
        return cls(redis, spec, state) if spec and state else None

    def read(self, numbers: Sequence[int], *, with_ids: bool = True) -> list[Case]:
        """Those of these units that the run has."""
        spec, marks = self.spec, self._marks
        units = [unit for number in numbers if (unit := unit_of(number, spec)).position < spec.pairs]
        if not units:
            return []
        task_ids, failures = [""] * len(units), {}
        with suppress(PairwiseError):
            if (failed := [unit for unit in units if marks[unit] is Mark.FAILED]) or with_ids:
                storage = open_storage(self._record.redis, spec)
                failures = Outcomes(self._record, storage).current(failed) if failed else {}
                task_ids = storage.task_ids([unit.position for unit in units]) if with_ids else task_ids
        cases = []
        for unit, task_id, lease in zip(units, task_ids, self._record.lease_ends(spec, units), strict=True):
            outcome = failures.get(unit)
            if outcome is None and marks[unit] not in (Mark.TO_DO, Mark.TO_REDO, Mark.ABSENT, Mark.SKIPPED):
                outcome = Outcome(unit, marks[unit], PairFacts(0, task_id))
            is_trace, key = not spec.is_case(unit.column), spec.column(unit.column).key
            key += f" ({' and '.join(rivals)})" if (rivals := spec.rivals_in(unit.column)) else ""
            cases.append(Case(number_of(unit, spec), unit, is_trace, key, task_id or None, outcome, lease))
        return cases

    def failure_count(self) -> int:
        """Failed cases and failed traces."""
        return self._marks.count(Mark.FAILED) + self._marks.count(Mark.FAILED, traces=True)

    def failures(self, start: int, limit: int) -> tuple[list[Case], int | None]:
        """Up to `limit` failures from `start` on, in the run's order, and where the next page starts, if any."""
        found = islice(self._marks.find(Mark.FAILED, unit_of(start, self.spec)), limit + 1)
        numbers = [number_of(unit, self.spec) for unit in found]
        return self.read(numbers[:limit]), numbers[limit] if numbers[limit:] else None

    def pace(self) -> tuple[float | None, float | None]:
        """Cases a second, and the seconds left at that rate. An ended run has its average rate, and no time left."""
        spec, state = self.spec, self.state
        finished = state.decided + state.failed
        if state.status is not Status.RUNNING:
            return (1000 * finished / state.duration_ms if finished and state.duration_ms else None), None
        if not (rate := state.units_a_second):
            return None, None
        # Traces take their share of the time, so they count towards the cases that they are for.
        left = spec.cases + spec.traces - state.skipped - state.skipped_traces - finished - state.traces
        return rate * spec.cases / (spec.cases + spec.traces), left / rate
