"""The counts that every statistic starts from."""

from typing import NamedTuple

ALPHA = 0.05
"""How often, at most, equal variants are told apart. Intervals cover 1 - ALPHA."""
Z = 1.959963984540054
"""The normal quantile that goes with ALPHA."""
MIN_TASKS = 6
"""The fewest on which the sign test can find anything. Four straight wins would otherwise pass as not worse."""

Interval = tuple[float, float]


class Tally(NamedTuple):
    """Tasks, from B's side."""

    wins: int = 0
    losses: int = 0
    ties: int = 0
    unknown: int = 0
    """Tasks that belong in the sample and have no winner: they failed, or were cut off."""

    @property
    def n(self) -> int:
        return self.wins + self.losses + self.ties

    @property
    def win_rate(self) -> float | None:
        return (self.wins + self.ties / 2) / self.n if self.n else None

    @property
    def bounds(self) -> Interval | None:
        """The win rate if B lost every unknown task, and if it won them all."""
        total, score = self.n + self.unknown, self.wins + self.ties / 2
        return (score / total, (score + self.unknown) / total) if total else None

    def worst_for_b(self) -> "Tally":
        return Tally(self.wins, self.losses + self.unknown, self.ties)

    def against_leader(self) -> "Tally":
        """Give the unknown tasks to the side that trails, but no more than would draw level."""
        given = min(self.unknown, abs(self.wins - self.losses))
        ties = self.ties + self.unknown - given
        if self.wins > self.losses:
            return Tally(self.wins, self.losses + given, ties)
        return Tally(self.wins + given, self.losses, ties)
