"""For those who run Celery their own way: `celery -A pairwise_workers.celery worker`, with PAIRWISE_* variables."""

from .engine.plans import Role
from .engine.tasks import worker_app
from .model.settings import Settings
from .store.connection import Connection

_settings = Settings()
app, _ = worker_app(Connection(_settings), Role.of_fleet_worker(_settings))
