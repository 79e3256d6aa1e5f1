"""The three Celery tasks. They never raise, which would break their chord: a failure is an outcome in the ledger."""

import logging
from collections.abc import Callable
from typing import Any

from celery import bootsteps
from celery.exceptions import Ignore

from ..ledger.connection import Connection
from ..model.errors import InputError
from ..model.secrets import describe
from ..model.spec import Wave
from .app import make_app
from .internals import App, Pool, answer_questions_only
from .messages import CLOSE_WAVE, COMPARE, PRODUCE, UnitMessage, WaveMessage
from .reviews import Role
from .runtime import Runtime
from .task_events import HANDED_BACK, STALE, Ending, Event, TaskEvents

logger = logging.getLogger(__name__)


def worker_app(redis: Connection, role: Role) -> tuple[App, Runtime]:
    """An app that a Celery worker can run. It takes over the connection."""
    app = make_app(redis, poll_seconds=0.25 if role.only_run is None else 0.05)
    runtime = app.pool_listener = Runtime(redis, app, role)

    def run_unit(events: TaskEvents, payload: Any) -> Ending:
        return runtime.slots.handle(UnitMessage.model_validate(payload), on_claim=events.start)

    def close_wave(events: TaskEvents, payload: Any) -> Ending:
        message = WaveMessage.model_validate(payload)
        plan = runtime.reviews.get(message.run_id)
        if plan is None:
            return STALE
        events.start()
        is_current = runtime.waves.call_back(plan.spec, Wave.parse(message.wave))
        return Ending(Event.SUCCEEDED, "closed", True) if is_current else HANDED_BACK

    for name, function in ((COMPARE, run_unit), (PRODUCE, run_unit), (CLOSE_WAVE, close_wave)):
        register = app.task(name=name, bind=True, shared=False, lazy=False, typing=False, send_events=False)
        register(_never_raising(function, runtime))

    class Connect(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, consumer: Any) -> None:
            if not isinstance(consumer.pool, Pool):
                raise InputError("A pairwise worker brings its own pool. Start it without --pool.")
            answer_questions_only(consumer)
            runtime.name, runtime.consumer = consumer.hostname, consumer

    app.steps["consumer"].add(Connect)
    return app, runtime


def _never_raising(function: Callable[[TaskEvents, Any], Ending], runtime: Runtime) -> Callable[..., str]:
    def task(self: Any, *arguments: Any, **ignored: Any) -> str:
        events = TaskEvents(runtime.send_event, self.request)
        try:
            ending = function(events, *arguments)
        except Exception as error:  # Whatever was left undone, the reconciler finds.
            logger.warning("Dropped a Celery task: %s", describe(error))
            ending = HANDED_BACK
        events.end(ending)
        if not ending.in_chord:
            raise Ignore  # Returning would count as the chord's member.
        return ending.text

    return task
