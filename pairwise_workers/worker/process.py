"""Starting and stopping a worker: as a process of its own, or on a thread of the controller."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
from typing import NoReturn
from uuid import uuid4

from ..ledger.connection import Connection
from ..model.settings import Settings
from .internals import CeleryWorker
from .open_files import make_room_for
from .reviews import Role
from .tasks import worker_app

logger = logging.getLogger(__name__)


class Worker:
    """A Celery worker on a thread."""

    def __init__(self, settings: Settings, role: Role, slots: int, name: str | None = None) -> None:
        make_room_for(slots)
        self._app, self.runtime = worker_app(Connection(settings), role)
        name = name or (f"worker-{os.getpid()}" if role.only_run is None else f"controller-{uuid4().hex[:6]}")
        self.name = name if "@" in name else f"{name}@{socket.gethostname()}"
        self._celery_worker = CeleryWorker(self._app, hostname=self.name, concurrency=slots)
        self._thread = threading.Thread(target=self._run, name="pairwise-worker", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        self._app.set_current()
        try:
            self._celery_worker.start()
        finally:
            self.runtime.stop()

    def ask_to_stop(self, grace_seconds: float) -> None:
        """Take no more units. Those in hand get so long to finish, and are then handed back."""
        self.runtime.grace_seconds = grace_seconds
        self.runtime.drain()
        self._celery_worker.ask_to_stop()

    def join(self, seconds: float | None = None) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()


def serve(settings: Settings, name: str | None = None) -> NoReturn:
    """Be a worker process, until SIGTERM or Ctrl-C. A second signal hands the cases back without waiting."""
    redis = Connection(settings)
    redis.check()
    redis.close()
    worker = Worker(settings, Role.of_fleet_worker(settings), settings.worker_concurrency, name)
    # What the imports left never dies, so the garbage collector need not walk it again and again.
    gc.freeze()
    gc.set_threshold(10_000, 2, 2)
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    include = ", ".join(settings.include) or "none"
    logger.info(
        "%s is ready: %d slots, Redis at %s, includes: %s.",
        worker.name,
        settings.worker_concurrency,
        redis.address,
        include,
    )
    handled = 0
    while not worker.join(0.1):
        if len(signals) > handled:
            handled = len(signals)
            grace = settings.grace_seconds if handled == 1 else 0
            logger.info("Stopping. Cases in hand have %g s to finish, and are then handed back.", grace)
            worker.ask_to_stop(grace)
    logging.shutdown()
    sys.stdout.flush()
    os._exit(0 if signals else 1)  # A thread that a hung case left behind must not keep the process alive.
