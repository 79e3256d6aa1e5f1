"""The judge cache: replies by a digest of the request, shared by all runs. `lua/cache.lua` has its keys."""

import time
from collections.abc import Sequence

from .connection import Command, Connection, Script

_CACHE = Script("cache")


class Cache:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._prefix = f"{redis.namespace}:cache:1:"

    def get(self, digests: Sequence[bytes]) -> Command:
        return _CACHE(self._prefix, int(time.time() * 1000), "get", *digests)

    def put(self, digest: bytes, reply: bytes) -> Command:
        most_bytes = round(self._redis.settings.cache_mb * 2**20)
        return _CACHE(self._prefix, int(time.time() * 1000), "put", digest, reply, most_bytes)

    def holds(self, digests: Sequence[bytes]) -> list[bool]:
        """Unlike `get`, this does not count as a use."""
        return [reply is not None for reply in self._redis.call("HMGET", self._prefix + "replies", *digests)]

    def size(self) -> tuple[int, int]:
        """Entries, and about how many bytes they take."""
        entries, size = self._redis.run(("HLEN", self._prefix + "replies"), ("GET", self._prefix + "bytes"))
        return entries, int(size or 0)

    def clear(self) -> None:
        self._redis.call("UNLINK", *(self._prefix + name for name in ("replies", "used", "bytes")))
