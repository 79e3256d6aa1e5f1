"""A list, a sort and a grouping whose memory does not grow with what they hold."""

import heapq
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from operator import eq, itemgetter
from typing import Any, TypeVar

from ..model.errors import SaveError

T = TypeVar("T")
Sort = Callable[[Iterable[Any]], Iterable[Any]]

_IN_MEMORY = 4 * 2**20
"""Bytes. Up to here a list has no file, so a program can hold any number of ordinary results."""
_BATCH = 256
_SORTED_AT_ONCE = 8192
_MERGE_BATCH = 32  # A merge holds one batch of every sorted stretch.


class DiskList(Sequence[T]):
    """Append to it, then read it any number of times, from any thread.

    Items are pickled in batches, so plain tuples are much the quickest. A long list moves to a temporary file that has
    no name: nothing else can change it, and it goes when the list or the process does.
    """

    def __init__(self, items: Iterable[T] = (), batch: int = _BATCH) -> None:
        self._batch = batch
        self._tail: list[T] = []
        self._offsets = array("q", [0])
        self._buffer = bytearray()
        self._descriptor: int | None = None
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

    def between(self, start: int, stop: int) -> Iterator[T]:
        first, skipped = divmod(start, self._batch)
        batches = map(self._read, range(first, len(self._offsets)))
        return islice(chain.from_iterable(batches), skipped, skipped + max(0, stop - start))

    def __len__(self) -> int:
        return (len(self._offsets) - 1) * self._batch + len(self._tail)

    def __iter__(self) -> Iterator[T]:
        return self.between(0, len(self))

    def __getitem__(self, index: Any) -> Any:
        places = range(len(self))[index]
        if isinstance(places, int):
            return next(self.between(places, places + 1))
        return list(self.between(places.start, places.stop)) if places.step == 1 else list(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | DiskList) and len(self) == len(other) and all(map(eq, self, other))

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskList, ((), self._batch), None, iter(self)

    def _put_away(self) -> None:
        try:
            self._buffer += pickle.dumps(self._tail, pickle.HIGHEST_PROTOCOL)
        except RecursionError:  # JSON can nest twice as deep as pickle.
            self._too_deep[len(self._offsets) - 1] = self._tail
        self._tail = []
        written = 0 if self._descriptor is None else self._offsets[-1]
        self._offsets.append(written + len(self._buffer))
        if self._descriptor is not None or len(self._buffer) > _IN_MEMORY:
            self._write()

    def _write(self) -> None:
        try:
            if self._descriptor is None:
                with tempfile.TemporaryFile() as file:
                    self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor).atexit = False
            while self._buffer:
                del self._buffer[: os.write(self._descriptor, self._buffer)]
        except OSError as error:
            raise SaveError(
                f"Cannot keep a large result in the temporary folder {tempfile.tempdir}: {error.strerror or error}. "
                "Make room there, or set TMPDIR to another folder."
            ) from error

    def _read(self, number: int) -> list[T]:
        if number == len(self._offsets) - 1:
            return self._tail
        start, end = self._offsets[number : number + 2]
        if start == end:
            return self._too_deep[number]
        data = self._buffer[start:end] if self._descriptor is None else os.pread(self._descriptor, end - start, start)
        batch: list[T] = pickle.loads(data)
        return batch


def sorted_on_disk(items: Iterable[Any]) -> Iterator[Any]:
    rest = iter(items)
    stretch = sorted(islice(rest, _SORTED_AT_ONCE))
    if len(stretch) < _SORTED_AT_ONCE:
        return iter(stretch)
    kept: DiskList[Any] = DiskList(batch=_MERGE_BATCH)
    while stretch:
        kept.extend(stretch)
        stretch.clear()
        stretch = sorted(islice(rest, _SORTED_AT_ONCE))
    return heapq.merge(*(kept.between(at, at + _SORTED_AT_ONCE) for at in range(0, len(kept), _SORTED_AT_ONCE)))


def grouped(named: Iterable[tuple[str, T]], sort: Sort = sorted_on_disk) -> Iterator[list[tuple[str, int, T]]]:
    """For each name, in sorted order, its items as (name, place in `named`, item)."""
    numbered = ((name, place, item) for place, (name, item) in enumerate(named))
    return (list(group) for _, group in groupby(sort(numbered), itemgetter(0)))
