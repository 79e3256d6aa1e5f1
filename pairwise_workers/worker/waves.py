"""Dispatching what the ledger says: a chord for each wave, and a Celery task for each unit. And closing waves."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from ..ledger.connection import Connection
from ..ledger.dispatch import Dispatch
from ..ledger.layout import queue_name
from ..ledger.ledger import Closer, Ledger
from ..model.codec import DamagedDataError
from ..model.errors import StorageError
from ..model.secrets import describe
from ..model.spec import RunSpec, Wave
from ..storage.opening import Storages
from .early_stop import stop_if_settled
from .internals import App, Publisher
from .messages import CLOSE_WAVE, COMPARE, PRODUCE, chord_id, unit_arguments, unit_task_id
from .planner import plan_ahead

logger = logging.getLogger(__name__)

_SPARE_STORAGE_SECONDS = 2.0  # Finding out that it is away takes seconds, and everything else would wait for that.


class Waves:
    def __init__(self, redis: Connection, app: App) -> None:
        self.storages = Storages(redis)
        self.on_storage_error: Callable[[str, StorageError], None] = lambda run_id, error: None
        self._redis = redis
        self._app = app
        self._publisher = Publisher(app)
        self._storage_failed_at: dict[str, float] = {}

    def carry_out(self, spec: RunSpec, dispatch: Dispatch) -> None:
        if dispatch.opened or dispatch.numbers:
            self._send(spec, dispatch)
        for wave in dispatch.overdue:
            if self._may_try_storage(spec):
                self._close(spec, wave, "reconciler")

    def sweep(self, spec: RunSpec, *, is_host: bool = False) -> None:
        """Send what has come due, and recover what has been lost."""
        self.carry_out(spec, dispatch := Ledger(self._redis, spec.run_id).sweep(is_host=is_host))
        self.plan(spec, dispatch.generation)

    def plan(self, spec: RunSpec, generation: int) -> None:
        """A ranking that looks for the best runs nothing until this is called."""
        if spec.finds_best and (dispatch := plan_ahead(Ledger(self._redis, spec.run_id), spec, generation)):
            self.carry_out(spec, dispatch)

    def call_back(self, spec: RunSpec, wave: Wave) -> bool:
        """What a wave's chord callback does. False if the wave was not there to close, or could not be stored."""
        return self._close(spec, wave, "callback")

    def storage_failed(self, run_id: str, error: StorageError) -> None:
        now = time.monotonic()
        lately = {run: at for run, at in self._storage_failed_at.items() if now - at <= _SPARE_STORAGE_SECONDS}
        self._storage_failed_at = lately | {run_id: now}
        self.on_storage_error(run_id, error)

    def _may_try_storage(self, spec: RunSpec) -> bool:
        return time.monotonic() - self._storage_failed_at.get(spec.run_id, -math.inf) > _SPARE_STORAGE_SECONDS

    def _close(self, spec: RunSpec, wave: Wave, by: Closer) -> bool:
        """Move its outcomes to the storage. Until that has worked they stay in Redis, and the reconciler tries on."""
        ledger = Ledger(self._redis, spec.run_id)
        if (outcomes := ledger.full_wave(wave)) is None:
            return False
        try:
            (storage := self.storages.of(spec)).write_wave(wave, outcomes)
        except (StorageError, DamagedDataError) as error:
            self.storage_failed(spec.run_id, StorageError(str(error)))
            return False
        self.plan(spec, wave.generation)
        if spec.options.stop_early and not spec.ranking:
            stop_if_settled(ledger, spec, wave.generation, storage)
        self.carry_out(spec, ledger.close_wave(wave, by))
        return True

    def _send(self, spec: RunSpec, dispatch: Dispatch) -> None:
        # Twice, because the first try may only find out that the connection is stale. Doubles do no harm.
        for _ in range(2):
            try:
                self._publish(spec, dispatch)
                return
            except Exception as error:
                logger.info("Could not send tasks (%s). The reconciler will.", describe(error))

    def _publish(self, spec: RunSpec, dispatch: Dispatch) -> None:
        run_id, generation = spec.run_id, dispatch.generation
        # Celery's `chord()` would keep a subscription and 5 KB for each member in the sender. This is the same
        # chord, built from its parts, and its members can go out one at a time.
        for wave, size in dispatch.opened:
            self._app.backend.set_chord_size(chord_id(run_id, wave), size)
        if not (sends := dispatch.sends(spec)):
            return
        task_ids = self._task_ids(spec, [send.unit.position for send in sends])
        with self._publisher.batch():
            for (number, unit, wave, index, first), task_id in zip(sends, task_ids, strict=True):
                self._publisher.send(
                    COMPARE if spec.is_case(unit.column) else PRODUCE,
                    unit_task_id(run_id, generation, number),
                    queue_name(run_id, spec.column(unit.column).lane, first=first),
                    args=[{"run_id": run_id, "generation": generation, "unit": number}],
                    argsrepr=unit_arguments(spec, unit, task_id),
                    group_id=chord_id(run_id, wave),
                    group_index=index,
                    chord=_callback(spec, wave),
                )

    def _task_ids(self, spec: RunSpec, positions: list[int]) -> list[str]:
        """They are only for Flower, so a sender that cannot reach the storage does without."""
        try:
            if self._may_try_storage(spec):
                return self.storages.of(spec).task_ids(positions)
        except StorageError as error:
            self.storage_failed(spec.run_id, error)
        except DamagedDataError:
            pass  # The worker that needs the pair will say so.
        return ["?"] * len(positions)

    def close(self) -> None:
        self.storages.keep_only(())
        self._publisher.close()
        self._app.close()


def _callback(spec: RunSpec, wave: Wave) -> dict[str, Any]:
    """The chord's body, as a signature. It reads the outcomes from the ledger, so it takes no results."""
    return {
        "task": CLOSE_WAVE,
        "args": [{"run_id": spec.run_id, "wave": wave.name}],
        "immutable": True,
        "kwargs": {},
        "options": {
            "task_id": chord_id(spec.run_id, wave),
            "queue": queue_name(spec.run_id, min(spec.lanes), first=True),
            "argsrepr": f"run={spec.run_id} wave={wave.start // wave.pairs}",
        },
    }
