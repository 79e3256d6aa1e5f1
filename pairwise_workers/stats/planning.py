"""How many tasks or repeats a question needs, and how often a gate would pass."""

from functools import cache
from math import ceil, log, log10, sqrt
from statistics import NormalDist
from typing import NamedTuple

from ..model.question import OTHERS, Question, Rule
from .decision import Method
from .sequential import PRIOR
from .stopping import is_settled, passes_watched
from .tally import ALPHA, MIN_TASKS, Tally, Z

POWER = 0.8
"""The chance of success that advice plans for."""
_Z_POWER = NormalDist().inv_cdf(POWER)
_MOST_REPEATS = 9
_MOST_TIES = 100_000
_RUNS, _WATCHED_RUNS = 2000, 200
_GROWTH = 1.05
"""A simulated run is looked at each time it has grown by this much. A real one stops a little sooner."""


class Rates(NamedTuple):
    """The chances that B wins and loses a task."""

    win: float
    loss: float

    @classmethod
    def of(cls, tally: Tally) -> "Rates":
        return cls(tally.wins / tally.n, tally.losses / tally.n)

    @classmethod
    def unchanged(cls, ties: float) -> "Rates":
        return cls((1 - ties) / 2, (1 - ties) / 2)


class Forecast(NamedTuple):
    passes: float
    """The share of runs that pass."""
    tasks: int
    """The median number that a run takes."""


def more_tasks(tally: Tally, method: Method) -> int | None:
    """Tasks to add for an 80% chance of a decision, if the rates seen so far are the true ones.

    None where neither side leads once the unknown tasks count against it: no number would be enough.
    """
    worst = tally.against_leader()
    if worst.wins == worst.losses:
        return None
    lead, decisive = abs(worst.wins - worst.losses) / worst.n, (worst.wins + worst.losses) / worst.n

    def size(threshold: float) -> float:
        # The normal approximation to the sign test; the last term is its continuity correction.
        return ((threshold * sqrt(decisive) + _Z_POWER * sqrt(decisive - lead**2)) / lead) ** 2 + 2 / lead

    needed = size(Z)
    if method is Method.SEQUENTIAL:
        for _ in range(8):  # The threshold moves slowly with the size, so this converges at once.
            needed = size(_sequential_threshold(needed * decisive))
    return _round_up(max(1.0, needed - worst.n))


def tasks_to_pass(rates: Rates, margin: float, method: Method, keys: int = 1) -> int | None:
    """Tasks in all for an 80% chance that the interval lies above 50% less the margin. None if no number would do.

    With several `keys`, that is the chance that all of them pass, if they are independent.
    """
    z_power = NormalDist().inv_cdf(POWER ** (1 / keys))
    lead, decisive = rates.win - rates.loss, rates.win + rates.loss
    if (room := lead + 2 * margin) <= 1e-9:
        return None
    spread = sqrt(max(0.0, decisive - lead**2))
    needed = 1.0
    for _ in range(24):  # Both intervals allow for wins and losses that a run of ties has yet to show.
        if method is Method.FIXED:
            size = ((Z * sqrt(spread**2 + 2 / needed) + z_power * spread) / room) ** 2
        else:
            wide = sqrt(spread**2 + room**2 + 1 / needed)
            size = ((_sequential_threshold(needed * wide**2) * wide + z_power * spread) / room) ** 2
        needed = sqrt(needed * size)  # Where nearly all tasks tie, a full step would swing to and fro for ever.
    if method is Method.FIXED and not margin:  # The sign test decides, and this is its continuity correction.
        needed += 1 / room
    tasks = _round_up(max(MIN_TASKS, needed))
    # With nothing but ties there is no chance in it, so one task too few would never pass.
    while not decisive and tasks < _MOST_TIES and not method.passes("not-worse", Tally(ties=tasks), margin):
        tasks = _round_up(tasks + 1)
    return tasks


def repeats_to_pass(tally: Tally, margin: float, method: Method) -> int | None:
    """Samples of each task with which these tasks would do, if B's lead is the same on all and the rest is chance.

    A task counts once, by the majority of its samples. That sharpens a lead, and does nothing for equal variants.
    """
    worst = tally.worst_for_b()
    if worst.wins <= worst.losses:
        return None
    win, loss = Rates.of(worst)
    leads = {0: 1.0}
    for repeats in range(1, _MOST_REPEATS + 1):
        leads = {
            lead: leads.get(lead - 1, 0) * win + leads.get(lead + 1, 0) * loss + leads.get(lead, 0) * (1 - win - loss)
            for lead in range(-repeats, repeats + 1)
        }
        rates = Rates(*(sum(chance for lead, chance in leads.items() if lead * sign > 0) for sign in (1, -1)))
        if repeats > 1 and (needed := tasks_to_pass(rates, margin, method)) and needed <= worst.n:
            return repeats
    return None


def forecast(
    rule: Rule, margin: float, rates: Rates, tasks: int, *, watched: bool, missing: int = 0, slices: bool = False
) -> Forecast:
    """Seeded runs of one comparator, through the tests that a real run meets."""
    import numpy as np

    rng, chances = np.random.default_rng(0), [*rates, max(0.0, 1 - sum(rates))]
    if not watched:
        passes = cache(lambda *counts: Method.FIXED.passes(rule, Tally(*counts)._replace(unknown=missing), margin))
        return Forecast(
            sum(passes(*counts) for counts in rng.multinomial(tasks, chances, _RUNS).tolist()) / _RUNS, tasks
        )
    looks = [min(MIN_TASKS, tasks)]
    while looks[-1] < tasks:
        looks.append(min(tasks, ceil(looks[-1] * _GROWTH)))
    question, passed, sizes = Question(rules={OTHERS: rule}, margin=margin, slices=slices), 0, []
    for _ in range(_WATCHED_RUNS):
        for counts in rng.multinomial(np.diff([0, *looks]), chances).cumsum(axis=0).tolist():
            tally = Tally(*counts)
            if is_settled(question, {"": tally}, lacked := missing * tally.n // tasks):
                break
        passed += passes_watched(rule, tally, lacked, margin)
        sizes.append(tally.n)
    return Forecast(passed / _WATCHED_RUNS, sorted(sizes)[_WATCHED_RUNS // 2])


def _sequential_threshold(decisive_tasks: float) -> float:
    """The z-score at which the e-value reaches 1/ALPHA."""
    ratio = decisive_tasks / (2 * PRIOR)
    return sqrt((1 + 1 / ratio) * (2 * log(1 / ALPHA) + log(1 + ratio)))


def _round_up(count: float) -> int:
    """To two digits, since the estimate is no better than that."""
    step: int = 10 ** max(0, int(log10(count)) - 1)
    return ceil(count / step) * step
