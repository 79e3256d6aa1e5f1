"""Running a case that may kill its worker in a process of its own. Run as a module, this is that process."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from queue import SimpleQueue

from ..ledger.connection import Connection
from ..model.classes import trust_modules
from ..model.logs import configure_logging
from ..model.outcome import CaseFailed, FailureKind
from ..model.settings import Settings
from .app import make_app
from .heartbeat import CLOCK_SECONDS, RENEW_SECONDS, Beat, die_if_silent, renew_leases
from .job import Job
from .messages import UnitMessage
from .reviews import Reviews, Role
from .slots import Slots
from .task_events import Ending
from .waves import Waves

# The cases that ran beside a killer are suspects too, so the processes are reused: starting one takes seconds.
_MOST_PROCESSES = 4
_IDLE_SECONDS = 20


class _Cell:
    """A process that runs one unit at a time, and ends when its socket closes."""

    def __init__(self, settings: Settings, include: Collection[str] | None) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno()), json.dumps(include and list(include))],
                env=child_environment(settings),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._lines = self._socket.makefile("rw")
        self.used_at = time.monotonic()

    def ask(self, request: object) -> str:
        """The process's reply, or "" if it died."""
        try:
            print(json.dumps(request), file=self._lines, flush=True)
            return self._lines.readline()
        except OSError:
            return ""

    def close(self) -> int:
        with suppress(OSError):
            self._lines.close()
        self._socket.close()
        self.process.kill()
        return self.process.wait()


class Quarantine:
    def __init__(self, settings: Settings, include: Collection[str] | None) -> None:
        self._settings = settings
        self._include = include
        self._room = threading.Semaphore(_MOST_PROCESSES)
        self._idle: list[_Cell] = []
        self._lock = threading.Lock()

    def run(self, job: Job) -> Ending:
        """The other process takes over the job's lease, and records the outcome itself if it lives."""
        while not self._room.acquire(timeout=CLOCK_SECONDS):
            if job.result.done():
                return job.result.result()  # type: ignore[no-any-return]
        try:
            with self._lock:
                cell = self._idle.pop() if self._idle else _Cell(self._settings, self._include)
            job.cancel_work = cell.process.kill
            job.isolated = True
            reply = "" if job.result.done() else cell.ask([job.run_id, *job.lease])
            job.finish(None)
            if reply and job.result.exception() is None:
                cell.used_at = time.monotonic()
                with self._lock:
                    self._idle.append(cell)
                return Ending(*json.loads(reply))
            code = cell.close()
        finally:
            self._room.release()
        job.result.result()  # Raises if it was we who ended it.
        how = f"signal {-code}" if code < 0 else f"exit status {code}"
        raise CaseFailed(FailureKind.WORKER_LOST, f"It killed its process ({how}), even when it ran there alone.")

    def tick(self, idle_seconds: float = _IDLE_SECONDS) -> None:
        with self._lock:
            while self._idle and time.monotonic() - self._idle[0].used_at >= idle_seconds:
                self._idle.pop(0).close()

    def close(self) -> None:
        self.tick(0)


def child_environment(settings: Settings) -> dict[str, str]:
    """For a process that is to see the same Redis and the same modules. A password stays off its command line."""
    return os.environ | settings.variables() | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def _serve(descriptor: int, include: list[str] | None) -> None:
    settings = Settings()
    configure_logging(settings)
    trust_modules(include or ())
    redis = Connection(settings)
    waves = Waves(redis, make_app(redis))
    reviews = Reviews(redis, Role(include=include), waves.storages)
    slots = Slots(redis, waves, reviews.get, isolate=None)
    die_if_silent(settings.lease_seconds)
    Beat("clock", CLOCK_SECONDS, slots.tick)
    Beat("leases", RENEW_SECONDS, lambda _: renew_leases(redis, list(slots.jobs)))
    channel = socket.socket(fileno=descriptor)
    requests: SimpleQueue[str] = SimpleQueue()

    def listen() -> None:
        with suppress(OSError):
            for line in channel.makefile("r"):
                requests.put(line)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        run_id, generation, unit, token = json.loads(requests.get())
        reply = slots.handle(UnitMessage(run_id=run_id, generation=generation, unit=unit), token)
        channel.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    _serve(int(sys.argv[1]), json.loads(sys.argv[2]))
