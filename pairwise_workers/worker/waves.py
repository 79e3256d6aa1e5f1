"""Carrying out the ledger's orders: a chord for each wave, and a Celery task for each unit."""

import logging
from contextlib import suppress
from typing import Any

from ..ledger.connection import Connection
from ..ledger.dispatch import Orders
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

    def carry_out(self, spec: RunSpec, orders: Orders) -> None:
        if orders.opened or orders.sends:
            self._send(spec, orders)
        for wave in orders.overdue:
            orders = self._close(spec, orders.epoch, wave, "reconciler")
            self._send(spec, orders)

    def sweep(self, spec: RunSpec, *, is_host: bool = False) -> None:
        """Send what has come due, and recover what has been lost."""
        self.carry_out(spec, Ledger(self._redis, spec.run_id).sweep(is_host=is_host))

    def call_back(self, spec: RunSpec, epoch: str, wave: int) -> bool:
        """What a wave's chord callback does. False if the run has been started again since it was sent."""
        orders = self._close(spec, epoch, wave, "callback")
        self.carry_out(spec, orders)
        return orders.epoch == epoch

    def _close(self, spec: RunSpec, epoch: str, wave: int, by: Closer) -> Orders:
        ledger = Ledger(self._redis, spec.run_id)
        if spec.options.stop_early:
            stop_if_certain(ledger, spec, epoch)
        if by == "reconciler":
            with suppress(Exception):  # Its keys expire in any case.
                self._app.backend.forget_chord(chord_id(spec.run_id, epoch, wave))
        return ledger.close_wave(epoch, wave, by)

    def _send(self, spec: RunSpec, orders: Orders) -> None:
        # Twice, because the first try may only find out that the connection is stale. Doubles do no harm.
        for _ in range(2):
            try:
                self._publish(spec, orders)
                return
            except Exception as error:
                logger.info("Could not send tasks (%s). The reconciler will.", describe(error))

    def _publish(self, spec: RunSpec, orders: Orders) -> None:
        run_id, epoch = spec.run_id, orders.epoch
        # Celery's `chord()` would keep a subscription and 5 KB for each member in the sender. This is the same
        # chord, built from its parts, and its members can go out one at a time.
        for wave, size in orders.opened:
            self._app.backend.set_chord_size(chord_id(run_id, epoch, wave), size)
        if not orders.sends:
            return
        with self._publisher.batch():
            for unit, task_id, first in orders.sends:
                column = spec.column(unit)
                wave, index = divmod(unit, orders.wave_size)
                self._publisher.send(
                    COMPARE if spec.is_case(unit) else PRODUCE,
                    unit_task_id(run_id, epoch, unit),
                    queue_name(run_id, column.lane, first=first),
                    args=[{"run_id": run_id, "epoch": epoch, "unit": unit}],
                    argsrepr=unit_arguments(spec, unit, task_id),
                    group_id=chord_id(run_id, epoch, wave),
                    group_index=index,
                    chord=_callback(spec, epoch, wave),
                )

    def close(self) -> None:
        self._publisher.close()
        self._app.close()


def _callback(spec: RunSpec, epoch: str, wave: int) -> dict[str, Any]:
    """The chord's body, as a signature. It reads the outcomes from the ledger, so it takes no results."""
    return {
        "task": CLOSE_WAVE,
        "args": [{"run_id": spec.run_id, "epoch": epoch, "wave": wave}],
        "immutable": True,
        "kwargs": {},
        "options": {
            "task_id": chord_id(spec.run_id, epoch, wave),
            "queue": queue_name(spec.run_id, min(spec.lanes), first=True),
            "argsrepr": f"run={spec.run_id} wave={wave}",
        },
    }
