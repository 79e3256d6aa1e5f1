"""Where the tasks that B lacks stand in a run's shuffled order.

A run that stops early has read a fair sample of its pairs, and must count a fair share of those tasks: not all of
them, and not none. The stopping rule and the gate both ask here, so they cannot disagree.
"""

import random
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache


def missing_among(read: int, pairs: int, missing: int) -> int:
    """How many of the `missing` tasks come before the last of the first `read` pairs."""
    return bisect_left(_places(pairs, missing), read)


@lru_cache(maxsize=8)
def _places(pairs: int, missing: int) -> Sequence[int]:
    """For each missing task, the number of pairs before it. Every interleaving is equally likely (Floyd's sampling)."""
    # `random()` is the one method whose sequence Python promises to keep, and stored runs depend on these places.
    draw = random.Random(1).random
    chosen: set[int] = set()
    for last in range(pairs, pairs + missing):
        place = int(draw() * (last + 1))
        chosen.add(last if place in chosen else place)
    return array("q", (place - earlier for earlier, place in enumerate(sorted(chosen))))
