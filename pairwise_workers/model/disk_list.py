"""Lists whose memory does not grow with what they hold. They only ever load what this process wrote."""

import marshal
import pickle
import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import eq
from typing import Any, TypeVar, overload

from .scratch import Scratch

T = TypeVar("T")

BATCH = 256
"""Items that are written and read together."""

_SPAN = struct.Struct("QQ")


class DiskList(Sequence[T]):
    """Append to it, then read it any number of times, from any thread.

    Items are pickled in batches, so plain tuples are much the quickest, and it is fast only when read in order.
    Lists that share a `scratch` share one file.
    """

    def __init__(self, items: Iterable[T] = (), scratch: Scratch | None = None, batch: int | None = None) -> None:
        self._scratch = scratch or Scratch()
        self._batch = batch or BATCH
        self._tail: list[T] = []
        self._stored = 0
        self._spans = array("Q")
        """The start and the size of each stored batch."""
        self._latest: tuple[int, list[T]] = (-1, [])
        self._too_deep: dict[int, list[T]] = {}
        self.extend(items)

    def append(self, item: T) -> None:
        self._tail.append(item)
        if len(self._tail) == self._batch:
            self._put_away()

    def extend(self, items: Iterable[T]) -> None:
        rest = iter(items)
        while True:
            self._tail += islice(rest, self._batch - len(self._tail))
            if len(self._tail) < self._batch:
                return
            self._put_away()

    def batch(self, number: int) -> list[T]:
        latest = self._latest
        if latest[0] != number:
            latest = self._latest = number, self._read(number)
        return latest[1]

    def between(self, start: int, stop: int) -> Iterator[T]:
        first, skipped = divmod(start, self._batch)
        batches = map(self._read, range(first, len(self._spans) // 2 + 1))
        return islice(chain.from_iterable(batches), skipped, skipped + max(0, stop - start))

    def __len__(self) -> int:
        return self._stored + len(self._tail)

    def __iter__(self) -> Iterator[T]:
        return self.between(0, len(self)) if self._stored else iter(self._tail)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        places = range(self._stored + len(self._tail))[index]
        if isinstance(places, int):
            return self.batch(places // self._batch)[places % self._batch]
        return list(self.between(places.start, places.stop) if places.step == 1 else map(self.__getitem__, places))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | DiskList) and len(self) == len(other) and all(map(eq, self, other))

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskList, ((), None, self._batch), None, iter(self)

    def _put_away(self) -> None:
        try:
            data = pickle.dumps(self._tail, pickle.HIGHEST_PROTOCOL)
        except RecursionError:  # JSON can nest twice as deep as pickle.
            data, self._too_deep[len(self._spans) // 2] = b"", self._tail
        self._spans.extend((self._scratch.add(data), len(data)))
        self._stored += self._batch
        self._tail = []

    def _read(self, number: int) -> list[T]:
        if number * 2 == len(self._spans):
            return self._tail
        if number in self._too_deep:
            return self._too_deep[number]
        batch: list[T] = pickle.loads(self._scratch.read(*self._spans[number * 2 : number * 2 + 2]))
        return batch


class Records:
    """Large values of plain data, stored one by one with `marshal`, so that they are as fast to read in any order."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._count = 0
        self._spans = bytearray()
        """Where each of the latest values is. Every `BATCH` values, these go to the file too."""
        self._stored_spans = array("Q")

    def append(self, value: Any) -> int:
        """Returns its place."""
        data = marshal.dumps(value)
        self._spans += _SPAN.pack(self._scratch.add(data), len(data))
        self._count += 1
        if self._count % BATCH == 0:
            self._stored_spans.append(self._scratch.add(bytes(self._spans)))
            self._spans.clear()
        return self._count - 1

    def size(self, place: int) -> int:
        return self._span(place)[1]

    def __getitem__(self, place: int) -> Any:
        return marshal.loads(self._scratch.read(*self._span(place)))

    def _span(self, place: int) -> tuple[int, int]:
        block, within = divmod(place, BATCH)
        if block == len(self._stored_spans):
            return _SPAN.unpack_from(self._spans, within * _SPAN.size)
        return _SPAN.unpack(self._scratch.read(self._stored_spans[block] + within * _SPAN.size, _SPAN.size))
