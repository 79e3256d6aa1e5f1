"""Every use of Celery's and kombu's internals. This file is why both are pinned to one minor version."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import kombu
from celery import Celery, _state
from celery.app.amqp import AMQP, Queues
from celery.backends.redis import CHORD_PART_RETURN_LUA, RedisBackend
from celery.concurrency.thread import TaskPool
from celery.exceptions import CPendingDeprecationWarning, WorkerShutdown
from celery.worker import WorkController
from celery.worker.consumer import Control
from celery.worker.control import Panel
from kombu import Exchange, Queue, asynchronous
from kombu.pools import ProducerPool
from redis.credentials import UsernamePasswordCredentialProvider

from ..ledger.connection import Connection, Script, new_pool, sentinel_options
from ..model.secrets import describe

logger = logging.getLogger(__name__)

_creating_worker = threading.Lock()
_ANONYMOUS = Exchange("")
_CHORD_PART_RETURN = Script(source=CHORD_PART_RETURN_LUA.encode())
_QUESTIONS = {
    *("ping", "heartbeat", "clock", "stats", "conf", "registered", "active_queues", "enable_events"),
    *("active", "reserved", "scheduled", "revoked", "query_task"),
}


def plain_queue(name: str) -> Queue:
    """A queue that is only a Redis list. Declaring one would leave binding keys behind for every run."""
    return Queue(name, _ANONYMOUS, name, no_declare=True)


class _Queues(Queues):  # type: ignore[misc]
    def __missing__(self, name: str) -> Queue:
        return plain_queue(name)  # And is not remembered, since each run has its own.


class _AMQP(AMQP):  # type: ignore[misc]
    queues_cls = _Queues

    @cached_property
    def producer_pool(self) -> ProducerPool:
        return ProducerPool(self.app.pool, limit=None)


class _Backend(RedisBackend):  # type: ignore[misc]
    def _get_pool(self, **params: Any) -> Any:
        return new_pool(self.app.redis.address)

    def _chord_part_return_script(self, keys: list[bytes], args: list[Any], client: Any) -> Any:
        """Celery's own script, over the ledger's connection, which is cheaper and waits out an outage."""
        # The ledger removes a chord's keys with its wave, so not every member need set their expiry again.
        args[4] = 0 if args[3] else args[4]
        return self.app.redis.run(_CHORD_PART_RETURN(*args, keys=keys))[0]

    def on_chord_part_return(self, *args: Any, **kwargs: Any) -> None:
        # An error here would escape Celery's tracer, and the task's slot would never be freed.
        try:
            super().on_chord_part_return(*args, **kwargs)
        except Exception as error:
            logger.info("A chord missed a member (%s). The reconciler will close its wave.", describe(error))

    def chord_error_from_stack(self, callback: Any, exc: Any = None) -> None:
        """A failed chord stores nothing: the reconciler closes its wave."""


class _Broker(kombu.Connection):  # type: ignore[misc]
    def info(self) -> dict[str, Any]:
        """A worker sends this through Redis to whoever asks for its `stats`, so it leaves out the logins."""
        return dict(super().info(), transport_options={}, credential_provider=None)

    def collect(self, socket_timeout: float | None = None) -> None:
        """Drop a broken connection, and leave alone the default socket timeout, which is the whole process's.

        kombu changes it unless the transport has a `_collect`. The broker's sockets have timeouts of their own.
        """
        self.transport._collect = lambda _: self._do_close_self()
        super().collect()


class App(Celery):  # type: ignore[misc]
    """Connects to our Redis whatever CELERY_* variables say. The login stays out of `conf`, which Flower shows."""

    builtin_fixups: set[str] = set()

    def __init__(self, redis: Connection) -> None:
        super().__init__("pairwise", amqp=_AMQP, set_as_current=False)
        self.redis = redis
        self.pool_listener: Any = None
        """Told `start`, `drain` and `stop` by a worker's pool."""

    def _connection(self, url: str | None = None, *args: Any, **kwargs: Any) -> Any:
        address = self.redis.address
        options = dict(self.conf.broker_transport_options)
        # kombu drops a plain login on a Unix socket, and when it moves on to the next sentinel.
        login = UsernamePasswordCredentialProvider(address.username, address.password) if address.password else None
        if address.socket is not None:
            url = f"redis+socket://{address.socket}?virtual_host={address.db}"
        else:
            scheme = "redis" if address.master is None else "sentinel"
            hosts = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in address.hosts)
            url = ";".join(f"{scheme}://{host}/{address.db}" for host in hosts)
        if address.master is not None:
            options |= {"master_name": address.master, "sentinel_kwargs": sentinel_options(address)}
        return _Broker(url, credential_provider=login, ssl=address.tls, transport_options=options, heartbeat=0)

    def _get_backend(self) -> _Backend:
        return _Backend(app=self, url="redis://")

    @cached_property
    def pool(self) -> Any:
        """Our own, since closing kombu's shared pools would break the user's other Celery apps."""
        return self.connection_for_write().Pool(None)

    def close(self) -> None:
        with suppress(Exception):
            self.backend.client.connection_pool.disconnect()
            self.pool.force_close_all()
        super().close()


