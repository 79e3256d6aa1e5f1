"""Flower, on this fleet's Celery app."""

from flower.app import Flower
from flower.options import options
from flower.urls import settings as page_settings

from ..model.settings import Settings
from ..store.connection import Connection
from .app import make_app

_MOST_TASKS = 20_000


def serve_flower(settings: Settings, port: int) -> None:
    redis = Connection(settings)
    redis.check()
    options.address, options.port, options.max_tasks = "127.0.0.1", port, _MOST_TASKS
    flower = Flower(capp=make_app(redis.address, settings), options=options, **page_settings)
    flower.start_http_server()
    flower.start()
