"""Flower on this fleet's Celery app: read-only, bounded, and behind a login unless it is on loopback."""

import logging
import signal
import time
from typing import Any

from flower import command, urls
from flower.api.tasks import GetQueueLengths
from flower.app import Flower, rewrite_handler
from flower.options import options
from flower.views.broker import BrokerView
from flower.views.workers import WorkerView
from tornado import web
from tornado.ioloop import PeriodicCallback

from ...ledger.connection import Connection
from ...ledger.fleet import Fleet
from ...ledger.layout import celery_prefix
from ...model.errors import InputError
from ...model.hosts import is_loopback
from ...model.secrets import describe, remember_secret
from ...model.settings import Settings
from ...worker.app import make_app
from ...worker.heartbeat import Beat
from .pages import CasePage, RunPage, RunsPage, Templates
from .reader import Reader
from .search import ExactSearch
from .tracker import CHECK_SECONDS, Tracker

logger = logging.getLogger(__name__)

# Flower's own FLOWER_* variables win over these.
_DEFAULTS = {
    "max_tasks": 20_000,
    "max_workers": 1000,
    "purge_offline_workers": 600,
    "tasks_columns": "uuid,args,state,result,received,runtime,worker",
    "enable_events": False,  # That never turns them off again. `Fleet.watch` lapses.
}
_TIDY_SECONDS = 30
_WATCH_SECONDS = 15


def serve_flower(settings: Settings, address: str, port: int) -> None:
    """Until SIGTERM or Ctrl-C."""
    _configure(address, port)
    redis = Connection(settings)
    redis.check()
    redis.stop_waiting()
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)  # It warns whenever there is no worker to ask.
    Fleet(redis).watch(_WATCH_SECONDS)
    Beat("watch", 1, lambda _: Fleet(redis).watch(_WATCH_SECONDS))
    flower = _Flower(redis)
    try:
        port = flower.start_http_server()
    except (OSError, OverflowError) as error:
        raise InputError(f"Flower cannot listen on {address}:{port} ({error}). Choose another --port.") from None
    for number in (signal.SIGTERM, signal.SIGINT):
        flower.io_loop.asyncio_loop.add_signal_handler(number, flower.stop)
    scheme, host = "https" if flower.ssl_options else "http", f"[{address}]" if ":" in address else address
    logger.info("Flower is at %s://%s:%s/%s", scheme, host, port, (options.url_prefix or "").strip("/"))
    flower.start()


def _configure(address: str, port: int) -> None:
    for name, value in _DEFAULTS.items():
        setattr(options, name, value)
    try:
        command.apply_env_options()
    except ValueError as error:
        raise InputError(f"A FLOWER_* variable cannot be read: {describe(error)}") from None
    # A revoked Celery task would be dropped each time that the ledger sends it again. `pairwise cancel` stops a run.
    options.address, options.port, options.read_only = address, port, True
    options.basic_auth = [login for login in options.basic_auth or () if login]
    for login in options.basic_auth:
        user, _, password = login.partition(":")
        if not user or not password:
            raise InputError("FLOWER_BASIC_AUTH needs a user and a password, with no comma in either: USER:PASSWORD.")
        remember_secret(password)
    if not (options.basic_auth or options.auth or is_loopback(address)):
        raise InputError(
            f"Flower needs a login to listen on {address or 'every address'}. "
            "Set FLOWER_BASIC_AUTH=USER:PASSWORD, or leave out --address."
        )
    command.extract_settings()


class _Flower(Flower):  # type: ignore[misc]
    def __init__(self, redis: Connection) -> None:
        templates = Templates(urls.settings["template_path"])
        super().__init__(capp=make_app(redis), options=options, template_loader=templates, **urls.settings)
        self.reader = Reader(redis)
        self.broker_uri = f"Redis at {redis.address}, namespace {redis.namespace}"
        pages = [
            web.url("/runs", RunsPage, name="runs"),
            web.url("/runs/([^/]+)", RunPage, name="run"),
            web.url("/task/(.+)", CasePage),
            web.url("/worker/(.+)", _WorkerView),
            web.url("/broker", _BrokerView),
            web.url("/api/queues/length", _QueueLengths),
        ]
        self.add_handlers(".*", [rewrite_handler(p, options.url_prefix) if options.url_prefix else p for p in pages])
        state = self.events.state
        state.search_engine = ExactSearch(state.tasks.data)
        tracker = Tracker(state, self.io_loop, self.reader)
        self.events.on_event = tracker.receive
        PeriodicCallback(tracker.end_silent_tasks, CHECK_SECONDS * 1000).start()
        PeriodicCallback(self._forget_departed_workers, _TIDY_SECONDS * 1000).start()

    def _forget_departed_workers(self) -> None:
        """Flower only hides them, and a fleet that scales brings new names for ever."""
        self.purge_offline_worker_metrics()
        state, long_ago = self.events.state, time.time() - options.purge_offline_workers
        for name in {*state.counter, *self.workers}:
            worker = state.workers.get(name)
            if worker is None or not (worker.alive or (getattr(worker, "timestamp", None) or 0) > long_ago):
                for table in (state.counter, state.workers, self.workers):
                    table.pop(name, None)


class _WorkerView(WorkerView):  # type: ignore[misc]
    @web.authenticated
    async def get(self, name: str) -> None:
        """Flower would show the Celery tasks that the worker had at the last visit, even if it has died since."""
        for listed in self.application.inspector.task_inspect_methods:
            self.application.workers.get(name, {}).pop(listed, None)
        await super().get(name)


class _Queues:
    """Flower's own client builds its connection from `conf`, which has neither our login nor our certificates."""

    def __init__(self, flower: _Flower) -> None:
        self._flower = flower

    async def queues(self, known: list[str]) -> list[dict[str, Any]]:
        redis = self._flower.reader.redis
        await self._flower.update_workers()  # Queues come and go with runs.
        joined = (worker.get("active_queues", []) for worker in self._flower.workers.values())
        names = sorted({queue["name"] for queues in joined for queue in queues} or known)
        asked = (("LLEN", celery_prefix(redis.namespace) + name) for name in names)
        lengths = await self._flower.reader.read(redis.run, *asked)
        return [{"name": name, "messages": length} for name, length in zip(names, lengths, strict=True)]


class _BrokerView(BrokerView):  # type: ignore[misc]
    def get_broker(self) -> _Queues:
        return _Queues(self.application)


class _QueueLengths(GetQueueLengths):  # type: ignore[misc]
    def get_broker(self) -> _Queues:
        return _Queues(self.application)
