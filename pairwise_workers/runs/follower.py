"""Following a run from a controller: its outcomes, each once, through outages and the loss of Redis's data."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..ledger.fleet import Fleet
from ..ledger.record import RunRecord, RunState
from ..model.errors import RunLostError, SaveError
from ..model.outcome import Outcome
from ..model.spec import RunSpec
from ..model.status import RunStatus, Status
from ..submit.spool import Spool
from ..submit.submission import Submission
from .cluster import Cluster
from .launch import launch
from .restore import Keepsakes
from .status import status_of

logger = logging.getLogger(__name__)

_BLOCK_MS = 200
_SHORTEST_POLL = 0.05  # Outcomes come in batches, and not one round trip each.
_WAITING_WORTH_A_WORD = 3.0


class Step(NamedTuple):
    cases: list[Outcome]
    """Those not yet seen."""
    status: RunStatus
    is_last: bool


class Identity:
    """Which run this is. An id can outlive its run: Redis may lose it, or someone may delete it and reuse the id."""

    def __init__(self, cluster: Cluster, spec: RunSpec, state: RunState) -> None:
        self.spec = spec
        self.creator = state.creator
        self.data_id = Fleet(cluster.redis).data_id()


class Follower:
    """`step` blocks. It reads the log by cursor, so it misses nothing that pub/sub would drop."""

    def __init__(self, cluster: Cluster, identity: Identity, submission: Submission | None) -> None:
        self._cluster = cluster
        self._identity = identity
        self._submission = submission
        self._record = RunRecord(cluster.redis, identity.spec.run_id)
        self._cursor, self._cursor_of = "0", identity.creator
        self._seen = bytearray(identity.spec.pairs * identity.spec.width)
        self._received = None if submission is None else Spool(submission.store_dir)
        self._counters: dict[str, int] = {}
        self._waiting_since: float | None = None

    def step(self) -> Step:
        began, spec = time.monotonic(), self._identity.spec
        state = self._state()
        if not state.status.ended:
            self._cluster.waves.sweep(spec)
        self._cursor, outcomes, caught_up = self._record.read_log(self._cursor, 0 if state.status.ended else _BLOCK_MS)
        fresh = [outcome for outcome in outcomes if self._is_new(outcome)]
        self._keep(fresh)
        status = status_of(self._cluster.redis, spec, state)
        self._mention_waiting(status)
        if caught_up and not state.status.ended:
            time.sleep(max(0, _SHORTEST_POLL - (time.monotonic() - began)))
        return Step(
            [outcome for outcome in fresh if spec.is_case(outcome.unit)], status, caught_up and state.status.ended
        )

    def _is_new(self, outcome: Outcome) -> bool:
        """A failure can be followed by a verdict, if the run is retried meanwhile. Nothing else repeats."""
        rank = 1 if outcome.mark == "f" else 2
        is_new = rank > self._seen[outcome.unit]
        if is_new:
            self._seen[outcome.unit] = rank
        return is_new

    def _state(self) -> RunState:
        identity = self._identity
        while (state := self._record.state()) is None or state.creator != identity.creator or self._is_cut_off(state):
            self._recover(state)
        if self._cursor_of != state.creator:
            self._cursor, self._cursor_of = "0", state.creator
        self._counters = state.counters
        return state

    def _is_cut_off(self, state: RunState) -> bool:
        """Redis came back from an older copy, in which the upload had not ended."""
        return state.status is Status.UPLOADING and self._submission is not None

    def _recover(self, state: RunState | None) -> None:
        identity, run_id = self._identity, self._identity.spec.run_id
        data_id = Fleet(self._cluster.redis).data_id()
        if data_id == identity.data_id and (state is None or state.creator != identity.creator):
            raise RunLostError(f"Run {run_id!r} was deleted, or has expired. Submit it again to rerun it.")
        if self._submission is None:
            spec = self._record.spec()
            if state is None or spec is None or spec.fingerprint != identity.spec.fingerprint:
                raise RunLostError(
                    f"Redis has lost its data, and with it run {run_id!r}. Submit the run again, and turn on Redis's "
                    "append-only file so that a restart keeps it."
                )
        else:
            logger.warning("Redis has lost run %s. Rebuilding it, with the cases received so far.", run_id)
            try:
                _, state = launch(
                    self._cluster, self._submission.vouched_for(), Keepsakes(self._kept(), self._counters)
                )
            except RunLostError:  # Lost once more, midway.
                return
        identity.creator, identity.data_id = state.creator, data_id

    def _keep(self, outcomes: list[Outcome]) -> None:
        if self._received is None:
            return
        units = [outcome.unit for outcome in outcomes if outcome.mark == "p"]
        traces = dict(zip(units, self._record.produced(units), strict=True))
        for outcome in outcomes:
            if outcome.mark in "abt" or traces.get(outcome.unit):
                with suppress(SaveError):  # With the disk full, the records stay in memory.
                    self._received.add([outcome.to_bytes(), traces.get(outcome.unit)])

    def _kept(self) -> Iterator[tuple[Outcome, bytes | None]]:
        return ((Outcome.from_bytes(outcome), trace) for outcome, trace in self._received or ())

    def _mention_waiting(self, status: RunStatus) -> None:
        if status.status.ended or status.cause is None:
            self._waiting_since = None
        elif self._waiting_since is None:
            self._waiting_since = time.monotonic()
        elif time.monotonic() - self._waiting_since > _WAITING_WORTH_A_WORD:
            self._waiting_since = float("inf")
            logger.warning("Run %s is %s. %s", status.run_id, status.status.replace("_", " "), status.cause)
