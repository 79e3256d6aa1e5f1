"""The ledger as workers use it: claim a unit, record its outcome, close waves, recover what is lost."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..model.outcome import FailureKind, Mark, Outcome
from ..model.spec import RunSpec, Unit, Wave
from ..model.status import Status
from .connection import Command
from .dispatch import Dispatch
from .layout import RunKeys, event_json, run_script

_CLAIM = run_script("schedule", "claim")
_SETTLE = run_script("schedule", "settle")
_PARK = run_script("schedule", "park")
_HOLD_BACK = run_script("schedule", "hold_back")
_RENEW = run_script("schedule", "renew")
_FULL_WAVE = run_script("full_wave")
_CLOSE_WAVE = run_script("schedule", "close_wave")
_SWEEP = run_script("schedule", "sweep")
_HALT = run_script("schedule", "halt")
_NOTE = run_script("note")
_PLAN = run_script("schedule", "plan")

Closer = Literal["callback", "reconciler"]


class Lease(NamedTuple):
    generation: int
    """Each start, resume and retry of a run begins a new one. What belongs to an earlier one changes nothing."""
    number: int
    token: str


@dataclass(frozen=True, slots=True)
class Claim:
    """A unit that this worker may run."""

    dispatch: Dispatch
    revision: str
    unit: Unit
    pair: bytes | None
    """Where Redis is the run's storage, which saves a round trip."""
    produced: list[Outcome | None]
    """For a case of a run with variants, each variant's outcome. None if it is from an earlier generation."""
    attempts: int
    losses: int


class Prefix(NamedTuple):
    """How far early stopping has read the shuffled order, and each key's wins, losses and failures so far."""

    pairs: int
    counts: list[list[int]]
    next_check: int = 0
    """The whole gate is not worked out again before this many pairs."""


class Ledger(RunKeys):
    def claim(self, lease: Lease) -> Claim | Literal["done", "void"]:
        """Take the lease. "done" means that the unit has its outcome, and "void" that the message is stale."""
        verdict, *rest = self.evaluate(_CLAIM, *lease, self._lease_ms)
        if verdict != b"go":
            return "done" if verdict == b"done" else "void"
        dispatch, revision, position, column, pair, produced, attempts, losses = rest
        outcomes = [data and Outcome.from_bytes(data) for data in produced]
        unit = Unit(position, column)
        return Claim(Dispatch.read(dispatch), revision.decode(), unit, pair, outcomes, attempts, losses)

    def settle(
        self, lease: Lease, spec: RunSpec, outcome: Outcome, before: Sequence[Command] = ()
    ) -> tuple[bool, Dispatch | None]:
        """Returns whether the unit's chord should count it, and what to dispatch. None if this was not recorded."""
        case = {"task_id": outcome.pair.task_id, "key": spec.column(outcome.unit.column).key}
        case |= zip(("variant_a", "variant_b"), spec.rivals_in(outcome.unit.column), strict=False)
        fault = kind = ""
        if outcome.mark is Mark.FAILED:
            kind = str(outcome.kind)
            failure = {"kind": kind, "message": outcome.text, "attempts": outcome.attempts}
            event = event_json(spec, "PairwiseFailed", **case, **failure)
            if kind != FailureKind.MISSING_DATA:  # Labels for a sample of the tasks are no fault.
                fault = outcome.text or "no message"
        else:
            event = event_json(spec, "PairwiseCompared", **case, winner=outcome.winner)
        command = self.command(_SETTLE, *lease, outcome.mark.value, outcome.to_bytes(), event, fault, kind)
        counts, *dispatch = self.redis.run(*before, command)[-1]
        return bool(counts), Dispatch.read(dispatch[0]) if dispatch else None

    def park(
        self, lease: Lease, *, delay: float, attempts: int, hold: float = 0, before: Sequence[Command] = ()
    ) -> Dispatch:
        """Give up the lease. The unit is sent again after `delay`, and none of the run's is for `hold`."""
        command = self.command(_PARK, *lease, round(delay * 1000), attempts, round(hold * 1000))
        return Dispatch.read(self.redis.run(*before, command)[-1])

    def hold_back(self, lease: Lease) -> Dispatch:
        """Give up the lease on a unit of a batch run, which then waits for another batch."""
        return Dispatch.read(self.evaluate(_HOLD_BACK, *lease))

    def renew(self, leases: Iterable[Lease]) -> tuple[Status | None, set[str]]:
        """Returns the status that the run is stopping with, if it is, and the tokens of leases that are lost."""
        stop, lost = self.evaluate(_RENEW, self._lease_ms, *(part for lease in leases for part in lease[1:]))
        return stop and Status(stop.decode()), {token.decode() for token in lost}

    def full_wave(self, wave: Wave) -> list[bytes] | None:
        """The encoded outcomes of a wave, if it can be closed."""
        outcomes: list[bytes] | None = self.evaluate(_FULL_WAVE, wave.name)
        return outcomes

    def close_wave(self, wave: Wave, by: Closer) -> Dispatch:
        """Call this once the storage has the wave. Closing the last one ends the run."""
        return Dispatch.read(self.evaluate(_CLOSE_WAVE, wave.name, by))

    def sweep(self, *, is_host: bool = False) -> Dispatch:
        return Dispatch.read(self.evaluate(_SWEEP, self._lease_ms // 2, int(is_host)))

    def halt(
        self, generation: int | None, status: Status, cause: str, *, workers_dead: bool = False, **notes: int
    ) -> None:
        """Stop that generation, or with None whichever runs. It ends once the units in flight have come back."""
        fields = (part for note in notes.items() for part in note)
        self.evaluate(_HALT, generation or "", str(status), cause, int(workers_dead), *fields)

    def unread_marks(self, spec: RunSpec, pairs: int) -> tuple[Prefix, list[str]]:
        """The prefix read so far, and the marks of the cases of up to `pairs` pairs after it.

        There are none during a retry of failures, which changes marks that have been read, and must not be cut short.
        """
        stored, is_retry = self.redis.call("HMGET", self.key("state"), "prefix", "fallback")
        prefix = Prefix(*json.loads(stored)) if stored else Prefix(0, [[0, 0, 0] for _ in spec.keys])
        if is_retry:
            return prefix, []
        marks, width, sides = self.marks_of(spec, prefix.pairs, pairs), spec.width, len(spec.variants)
        return prefix, [marks[row + sides : row + width] for row in range(0, len(marks), width)]

    def save_prefix(self, generation: int, prefix: Prefix) -> None:
        self.evaluate(_NOTE, generation, "prefix", json.dumps(prefix))

    def marks_of(self, spec: RunSpec, start: int, rows: int) -> str:
        marks: bytes = self.redis.call(
            "GETRANGE", self.key("marks"), start * spec.width, (start + rows) * spec.width - 1
        )
        return marks.decode()

    def planner_state(self) -> str | None:
        """What `plan` last left, or "" at the start. None if the run is not waiting for a planner."""
        status, planned, state = self.redis.call("HMGET", self.key("state"), "status", "planned", "prefix")
        return (state or b"").decode() if planned is not None and status == Status.RUNNING.encode() else None

    def plan(self, generation: int, before: str, after: str, plan: str, *end: object) -> Dispatch | None:
        """See `plan.lua`."""
        reply = self.evaluate(_PLAN, generation, before, after, plan, *end)
        return None if reply is None else Dispatch.read(reply)

    @property
    def _lease_ms(self) -> int:
        return round(self.redis.settings.lease_seconds * 1000)
