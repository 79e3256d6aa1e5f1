"""Dispatching what the ledger says: a chord for each wave, and a Celery task for each unit."""

import logging
from contextlib import suppress
from typing import Any

from ..ledger.connection import Connection
from ..ledger.dispatch import Dispatch
from ..ledger.layout import queue_name
from ..ledger.ledger import Closer, Ledger
from ..model.secrets import describe
from ..model.spec import RunSpec
from .early_stop import stop_if_certain
from .internals import App, Publisher
from .messages import CLOSE_WAVE, COMPARE, PRODUCE, chord_id, unit_arguments, unit_task_id

logger = logging.getLogger(__name__)


class Waves:
    def __init__(self, redis: Connection, app: App) -> None:
        self._redis = redis
        self._app = app
        self._publisher = Publisher(app)

    def carry_out(self, spec: RunSpec, dispatch: Dispatch) -> None:
        if dispatch.opened or dispatch.sends:
            self._send(spec, dispatch)
        for wave in dispatch.overdue:
            dispatch = self._close(spec, dispatch.generation, wave, "reconciler")
            self._send(spec, dispatch)

    def sweep(self, spec: RunSpec, *, is_host: bool = False) -> None:
        """Send what has come due, and recover what has been lost."""
        self.carry_out(spec, Ledger(self._redis, spec.run_id).sweep(is_host=is_host))

    def call_back(self, spec: RunSpec, generation: str, wave: int) -> bool:
        """What a wave's chord callback does. False if the run has been started again since it was sent."""
        dispatch = self._close(spec, generation, wave, "callback")
        self.carry_out(spec, dispatch)
        return dispatch.generation == generation

    def _close(self, spec: RunSpec, generation: str, wave: int, by: Closer) -> Dispatch:
        ledger = Ledger(self._redis, spec.run_id)
        if spec.options.stop_early:
            stop_if_certain(ledger, spec, generation)
        if by == "reconciler":
            with suppress(Exception):  # Its keys expire in any case.
                self._app.backend.forget_chord(chord_id(spec.run_id, generation, wave))
        return ledger.close_wave(generation, wave, by)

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
            self._app.backend.set_chord_size(chord_id(run_id, generation, wave), size)
        if not dispatch.sends:
            return
        with self._publisher.batch():
            for unit, task_id, first in dispatch.sends:
                column = spec.column(unit)
                wave, index = divmod(unit, dispatch.wave_size)
                self._publisher.send(
                    COMPARE if spec.is_case(unit) else PRODUCE,
                    unit_task_id(run_id, generation, unit),
                    queue_name(run_id, column.lane, first=first),
                    args=[{"run_id": run_id, "generation": generation, "unit": unit}],
                    argsrepr=unit_arguments(spec, unit, task_id),
                    group_id=chord_id(run_id, generation, wave),
                    group_index=index,
                    chord=_callback(spec, generation, wave),
                )

    def close(self) -> None:
        self._publisher.close()
        self._app.close()


def _callback(spec: RunSpec, generation: str, wave: int) -> dict[str, Any]:
    """The chord's body, as a signature. It reads the outcomes from the ledger, so it takes no results."""
    return {
        "task": CLOSE_WAVE,
        "args": [{"run_id": spec.run_id, "generation": generation, "wave": wave}],
        "immutable": True,
        "kwargs": {},
        "options": {
            "task_id": chord_id(spec.run_id, generation, wave),
            "queue": queue_name(spec.run_id, min(spec.lanes), first=True),
            "argsrepr": f"run={spec.run_id} wave={wave}",
        },
    }
