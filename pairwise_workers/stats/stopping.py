"""When counts settle a run's question. Every test here may be looked at after each task.

Failed tasks, and tasks that B lacks, always count against the conclusion. A gate passes only if every comparator does,
so passing needs no correction for their number. Any one of K comparators can fail it, so that is tested at ALPHA / K.
"""

from collections.abc import Iterable, Mapping, Sequence

from ..model.outcome import Mark
from ..model.question import Question, Rule
from .missing import missing_among
from .sequential import is_certain
from .tally import ALPHA, MIN_TASKS, Tally

_TALLIED = Mark.B + Mark.A + Mark.FAILED
_EVERY_TASK = 2048
"""A look costs as much as there are ties. So beyond this many tasks, looks are one part in this many apart."""


class Watch:
    """Follows a run's tasks in their shuffled order."""

    def __init__(self, question: Question, keys: Sequence[str], total: int, missing: int = 0) -> None:
        self.tasks = 0
        self.counts = [[0, 0, 0] for _ in keys]
        """Each key's wins, losses and failures."""
        self._question = question
        self._keys = keys
        self._total = total
        self._missing = missing

    @property
    def tallies(self) -> dict[str, Tally]:
        return {
            key: Tally(wins, losses, self.tasks - wins - losses - failed, failed)
            for key, (wins, losses, failed) in zip(self._keys, self.counts, strict=True)
        }

    def add(self, marks: Iterable[str]) -> bool:
        """Take one more task's mark for each key. True if the counts now settle the question."""
        self.tasks += 1
        for counts, mark in zip(self.counts, marks, strict=True):
            if mark != Mark.TIE:
                counts[_TALLIED.index(mark)] += 1
        if not self._question.is_plain and self.tasks % (1 + self.tasks // _EVERY_TASK):
            return False
        return is_settled(self._question, self.tallies, missing_among(self.tasks, self._total, self._missing))


def is_settled(question: Question, tallies: Mapping[str, Tally], missing: int) -> bool:
    missing, keys = 0 if question.allow_missing else missing, len(tallies)
    if not (rules := question.rules_for(tallies)):
        return keys > 0 and all(
            is_certain(tally.wins, tally.losses, tally.unknown, keys, missing)
            or (question.margin is not None and is_equivalent(tally, missing, question.margin, keys))
            for tally in tallies.values()
        )
    # A regression can hide in a slice until its last task is read, so a gate on slices is never passed early.
    if not question.slices and all(
        passes_watched(rules[key], tallies[key], missing, question.tolerance) for key in rules
    ):
        return True
    return gate_is_lost(question, tallies, missing)


def gate_is_lost(question: Question, tallies: Mapping[str, Tally], missing: int) -> bool:
    missing, rules = 0 if question.allow_missing else missing, question.rules_for(tallies)
    return any(_is_lost(rule, tallies[key], missing, question.tolerance, len(rules)) for key, rule in rules.items())


def is_equivalent(tally: Tally, missing: int, margin: float, keys: int = 1) -> bool:
    unknown, alpha = tally.unknown + missing, ALPHA / keys
    mirrored = Tally(tally.losses, tally.wins, tally.ties)
    return all(_is_not_worse(side._replace(unknown=unknown), margin, alpha) for side in (tally, mirrored))


def passes_watched(rule: Rule, tally: Tally, missing: int, margin: float) -> bool:
    if rule == "better":
        return tally.wins > tally.losses and is_certain(tally.wins, tally.losses, tally.unknown, 1, missing)
    return _is_not_worse(tally._replace(unknown=tally.unknown + missing), margin, ALPHA)


def _is_lost(rule: Rule, tally: Tally, missing: int, margin: float, keys: int) -> bool:
    is_worse = tally.losses > tally.wins and is_certain(tally.wins, tally.losses, tally.unknown, keys)
    if rule == "better":
        return is_worse or (
            is_equivalent(tally, missing, margin, keys) and not passes_watched(rule, tally, missing, margin)
        )
    # A B that is worse, but so far by less than the margin, may yet pass.
    return is_worse and tally.bounds is not None and tally.bounds[1] <= 0.5 - margin


def _is_not_worse(tally: Tally, margin: float, alpha: float) -> bool:
    worst, floor = tally.worst_for_b(), 0.5 - margin
    lead = worst.wins + worst.ties / 2 - floor * worst.n
    if tally.n < MIN_TASKS or lead <= 0:
        return False
    squares = worst.wins * (1 - floor) ** 2 + worst.ties * margin**2 + worst.losses * floor**2
    # The exact sum never passes on fewer standard errors than this, so most looks are spared it.
    if lead**2 / squares < (7 if worst.n >= 150 else 4 if margin <= 0.2 else 0):
        return False
    from .betting import Bets  # Late, since it brings numpy.

    return Bets(worst).refute(floor, alpha)
