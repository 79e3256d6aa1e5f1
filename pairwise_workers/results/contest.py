"""A ranking that looks for the best: reading its marks task by task, and planning who plays on the tasks ahead.

Each comparator has a race of its own, and a meeting is played if any of them wants it. The plan for a task depends
only on the outcomes of the tasks up to a fixed distance before it. So it does not depend on which worker was quick,
and a run that is resumed or read again comes to the same plan.
"""

import json
from collections.abc import Callable, Iterator

from ..ledger.layout import FIRST_BATCH_TASKS, PLANNED_WAVE_TASKS
from ..model.outcome import Mark
from ..model.spec import RunSpec
from ..stats.race import Race
from .sample import majority

_LEAST_AHEAD, _SHARE_AHEAD = 16, 0.125
"""Planning further ahead keeps more slots busy, and pays for longer for a variant that is about to be dropped."""
_NOT_PLAYED = {Mark.ABSENT.value, Mark.SKIPPED.value}


class Contest:
    def __init__(self, spec: RunSpec, state: str | None = None) -> None:
        """`state` is from `dump`."""
        question, missing = spec.options.question, [meeting.missing for meeting in spec.meetings]
        self.races = {
            key: Race(len(spec.names), question.tolerance, missing, question.allow_missing) for key in spec.keys
        }
        self.tasks = 0
        """How many have been read."""
        self._planned = 0
        self._spec = spec
        self._total = spec.pairs // spec.repeats
        if state:
            self.tasks, self._planned, races = json.loads(state)
            for race, stored in zip(self.races.values(), races, strict=True):
                race.load(stored)

    def dump(self) -> str:
        return json.dumps([self.tasks, self._planned, [race.dump() for race in self.races.values()]])

    @property
    def is_over(self) -> bool:
        return all(race.is_over for race in self.races.values())

    def read_on(self, marks_of: Callable[[int], str]) -> str:
        """Read as many more tasks as have their outcomes. `marks_of` gives the marks of a task's rows.

        Returns the plan for the further units that this allows: `Mark.SKIPPED` or `Mark.TO_DO` for each.
        """
        plans: dict[int, str] = {}
        while not self.is_over and self.tasks < self._total:
            for task in range(self._planned, self._horizon()):
                plans[task], self._planned = self._plan(task), task + 1
            marks = marks_of(self.tasks)
            if plan := plans.get(self.tasks):
                marks = "".join(wish if mark == Mark.TO_DO else mark for mark, wish in zip(marks, plan, strict=True))
            if Mark.TO_DO in marks or Mark.TO_REDO in marks:
                break
            for place, race in enumerate(self.races.values()):
                race.add(self._games(marks, place))
            self.tasks += 1
        return "".join(plans.values())

    def end_of(self, a: int, b: int) -> int | None:
        """The position from which on these two variants had no more need to meet. None if that is still open."""
        ends = []
        for race in self.races.values():
            drops = [drop.tasks for drop in race.drops if drop.variant in (a, b)]
            if not drops and not race.is_over and race.tasks < self._total:
                return None
            ends.append(min(drops, default=race.tasks))
        return max(ends) * self._spec.repeats

    def _horizon(self) -> int:
        if self._spec.options.batch:  # A batch can take a day, so each is as large as all before it.
            return min(self._total, max(FIRST_BATCH_TASKS, 1 << self.tasks.bit_length()))
        ahead = self.tasks + max(_LEAST_AHEAD, int(self.tasks * _SHARE_AHEAD))
        return min(self._total, ahead + -ahead % PLANNED_WAVE_TASKS)

    def _plan(self, task: int) -> str:
        spec, row = self._spec, [Mark.SKIPPED.value] * self._spec.width
        for meeting in {meeting for race in self.races.values() for meeting in race.to_play(task)}:
            cases = spec.columns_of(meeting)
            for column in (*spec.variants_for(cases[0]), *cases):
                row[column] = Mark.TO_DO.value
        return "".join(row) * spec.repeats

    def _games(self, marks: str, place: int) -> Iterator[tuple[int, str]]:
        """Of the comparator in this place. A task with several samples counts once."""
        spec, width = self._spec, self._spec.width
        for meeting, column in enumerate(range(len(spec.variants) + place, width, len(spec.comparators))):
            if not _NOT_PLAYED.issuperset(samples := marks[column::width]):
                yield meeting, majority(samples.replace(Mark.ABSENT, "").replace(Mark.SKIPPED, Mark.TO_DO))
