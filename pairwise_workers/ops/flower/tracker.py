"""Keeping Flower's Celery tasks true: a unit may be sent many times under one id, and its last event may never come."""

import logging
import threading
import time
from collections import defaultdict
from typing import Any

from celery import states

from ...model.errors import PairwiseError
from ...model.secrets import describe
from ...runs.cases import Case, Cases
from ...worker.messages import unit_message
from ...worker.task_events import Ending, Event
from .reader import Reader

logger = logging.getLogger(__name__)

CHECK_SECONDS = 1
# A worker renews its leases twice a second, and its last event takes a moment to arrive.
_SILENT_SECONDS = 4
_MOST_WAITING_EVENTS = 20_000
_ACTIVE = (states.RECEIVED, states.STARTED)
_FINAL = (states.SUCCESS, states.FAILURE)


class Tracker:
    """`receive` is for the thread that listens to events. All else runs on Flower's loop."""

    def __init__(self, state: Any, io_loop: Any, reader: Reader) -> None:
        self._state = state
        self._io_loop = io_loop
        self._reader = reader
        self._room = threading.Semaphore(_MOST_WAITING_EVENTS)
        self._leases: dict[str, tuple[float | None, float]] = {}
        """For each active Celery task: when its lease ends, and since when that has not changed."""

    def receive(self, event: dict[str, Any]) -> None:
        """A fleet can send events faster than Flower takes them in. Flower would queue them without limit."""
        if self._room.acquire(blocking=False):
            self._io_loop.add_callback(self._take_in, event)

    def _take_in(self, event: dict[str, Any]) -> None:
        self._room.release()
        task = self._state.tasks.data.get(event.get("uuid"))
        if task is not None:
            if task.state in _FINAL:
                return  # A unit has one outcome, which counts once.
            if event["type"] == Event.HANDED_BACK and event["hostname"] != task.worker.hostname:
                return  # Another worker has taken it over.
            if event["type"] == Event.RECEIVED:
                task.state, task.runtime = states.PENDING, None  # Celery's states only move forward.
                self._leases.pop(task.uuid, None)
        self._state.event(event)

    async def end_silent_tasks(self) -> None:
        """End each active Celery task whose lease nobody renews: with the ledger's outcome, or else as lost."""
        active = [task for task in self._state.tasks.data.values() if task.state in _ACTIVE]
        try:
            cases = await self._reader.read(self._cases, [task.uuid for task in active]) if active else {}
        except PairwiseError as error:
            logger.debug("Cannot check the active Celery tasks: %s", describe(error))
            self._leases = {}  # While Redis is away, nobody can renew.
            return
        now, before, self._leases = time.monotonic(), self._leases, {}
        for task in active:
            case = cases.get(task.uuid)
            lease = case.lease_ends if case else None
            earlier, since = before.get(task.uuid, (lease, now))
            if lease != earlier or now - since < _SILENT_SECONDS:
                self._leases[task.uuid] = lease, since if lease == earlier else now
            elif task.state in _ACTIVE and task.uuid in self._state.tasks.data:
                self._end(task, Ending.of(case.outcome) if case and case.outcome else Ending(Event.LOST, "", False))
        self._count_for_offline_workers([task for task in active if task.state in _ACTIVE])

    def _cases(self, uuids: list[str]) -> dict[str, Case]:
        by_run: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
        for uuid in uuids:
            if message := unit_message(uuid):
                by_run[message.run_id, message.generation][message.unit] = uuid
        found: dict[str, Case] = {}
        for (run_id, generation), units in by_run.items():
            cases = Cases.of(self._reader.redis, run_id)
            if cases is not None and cases.state.generation == generation:
                found |= {units[case.number]: case for case in cases.read(list(units), with_ids=False)}
        return found

    def _end(self, task: Any, ending: Ending) -> None:
        # With a `local_received`, Celery would take this for a sign of life from the worker.
        event = {"type": ending.event, "uuid": task.uuid, "timestamp": time.time(), "local_received": None}
        self._state.event(event | {"hostname": task.worker.hostname, "clock": task.clock, **ending.fields})

    def _count_for_offline_workers(self, active: list[Any]) -> None:
        """Their count would stay that of their last heartbeat."""
        for name, worker in self._state.workers.data.items():
            if worker.active and not worker.alive:
                worker.active = sum(task.worker.hostname == name for task in active)
                self._state.metrics.worker_number_of_currently_executing_tasks.labels(name).set(worker.active)
