"""Reading Redis without holding up Flower's loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ...ledger.connection import SOCKET_TIMEOUT, Connection
from ...model.errors import Disconnected

T = TypeVar("T")


class Reader:
    def __init__(self, redis: Connection) -> None:
        self.redis = redis
        # Flower's own threads ask the workers questions, and are all taken while Redis is away.
        self._threads = ThreadPoolExecutor(4, "pairwise-reader")

    async def read(self, function: Callable[..., T], *arguments: Any) -> T:
        """Raises `Disconnected` if Redis is away or does not answer."""
        try:
            return await asyncio.wait_for(
                asyncio.wrap_future(self._threads.submit(function, *arguments)), SOCKET_TIMEOUT
            )
        except TimeoutError:
            raise Disconnected(f"Redis at {self.redis.address} is away (no answer in {SOCKET_TIMEOUT} s).") from None
