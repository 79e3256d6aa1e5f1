"""The ledger as workers use it: claim a unit, record its outcome, close waves, recover what is lost."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..model.outcome import FailureKind, Outcome
from ..model.packing import pack_small
from ..model.spec import RunSpec
from ..model.status import Status
from .connection import Command, Script
from .dispatch import NOTHING, Dispatch
from .layout import RunKeys, event_json

_CLAIM = Script("run", "claim")
_SETTLE = Script("run", "settle")
_HAND_BACK = Script("run", "hand_back")
_RENEW = Script("run", "renew")
_CLOSE_WAVE = Script("run", "close_wave")
_SWEEP = Script("run", "sweep")
_HALT = Script("run", "halt")
_NOTE = Script("run", "note")

Closer = Literal["callback", "reconciler"]


class Lease(NamedTuple):
    generation: str
    unit: int
    token: str


@dataclass(frozen=True, slots=True)
class Claim:
    """A unit that this worker may run, with its data."""

    dispatch: Dispatch
    revision: str
    pair: bytes | None
    produced: list[bytes | None]
    """For a case of a run with variants: A's and B's trace."""
    failed_sides: list[Outcome]
    """Why either is missing."""
    attempts: int
    losses: int


class Prefix(NamedTuple):
    """How far early stopping has read the shuffled order, and each key's wins, losses and failures so far."""

    pairs: int
    counts: list[list[int]]


class Ledger(RunKeys):
    def claim(self, lease: Lease) -> Claim | Literal["done", "void"]:
        """Take the lease. "done" means that the unit has its outcome, and "void" that the message is stale."""
        verdict, *rest = self.evaluate(_CLAIM, *lease, self._lease_ms)
        if verdict != b"go":
            return "done" if verdict == b"done" else "void"
        orders, revision, pair, produced, failed, attempts, losses = rest
        failed_sides = [Outcome.from_bytes(outcome) for outcome in failed]
        return Claim(Dispatch.read(orders), revision.decode(), pair, produced, failed_sides, attempts, losses)

    def settle(
        self, lease: Lease, spec: RunSpec, outcome: Outcome, trace: bytes | None, before: Sequence[Command] = ()
    ) -> tuple[bool, Dispatch]:
        """Record an outcome, unless one is there. Returns whether the unit's chord should count it."""
        case = {"task_id": outcome.pair.task_id, "key": spec.column(lease.unit).key}
        fault = kind = ""
        if outcome.mark == "f":
            kind = str(outcome.detail)
            failure = {"kind": kind, "message": outcome.text, "attempts": outcome.attempts}
            event = event_json(spec, "PairwiseFailed", **case, **failure)
            if outcome.detail != FailureKind.MISSING_DATA:  # Labels for a sample of the tasks are no fault.
                fault = outcome.text or "no message"
        else:
            event = event_json(spec, "PairwiseCompared", **case, winner=outcome.winner)
        command = self.command(_SETTLE, *lease, outcome.mark, outcome.to_bytes(), event, trace or b"", fault, kind)
        counts, *orders = self.redis.run(*before, command)[-1]
        return bool(counts), Dispatch.read(orders[0]) if orders else NOTHING

    def hand_back(
        self, lease: Lease, *, delay: float, attempts: int, hold: float, before: Sequence[Command]
    ) -> Dispatch:
        """Give up the lease. The unit is sent again after `delay`, and none of the run's is for `hold`."""
        command = self.command(_HAND_BACK, *lease, round(delay * 1000), attempts, round(hold * 1000))
        return Dispatch.read(self.redis.run(*before, command)[-1])

    def renew(self, leases: Iterable[Lease]) -> tuple[Status | None, set[str]]:
        """Returns the status that the run is stopping with, if it is, and the tokens of leases that are lost."""
        stop, lost = self.evaluate(_RENEW, self._lease_ms, *(part for lease in leases for part in lease[1:]))
        return stop and Status(stop.decode()), {token.decode() for token in lost}

    def close_wave(self, generation: str, wave: int, by: Closer) -> Dispatch:
        """Fold a wave's outcomes into the result. Closing the last wave ends the run."""
        size = int(self.redis.call("HGET", self.key("state"), "wave_size") or 1)
        units = range(wave * size, (wave + 1) * size)
        outcomes = self.redis.call("HMGET", self.key("fresh"), *units)
        found = {unit: outcome for unit, outcome in zip(units, outcomes, strict=True) if outcome is not None}
        return Dispatch.read(self.evaluate(_CLOSE_WAVE, generation, wave, by, pack_small(list(found.values())), *found))

    def sweep(self, *, is_host: bool = False) -> Dispatch:
        return Dispatch.read(self.evaluate(_SWEEP, self._lease_ms // 2, int(is_host)))

    def halt(self, status: Status, cause: str, *, workers_dead: bool = False, **notes: int) -> Dispatch:
        """Stop the run. It ends with `status` once the units in flight have come back."""
        fields = (part for note in notes.items() for part in note)
        return Dispatch.read(self.evaluate(_HALT, str(status), cause, int(workers_dead), *fields))

    def in_flight(self) -> int:
        return int(self.redis.call("ZCARD", self.key("leases")))

    def unread_marks(self, spec: RunSpec, pairs: int) -> tuple[Prefix, str]:
        """The prefix read so far, and the marks of up to `pairs` pairs after it."""
        stored = self.redis.call("HGET", self.key("state"), "prefix")
        prefix = Prefix(*json.loads(stored)) if stored else Prefix(0, [[0, 0, 0] for _ in spec.keys])
        start = prefix.pairs * spec.width
        return prefix, self.redis.call("GETRANGE", self.key("marks"), start, start + pairs * spec.width - 1).decode()

    def save_prefix(self, generation: str, prefix: Prefix) -> None:
        self.evaluate(_NOTE, generation, "prefix", json.dumps(prefix))

    @property
    def _lease_ms(self) -> int:
        return round(self.redis.settings.lease_seconds * 1000)
