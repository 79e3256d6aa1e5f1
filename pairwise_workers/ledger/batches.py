"""The journal of a run's batches, and what its driver tells the ledger. `lua/run.lua` has the keys."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from redis import RedisError

from ..model.errors import InputError
from ..model.frozen import Frozen
from ..model.ids import new_token
from ..model.outcome import Mark
from ..model.spec import Lane, RunSpec, Unit
from ..model.status import Status
from ..model.usage import Spend
from .connection import Connection, as_dict
from .dispatch import Dispatch
from .layout import RunKeys, number_of, run_script
from .spending import amounts_of, counters_in

FORMAT = 1

_READ = run_script("read_batches")
_DRIVE = run_script("schedule", "batches", "drive_batches")
_RESTORE = run_script("schedule", "batches", "restore_batches")

_OPEN = (Mark.TO_DO + Mark.TO_REDO).encode()
_FEWEST_FAULTS, _FAULTS_TO_A_VERDICT = 20, 10  # As for direct calls, in `lua/settle.lua`.


class Stage(StrEnum):
    UPLOADING = "uploading"
    """Nothing can have been paid for yet."""
    CREATING = "creating"
    """The provider may or may not have it. Only its list of batches can tell."""
    SEARCHING = "searching"
    """It stands for any batches that were sent after the last copy of a journal that Redis has lost."""
    SENT = "sent"
    ENDED = "ended"
    """Its replies are in the run's storage, and on the bill."""


class Batch(Frozen):
    """Times are Redis's own, in milliseconds."""

    format: int = FORMAT
    name: str
    tag: str
    """Begins the id of each of its requests, and tells the run's batches from others in the same account."""
    model: str
    stage: Stage
    since: int
    columns: tuple[int, ...]
    first: int
    last: int
    """While it is out, nothing more is asked for these columns between these positions."""
    requests: int = 0
    only_call: str | None = None
    """The id of its request, if it has just one."""
    guessed_tokens: int = 0
    queued_tokens: int = 0
    """Of all the model's batches that were out when it was sent, itself included."""
    reserved_tokens: int = 0
    reserved_cost: int = 0
    """In nanodollars."""
    input_file: str | None = None
    remote_id: str | None = None
    remote_state: str = ""
    finished: int = 0
    is_adopted: bool = False
    """It was found at the provider, and the journal did not know of it."""
    until: int | None = None
    """If the provider does not list it by then, it was never created."""
    ruled_out: tuple[str, ...] = ()
    """Batches that might have been this one, and were not."""
    has_suspects: bool = False
    """Some that might be this one have yet to end."""
    candidates: tuple[str, ...] | None = None
    """Those, once `until` has passed. No other can be this one."""
    comes_after: str | None = None
    """Where batches have no labels: the newest that the provider listed before this one was sent, or "" for none."""
    place: str = ""
    """The storage that has its replies."""
    blocks: frozenset[int] = frozenset()
    output_files: tuple[str, ...] = ()
    """Those that the provider still has."""
    answered: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def covers(self, unit: Unit) -> bool:
        return self.first <= unit.position <= self.last and unit.column in self.columns

    def changed(self, **changes: Any) -> "Batch":
        return self.model_copy(update=changes)


def open_batches(fields: Mapping[str, str]) -> list[Batch]:
    """Those among the fields of a run's state, oldest first."""
    found = (Batch.model_validate_json(text) for name, text in fields.items() if name.startswith("batch:"))
    return sorted(found, key=lambda batch: batch.since)


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchState:
    """A batch run at one moment."""

    now: int
    revision: int
    """Grows with every change of the journal."""
    generation: int
    kinds: str
    """A letter for each column."""
    horizon: int
    """How many units may run so far."""
    finished: int
    is_idle: bool
    """No unit is in a wave, or about to be."""
    may_send: bool
    is_stopping: bool
    closing: Status | None
    only_failures: bool
    lost_since: dict[str, int]
    """By lane: from when on there may be batches that the journal lacks."""
    cost_left: float
    tokens_left: float
    """Of the budgets, after what is reserved."""
    used_share: float
    """Of whichever budget is nearer its end."""
    out: list[Batch]
    ended: list[Batch]
    failed_at: dict[int, int]
    counters: dict[str, int]
    latest_fault: str | None
    """Of the last case that failed, if enough have failed for a fault to stop the run."""