class Publisher:
    """Sends tasks in batches, with no routing and no result objects. Those are most of what `apply_async` costs."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._lock = threading.Lock()
        self._producer: Any = None

    @contextmanager
    def batch(self) -> Iterator[None]:
        with self._lock:
            try:
                if self._producer is None:
                    connection = self._app.connection_for_write().ensure_connection(max_retries=0)
                    self._producer = self._app.amqp.Producer(connection, auto_declare=False)
                with self._producer.batch():
                    yield
            except Exception:
                self.close()
                raise

    def send(self, name: str, task_id: str, queue: str, **fields: Any) -> None:
        amqp = self._app.amqp
        message = amqp.create_task_message(task_id, name, ignore_result=True, kwargsrepr="{}", **fields)
        amqp.send_task_message(self._producer, name, message, queue=plain_queue(queue), declare=[], retry=False)

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            with suppress(Exception):
                producer.connection.release()


class Pool(TaskPool):  # type: ignore[misc]
    """Celery's threads pool, bound to its own app, which it tells when it starts and stops."""

    @property
    def task_join_will_block(self) -> bool:
        return bool(_state.task_join_will_block())  # Celery copies this to the whole process: leave that as it is.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.executor = ThreadPoolExecutor(self.limit, "pairwise-slot", initializer=self.app.set_current)

    def on_start(self) -> None:
        self.app.pool_listener.start(self.limit)

    def on_close(self) -> None:
        self.app.pool_listener.drain()

    def on_stop(self) -> None:
        super().on_stop()
        self.app.pool_listener.stop()


def follow_queues(consumer: Any, wanted: Iterable[str], on_done: Callable[[], None]) -> None:
    """Have a worker's consumer take from exactly these queues, besides its default one. Safe from any thread."""
    names = {*wanted, consumer.app.conf.task_default_queue}

    def adjust() -> None:
        tasks = consumer.task_consumer
        if tasks is None or consumer.connection is None:
            return
        # The ledger recovers what a worker held. Putting it back in the queue as well would only double it.
        tasks.channel.do_restore = False
        current = {queue.name for queue in tasks.queues}
        for name in current - names:
            tasks.cancel_by_queue(name)
        for name in names - current:
            tasks.add_queue(plain_queue(name))
        if names - current:
            tasks.consume()
        on_done()

    consumer.call_soon(adjust)


def send_task_events(consumer: Any, wanted: bool, were_wanted: bool) -> bool:
    """Task events cost three round trips a task, so they are sent only while Flower is there. Returns `wanted`."""
    # No groups means all, as under `celery worker -E`. Naming one would silence the heartbeats.
    if (dispatcher := consumer.event_dispatcher) is not None and dispatcher.groups:
        if wanted:
            dispatcher.groups.add("task")
        elif were_wanted:  # Otherwise whoever turned them on with `enable_events` keeps them.
            dispatcher.groups.discard("task")
    return wanted


def send_event(consumer: Any, event: str, fields: dict[str, Any], *, at_once: bool) -> None:
    """Does nothing while task events are off. Otherwise the consumer's loop sends them in batches, if it still runs."""
    if (dispatcher := consumer.event_dispatcher) is not None:
        try:
            dispatcher.send(event, **fields)
            if at_once:
                dispatcher.flush()
        except Exception as error:
            logger.debug("Could not send an event (%s). Flower will ask the ledger.", describe(error))


def answer_questions_only(consumer: Any) -> None:
    """Refuse remote commands that change a worker. After a `revoke` it would drop a unit each time it is re-sent."""

    def refuse(state: Any, **arguments: Any) -> dict[str, str]:
        return {"error": "A pairwise worker takes no remote commands. Use `pairwise cancel`, or send it SIGTERM."}

    for step in consumer.steps:
        if isinstance(step, Control):
            step.box.node.handlers = {name: do if name in _QUESTIONS else refuse for name, do in Panel.data.items()}


def _spare_registrations(hub: Any) -> None:
    """kombu registers every socket with the poller again on each turn of its loop. Once a second is enough."""
    add_reader, registered_at = hub.add_reader, dict[int, float]()

    def add_unless_fresh(descriptor: int, callback: Any, *arguments: Any) -> None:
        now = time.monotonic()
        if hub.readers.get(descriptor) != (callback, arguments) or now - registered_at.get(descriptor, 0) > 1:
            registered_at[descriptor] = now
            add_reader(descriptor, callback, *arguments)

    hub.add_reader = add_unless_fresh


class CeleryWorker(WorkController):  # type: ignore[misc]
    """A Celery worker that can share its process with others, and be stopped from another thread."""

    def __init__(self, app: App, **options: Any) -> None:
        with _creating_worker:
            shared_hub = asynchronous.get_event_loop()
            asynchronous.set_event_loop(None)  # Workers that share a hub stall each other.
            try:
                super().__init__(app=app, without_mingle=True, without_gossip=True, **options)
            finally:
                asynchronous.set_event_loop(shared_hub)
        self._leaving = False
        _spare_registrations(self.hub)
        # With Redis away, the hub does not run, and the consumer sits in its reconnect loop.
        self.consumer.ensure_connected = self._connect_unless_leaving
        self.consumer.on_connection_error_after_connected = self._drop_connection

    def ask_to_stop(self) -> None:
        self._leaving = True
        self.hub.call_soon(self._leave_if_asked)

    def _leave_if_asked(self) -> None:
        if self._leaving:
            self.hub.call_soon(self._leave_if_asked)  # Again, should a reconnect swallow this one.
            raise WorkerShutdown(0)

    def _connect_unless_leaving(self, connection: Any) -> Any:
        def check() -> None:
            if self._leaving:
                raise WorkerShutdown(0)

        check()
        return connection.ensure_connection(
            None, None, interval_start=0.25, interval_step=0.25, interval_max=1, callback=check
        )

    def _drop_connection(self, error: Exception) -> None:
        # Celery's last step here is a warning about one of our settings, which `python -W error` would make fatal.
        with suppress(CPendingDeprecationWarning):
            type(self.consumer).on_connection_error_after_connected(self.consumer, error)

    def _shutdown(self, warm: bool = True) -> None:
        # Without Celery's change to the default socket timeout, which is the whole process's.
        self.hub._ready.clear()
        self.blueprint.stop(self, terminate=not warm)
        self.blueprint.join()
