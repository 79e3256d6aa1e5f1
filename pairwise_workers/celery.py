"""For those who run Celery their own way: `celery -A pairwise_workers.celery worker`, with PAIRWISE_* variables."""

import logging
import sys
from typing import Any

from celery import signals

from .ledger.connection import Connection
from .model.errors import InputError
from .model.logs import Formatter
from .model.settings import Settings
from .worker.open_files import make_room_for
from .worker.reviews import Role
from .worker.tasks import worker_app

_settings = Settings()
_redis = Connection(_settings)
_redis.check()
app, _ = worker_app(_redis, Role.of_fleet_worker(_settings))


def _use_our_format(logger: logging.Logger, **ignored: Any) -> None:
    """Celery's --loglevel and --logfile stand. Its formatter would not hide secrets."""
    for handler in logger.handlers:
        handler.setFormatter(Formatter(as_json=_settings.log_format == "json"))


def _make_room(sender: Any, **ignored: Any) -> None:
    """Celery would only log an exception from here, and start the worker."""
    try:
        if sender.app is app:
            make_room_for(sender.concurrency)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


signals.worker_init.connect(_make_room)
signals.after_setup_logger.connect(_use_our_format)
signals.after_setup_task_logger.connect(_use_our_format)
