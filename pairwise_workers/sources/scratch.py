"""Lists that move to a temporary file once they are large, so that memory does not grow with the input.

`marshal` is used for speed. It takes plain data, and only ever reads what this process wrote.
"""

import marshal
import os
import struct
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Generic, TypeVar

from ..model.errors import InputError

T = TypeVar("T")

IN_MEMORY = 2**20
"""Bytes up to which there is no file, so that many small sources use up no file descriptors."""
BLOCK = 1024
"""Values that are written and read together."""

_WRITE_SIZE = 2**16
_SPAN = struct.Struct("QQ")


class Scratch:
    """Bytes that are only added to. The file has no name, so it goes with the process, however that ends."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._written = 0
        self._pending = bytearray()

    def add(self, data: bytes) -> int:
        """Returns where the data begins."""
        start = self._written + len(self._pending)
        if start + len(data) < (IN_MEMORY if self._descriptor is None else self._written + _WRITE_SIZE):
            self._pending += data
        else:
            self._write(self._pending)
            self._pending = bytearray()
            self._write(data)
        return start

    def read(self, start: int, size: int) -> bytes | bytearray:
        if self._descriptor is not None and start < self._written:
            return os.pread(self._descriptor, size, start)
        return self._pending[start - self._written : start - self._written + size]

    def _write(self, data: bytes | bytearray) -> None:
        try:
            if self._descriptor is None:
                file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, file.close)
                self._descriptor = file.fileno()
            while data:
                count = os.write(self._descriptor, data)
                self._written += count
                data = data[count:]
        except OSError as error:
            raise InputError(
                f"The index of the input does not fit in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with as much free space as the input takes uncompressed."
            ) from None


class Column(Generic[T]):
    """A list of small values. They are stored in blocks, so it is fast only when read in order."""

    def __init__(self, values: Iterable[T] = (), scratch: Scratch | None = None, block: int | None = None) -> None:
        self._scratch = scratch or Scratch()
        self._block = block or BLOCK
        self._spans = array("Q")
        self._latest: tuple[int, list[T]] = (-1, [])
        values = iter(values)
        self._tail = list(islice(values, self._block))
        while len(self._tail) == self._block:
            self._store_tail()
            self._tail = list(islice(values, self._block))

    def __len__(self) -> int:
        return len(self._spans) // 2 * self._block + len(self._tail)

    def __iter__(self) -> Iterator[T]:
        if not self._spans:
            return iter(self._tail)
        return chain.from_iterable(map(self._read, range(len(self._spans) // 2 + 1)))

    def __getitem__(self, place: int) -> T:
        if not 0 <= place < len(self):
            raise IndexError(place)
        return self.block(place // self._block)[place % self._block]

    def append(self, value: T) -> None:
        self._tail.append(value)
        if len(self._tail) == self._block:
            self._store_tail()

    def block(self, number: int) -> list[T]:
        latest = self._latest
        if latest[0] != number:
            latest = self._latest = number, self._read(number)
        return latest[1]

    def _read(self, number: int) -> list[T]:
        if number * 2 == len(self._spans):
            return self._tail
        values: list[T] = marshal.loads(self._scratch.read(*self._spans[number * 2 : number * 2 + 2]))
        return values

    def _store_tail(self) -> None:
        data = marshal.dumps(self._tail)
        self._spans.extend((self._scratch.add(data), len(data)))
        self._tail = []


class Records:
    """A list of large values, which are as fast to read in any order."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._count = 0
        self._spans = bytearray()
        """Where each of the latest values is. Every `BLOCK` values, these go to the file too."""
        self._stored_spans = array("Q")

    def append(self, value: Any) -> int:
        """Returns its place."""
        data = marshal.dumps(value)
        self._spans += _SPAN.pack(self._scratch.add(data), len(data))
        self._count += 1
        if self._count % BLOCK == 0:
            self._stored_spans.append(self._scratch.add(bytes(self._spans)))
            self._spans.clear()
        return self._count - 1

    def size(self, place: int) -> int:
        return self._span(place)[1]

    def __getitem__(self, place: int) -> Any:
        return marshal.loads(self._scratch.read(*self._span(place)))

    def _span(self, place: int) -> tuple[int, int]:
        block, within = divmod(place, BLOCK)
        if block == len(self._stored_spans):
            return _SPAN.unpack_from(self._spans, within * _SPAN.size)
        return _SPAN.unpack(self._scratch.read(self._stored_spans[block] + within * _SPAN.size, _SPAN.size))
