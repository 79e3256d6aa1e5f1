"""A worker's two background beats: one keeps its leases, and one its deadlines."""

import faulthandler
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from ..ledger.connection import Connection
from ..ledger.ledger import Ledger
from ..model.errors import Disconnected
from ..model.secrets import describe
from ..model.status import Status
from .job import Job

logger = logging.getLogger(__name__)

CLOCK_SECONDS = 0.1
RENEW_SECONDS = 0.5


class Beat:
    """Calls `step` on a thread of its own, with the seconds since the last call, until stopped."""

    def __init__(self, name: str, seconds: float, step: Callable[[float], object]) -> None:
        self._seconds = seconds
        self._step = step
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"pairwise-{name}", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        last = time.monotonic()
        while not self._stopped.is_set():
            now = time.monotonic()
            try:
                # Time for which the whole process stood still is nobody's.
                self._step(min(now - last, 5 * self._seconds))
            except Disconnected:
                pass
            except Exception as error:
                logger.warning("%s: %s", self._thread.name, describe(error))
                self._stopped.wait(1)
            last = now
            self._stopped.wait(self._seconds)

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(1)


def renew_leases(redis: Connection, jobs: Iterable[Job]) -> None:
    """Keep the leases of these jobs, and recall the jobs that are no longer wanted."""
    by_run = defaultdict(list)
    for job in jobs:
        by_run[job.run_id].append(job)
    for run_id, held in by_run.items():
        stop, lost = Ledger(redis, run_id).renew(job.lease for job in held)
        for job in held:
            # When a budget or a certain answer ends a run, work that needs no further call may finish.
            if job.lease.token in lost or stop in (Status.CANCELLED, Status.FAILED) or (stop and job.is_waiting):
                job.recall()


def die_if_silent(lease_seconds: float) -> Beat:
    """End this process, with a traceback, if no thread gets to run for twelve leases and half a minute.

    Code that never releases the GIL, such as a runaway regular expression, stops every thread that could time it
    out. This timer needs no GIL.
    """
    return Beat("lifeline", 5, lambda _: faulthandler.dump_traceback_later(12 * lease_seconds + 30, exit=True, file=2))
