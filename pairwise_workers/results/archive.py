"""`<run_id>.pairs`, beside the result: the questions and traces, so that reports outlive Redis.

The file is a sequence of msgpack values: a header, then for each pair its position, its bytes as `model.codec`
wrote them, and the two traces that the variants produced, or nil.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgpack

from ..model.codec import DamagedDataError, Pair, decode_pair, decode_trace
from ..model.packing import pack
from .files import replacing

FORMAT = 1


class StoredPair(NamedTuple):
    position: int
    pair: bytes
    produced_a: bytes | None = None
    produced_b: bytes | None = None

    def decode(self) -> Pair:
        pair = decode_pair(self.pair)
        if self.produced_a is not None:
            pair = replace(pair, a=decode_trace(self.produced_a))
        if self.produced_b is not None:
            pair = replace(pair, b=decode_trace(self.produced_b))
        return pair


def archive_path(store_dir: Path, run_id: str) -> Path:
    return store_dir / f"{run_id}.pairs"


def write_archive(path: Path, fingerprint: str, pairs: Iterable[StoredPair]) -> None:
    with replacing(path) as file:
        file.write(pack({"format": FORMAT, "fingerprint": fingerprint}))
        file.writelines(map(pack, pairs))


def read_archive(path: Path, fingerprint: str | None) -> Iterator[StoredPair]:
    """The pairs by position, still encoded. The fingerprint is the result's, so that two runs' files never mix."""
    with path.open("rb") as file:
        values = msgpack.Unpacker(file, max_buffer_size=0)
        try:
            header = next(values)
            if header["format"] > FORMAT:
                raise ValueError("a later release wrote it. Upgrade pairwise-workers")
            if header["fingerprint"] != fingerprint:
                raise ValueError("it belongs to another run")
            for value in values:
                yield StoredPair(*value)
        except (ValueError, TypeError, KeyError, StopIteration, msgpack.UnpackException) as error:
            raise DamagedDataError(f"{path} cannot be read: {error or 'it is empty'}.") from error
