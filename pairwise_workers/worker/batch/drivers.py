"""Becoming the driver of a batch run that has none, and keeping that lease."""

import threading
from collections.abc import Iterable

from ...ledger.connection import Connection
from ...model.spec import Lane
from ..plan import Plan
from ..waves import Waves
from .driver import Driver


class Drivers:
    def __init__(self, redis: Connection, waves: Waves) -> None:
        self._redis = redis
        self._waves = waves
        self._running: dict[tuple[str, Lane], tuple[Driver, threading.Thread]] = {}

    def keep(self, wanted: Iterable[tuple[Plan, Lane]]) -> None:
        """Call this several times in each lease, with the lanes of batch runs that this worker serves."""
        seconds, plans = self._redis.settings.lease_seconds, {(plan.spec.run_id, lane): plan for plan, lane in wanted}
        for key, (driver, thread) in list(self._running.items()):
            if not thread.is_alive():
                driver.ledger.lease(0)
                del self._running[key]
            elif not driver.ledger.lease(seconds) or key not in plans:  # It still ends the step that it is in.
                driver.stopped.set()
        for (run_id, lane), plan in plans.items():
            if (run_id, lane) in self._running:
                continue
            if (driver := Driver(self._redis, self._waves, plan, lane)).ledger.lease(seconds):
                thread = threading.Thread(target=driver.run, name="pairwise-batches", daemon=True)
                self._running[run_id, lane] = driver, thread
                thread.start()

    def stop(self) -> None:
        for driver, _ in list(self._running.values()):
            driver.stopped.set()
