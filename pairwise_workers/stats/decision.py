"""From counts to a decision, by the method that suits how the run ended."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal

from ..model.question import Rule
from .fixed import sign_test, win_rate_interval
from .sequential import anytime_p_value
from .tally import ALPHA, MIN_TASKS, Interval, Tally

Decision = Literal["a", "b", "inconclusive"]


class Method(StrEnum):
    FIXED = "fixed"
    """The run was always going to judge every pair."""
    SEQUENTIAL = "sequential"
    """Its size may have depended on its outcomes: it was watched for early stopping, or cut short."""

    def p_value(self, tally: Tally) -> float:
        return (sign_test if self is Method.FIXED else anytime_p_value)(tally.wins, tally.losses)

    def interval(self, tally: Tally) -> Interval | None:
        if not tally.n:
            return None
        if self is Method.FIXED:
            return win_rate_interval(tally)
        from .betting import betting_interval  # Late, since it brings numpy.

        return betting_interval(tally)

    def lowest_rate(self, tally: Tally) -> float:
        """The interval's lower end with every unknown task lost. 0 where too few tasks were decided."""
        interval = self.interval(tally.worst_for_b())
        return 0.0 if interval is None or tally.n < MIN_TASKS else interval[0]

    def passes(self, rule: Rule, tally: Tally, margin: float) -> bool:
        return decide([tally], self) == ["b"] if rule == "better" else self.lowest_rate(tally) > 0.5 - margin

    def finds_equivalent(self, tally: Tally, margin: float) -> bool:
        """Whether neither side is worse than the other by the margin."""
        mirrored = tally._replace(wins=tally.losses, losses=tally.wins)
        return all(self.passes("not-worse", side, margin) for side in (tally, mirrored))


def decide(tallies: Sequence[Tally], method: Method) -> list[Decision]:
    """A decision for each of a family of tallies. It must stand with every unknown task counted against it."""
    worst = holm([method.p_value(tally.against_leader()) for tally in tallies])
    return [
        "inconclusive" if p_value >= ALPHA else "b" if tally.wins > tally.losses else "a"
        for tally, p_value in zip(tallies, worst, strict=True)
    ]


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment: the chance of any false finding in the family stays within ALPHA."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted
