"""Finding the best of several variants with few games. Workers import it, so it needs only the standard library.

The leader plays each variant that is left. A variant is dropped once one that is left beats it, by the test that may
be looked at after every task, at ALPHA / (N - 1). The best variant has N - 1 rivals, so the chance that it is ever
dropped is at most ALPHA. Who plays on a task is settled before any outcome of that task is known, which keeps the
test valid.

No variant gains by leaving out the tasks that it would lose. Failures count against any drop, and the tasks that a
variant lacks against its dropping another. Both count as losses when the leader is chosen, since a leader that can drop
nobody would keep the others from meeting.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from math import ceil
from typing import Any, NamedTuple

from ..model.outcome import Mark
from .sequential import is_certain
from .stopping import is_equivalent
from .tally import Tally

_PLACES = {Mark.B.value: 0, Mark.A.value: 1, Mark.TIE.value: 2}
_UNKNOWN = 3
_FITTING_STEPS = 3  # For each task, from the strengths of the task before.


class Drop(NamedTuple):
    variant: int
    by: int
    tasks: int
    """After how many tasks."""


class Race:
    """For one comparator. Variants are numbered from 0, and meetings in the order of `itertools.combinations`."""

    def __init__(
        self, variants: int, margin: float, missing: Sequence[tuple[float, float]], allow_missing: bool = False
    ) -> None:
        """`missing` is each meeting's `MeetingSpec.missing`. If that is allowed, it bears only on who leads."""
        self.tasks = 0
        self.drops: list[Drop] = []
        self.is_over = False
        """One variant is left, or all that are left are within the margin of the leader."""
        self._margin = margin
        self._missing = missing
        self._allow_missing = allow_missing
        self._meetings = list(combinations(range(variants), 2))
        self._counts = [[0, 0, 0, 0] for _ in self._meetings]
        """The fields of each meeting's `Tally`."""
        self._strengths = [1.0] * variants

    @property
    def left(self) -> list[int]:
        dropped = {drop.variant for drop in self.drops}
        return [variant for variant in range(len(self._strengths)) if variant not in dropped]

    @property
    def leader(self) -> int:
        return max(self.left, key=self._strengths.__getitem__)

    def to_play(self, task: int) -> list[int]:
        """The meetings for a task that is still ahead. Until something is known, the variants take turns to lead."""
        if self.is_over:
            return []
        return self._meetings_of(self.leader if self.tasks else task % len(self._strengths))

    def add(self, games: Iterable[tuple[int, str]]) -> None:
        """One more task: the number and the mark of each meeting that played on it."""
        if self.is_over:
            return
        self.tasks += 1
        played = []
        for number, mark in games:
            self._counts[number][_PLACES.get(mark, _UNKNOWN)] += 1
            played.append(number)
        left, rivals = set(self.left), len(self._strengths) - 1
        for number in played:
            (a, b), (wins, losses, _, unknown) = self._meetings[number], self._counts[number]
            unknown += self._lacked(number)[wins > losses]
            if a in left and b in left and is_certain(wins, losses, unknown, rivals):
                self.drops.append(drop := Drop(*((a, b) if wins > losses else (b, a)), self.tasks))
                left.remove(drop.variant)
        self._fit()
        self.is_over = all(
            is_equivalent(Tally(*self._counts[number]), sum(self._lacked(number)), self._margin, rivals)
            for number in self._meetings_of(self.leader)
        )

    def _lacked(self, number: int) -> list[int]:
        """The missing tasks that count against A and against B so far, in proportion to the tasks played."""
        played = 0 if self._allow_missing else sum(self._counts[number])
        return [ceil(played * share) for share in self._missing[number]]

    def _meetings_of(self, leader: int) -> list[int]:
        left = set(self.left)
        return [number for number, both in enumerate(self._meetings) if leader in both and left.issuperset(both)]

    def _fit(self) -> None:
        """Bradley-Terry strengths, by Zermelo's iteration, with a win and a loss each against strength 1."""
        met = list(self._points())
        for _ in range(_FITTING_STEPS):
            strengths = self._strengths
            points, expected = [1.0] * len(strengths), [2 / (strength + 1) for strength in strengths]
            for a, b, of_a, of_b in met:
                share = (of_a + of_b) / (strengths[a] + strengths[b])
                for variant, won in ((a, of_a), (b, of_b)):
                    points[variant] += won
                    expected[variant] += share
            self._strengths = [won / share for won, share in zip(points, expected, strict=True)]

    def _points(self) -> Iterator[tuple[int, int, float, float]]:
        """Each two that have met, and their points. A variant's own failures are those that it has in every meeting."""
        met = [each for each in zip(self._meetings, self._counts, self._missing, strict=True) if any(each[1])]
        failing = [1.0] * len(self._strengths)
        for both, counts, _ in met:
            for variant in both:
                failing[variant] = min(failing[variant], counts[_UNKNOWN] / sum(counts))
        for (a, b), counts, (a_lacks, b_lacks) in met:
            (wins, losses, ties, _), played = counts, sum(counts)
            yield (
                a,
                b,
                losses + ties / 2 + played * (failing[b] + b_lacks),
                wins + ties / 2 + played * (failing[a] + a_lacks),
            )

    def dump(self) -> list[Any]:
        return [self.tasks, self.drops, self.is_over, self._counts, self._strengths]

    def load(self, state: list[Any]) -> None:
        self.tasks, drops, self.is_over, self._counts, self._strengths = state
        self.drops = [Drop(*drop) for drop in drops]
