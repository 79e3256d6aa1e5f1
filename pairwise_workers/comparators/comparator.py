"""The interface through which every comparator meets the worker and the submission."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ag2.eval import PairwiseOutcome, Task, Trace

from ..model.codec import Pair
from ..model.component import LIVE_OBJECT, Component, PairCheck, PlannedCall
from ..model.outcome import Judging
from ..model.provenance import ComparatorInfo
from ..model.spec import Column


@dataclass(frozen=True, slots=True)
class JudgedOutcome(PairwiseOutcome):
    """Carries what we know of a decision outside `detail`, which stays exactly AG2's."""

    swapped_reasoning: str | None = None
    judging: Judging = field(default_factory=Judging)


class Comparator(Component, ABC):
    """Users subclass some of ours, so a new member needs a name that their classes are unlikely to have."""

    key: str
    reads_durations = False
    """If any comparator of a run does, its two variants are not run side by side."""

    @property
    def local_reason(self) -> str | None:
        """Why this instance cannot go to a worker, if it cannot."""
        return LIVE_OBJECT

    def column(self) -> Column:
        """How a worker gets it, if it has no `local_reason`. Stored runs have this in their fingerprint."""
        raise NotImplementedError

    @abstractmethod
    def info(self) -> ComparatorInfo:
        """What it judges by, for the result."""

    def task_of(self, pair: Pair) -> Task:
        """The task that it is given. As in AG2, that is the suite's, or else one with only an id."""
        return pair.task

    @abstractmethod
    async def compare(
        self, *, task: Task, trace_a: Trace, trace_b: Trace, reference_outputs: dict[str, Any] | None
    ) -> PairwiseOutcome: ...

    def decide(self, a: Trace, b: Trace, reference_outputs: dict[str, Any] | None) -> PairwiseOutcome:
        """Called in place of `compare`, if it runs on the slot's thread."""
        raise NotImplementedError

    def judging_of(self, outcome: PairwiseOutcome) -> Judging:
        """How it came to an outcome that it returned."""
        return outcome.judging if isinstance(outcome, JudgedOutcome) else Judging()

    def planned_calls(self, task: Task, a: Trace, b: Trace) -> list[PlannedCall]:
        """The metered calls that one case would make."""
        return []


@dataclass
class EachPair(PairCheck):
    """A check that needs no memory of the other pairs."""

    check: Callable[[Pair], object]

    def see(self, pair: Pair) -> None:
        self.check(pair)
