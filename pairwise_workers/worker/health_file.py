"""Keeping a worker's health file up to date."""

import time
from collections.abc import Callable
from pathlib import Path

from ..ledger.connection import Connection
from ..ledger.fleet import WorkerCard
from ..model.health import Health
from .heartbeat import Beat

_WRITE_SECONDS = 1.0


class HealthFile(Beat):
    def __init__(self, redis: Connection, card: Callable[[], WorkerCard], is_draining: Callable[[], bool]) -> None:
        self._path = Path(redis.settings.health_file)
        self._redis = redis
        self._card = card
        self._is_draining = is_draining
        self._excused_at = time.monotonic()
        super().__init__("health", _WRITE_SECONDS, self._write)

    def _write(self, seconds: float) -> None:
        card, trouble = self._card(), self._redis.trouble
        if trouble is not None or self._is_draining():
            self._excused_at = time.monotonic()
        stalled = min(card.stalled_seconds, time.monotonic() - self._excused_at)
        Health(
            written_at=time.time(), busy=card.busy, slots=card.slots, stalled_seconds=stalled, waiting_for=trouble
        ).write(self._path)

    def stop(self) -> None:
        super().stop()
        self._path.unlink(missing_ok=True)
