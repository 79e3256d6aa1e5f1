"""What a run's batches have brought, kept in its storage in blocks of neighbouring pairs."""

import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from ..ledger.batches import Batch, Journal
from ..model.codec import DamagedDataError
from ..model.packing import pack, pack_small, unpack, unpack_small
from ..model.spec import RunSpec, Unit
from .base import Storage

_BLOCK_PAIRS = 64
_CACHED_BLOCKS = 32

Entry = tuple[Unit, str, Sequence[Any]]
"""A unit, the id of one of its calls, and the call's result."""


def place_of(spec: RunSpec) -> str:
    """Changes when a run is rebuilt in a storage that lacks its replies. The run's own file keeps them."""
    return "file" if spec.storage.kind == "file" else spec.storage.place


def write_replies(storage: Storage, batch: Batch, entries: Iterable[Entry]) -> frozenset[int]:
    """They come in any order, so they are sorted through a temporary file. Returns the blocks that have any."""
    spans: dict[int, array[int]] = defaultdict(lambda: array("Q"))
    with tempfile.TemporaryFile() as spool:
        for entry in entries:
            spans[entry[0].position // _BLOCK_PAIRS].extend((spool.tell(), spool.write(pack(entry))))
        for block, numbers in spans.items():
            found = []
            for start, length in zip(numbers[::2], numbers[1::2], strict=True):
                spool.seek(start)
                found.append(unpack(spool.read(length)))
            storage.write_replies(f"{batch.name}-{block}", pack_small(found))
    return frozenset(spans)


class Replies:
    def __init__(self, journal: Journal, spec: RunSpec, storage: Storage) -> None:
        self.storage = storage
        self._journal = journal
        self._spec = spec
        self._known: tuple[int, list[Batch]] = -1, []
        self._block = lru_cache(_CACHED_BLOCKS)(self._read_block)

    def of(self, unit: Unit) -> Iterator[tuple[str, Sequence[Any]]]:
        """Each call's id and result, oldest first. Those that the unit has failed on are left out."""
        revision, failed_at = self._journal.about_unit(self._spec, unit)
        if revision != self._known[0]:
            state = self._journal.state(with_ended=True)
            self._known = state.revision, [batch for batch in state.ended if batch.place == place_of(self._spec)]
        block = unit.position // _BLOCK_PAIRS
        for batch in self._known[1]:
            if block in batch.blocks and batch.covers(unit) and batch.since >= failed_at:
                yield from self._block(f"{batch.name}-{block}").get(unit, ())

    def _read_block(self, name: str) -> dict[Unit, list[tuple[str, Sequence[Any]]]]:
        if (data := self.storage.read_replies(name)) is None:
            raise DamagedDataError(
                "A batch's replies are no longer stored. If Redis evicts keys, set it to noeviction."
            )
        by_unit = defaultdict(list)
        for unit, call_id, result in unpack_small(data):
            by_unit[Unit(*unit)].append((call_id, result))
        return by_unit
