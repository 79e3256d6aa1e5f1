"""Everything that a worker does besides what Celery does for it."""

import contextvars
import time
from typing import Any
from uuid import uuid4

from ..ledger.connection import Connection
from ..ledger.fleet import Fleet, WorkerCard
from ..ledger.layout import queue_name
from ..ledger.ledger import Ledger
from ..llm.endpoint import keys_present
from ..llm.interruptions import Postponed
from ..model.classes import trust_modules
from ..model.code import note_imports
from ..model.version import __version__
from ..storage.opening import tidy_storage
from .batch.drivers import Drivers
from .health_file import HealthFile
from .heartbeat import CLOCK_SECONDS, RENEW_SECONDS, Beat, die_if_silent, renew_leases
from .internals import App, follow_queues, send_event, send_task_events
from .isolation import Quarantine
from .loops import Loop
from .reviews import GONE, Reviews, Role
from .slots import Slots
from .waves import Waves

_RECONCILE_SECONDS = 0.25
_CARD_SECONDS = 2.0
_TIDY_SECONDS = 300
_HANDBACK_SECONDS = 3.0


class Runtime:
    """Celery's pool calls `start`, `drain` and `stop`."""

    def __init__(self, redis: Connection, app: App, role: Role) -> None:
        self.name = ""
        self.consumer: Any = None
        self.grace_seconds = redis.settings.grace_seconds
        self.waves = Waves(redis, app)
        self.reviews = Reviews(redis, role, self.waves.storages)
        self.waves.on_storage_error = self.reviews.stay_out
        self.callers_loop = (
            None if role.callers_loop is None else Loop(role.callers_loop, contextvars.copy_context(), redis)
        )
        self._redis = redis
        self._role = role
        self._fleet = Fleet(redis)
        self._quarantine = Quarantine(redis.settings, role.include)
        self._drivers = Drivers(redis, self.waves)
        self._id = uuid4().hex
        self._slot_count = 0
        self._sends_events = False
        self._beats: list[Beat] = []
        self._draining_since: float | None = None
        self._announced: tuple[float, object] = (0, None)
        self._reconciled_at = time.monotonic()

    def start(self, slots: int) -> None:
        trust_modules(self._role.include or ())
        self._slot_count = slots
        self.slots = Slots(self._redis, self.waves, self.reviews.get, self._quarantine.run, self.callers_loop)
        self._beats = [
            Beat("clock", CLOCK_SECONDS, self._keep_time),
            Beat("leases", RENEW_SECONDS, self._keep_alive),
            Beat("storage", 1, lambda _: self.reviews.try_storage_again()),
            Beat("reconciler", _RECONCILE_SECONDS, self._reconcile),
        ]
        if self._role.only_run is None:
            seconds = min(_TIDY_SECONDS, self._redis.settings.keep_seconds // 2)
            self._beats.append(Beat("tidy", seconds, lambda _: tidy_storage(self._redis, seconds)))
            self._beats.append(die_if_silent(self._redis.settings.lease_seconds))
        if self._redis.settings.health_file and self._role.only_run is None:
            self._beats.append(HealthFile(self._redis, self._card, lambda: self._draining_since is not None))

    def drain(self) -> None:
        self._draining_since = self._draining_since or time.monotonic()

    def stop(self) -> None:
        self._redis.stop_waiting()
        beats, self._beats = self._beats, []
        for beat in beats:
            beat.stop()
        self._drivers.stop()
        if beats:
            self._quarantine.close()
            self.slots.close()
            self._fleet.withdraw(self._card())
        self.waves.close()
        self._redis.close()

    def send_event(self, event: str, **fields: Any) -> None:
        send_event(self.consumer, str(event), fields, at_once=self._draining_since is not None)

    def _keep_time(self, seconds: float) -> None:
        self.slots.tick(seconds)
        self._quarantine.tick()
        if self._draining_since is not None:
            late = time.monotonic() - self._draining_since - self.grace_seconds
            for job in list(self.slots.jobs) if late >= 0 else ():
                job.abort(Postponed())
            if late > _HANDBACK_SECONDS:
                self._redis.stop_waiting()

    def _keep_alive(self, seconds: float) -> None:
        renew_leases(self._redis, list(self.slots.jobs))
        self._drivers.keep(self.reviews.batch_lanes() if self._draining_since is None else ())
        self._announce()

    def _reconcile(self, seconds: float) -> None:
        """Join the queues of the runs that this worker can serve, and sweep those runs."""
        note_imports()
        active = self._fleet.active_runs()
        if self._role.only_run is not None:
            active = {run_id: revision for run_id, revision in active.items() if run_id == self._role.only_run}
        self.reviews.keep_only([run_id for run_id, revision in active.items() if revision])
        reviews = {run_id: revision and self.reviews.get(run_id, revision) for run_id, revision in active.items()}
        if self.consumer is not None and self._draining_since is None:
            served = [(run_id, lane) for run_id, review in self.reviews.reviews.items() for lane in review.lanes]
            queues = [queue_name(run_id, lane, first=first) for run_id, lane in served for first in (True, False)]
            self._sends_events = send_task_events(self.consumer, self._fleet.is_watched(), self._sends_events)
            follow_queues(self.consumer, queues, self._consumer_answered)
        self._announce()
        for run_id, plan in reviews.items():
            if plan:
                self.waves.sweep(plan.spec, is_host="local" in plan.lanes)
            elif not active[run_id] or self.reviews.reviews[run_id].refusal == GONE:
                Ledger(self._redis, run_id).sweep()  # It has ended or expired, so this only tidies up.

    def _consumer_answered(self) -> None:
        self._reconciled_at = time.monotonic()

    def _announce(self) -> None:
        when, reviews = self._announced
        lease = self._redis.settings.lease_seconds
        if self.consumer is None or self._draining_since is not None:
            return
        if reviews != self.reviews.reviews or time.monotonic() - when > min(_CARD_SECONDS, lease / 4):
            card = self._card()
            self._fleet.announce(card, lease)
            self._announced = time.monotonic(), card.runs

    def _card(self) -> WorkerCard:
        jobs = list(self.slots.jobs)
        return WorkerCard(
            id=self._id,
            name=self.name,
            version=__version__,
            slots=self._slot_count,
            busy=len(jobs),
            stalled_seconds=max([time.monotonic() - self._reconciled_at, *(job.overdue for job in jobs)]),
            in_controller=self._role.only_run is not None,
            include=list(self._role.include or ()),
            api_keys=keys_present(self._redis.settings.allow_keys),
            storage_url=self._redis.settings.storage_url,
            runs=self.reviews.reviews,
        )
