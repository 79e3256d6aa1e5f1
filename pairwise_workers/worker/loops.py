"""The event loops that jobs run on, and the deadlines of those jobs. Celery's threads pool has no time limits."""

import asyncio
import contextvars
import ctypes
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import uvloop

from ..ledger.batcher import Batcher
from ..ledger.connection import Connection
from ..llm.clients import Clients
from ..llm.interruptions import Postponed
from ..llm.meter import current_meter
from ..model.component import RunsOn
from ..model.outcome import CaseFailed, FailureKind
from ..model.spec import Lane
from .job import Job
from .side_lock import SideLock
from .tracebacks import traceback_of, where_it_blocks, where_it_waits

logger = logging.getLogger(__name__)

_THREAD_NAMES = {RunsOn.MODEL_LOOP: "pairwise-judges", RunsOn.USERS_LOOP: "pairwise-users"}
_STUCK_SECONDS = 1.0
_current_job: contextvars.ContextVar[Job] = contextvars.ContextVar("current_job")


class Loop:
    """Runs jobs on an event loop that belongs to someone else: the controller's caller."""

    def __init__(self, loop: asyncio.AbstractEventLoop, context: contextvars.Context, redis: Connection) -> None:
        self.clients = Clients()
        self.batcher = Batcher(redis)
        self.side_lock = SideLock()
        self._loop = loop
        self._context = context
        self._jobs: set[Job] = set()
        self._owners: WeakKeyDictionary[asyncio.Task[Any], Job] = WeakKeyDictionary()
        self._pinged = False
        self._thread_id = 0

    def run(self, job: Job, work: Callable[[], Awaitable[Any]]) -> Any:
        """Block the calling thread until the job has ended, one way or another."""
        self._jobs.add(job)
        try:
            if not self._soon(self._begin, job, work):
                raise Postponed()
            return job.result.result()
        finally:
            self._jobs.discard(job)
            job.cancel_work = None

    def _soon(self, callback: Callable[..., object], *arguments: Any) -> bool:
        try:
            self._loop.call_soon_threadsafe(callback, *arguments, context=self._context.copy())
        except RuntimeError:  # The loop is closed.
            return False
        return True

    def _begin(self, job: Job, work: Callable[[], Awaitable[Any]]) -> None:
        if job.result.done():
            return
        self._thread_id = threading.get_ident()
        _current_job.set(job)
        current_meter.set(job.meter)
        task = self._loop.create_task(self._guarded(job, work))
        self._owners[task] = job
        job.cancel_work = lambda: self._soon(task.cancel)

    async def _guarded(self, job: Job, work: Callable[[], Awaitable[Any]]) -> None:
        try:
            job.finish(await work())
        except Exception as error:
            job.fail(error)
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, KeyboardInterrupt) or (task is not None and task.cancelling()):
                job.fail(self._interrupted())
                raise
            job.fail(CaseFailed(FailureKind.ERROR, f"It raised {error!r}.", traceback_of(error)))

    def _interrupted(self) -> Exception:
        return Postponed()  # The caller's program is ending.

    def tick(self, seconds: float) -> None:
        """Advance the jobs' clocks. Called from another thread, so that it works while the loop is blocked."""
        blocked = self._pinged
        if not blocked and self._jobs:
            self._pinged = True
            self._soon(setattr, self, "_pinged", False)
        running = asyncio.current_task(self._loop) if blocked else None
        culprit = None if running is None else self._owners.get(running)
        for job in list(self._jobs):
            if job.is_waiting or (blocked and not self._is_to_blame(job, culprit)):
                continue
            job.elapsed += seconds
            if job.timeout is not None and job.elapsed > job.timeout:
                if job is culprit:
                    self._name_blocker(job)
                place = where_it_blocks(running, self._thread_id) if running and job is culprit else self._place_of(job)
                job.abort(CaseFailed(FailureKind.TIMEOUT, f"No result within the timeout of {job.timeout:g} s.", place))

    def _place_of(self, job: Job) -> str | None:
        """Where the job's newest task waits in the user's code. `keyrefs` is a copy, which the loop cannot change."""
        tasks = (task for weak in reversed(self._owners.keyrefs()) if (task := weak()) is not None)
        return next(filter(None, (where_it_waits(task) for task in tasks if self._owners.get(task) is job)), None)

    def _is_to_blame(self, job: Job, culprit: Job | None) -> bool:
        return job is culprit

    def _name_blocker(self, job: Job) -> None:
        message = (
            "A live object blocks your event loop, and the run waits for it. Name it with ref() to be rid of that."
        )
        logger.warning(message, extra={"run": job.run_id})


