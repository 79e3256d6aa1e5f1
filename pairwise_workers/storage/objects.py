"""A run in a shared folder or an object store. Its objects lie below `<namespace>/<run id>-<upload>/`:

    run             JSON: `format`, `run_id`, `keep_seconds`, and whether the upload is `complete`
    pairs/<n>       a block of pairs: the length of its index in four bytes, the index, then the pairs
    waves/<name>    the outcomes of a closed wave, with the small traces that were produced in it
    traces/<name>   a large trace that a variant produced, or some replies of a batch

Each upload has a place of its own, so no object changes once a worker may have read it.
"""

import json
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, islice
from typing import NamedTuple

from ..model.codec import DamagedDataError, EncodedPair
from ..model.errors import StorageError
from ..model.ids import new_token
from ..model.packing import pack, pack_small, unpack, unpack_small
from ..model.spec import StorageSpec, Wave
from .base import Storage
from .bucket import Bucket, MissingObjectError

logger = logging.getLogger(__name__)

FORMAT = 2
_HEAD_BYTES = 2**19  # One read then serves a whole block of short answers.
_CACHED_BLOCKS = 16
_ABANDONED_SECONDS = 3600
_OBJECT = re.compile(r"-[0-9a-f]{16}/(pairs|waves|traces)/[0-9a-f-]+$")


class _Head(NamedTuple):
    """The start of a block."""

    task_ids: list[str]
    offsets: list[int]
    data: bytes


def new_place(namespace: str, run_id: str) -> str:
    return f"{namespace}/{re.sub(r'[^A-Za-z0-9_.-]', '_', run_id)}-{new_token()}"


class ObjectStorage(Storage):
    inline_bytes = 16_384

    def __init__(self, bucket: Bucket, run_id: str, spec: StorageSpec, keep_seconds: int) -> None:
        self._bucket = bucket
        self._place = spec.place
        self._block_pairs = spec.block_pairs
        self._about = {"format": FORMAT, "run_id": run_id, "keep_seconds": keep_seconds}
        self._cached_head = lru_cache(_CACHED_BLOCKS)(self._read_head)
        self._lock = threading.Lock()

    def begin_upload(self) -> None:
        self._bucket.create()
        self._bucket.put(f"{self._place}/run", json.dumps(self._about | {"complete": False}).encode())

    def finish_upload(self) -> None:
        self._put("run", json.dumps(self._about | {"complete": True}).encode())

    def check(self) -> None:
        self._check_present()
        self._bucket.probe(self._place)

    def delete(self) -> None:
        _delete(self._bucket, self._place)

    def write_pairs(self, start: int, pairs: Sequence[EncodedPair]) -> None:
        bodies = [pair.to_bytes() for pair in pairs]
        index = pack([[pair.task_id for pair in pairs], list(map(len, bodies))])
        self._put(f"pairs/{start // self._block_pairs}", b"".join([len(index).to_bytes(4), index, *bodies]))

    def read_pair(self, position: int) -> EncodedPair:
        block, offset = divmod(position, self._block_pairs)
        head = self._head(block)
        start, end = head.offsets[offset : offset + 2]
        data = head.data[start:end] if end <= len(head.data) else self._get(f"pairs/{block}", start, end - start)
        return EncodedPair.from_bytes(data)

    def read_pairs(self, start: int, count: int) -> Iterator[EncodedPair]:
        head = _parse(self._get(f"pairs/{start // self._block_pairs}"))
        return (EncodedPair.from_bytes(head.data[head.offsets[n] : head.offsets[n + 1]]) for n in range(count))

    def task_ids(self, positions: Sequence[int]) -> list[str]:
        return [self._head(at // self._block_pairs).task_ids[at % self._block_pairs] for at in positions]

    def write_trace(self, name: str, trace: bytes) -> None:
        self._put(f"traces/{name}", trace)

    def read_trace(self, name: str) -> bytes:
        return self._get(f"traces/{name}")

    def write_wave(self, wave: Wave, outcomes: Sequence[bytes]) -> None:
        self._put(f"waves/{wave.name}", pack_small(outcomes))

    def read_wave(self, wave: Wave) -> list[bytes]:
        return list(unpack_small(self._get(f"waves/{wave.name}")))

    def _head(self, block: int) -> _Head:
        with self._lock:  # Every slot wants a new block at the same moment.
            return self._cached_head(block)

    def _read_head(self, block: int) -> _Head:
        data = self._get(f"pairs/{block}", 0, _HEAD_BYTES)
        if (end := 4 + int.from_bytes(data[:4])) > len(data):
            data = self._get(f"pairs/{block}", 0, end)
        return _parse(data)

    def _put(self, name: str, data: bytes) -> None:
        if self._bucket.folder is not None:
            self._check_present()  # Otherwise this would write into the empty mount point of a share that is away.
        self._bucket.put(f"{self._place}/{name}", data)

    def _get(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        try:
            return self._bucket.get(f"{self._place}/{name}", start, length)
        except MissingObjectError:
            self._check_present()
        try:  # It may have been away a moment ago.
            return self._bucket.get(f"{self._place}/{name}", start, length)
        except MissingObjectError:
            self._check_present()
            raise DamagedDataError(f"{self._place}/{name} was deleted from {self._bucket.url}.") from None

    def _check_present(self) -> None:
        try:
            self._bucket.get(f"{self._place}/run")
        except MissingObjectError:
            raise StorageError(
                f"The storage at {self._bucket.url} does not have the run. Check that PAIRWISE_STORAGE_URL names the "
                "same place everywhere, and that it is mounted."
            ) from None


def _parse(data: bytes) -> _Head:
    end = 4 + int.from_bytes(data[:4])
    task_ids, lengths = unpack(data[4:end])
    return _Head(task_ids, list(accumulate(lengths, initial=end)), data)


def delete_expired(bucket: Bucket, namespace: str, place_of: Callable[[str], str | None]) -> None:
    """Delete the old places that Redis no longer refers to. `place_of` gives the one that a run has there."""
    for place in bucket.folders(namespace):
        with suppress(MissingObjectError, ValueError, LookupError, TypeError):  # It is not ours, or already going.
            keep = _seconds_to_keep(bucket, place, place_of)
            if keep is not None and time.time() - max(written for _, written in bucket.objects(place)) > keep:
                logger.info("Deleting %s from %s, since it has expired.", place, bucket.url)
                _delete(bucket, place)


def _seconds_to_keep(bucket: Bucket, place: str, place_of: Callable[[str], str | None]) -> float | None:
    try:
        about = json.loads(bucket.get(f"{place}/run"))
    except MissingObjectError:  # A write that was under way when the run was deleted leaves this.
        is_ours = all(_OBJECT.search(name) for name, _ in bucket.objects(place))
        return _ABANDONED_SECONDS if is_ours else None
    if about["format"] != FORMAT or place_of(about["run_id"]) == place:
        return None
    return float(about["keep_seconds"] if about["complete"] else min(about["keep_seconds"], _ABANDONED_SECONDS))


def _delete(bucket: Bucket, place: str) -> None:
    """`run` goes last, so that whatever an interrupted deletion leaves is found again."""
    names = (name for name, _ in bucket.objects(place) if name != f"{place}/run")
    while batch := list(islice(names, 1000)):
        bucket.delete(batch)
    bucket.delete([f"{place}/run"])