class Journal(RunKeys):
    def state(self, *, with_ended: bool = False, with_failures: bool = False) -> BatchState:
        flat, now, ended, failures = self.evaluate(_READ, 2 if with_failures else int(with_ended))
        fields = {name: value.decode(errors="replace") for name, value in as_dict(flat).items()}

        def number(name: str) -> int:
            return int(fields.get(name, 0))

        budgets = {what: number(f"max_{what}") or float("inf") for what in ("cost", "tokens")}
        lanes, planned = {"fleet": "f", "local": "l"}, number("planned" if "planned" in fields else "total")
        return BatchState(
            now=now,
            revision=number("batch_revision"),
            generation=number("generation"),
            kinds=fields.get("batch", ""),
            horizon=number("total") if "closing" in fields else min(number("horizon"), planned),
            finished=number("decided") + number("failed") + number("traces"),
            is_idle=number("cursor") >= number("total") and not number("open_waves") and "again" not in fields,
            may_send=fields.get("status") == Status.RUNNING,
            is_stopping="stop" in fields,
            closing=Status(fields["closing"]) if "closing" in fields else None,
            only_failures="fallback" in fields,
            lost_since={
                lane: since
                for lane, letter in lanes.items()
                if letter in fields.get("lanes", "") and (since := number(f"lost_since:{lane}"))
            },
            cost_left=budgets["cost"] - number("spent_cost"),
            tokens_left=budgets["tokens"] - number("spent_tokens"),
            used_share=max(number(f"spent_{what}") / budget for what, budget in budgets.items()),
            out=open_batches(fields),
            ended=sorted(map(Batch.model_validate_json, ended), key=lambda batch: batch.since),
            failed_at={int(unit): int(at) for unit, at in as_dict(failures).items()},
            counters=counters_in(fields),
            latest_fault=fields.get("latest") if number("failed") - number("excused") >= _FEWEST_FAULTS else None,
        )

    def about_unit(self, spec: RunSpec, unit: Unit) -> tuple[int, int]:
        """The journal's revision, and when the unit last failed."""
        revision, failed_at = self.redis.run(
            ("HGET", self.key("state"), "batch_revision"), ("HGET", self.key("failed_at"), number_of(unit, spec))
        )
        return int(revision or 0), int(failed_at or 0)

    def units_left(self, spec: RunSpec, state: BatchState, columns: Collection[int]) -> Iterator[tuple[Unit, bool]]:
        """Those of these columns that lack an outcome, within the horizon. True with each that waits for its driver."""
        marks, released = self.redis.run(("GET", self.key("marks")), ("GET", self.key("released")))
        wanted, width, sides = Mark.TO_REDO.encode() if state.only_failures else _OPEN, spec.width, len(spec.variants)
        marks, released = (marks or b"")[: state.horizon], released or b""
        for start in range(0, len(marks), width):
            for column in columns:
                if marks[number := start + column] in wanted:
                    has_traces = column < sides or not any(mark in _OPEN for mark in marks[start : start + sides])
                    yield Unit(start // width, column), has_traces and released[number : number + 1] != b"1"

    def is_failing(self, spec: RunSpec, state: BatchState) -> bool:
        """Whether nearly every case of some comparator has failed. A retry of failures is expected to fail a lot."""
        if state.latest_fault is None or state.only_failures:
            return False
        marks = (self.redis.call("GET", self.key("marks")) or b"").decode()
        counts = (Counter(marks[column :: spec.width]) for column in range(len(spec.variants), spec.width))
        return any(
            count[Mark.FAILED] >= _FEWEST_FAULTS
            and count[Mark.FAILED] > _FAULTS_TO_A_VERDICT * (count[Mark.A] + count[Mark.B] + count[Mark.TIE])
            for count in counts
        )

    def copy(self) -> tuple[dict[str, Any], dict[str, int]]:
        """What `restore` takes, and the run's usage at the same moment."""
        state = self.state(with_failures=True)
        journal = {
            "format": FORMAT,
            "revision": state.revision,
            "lacks_from": min(state.lost_since.values(), default=state.now if state.may_send else None),
            "batches": [batch.model_dump_json() for batch in (*state.ended, *state.out)],
            "failed_at": list(state.failed_at.items()),
        }
        return journal, state.counters

    def copy_for_a_start(self, earlier: Mapping[str, Any] | None) -> dict[str, Any]:
        """A copy that allows for the batches of a run that is about to start, even if nobody follows it."""
        journal = dict(earlier or self.copy()[0])
        return journal | {"lacks_from": journal["lacks_from"] or self.state().now}

    def restore(self, copy: Mapping[str, Any]) -> None:
        """Call this before the run's upload ends."""
        if copy["format"] > FORMAT:
            raise InputError(f"The batches of run {self.run_id} are of a later release. Upgrade pairwise-workers.")
        batches = [(Batch.model_validate_json(text), text) for text in copy["batches"]]
        entries = [("ended" if batch.stage is Stage.ENDED else "out", batch.name, text) for batch, text in batches]
        entries += [("failure", unit, at) for unit, at in copy["failed_at"]]
        self.evaluate(_RESTORE, copy["lacks_from"] or "", *(part for entry in entries for part in entry))


def server_id(redis: Connection) -> str:
    """Differs for each Redis process. Empty if this user may not ask."""
    while True:
        with suppress(RedisError, OSError):
            return redis.info().get("run_id", "")
        redis.call("PING")  # Waits out the outage.


class Overtaken(Exception):
    """The run has stopped or changed, or has another driver."""


class DriverLedger(Journal):
    """One lane's driver writes through this. Any write raises `Overtaken` once its lease has gone to another."""

    def __init__(
        self, redis: Connection, spec: RunSpec, revision: str, lane: Lane, carry_out: Callable[[Dispatch], None]
    ) -> None:
        super().__init__(redis, spec.run_id)
        self._spec = spec
        self._revision = revision
        self._who = lane, new_token()
        self._carry_out = carry_out

    def lease(self, seconds: float) -> bool:
        """Take it, or keep it for so long."""
        return bool(self.evaluate(_DRIVE, *self._who, "lease", round(seconds * 1000), self._revision))

    def declare(self, batched: Collection[int]) -> None:
        """Which of the lane's columns wait for batches. No unit runs until every lane has said."""
        own = (column.lane == self._who[0] for column in self._spec.columns)
        self._step("declare", "".join("b" if n in batched else "d" if o else "?" for n, o in enumerate(own)))

    def note_server(self) -> None:
        """After a restart or a failover of Redis this sets `lost_since`, to the time of the last call that it kept."""
        self._step("server", server_id(self.redis))

    def report(self, trouble: str) -> None:
        self._step("report", trouble)

    def open(self, batch: Batch) -> None:
        """Record a batch that is out. A run that is stopping begins no new one."""
        spends = batch.stage in (Stage.UPLOADING, Stage.CREATING) and batch.until is None
        self._step("open", batch.name, batch.model_dump_json(), int(spends))

    def close(self, batch: Batch, bill: Mapping[int, Spend]) -> None:
        """The bill, by column, is added once: when the batch stops being out."""
        amounts = ((column, *item) for column, spend in bill.items() for item in amounts_of(spend).items() if item[1])
        self._step("close", batch.name, batch.model_dump_json(), *(part for row in amounts for part in row))

    def forget(self, batch: Batch) -> None:
        """For one that cost nothing and has no replies."""
        self._step("close", batch.name, "")

    def release(self, units: Iterable[Unit]) -> None:
        self._step("release", *(number_of(unit, self._spec) for unit in units))

    def done(self, generation: int, next_horizon: int) -> None:
        """Once every lane is done, the run goes on to so many pairs, or ends. With more to do by now, it is void."""
        with suppress(Overtaken):
            self._step("done", generation, next_horizon * self._spec.width)

    def _step(self, *arguments: Any) -> None:
        if (reply := self.evaluate(_DRIVE, *self._who, *arguments)) is None:
            raise Overtaken
        self._carry_out(Dispatch.read(reply))
