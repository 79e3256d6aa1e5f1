"""Choosing a new run's storage, and opening the one that a run has."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ..ledger.batches import Journal
from ..ledger.connection import Connection
from ..ledger.fleet import Fleet
from ..ledger.layout import RunKeys
from ..ledger.record import RunRecord
from ..model.errors import StorageError, StorageNotSetError
from ..model.ids import new_token
from ..model.settings import EMBEDDED_STORAGE, Settings
from ..model.spec import RunSpec, StorageSpec
from .base import Storage
from .bucket import Bucket
from .in_redis import RedisStorage
from .objects import ObjectStorage, delete_expired, new_place
from .outcomes import Outcomes
from .replies import Replies
from .run_file import RunFile, run_file_path

# A block is written and downloaded whole, and its index is what a worker keeps in memory.
_BLOCK_BYTES = 4 * 2**20
_BLOCK_PAIRS = 256


def choose_storage(settings: Settings, spec: RunSpec, stored_bytes: int) -> StorageSpec:
    url, block = settings.storage_url, max(1, min(_BLOCK_PAIRS, _BLOCK_BYTES * spec.pairs // max(1, stored_bytes)))
    if url is None or url.startswith(EMBEDDED_STORAGE):
        return StorageSpec(kind="redis" if url is None else "file", place=new_token(), block_pairs=block)
    return StorageSpec(kind="objects", url=url, place=new_place(settings.namespace, spec.run_id), block_pairs=block)


class Storages:
    """The open storages of the runs that a process works on."""

    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._open: dict[str, tuple[str, Storage]] = {}
        self._outcomes: dict[str, Outcomes] = {}
        self._replies: dict[str, Replies] = {}

    def of(self, spec: RunSpec) -> Storage:
        place, storage = self._open.get(spec.run_id, (None, None))
        if storage is None or place != spec.storage.place:
            storage = open_storage(self._redis, spec)
            self._open[spec.run_id] = spec.storage.place, storage
        return storage

    def outcomes_of(self, spec: RunSpec) -> Outcomes:
        storage, known = self.of(spec), self._outcomes.get(spec.run_id)
        if known is None or known.storage is not storage:
            known = self._outcomes[spec.run_id] = Outcomes(RunRecord(self._redis, spec.run_id), storage)
        return known

    def replies_of(self, spec: RunSpec) -> Replies:
        storage, known = self.of(spec), self._replies.get(spec.run_id)
        if known is None or known.storage is not storage:
            known = self._replies[spec.run_id] = Replies(Journal(self._redis, spec.run_id), spec, storage)
        return known

    def keep_only(self, run_ids: Collection[str]) -> None:
        for run_id in [run_id for run_id in list(self._open) if run_id not in run_ids]:
            self._open.pop(run_id, None)
            self._outcomes.pop(run_id, None)
            self._replies.pop(run_id, None)


def open_storage(redis: Connection, spec: RunSpec) -> Storage:
    """Only ever at this process's own URL: one from Redis could send its credentials or its files anywhere."""
    kind, url = spec.storage.kind, redis.settings.storage_url
    if kind == "redis":
        return RedisStorage(RunKeys(redis, spec.run_id))
    if url is None or url.startswith(EMBEDDED_STORAGE) != (kind == "file"):
        where = spec.storage.url or "the store folder of an embedded run"
        raise StorageNotSetError(
            f"The run is kept in {where}, and PAIRWISE_STORAGE_URL does not name that here. Set it."
        )
    if kind == "file":
        return RunFile(run_file_path(Path(url.removeprefix(EMBEDDED_STORAGE)), spec.run_id))
    return ObjectStorage(Bucket(url), spec.run_id, spec.storage, redis.settings.keep_seconds)


def tidy_storage(redis: Connection, seconds: int) -> None:
    """Delete the objects of runs that have expired, unless someone has within so many seconds."""
    url = redis.settings.storage_url
    if url is not None and not url.startswith(EMBEDDED_STORAGE) and Fleet(redis).take_turn("tidy", seconds):

        def place_of(run_id: str) -> str | None:
            spec = RunRecord(redis, run_id).spec()
            return None if spec is None else spec.storage.place

        with suppress(StorageError):  # Whoever needs it says so.
            delete_expired(Bucket(url), redis.namespace, place_of)
