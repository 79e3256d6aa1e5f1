"""The tasks that some filters and a search leave. Finding a page of them takes no longer in a large run."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .text_index import TextSearch

ALWAYS_COUNTED = 10_000
"""Tasks. Beyond these, the matches of a search are counted only for as long as `_COUNT_SECONDS`."""

_COUNT_SECONDS = 0.008


class Count(NamedTuple):
    inside: int
    outside: int
    """Of the verdict."""
    more: bool = False


class Selection:
    def __init__(self, allowed: bytes, text: TextSearch | None = None) -> None:
        """`allowed` has a byte for each task, which is 1 if the filters leave it. `text` searches among those."""
        self._allowed, self._text = allowed, text
        self._found: dict[range, NDArray[np.intp]] = {}

    def after(self, number: int, most: int) -> list[int]:
        return list(islice(self._from(number + 1), most))

    def before(self, number: int, most: int) -> list[int]:
        """The nearest first."""
        return list(islice(self._from(number - 1, backwards=True), most))

    def rank(self, number: int) -> int | None:
        """How many come before this task. None for a search, which would have to read them all."""
        return None if self._text else int(np.count_nonzero(np.frombuffer(self._allowed, bool)[:number]))

    def count(self, outside: bytes | None = None, *, in_full: bool = False) -> Count:
        """`outside` marks the tasks that the verdict does not count, if there are any."""
        if self._text is None:
            allowed = np.frombuffer(self._allowed, bool)
            left_out = int(np.count_nonzero(allowed & np.frombuffer(outside, bool))) if outside else 0
            return Count(int(np.count_nonzero(allowed)) - left_out, left_out)
        deadline, seen, left_out = time.monotonic() + _COUNT_SECONDS, 0, 0
        for block in self._text.blocks:
            if (found := self._found.get(block)) is None:
                if seen > 1 and block.start >= ALWAYS_COUNTED and not in_full and time.monotonic() > deadline:
                    # The other blocks may have none. One digit, so that a reload seldom shows another figure.
                    fewer = seen - 1
                    return Count(fewer - fewer % 10 ** (len(str(fewer)) - 1), 0, more=True)
                found = self._text.matches(block)
            seen += len(found)
            left_out += int(np.count_nonzero(np.frombuffer(outside, bool)[found])) if outside else 0
        return Count(seen - left_out, left_out)

    def _from(self, start: int, *, backwards: bool = False) -> Iterator[int]:
        return self._searched(self._text, start, backwards) if self._text else self._filtered(start, backwards)

    def _filtered(self, start: int, backwards: bool) -> Iterator[int]:
        allowed = self._allowed
        while (start := allowed.rfind(1, 0, max(0, start + 1)) if backwards else allowed.find(1, start)) >= 0:
            yield start
            start += -1 if backwards else 1

    def _searched(self, text: TextSearch, start: int, backwards: bool) -> Iterator[int]:
        for block in reversed(text.blocks) if backwards else text.blocks:
            if block.start <= start if backwards else start < block.stop:
                if (found := self._found.get(block)) is None:
                    found = self._found[block] = text.matches(block)
                yield from map(int, found[found <= start][::-1] if backwards else found[found >= start])
