"""Reading a run's single cases and its pace, for Flower's pages. Nothing here writes."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..model.outcome import Outcome, PairFacts
from ..model.spec import RunSpec
from ..model.status import Status
from .connection import Connection
from .layout import RunKeys
from .record import RunRecord, RunState

_MARKS_AT_ONCE = 2**18
# The pace is that of the last minute. A slow run needs longer to show enough outcomes, and a fast one has too many.
_PACE_MS = 60_000
_FEWEST_OUTCOMES = 20
_MOST_OUTCOMES = 1000


@dataclass(frozen=True, slots=True)
class Case:
    """A case, or a trace that a variant must produce, as the ledger has it now."""

    unit: int
    is_trace: bool
    key: str
    """The comparator's, or the variant's side."""
    task_id: str | None
    """None once a run without failures has been saved, which frees its tasks."""
    outcome: Outcome | None
    """Whole for a failure. Otherwise only its mark is filled in."""
    lease_ends: float | None
    """Changes for as long as a worker is running it."""


class Cases(RunKeys):
    def __init__(self, redis: Connection, spec: RunSpec, state: RunState) -> None:
        super().__init__(redis, spec.run_id)
        self.spec = spec
        self.state = state

    @classmethod
    def of(cls, redis: Connection, run_id: str) -> "Cases | None":
        """None if Redis has no such run."""
        record = RunRecord(redis, run_id)
        state = record.state()
        spec = record.spec() if state else None
        return cls(redis, spec, state) if spec and state else None

    def read(self, units: Sequence[int]) -> list[Case]:
        """Those of these units that the run has."""
        spec = self.spec
        units = [unit for unit in units if 0 <= unit < spec.pairs * spec.width]
        if not units:
            return []
        *marks, task_ids, leases, entries = self.redis.run(
            *(("GETRANGE", self.key("marks"), unit, unit) for unit in units),
            ("HMGET", self.key("ids"), *(unit // spec.width for unit in units)),
            ("ZMSCORE", self.key("leases"), *units),
            ("HMGET", self.key("failures"), *units),
        )
        logged = self.redis.run(*(("XRANGE", self.key("log"), entry, entry) for entry in entries if entry), ("PING",))
        failures = {failure.unit: failure for failure in (Outcome.from_bytes(f[0][1][1]) for f in logged[:-1] if f)}
        cases = []
        for unit, mark, stored_id, lease in zip(units, marks, task_ids, leases, strict=True):
            task_id = None if stored_id is None else stored_id.decode(errors="surrogatepass")
            outcome = failures.get(unit)
            if mark in (b"a", b"b", b"t", b"p"):
                outcome = Outcome(unit, mark.decode(), PairFacts(0, task_id or ""))
            lease_ends = None if lease is None else float(lease)
            cases.append(Case(unit, not spec.is_case(unit), spec.column(unit).key, task_id, outcome, lease_ends))
        return cases

    def failure_count(self) -> int:
        """Failed cases and failed traces."""
        return int(self.redis.call("HLEN", self.key("failures")))

    def failures(self, start: int, limit: int) -> tuple[list[Case], int | None]:
        """Up to `limit` failures from `start` on, in the run's order, and where the next page starts, if any."""
        units: list[int] = []
        while len(units) <= limit and start < self.spec.pairs * self.spec.width:
            marks = self.redis.call("GETRANGE", self.key("marks"), start, start + _MARKS_AT_ONCE - 1)
            offset = -1
            while len(units) <= limit and (offset := marks.find(b"f", offset + 1)) >= 0:
                units.append(start + offset)
            start += _MARKS_AT_ONCE
        return [case for case in self.read(units[:limit]) if case.outcome], units[limit] if units[limit:] else None

    def pace(self) -> tuple[float | None, float | None]:
        """Cases a second, and the seconds left at that rate. An ended run has its average rate, and no time left."""
        spec, state = self.spec, self.state
        if state.status is not Status.RUNNING:
            finished = state.decided + state.failed
            return (1000 * finished / state.duration_ms if finished and state.duration_ms else None), None
        resumed_at = int(self.redis.call("HGET", self.key("state"), "resumed_at") or 0)
        entries, clock = self.redis.run(
            ("XREVRANGE", self.key("log"), "+", resumed_at, "COUNT", _MOST_OUTCOMES), ("TIME",)
        )
        times = [int(entry.partition(b"-")[0]) for entry, fields in entries if fields[1]]
        if not times:
            return None, None
        now = int(clock[0]) * 1000 + int(clock[1]) // 1000
        oldest_known = times[-1] if len(entries) == _MOST_OUTCOMES else resumed_at
        since = max(oldest_known, min(now - _PACE_MS, times[:_FEWEST_OUTCOMES][-1]))
        # Traces take their share of the time, so they count towards the cases that they are for.
        units_a_second = 1000 * sum(time >= since for time in times) / max(1, now - since)
        units_left = spec.pairs * spec.width - state.decided - state.failed - state.traces
        return units_a_second * len(spec.comparators) / spec.width, units_left / units_a_second
