"""Calls that block, on threads that do not keep the process open."""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but a call that is waiting for Redis keeps neither the loop nor the process open."""
    return await asyncio.wrap_future(_start(partial(function, *args, **kwargs)))


@contextmanager
def in_background(at_once: int) -> Iterator[Callable[[Callable[[], object]], None]]:
    """Gives a function that starts a call, once there is room. All have ended, or one has raised, with the block."""
    running: deque[Future[object]] = deque()

    def start(call: Callable[[], object]) -> None:
        if len(running) == at_once:
            running.popleft().result()
        running.append(_start(call))

    try:
        yield start
    finally:
        wait(running)
    for future in running:
        future.result()


def _start(call: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], name="pairwise-call", daemon=True).start()
    return future
