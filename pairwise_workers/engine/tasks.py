"""The three Celery tasks. They never fail: a failure is an outcome in the ledger."""

import logging
from collections.abc import Callable
from typing import Any

from celery import bootsteps
from celery.exceptions import Ignore

from ..model.errors import InputError
from ..model.secrets import describe
from ..store.connection import Connection
from .app import make_app
from .internals import App, Pool, answer_questions_only
from .messages import CLOSE_WAVE, COMPARE, PRODUCE, UnitMessage, WaveMessage
from .plans import Role
from .runtime import Runtime

logger = logging.getLogger(__name__)


def worker_app(redis: Connection, role: Role) -> tuple[App, Runtime]:
    """An app that a Celery worker can run. It takes over the connection."""
    app = make_app(redis, poll_seconds=0.25 if role.only_run is None else 0.05)
    runtime = app.pool_listener = Runtime(redis, app, role)

    def run_unit(payload: Any) -> str | None:
        return runtime.slots.handle(UnitMessage.model_validate(payload))

    def close_wave(payload: Any) -> str | None:
        message = WaveMessage.model_validate(payload)
        plan = runtime.plans.get(message.run_id)
        if plan is not None:
            runtime.waves.call_back(plan.spec, message.epoch, message.wave)
        return None if plan is None else "closed"

    for name, function in ((COMPARE, run_unit), (PRODUCE, run_unit), (CLOSE_WAVE, close_wave)):
        app.task(name=name, shared=False, lazy=False, typing=False)(_never_failing(function))

    class Connect(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, consumer: Any) -> None:
            if not isinstance(consumer.pool, Pool):
                raise InputError("A pairwise worker brings its own pool. Start it without --pool.")
            answer_questions_only(consumer)
            runtime.name, runtime.consumer = consumer.hostname, consumer

    app.steps["consumer"].add(Connect)
    return app, runtime


def _never_failing(function: Callable[[Any], str | None]) -> Callable[..., str]:
    def task(*arguments: Any, **ignored: Any) -> str:
        try:
            word = function(*arguments)
        except Exception as error:  # Whatever was left undone, the reconciler finds.
            logger.warning("Dropped a Celery task: %s", describe(error))
            word = None
        if word is None:
            raise Ignore  # Returning would count as the chord's member.
        return word

    return task
