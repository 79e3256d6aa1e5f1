"""The tasks that some filters and a search leave. Finding a page of them takes no longer in a large run."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..report.filters import Term
from .text_index import TextIndex

ALWAYS_COUNTED = 10_000
"""Tasks. Beyond these, the matches of a search are counted only for as long as `_COUNT_SECONDS`."""

_COUNT_SECONDS = 0.008
_WORTH_A_JUMP = 300
"""Tasks that the filters rule out. Asking the text index again costs about as much as reading so many matches."""


class Count(NamedTuple):
    inside: int
    outside: int
    """Of the verdict."""
    more: bool = False


class Selection:
    def __init__(self, allowed: bytes, terms: Sequence[Term] = (), text: TextIndex | None = None) -> None:
        """`allowed` has a byte for each task, which is 1 if the filters leave it."""
        self._allowed, self._terms, self._text = allowed, terms, text
        self._all: list[int] | None = None

    def after(self, number: int, most: int) -> list[int]:
        found = list(islice(self._from(number + 1), most))
        if number < 0 and len(found) < most:
            self._all = found
        return found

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
        deadline, counts = time.monotonic() + _COUNT_SECONDS, [0, 0]
        for seen, number in enumerate(self._from(0) if self._all is None else self._all):
            if number >= ALWAYS_COUNTED and seen and not in_full and time.monotonic() > deadline:
                # One digit, so that a reload seldom shows another figure.
                return Count(seen - seen % 10 ** (len(str(seen)) - 1), 0, more=True)
            counts[outside[number] if outside else 0] += 1
        return Count(counts[0], counts[1])

    def _from(self, start: int, *, backwards: bool = False) -> Iterator[int]:
        allowed, step = self._allowed, -1 if backwards else 1
        # The text index gathers a block's matches of a prefix whenever it is asked.
        may_jump = not any(term.is_prefix for term in self._terms)

        def next_allowed(number: int) -> int:
            return allowed.rfind(1, 0, max(0, number + 1)) if backwards else allowed.find(1, number)

        while (start := next_allowed(start)) >= 0:
            if self._text is None:
                yield start
                start += step
                continue
            for number in self._text.matches(self._terms, start, backwards=backwards):
                if allowed[number]:
                    yield number
                elif (number - start) * step > 0:
                    start = next_allowed(number)
                    if start < 0:
                        return
                    if may_jump and abs(start - number) > _WORTH_A_JUMP:
                        break
            else:
                return
