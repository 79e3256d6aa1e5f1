"""Redis for coroutines. Commands that pile up during one round trip share the next."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from .connection import Command, Connection

_Request = tuple[list[Command], "asyncio.Future[Any]"]


class Batcher:
    """For one event loop. Handing each command to a thread by itself costs more CPU than the command."""

    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._thread = ThreadPoolExecutor(1, "pairwise-redis")
        self._waiting: list[_Request] = []
        self._busy = False

    def ask(self, commands: list[Command]) -> "asyncio.Future[Any]":
        """The reply to the last command. They all go out, even if the caller is cancelled meanwhile."""
        loop = asyncio.get_running_loop()
        reply = loop.create_future()
        self._waiting.append((commands, reply))
        if not self._busy:
            self._busy = True
            loop.call_soon(self._send, loop, context=contextvars.Context())
        return reply

    def _send(self, loop: asyncio.AbstractEventLoop) -> None:
        batch, self._waiting = self._waiting, []
        commands = [command for request, _ in batch for command in request]
        loop.run_in_executor(self._thread, self._redis.run, *commands).add_done_callback(partial(self._deliver, batch))

    def _deliver(self, batch: list[_Request], sent: "asyncio.Future[list[Any]]") -> None:
        error, end = sent.exception(), 0
        for commands, reply in batch:
            end += len(commands)
            if reply.done():
                continue
            if error is None:
                reply.set_result(sent.result()[end - 1])
            else:
                reply.set_exception(error)
        self._busy = bool(self._waiting)
        if self._busy:
            self._send(sent.get_loop())
