"""A Flower that lasts as long as one run's controller: `--flower`."""

import logging
import socket
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http.client import HTTPConnection

from ..model.errors import InputError
from ..model.settings import Settings
from ..model.threads import in_thread
from ..worker.isolation import child_environment
from .child_process import ChildProcess

logger = logging.getLogger(__name__)

_HOST = "127.0.0.1"


@asynccontextmanager
async def dashboard(settings: Settings) -> AsyncIterator[None]:
    """Flower lists only the Celery tasks that run after it has started, so this waits for it."""
    with socket.create_server((_HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-P", "-m", "pairwise_workers", "flower", "--quiet", "--port", str(port)]
    # These are for a fleet's Flower, and could move this one to another path, socket or scheme.
    env = {name: value for name, value in child_environment(settings).items() if not name.startswith("FLOWER_")}
    process = ChildProcess("Flower", command, signal="KILL", env=env)
    try:
        await in_thread(_wait_for, process, port)
        logger.info("Flower is at http://%s:%d/runs until the run ends.", _HOST, port)
        yield
    finally:
        await in_thread(process.end)


def _wait_for(process: ChildProcess, port: int) -> None:
    while not process.deaths:
        connection = HTTPConnection(_HOST, port, timeout=5)
        with suppress(OSError):
            connection.request("GET", "/healthcheck")
            connection.getresponse().close()
            return
        time.sleep(0.05)
    raise InputError("Flower cannot start. Its own message is above.")
