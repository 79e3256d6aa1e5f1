"""Keeping A and B apart while they are being timed.

Agents on one event loop pay for each other's blocking calls. So a quick variant that ran beside a slow one could
come out slower, and `faster` would give the wrong answer.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from .job import Job

_LOOK_UP_SECONDS = 0.1


class SideLock:
    """Lets any number of one side in at a time. Once the other side is waiting, it is next."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: Counter[str] = Counter()
        self._inside = 0
        self._side = ""
        self._passes = 0

    @contextmanager
    def turn(self, side: str, job: Job) -> Iterator[None]:
        with self._changed:
            self._waiting[side] += 1
            try:
                while not self._may_enter(side):
                    if job.result.done():
                        job.result.result()  # It was recalled, which this raises.
                    self._changed.wait(_LOOK_UP_SECONDS)
                if side != self._side:
                    self._side, self._passes = side, self._waiting[side]
                self._passes -= 1
                self._inside += 1
            finally:
                self._waiting[side] -= 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    def _may_enter(self, side: str) -> bool:
        if side != self._side:
            return self._inside == 0
        return self._passes > 0 or self._waiting.total() == self._waiting[side]
