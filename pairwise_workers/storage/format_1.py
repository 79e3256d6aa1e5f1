"""`<run_id>.pairs` as release 0.1 wrote it.

The file is a sequence of msgpack values: a header, then for each pair its position, its bytes, and the two traces that
the variants produced, or nil.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgpack

from ..model.codec import DamagedDataError, Pair, decode_format_1_pair, decode_trace


class Format1Pair(NamedTuple):
    position: int
    pair: bytes
    produced_a: bytes | None = None
    produced_b: bytes | None = None

    def decode(self) -> Pair:
        pair = decode_format_1_pair(self.pair)
        if self.produced_a is not None:
            pair = replace(pair, a=decode_trace(self.produced_a))
        if self.produced_b is not None:
            pair = replace(pair, b=decode_trace(self.produced_b))
        return pair


def read_format_1(path: Path, fingerprint: str | None) -> Iterator[Format1Pair]:
    """The pairs by position, still encoded. The fingerprint is the result's, so that two runs' files never mix."""
    with path.open("rb") as file:
        values = msgpack.Unpacker(file, max_buffer_size=0)
        try:
            header = next(values)
            if header["format"] != 1:
                raise ValueError("it is not the file of a run")
            if header["fingerprint"] != fingerprint:
                raise ValueError("it belongs to another run")
            for value in values:
                yield Format1Pair(*value)
        except (ValueError, TypeError, KeyError, StopIteration, msgpack.UnpackException) as error:
            raise DamagedDataError(f"{path} cannot be read: {error or 'it is empty'}.") from error