class OwnLoop(Loop):
    """A loop on a thread of ours, which can be abandoned if a job blocks it for good."""

    def __init__(self, kind: RunsOn, redis: Connection) -> None:
        # uvloop is cheaper. Users' code gets the standard loop, which is what it was written and tested on.
        loop = uvloop.new_event_loop() if kind is RunsOn.MODEL_LOOP else asyncio.new_event_loop()
        super().__init__(loop, contextvars.Context(), redis)
        name = _THREAD_NAMES[kind]
        self.abandoned = False
        self._stuck_for = 0.0
        self._loop.set_task_factory(self._make_task)
        # asyncio's own has six threads on two cores, which six hung calls of `to_thread` would use up.
        self._loop.set_default_executor(ThreadPoolExecutor(1024, f"{name}-call"))
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while not self.abandoned:
            with suppress(SystemExit, KeyboardInterrupt):  # From a job's subtask, or from `_abandon`.
                self._loop.run_forever()

    def _make_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> "asyncio.Task[Any]":
        task = asyncio.Task(coroutine, loop=loop, **options)
        if (job := _current_job.get(None)) is not None:
            self._owners[task] = job
        return task

    def _interrupted(self) -> Exception:
        return CaseFailed(FailureKind.ERROR, "It was cancelled from within.")

    def _is_to_blame(self, job: Job, culprit: Job | None) -> bool:
        return culprit is None or job is culprit

    def _name_blocker(self, job: Job) -> None:
        """`tick` says so, if it has to move the others."""

    def tick(self, seconds: float) -> None:
        blocked = self._pinged
        super().tick(seconds)
        running = asyncio.current_task(self._loop)
        culprit = None if running is None else self._owners.get(running)
        orphaned = not self._jobs if culprit is None else culprit.result.done()
        self._stuck_for = self._stuck_for + seconds if blocked and orphaned else 0
        if self._stuck_for > _STUCK_SECONDS and not self.abandoned:
            logger.warning("A case that has ended still blocks the event loop. The others move to a new one.")
            self._abandon()
            # Ends a busy loop in Python code, which would otherwise keep a core forever. A sleep runs its course.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(SystemExit)
            )

    def _abandon(self) -> None:
        self.abandoned = True
        for job in list(self._jobs):
            job.abort(Postponed())
        self._soon(self._loop.stop)

    def run(self, job: Job, work: Callable[[], Awaitable[Any]]) -> Any:
        self._jobs.add(job)
        if self.abandoned:
            job.abort(Postponed())
        return super().run(job, work)

    def close(self) -> None:
        if not self.abandoned:
            with suppress(Exception):
                asyncio.run_coroutine_threadsafe(self.clients.close(), self._loop).result(_STUCK_SECONDS)
            self._abandon()
        self._thread.join(_STUCK_SECONDS)
        if not self._thread.is_alive():
            self._loop.close()


class Loops:
    """A worker's loops, and which work goes on which."""

    def __init__(self, redis: Connection, callers: Loop | None) -> None:
        self._redis = redis
        self._callers = callers
        self._own = {kind: OwnLoop(kind, redis) for kind in _THREAD_NAMES}

    def choose(self, runs_on: RunsOn, lane: Lane) -> Loop:
        """A live object stays on its caller's loop, to which it may hold clients and locks."""
        if lane == "local" and self._callers is not None:
            return self._callers
        return self._own[RunsOn.USERS_LOOP if runs_on is RunsOn.SLOT else runs_on]

    def tick(self, seconds: float) -> None:
        for kind, loop in list(self._own.items()):
            loop.tick(seconds)
            if loop.abandoned:
                self._own[kind] = OwnLoop(kind, self._redis)
        if self._callers is not None:
            self._callers.tick(seconds)

    def close(self) -> None:
        for loop in self._own.values():
            loop.close()
