"""The Celery app and its redis.settings."""

from ..ledger.connection import SOCKET_TIMEOUT, Connection
from ..ledger.layout import celery_prefix
from .internals import App, Pool, plain_queue

_IDLE_QUEUE = "idle"  # Celery needs a queue to start with. Nothing is sent to it.


def make_app(redis: Connection, *, poll_seconds: float = 0.25) -> App:
    """`poll_seconds` is how long a worker takes to notice a queue that it has just joined."""
    prefix = celery_prefix(redis.settings.namespace)
    app = App(redis)
    app.conf.update(
        task_serializer="msgpack",
        result_serializer="msgpack",
        accept_content=["msgpack"],
        task_queues=[plain_queue(_IDLE_QUEUE)],
        task_default_queue=_IDLE_QUEUE,
        task_ignore_result=True,
        # Together these make a worker hold no more messages than it has slots.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_pool=Pool,
        worker_concurrency=redis.settings.worker_concurrency,
        worker_disable_rate_limits=True,
        worker_hijack_root_logger=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        broker_transport_options={
            "global_keyprefix": prefix,
            "fanout_prefix": "/{db}.",
            # The ledger recovers lost messages. kombu's own recovery reruns healthy long tasks, costs two writes
            # for each task, and wedges a worker when Redis is full.
            "ack_emulation": False,
            "priority_steps": [0],
            "polling_interval": poll_seconds,
            "socket_timeout": SOCKET_TIMEOUT,
            "socket_connect_timeout": 3,
            "health_check_interval": 3,
            "max_connections": 1000,
        },
        result_backend_thread_safe=True,
        result_backend_transport_options={"global_keyprefix": prefix, "retry_policy": {"max_retries": 1}},
        # A wave that outlives this is closed by the reconciler.
        result_chord_expires=24 * 3600,
    )
    return app
