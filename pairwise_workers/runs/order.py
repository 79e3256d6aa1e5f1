"""The shuffled order of a run's pairs. Any prefix of it is a fair sample, however the files were sorted."""

import hashlib
import random
from array import array
from collections.abc import Sequence
from contextlib import suppress

from ..model.answers import answers, questions
from ..model.codec import Pair

UNSEEDED = 0
"""The seed of every run that was stored before seeds were recorded."""


def shuffled(pairs: int, repeats: int, seed: int) -> Sequence[int]:
    """The position of each pair. The samples of a task stay together, so a run that is cut short has whole tasks."""
    if repeats > 1:
        tasks = shuffled(pairs // repeats, 1, seed)
        return array("I", (task * repeats + sample for task in tasks for sample in range(repeats)))
    positions, draw = array("I", range(pairs)), random.Random(seed).random
    # `random()` is the one method whose sequence Python promises to keep, and stored runs depend on this order.
    for last in range(pairs - 1, 0, -1):
        other = int(draw() * (last + 1))
        positions[last], positions[other] = positions[other], positions[last]
    return positions


class Seed:
    """Drawn from the text of the questions and of the answers that exist, and from nothing else.

    A rerun then takes the same pairs first, and finds their verdicts in the cache, even if ids or timings differ.
    """

    def __init__(self) -> None:
        self._digest = hashlib.sha256()

    def see(self, pair: Pair) -> None:
        if pair.sample:
            return
        with suppress(Exception):  # A pair too odd to read fails its own cases, and must not stop the run here.
            given = (answer for trace in (pair.a, pair.b) if trace is not None for answer in answers(trace))
            self._digest.update("\0".join((*questions(pair.known_task), *given, "")).encode(errors="surrogatepass"))

    @property
    def value(self) -> int:
        """Small enough for a JSON reader that has only floats."""
        return int.from_bytes(self._digest.digest()[:6]) or 1
