"""Moving a run's pairs from its file to its storage, and back for a reader who does not have them."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from ..ledger.batches import Journal
from ..ledger.connection import Connection
from ..ledger.format_1 import Format1Run
from ..ledger.marks import Marks
from ..ledger.record import RunRecord, run_ids
from ..model.codec import EncodedPair
from ..model.errors import NoRoomError, RunLostError, StorageError
from ..model.progress import progress
from ..model.spec import Inputs, RunSpec
from ..model.text import sample
from ..model.threads import in_background
from ..storage.base import Storage
from ..storage.run_file import RunFile
from .restore import restore

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Redis's allocator rounds each value up by an eighth on average. A case needs room for its ids and its reasoning.
_OVERHEAD = 1.15
_BYTES_A_UNIT = 300
_BLOCKS_AT_ONCE = 4
_KEEP_ALIVE_SECONDS = 5
_REMINDER_SECONDS = 30

NO_ROOM_CURE = (
    "Set PAIRWISE_STORAGE_URL to a shared folder or an S3 bucket, here and on the workers, so that traces stay out of "
    "Redis. Or raise its maxmemory, or free some with `pairwise delete`."
)


def check_fits(redis: Connection, spec: RunSpec, stored_bytes: int) -> None:
    """A run that filled Redis would hold up every other."""
    info = redis.info() if spec.storage.kind == "redis" else {}
    limit, used = int(info.get("maxmemory", 0)), int(info.get("used_memory", 0))
    needed = _OVERHEAD * stored_bytes + _BYTES_A_UNIT * (spec.cases + spec.traces) + spec.pairs * spec.width
    if limit and needed > 0.9 * limit - used:  # The rest is for work in flight.
        raise NoRoomError(
            f"The run needs about {_megabytes(needed)} in Redis, which has {_megabytes(0.9 * limit - used)} to spare "
            f"of its {_megabytes(limit)}. {_uploads_in_the_way(redis)}{NO_ROOM_CURE}"
        )


def _uploads_in_the_way(redis: Connection) -> str:
    states = {run_id: RunRecord(redis, run_id).state() for run_id in run_ids(redis)}
    if uploading := [run_id for run_id, state in states.items() if state and not state.uploaded]:
        return f"Unfinished uploads hold some of it for up to 10 minutes, unless deleted: {sample(uploading)}. "
    return ""


def _megabytes(size: float) -> str:
    return f"{max(0, size) / 2**20:,.{0 if size > 10 * 2**20 else 1}f} MB"


def upload(
    record: RunRecord, spec: RunSpec, inputs: Inputs, file: RunFile, storage: Storage, wanted: Marks | None = None
) -> None:
    """Store the pairs, and the outcomes that the file already has. Waits for a storage that is away or full."""
    kept_at, warned_at = time.monotonic(), -float("inf")

    def patiently(step: Callable[[], T]) -> T:
        nonlocal kept_at, warned_at
        while True:
            if time.monotonic() - kept_at > _KEEP_ALIVE_SECONDS:
                kept_at = time.monotonic()
                _require(record.keep_upload(), spec)
            try:
                return step()
            except StorageError as error:
                if time.monotonic() - warned_at > _REMINDER_SECONDS:
                    warned_at = time.monotonic()
                    logger.warning("%s The upload waits for it.", error)
                time.sleep(1)

    def send(start: int) -> None:
        patiently(lambda: storage.write_pairs(start, list(file.read_pairs(start, block))))

    block = spec.storage.block_pairs
    with progress("Uploading", spec.pairs) as advance, in_background(_BLOCKS_AT_ONCE) as begin:
        for start in range(0, 0 if spec.storage.kind == "file" else spec.pairs, block):
            begin(partial(send, start))
            advance(start)
    restored = patiently(lambda: restore(file, spec, storage, wanted))
    if batches := file.get("batches"):
        Journal(record.redis, record.run_id).restore(batches)
    patiently(storage.finish_upload)
    _require(record.finish_upload(spec, inputs, restored), spec)


def _require(is_there: bool, spec: RunSpec) -> None:
    if not is_there:
        raise RunLostError(f"Run {spec.run_id!r} has vanished from Redis. Submit it again with this run_id.")


def download(record: RunRecord, spec: RunSpec, stored_format: int, storage: Storage, file: RunFile) -> None:
    """Raises `TracesGoneError` if an earlier reader has taken them."""
    if file.get("has_pairs"):
        return
    block = spec.storage.block_pairs
    pairs: Iterator[EncodedPair] = (
        Format1Run(record.redis, record.run_id).pairs(spec)
        if stored_format == 1
        else (p for at in range(0, spec.pairs, block) for p in storage.read_pairs(at, min(block, spec.pairs - at)))
    )
    with progress("Downloading", spec.pairs) as advance:
        for start in range(0, spec.pairs, block):
            file.write_pairs(start, list(islice(pairs, block)))
            advance(start)
    file.finish_pairs()
