"""What sets and dicts would do, by sorting on disk. An item is a tuple that begins with its key.

A database would do too, but SQLite takes neither the lone surrogates that ids may hold nor unsigned 64-bit hashes,
and a join needs both sources on one connection. What is small is simply sorted in memory.
"""

import heapq
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, TypeVar

from .disk_list import DiskList

V = TypeVar("V")
Item = tuple[Any, ...]
Sort = Callable[[Iterable[Item]], Iterable[Item]]

SORTED_AT_ONCE = 8192
_MERGE_BATCH = 32  # Small, because a merge holds a batch of every sorted part.
_TABLE_BATCH = 128

_key = itemgetter(0)


def sorted_on_disk(items: Iterable[Item]) -> Iterator[Item]:
    """Sorted by key. Items with equal keys keep their order."""
    items = iter(items)
    part = sorted(islice(items, SORTED_AT_ONCE), key=_key)
    if len(part) < SORTED_AT_ONCE:
        return iter(part)
    parts: DiskList[Item] = DiskList(batch=_MERGE_BATCH)
    while part:
        parts.extend(part)
        part.clear()
        part = sorted(islice(items, SORTED_AT_ONCE), key=_key)
    starts = range(0, len(parts), SORTED_AT_ONCE)
    return heapq.merge(*(parts.between(at, at + SORTED_AT_ONCE) for at in starts), key=_key)


def grouped(items: Iterable[Item], sort: Sort = sorted_on_disk) -> Iterator[tuple[Any, Iterator[Item]]]:
    return groupby(sort(items), _key)


def numbered_groups(named: Iterable[tuple[str, V]], sort: Sort = sorted_on_disk) -> Iterator[list[tuple[str, int, V]]]:
    """For each name, in sorted order, its items as (name, place in `named`, item)."""
    numbered = ((name, place, item) for place, (name, item) in enumerate(named))
    return (list(group) for _, group in grouped(numbered, sort))


def repeating(items: Iterable[Item]) -> Iterator[Item]:
    """The items that share their key with another, in order."""
    for _, group in grouped(items):
        first, second = next(group), next(group, None)
        if second is not None:
            yield from chain((first, second), group)


def agreed(items: Iterable[Item]) -> Iterator[tuple[Any, Any]]:
    """Of (key, value) items: each key with its value, or with None if it has different ones."""
    for key, group in grouped(items):
        value = next(group)[1]
        yield key, value if all(other == value for _, other in group) else None


def look_up(keys: Iterable[Any], table: Iterable[tuple[Any, V]]) -> Iterator[V | None]:
    """For each key in turn, its last value in the table, or None."""

    def found() -> Iterator[Item]:
        known = ((key, -1, value) for key, value in table)
        for _, group in grouped(chain(known, asked)):
            value = None
            for _, place, given in group:
                if place < 0:
                    value = given
                else:
                    yield place, value

    asked = ((key, place, None) for place, key in enumerate(keys))
    return map(itemgetter(1), sorted_on_disk(found()))


class Table(Mapping[str, V]):
    """A dict that is filled once. A look-up reads a batch, so for many keys `look_up` is faster."""

    def __init__(self, items: Iterable[tuple[str, V]] = ()) -> None:
        self._items = DiskList((deque(group, 1)[0] for _, group in grouped(items)), batch=_TABLE_BATCH)
        self._first_keys = [key for key, _ in islice(self._items, 0, None, _TABLE_BATCH)]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[str]:
        return map(_key, self._items)

    def __getitem__(self, key: str) -> V:
        if number := bisect_right(self._first_keys, key):
            batch = self._items.batch(number - 1)
            found: tuple[str, V] = batch[bisect_right(batch, key, key=_key) - 1]
            if found[0] == key:
                return found[1]
        raise KeyError(key)
