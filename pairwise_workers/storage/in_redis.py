"""The storage of a fleet that has no storage URL: hashes beside the run's ledger, which expire and go with it."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..ledger.layout import RunKeys, run_script
from ..model.codec import DamagedDataError, EncodedPair
from ..model.errors import NoRoomError, TracesGoneError
from ..model.packing import pack_small, unpack_small
from ..model.spec import Wave
from .base import Storage

_PUT = run_script("put")
_EVICTED = "Redis has lost some of the run's {}. Set its maxmemory-policy to noeviction."


class RedisStorage(Storage):
    inline_bytes = 0  # Traces are freed before outcomes are, so the two are kept apart.

    def __init__(self, run: RunKeys) -> None:
        self._run = run

    def write_pairs(self, start: int, pairs: Sequence[EncodedPair]) -> None:
        self._put("row_ids", {start + offset: pair.task_id for offset, pair in enumerate(pairs)})
        self._put("rows", {start + offset: pair.to_bytes() for offset, pair in enumerate(pairs)})

    def read_pair(self, position: int) -> EncodedPair:
        if (data := self._get("rows", position)[0]) is None:
            raise DamagedDataError(_EVICTED.format("pairs"))
        return EncodedPair.from_bytes(data)

    def read_pairs(self, start: int, count: int) -> Iterator[EncodedPair]:
        for data in self._get("rows", *range(start, start + count)):
            if data is None:
                raise TracesGoneError("Redis no longer has the run's traces.")
            yield EncodedPair.from_bytes(data)

    def task_ids(self, positions: Sequence[int]) -> list[str]:
        return [(task_id or b"").decode(errors="replace") for task_id in self._get("row_ids", *positions)]

    def write_trace(self, name: str, trace: bytes) -> None:
        self._put("traces", {name: trace}, in_flight=True)

    def read_trace(self, name: str) -> bytes | None:
        return self._get("traces", name)[0]

    def write_wave(self, wave: Wave, outcomes: Sequence[bytes]) -> None:
        self._put("closed", {wave.name: pack_small(outcomes)}, in_flight=True)

    def read_wave(self, wave: Wave) -> list[bytes]:
        data = self._get("closed", wave.name)[0]
        return [] if data is None else list(unpack_small(data))  # Whoever saves the run counts what is missing.

    def _put(self, name: str, fields: dict[Any, Any], *, in_flight: bool = False) -> None:
        if self._run.evaluate(_PUT, name, int(in_flight), *(part for field in fields.items() for part in field)) < 0:
            raise NoRoomError(f"Redis at {self._run.redis.address} ran out of memory during the upload.")

    def _get(self, name: str, *fields: Any) -> list[bytes | None]:
        return list(self._run.redis.call("HMGET", self._run.key(name), *fields))
