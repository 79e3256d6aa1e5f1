"""Following a run from a controller: its outcomes, each once, through outages and the loss of Redis's data."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..ledger.fleet import Fleet
from ..ledger.marks import Marks
from ..ledger.record import RunRecord
from ..ledger.state import RunState
from ..model.errors import RunLostError, SaveError, StorageError, StorageNotSetError
from ..model.outcome import Mark, Outcome
from ..model.spec import RunSpec
from ..model.status import RunStatus, Status
from ..storage.run_file import RunFile
from .cluster import Cluster
from .collector import Collector
from .launch import LoadedRun, launch
from .saving import Fetched, fetch_result
from .status import status_of

logger = logging.getLogger(__name__)

# Outcomes come in batches, and not one round trip each. A run that has lasted a while can wait a little longer.
_SHORTEST_POLL, _LONGEST_POLL = 0.05, 0.25
_WAITING_WORTH_A_WORD = 3.0


class Step(NamedTuple):
    cases: list[Outcome]
    """Those not yet seen."""
    status: RunStatus
    is_last: bool


class Identity:
    """Which run this is. An id can outlive its run: Redis may lose it, or someone may delete it and reuse the id."""

    def __init__(self, cluster: Cluster, spec: RunSpec, creator: str) -> None:
        self.spec = spec
        self.creator = creator
        self.data_id = Fleet(cluster.redis).data_id()


class Follower:
    """Its methods block. It reads the ledger, so it misses nothing that pub/sub would drop."""

    def __init__(
        self, cluster: Cluster, identity: Identity, file: RunFile, store_dir: Path | None, loaded: LoadedRun | None
    ) -> None:
        """With the `loaded` run, it can rebuild what Redis loses."""
        self._cluster = cluster
        self._identity = identity
        self._file = file
        self._store_dir = store_dir
        self._loaded = loaded
        self._record = RunRecord(cluster.redis, identity.spec.run_id)
        self._collector: tuple[object, Collector] | None = None
        self._seen = Marks(identity.spec)
        self._began = time.monotonic()
        self._waiting_since: float | None = None
        self._waits_for_storage = loaded is not None

    def step(self) -> Step:
        began, found, caught_up, trouble = time.monotonic(), list[Outcome](), False, None
        state = self._state()
        collector, spec = self._collector_for(state), self._identity.spec
        if not state.status.ended:
            self._waits_for_storage = True
            if state.format > 1:
                self._cluster.waves.sweep(spec)
        try:
            caught_up = collector.collect(state, found)
        except StorageError as error:
            is_final = state.status.ended and (isinstance(error, SaveError) or not self._waits_for_storage)
            if is_final or isinstance(error, StorageNotSetError):
                raise _not_lost(error, spec) from error
            trouble = str(error)
        status = status_of(self._cluster.redis, spec, state)
        self._mention_waiting(status, trouble)
        if trouble or (caught_up and not state.status.ended):
            pause = min(max(_SHORTEST_POLL, (began - self._began) / 20), _LONGEST_POLL)
            time.sleep(1 if trouble else max(0, pause - (time.monotonic() - began)))
        return Step([outcome for outcome in found if self._is_new(outcome)], status, caught_up and state.status.ended)

    def result(self, *, partial: bool, replayed: bool) -> Fetched | None:
        """The result as it stands, saved. None if the run has changed meanwhile, or has not ended as it must."""
        state = self._state() if partial else self._record.state()
        if state is None or not (partial or state.status.ended):
            return None
        try:
            return fetch_result(self._record, state, self._collector_for(state), self._file, self._store_dir, replayed)
        except StorageError as error:
            if partial or isinstance(error, SaveError | StorageNotSetError) or not self._waits_for_storage:
                raise _not_lost(error, self._identity.spec) from error
            self._mention_waiting(status_of(self._cluster.redis, self._identity.spec, state), str(error))
            time.sleep(1)
            return None

    def _collector_for(self, state: RunState) -> Collector:
        upload = state.creator, state.format, state.uploaded
        if self._collector is None or self._collector[0] != upload:
            spec = self._identity.spec = self._record.spec() or self._identity.spec
            with_traces = self._store_dir is not None or self._loaded is not None
            self._collector = upload, Collector(self._record, spec, self._file, with_traces=with_traces)
        return self._collector[1]

    def _is_new(self, outcome: Outcome) -> bool:
        """A failure can be followed by a verdict, if the run is retried meanwhile. Nothing else repeats."""
        seen = self._seen[outcome.unit]
        if seen is not Mark.TO_DO and (seen is not Mark.FAILED or outcome.mark is Mark.FAILED):
            return False
        self._seen[outcome.unit] = outcome.mark
        return self._identity.spec.is_case(outcome.unit.column)

    def _state(self) -> RunState:
        identity = self._identity
        while (state := self._record.state()) is None or state.creator != identity.creator or self._is_cut_off(state):
            self._recover(state)
        return state

    def _is_cut_off(self, state: RunState) -> bool:
        """Redis came back from an older copy, in which the upload had not ended."""
        return state.status is Status.UPLOADING and self._loaded is not None

    def _recover(self, state: RunState | None) -> None:
        identity, run_id = self._identity, self._identity.spec.run_id
        data_id = Fleet(self._cluster.redis).data_id()
        if data_id == identity.data_id and (state is None or state.creator != identity.creator):
            raise RunLostError(f"Run {run_id!r} was deleted, or has expired. Submit it again to rerun it.")
        if self._loaded is None:
            spec = self._record.spec()
            if state is None or spec is None or spec.fingerprint != identity.spec.fingerprint:
                raise RunLostError(
                    f"Redis has lost its data, and with it run {run_id!r}. Submit the run again, and turn on Redis's "
                    "append-only file so that a restart keeps it."
                )
        else:
            logger.warning("Redis has lost run %s. Rebuilding it, with the cases received so far.", run_id)
            try:
                state = launch(self._cluster, replace(self._loaded, spec=identity.spec).vouched_for()).state
            except RunLostError:  # Lost once more, midway.
                return
            except StorageError as error:
                logger.warning("%s Waiting for it.", error)
                time.sleep(2)
                return
        identity.creator, identity.data_id = state.creator, data_id

    def _mention_waiting(self, status: RunStatus, trouble: str | None) -> None:
        if trouble is None and (status.status.ended or status.cause is None):
            self._waiting_since = None
        elif self._waiting_since is None:
            self._waiting_since = time.monotonic()
        elif time.monotonic() - self._waiting_since > _WAITING_WORTH_A_WORD:
            self._waiting_since = float("inf")
            if trouble is None:
                logger.warning("Run %s is %s. %s", status.run_id, status.status.replace("_", " "), status.cause)
            else:
                logger.warning("Run %s is waiting. %s Nothing is lost meanwhile.", status.run_id, trouble)


def _not_lost(error: StorageError, spec: RunSpec) -> StorageError:
    return type(error)(f"{error} Nothing is lost: get the result with `pairwise result {spec.run_id}`.")
