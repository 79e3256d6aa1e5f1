"""Hearing the events of an agent that a tool calls with `ask`, which gets a stream and a storage of its own.

AG2 has no hook for every agent. But it runs each tool call as an asyncio task that is given the agent's `Context`, so
the loop's task factory can find the stream there, and subscribe to it for as long as that call lasts.
"""

import asyncio
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ag2.context import ConversationContext, Stream
from ag2.events import BaseEvent, TaskFailed, ToolErrorEvent

from .delegation import Delegation

_delegation: ContextVar[Delegation | None] = ContextVar("delegation", default=None)


@contextmanager
def hearing_inner_agents(delegation: Delegation) -> Iterator[None]:
    """The loop may be the user's, so its own factory still makes the tasks, and is put back afterwards."""
    loop = asyncio.get_running_loop()
    current = loop.get_task_factory()
    factory = current if isinstance(current, _Subscribing) else _Subscribing(current)
    loop.set_task_factory(factory)
    factory.users += 1
    _delegation.set(delegation)
    try:
        yield
    finally:
        factory.users -= 1
        if not factory.users and loop.get_task_factory() is factory:
            loop.set_task_factory(factory.previous)


class _Subscribing:
    def __init__(self, previous: Any) -> None:
        self.previous = previous
        self.users = 0

    def __call__(self, loop: asyncio.AbstractEventLoop, coro: Any, /, **options: Any) -> "asyncio.Task[Any]":
        stream = _unheard_stream(coro)
        subscription = stream and stream.where(TaskFailed | ToolErrorEvent).subscribe(_note)
        task: asyncio.Task[Any] = (
            self.previous(loop, coro, **options) if self.previous else asyncio.Task(coro, loop=loop, **options)
        )
        if stream and subscription:
            task.add_done_callback(lambda _: stream.unsubscribe(subscription))
        return task


def _unheard_stream(coro: Any) -> Stream | None:
    if (delegation := _delegation.get()) is not None and inspect.iscoroutine(coro):
        for argument in inspect.getcoroutinelocals(coro).values():
            if isinstance(argument, ConversationContext) and argument.stream.history.storage is not delegation:
                return argument.stream
    return None


async def _note(event: BaseEvent) -> None:
    """Several tasks may share one stream, so the event goes to the task in whose context it was sent."""
    if (delegation := _delegation.get()) is not None:
        delegation.note(event)
