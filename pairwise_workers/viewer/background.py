"""Work that may take longer than a page can wait."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from ..model.errors import InputError, PairwiseError, RunError
from ..model.progress import listener
from ..model.secrets import describe

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 10
_TICK_SECONDS = 0.2

stopping = threading.Event()
"""Set once the process is told to end. No page waits for a job after that."""


class Step(NamedTuple):
    what: str
    done: float = 0
    total: float | None = None


class Busy(Exception):
    """What a page needs is not ready. The reader gets a page of progress, which reloads itself."""

    def __init__(self, step: Step) -> None:
        self.step = step


class Job:
    def __init__(self, work: Callable[[], Any], version: object) -> None:
        self.version = version
        """Of what it works on."""
        self.step = Step("Waiting for its turn")
        self.result: Any = None
        self.error: PairwiseError | None = None
        self.ended_at: float | None = None
        self._work = work
        self._ended = threading.Event()
        self._began = time.monotonic()

    def outcome(self, patience: float) -> Any:
        """`patience` counts from when the job was made, so a long one delays no more than the first page."""
        while not self._ended.is_set():
            if stopping.is_set() or (left := self._began + patience - time.monotonic()) <= 0:
                raise Busy(self.step)
            self._ended.wait(min(left, _TICK_SECONDS))
        if self.error is not None:
            raise type(self.error)(str(self.error))
        return self.result

    def run(self) -> None:
        listener.set(self._tell)
        try:
            self.result = self._work()
        except PairwiseError as error:
            self.error = type(error)(str(error))  # Its traceback would keep a whole result in memory.
        except Exception as error:
            logger.exception("The viewer failed at this: %s.", self.step.what)
            self.error = RunError(f"The viewer failed: {describe(error)}")
        finally:
            self.ended_at = time.monotonic()
            self._ended.set()

    def stands_for(self, version: object, seconds: float) -> bool:
        """Bad input stays bad until it changes, but a full disk may have room again."""
        if self.ended_at is None:
            return True
        if self.error is not None:
            seconds = float("inf") if isinstance(self.error, InputError) else _RETRY_SECONDS
        return self.version == version and time.monotonic() - self.ended_at < seconds

    def _tell(self, what: str, done: float, total: float | None) -> None:
        self.step = Step(what, done, total)


class Lane:
    """Runs jobs in turn, on a thread that lasts while there are any and does not keep the process open."""

    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()
        self._lock = threading.Lock()

    def add(self, job: Job) -> None:
        with self._lock:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                threading.Thread(target=self._work, name="pairwise-viewer", daemon=True).start()

    def _work(self) -> None:
        while True:
            self._jobs[0].run()
            with self._lock:
                self._jobs.popleft()
                if not self._jobs:
                    return


class Jobs:
    """The latest job of each kind, so that many pages share one."""

    def __init__(self) -> None:
        self._jobs: dict[Hashable, Job] = {}
        self._lock = threading.Lock()

    def job(
        self, kind: Hashable, version: object, work: Callable[[], Any], *, keep: float = 0, lane: Lane | None = None
    ) -> Job:
        """The one under way, or one that failed on this version or ended within `keep` seconds, or else a new one."""
        with self._lock:
            job = self._jobs.get(kind)
            if job is None or not job.stands_for(version, keep):
                job = self._jobs[kind] = Job(work, version)
                (lane or Lane()).add(job)
            return job
