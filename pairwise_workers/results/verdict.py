"""What a result says of one comparator. Rates are B's, ties count half, and what is undefined is None."""

from typing import Literal

from ..model.frozen import Frozen
from ..stats.decision import Decision, Method
from ..stats.tally import Interval, Tally
from ..stats.trust import Finding

Reason = Literal["no_cases", "no_answers", "failures", "too_close"]


class Estimate(Frozen):
    """Counts are of tasks: a task with several cases counts once."""

    decision: Decision
    win_rate: float | None
    interval: Interval | None
    p_value: float | None
    n: int
    """Tasks decided."""
    failed: int
    wins: int
    losses: int
    ties: int
    unfinished: int
    """Tasks that were under way when the run was cut short. Like failures, they count against the leader."""

    @property
    def tally(self) -> Tally:
        return Tally(self.wins, self.losses, self.ties, self.failed + self.unfinished)


class Slice(Estimate):
    """The tasks with one tag. The decision allows for the number of slices; the interval and `p_value` do not."""

    tag: str
    adjusted_p_value: float | None


class PositionBias(Frozen):
    """Counts are of cases."""

    both_orders: int
    one_order: int
    """Judged with A's answer first and never swapped."""
    drawn_order: int
    """Judged in one order, which was drawn at random."""
    first_won: int
    second_won: int
    """The cases in a drawn order, by the position that won."""
    flips: int
    """The two orders disagreed."""
    toward_first: int
    toward_second: int
    """The flips, by the position that gained."""
    favours: Literal["first", "second"] | None
    """Set where the flips, and the wins in a drawn order, lean one way by more than chance."""


class LengthControl(Frozen):
    """The win rate if both answers were equally long, or why it cannot be had."""

    n: int
    mean_length_a: float | None = None
    mean_length_b: float | None = None
    win_rate: float | None = None
    interval: Interval | None = None
    slope: float | None = None
    """Above 0, the longer answer tends to win."""
    declined: str | None = None
    like_length: int = 0
    """Tasks where the shorter answer has at least four fifths of the longer one's characters."""
    like_length_win_rate: float | None = None
    """B's plain win rate on those."""
    extrapolated: bool = False
    """Few tasks are of like length, or one side is seldom the longer, so the fit reaches beyond most of its data."""


class Calibration(Frozen):
    """One comparator against one key of people's labels."""

    n: int
    """Tasks that both decided."""
    agreed: int
    agreement: float | None
    kappa: float | None
    win_rate: float | None
    """The comparator's win rate corrected by the labels (PPI++). None with too few labels."""
    interval: Interval | None


class Kappa(Frozen):
    """With linear weights: a side against a tie is half a disagreement."""

    value: float | None
    interval: Interval


class Trust(Frozen):
    """Whether a comparator can stand in for all the people who labelled its criterion."""

    finding: Finding
    poor: bool
    """There is cause to doubt the comparator, even if that is not yet certain."""
    more_labels: int | None
    """About how many more tasks would have to be labelled for a yes or a no."""
    people: tuple[str, ...]
    """The keys of their labels."""
    consensus: Calibration
    """Agreement is with the people's middle label, and the win rate is corrected by their mean."""
    with_a_person: Kappa
    shared: int
    """Tasks that the comparator decided and several people labelled."""
    people_agreement: float | None
    """How often two people gave such a task the same label."""
    between_people: Kappa | None
    """None with too few such tasks."""
    lean: float
    """B's win rate on the labelled tasks by the comparator, less that by the consensus."""
    lean_interval: Interval


class Forfeits(Frozen):
    """Decided tasks on which a side crashed without an answer, or gave an empty one."""

    by_a: int
    by_b: int
    rest: Estimate
    """Over the tasks that both sides answered."""


class UnstableTask(Frozen):
    """Counts are of its samples."""

    task_id: str
    wins: int
    losses: int
    ties: int


class Stability(Frozen):
    """Whether the samples of a task had the same outcome."""

    repeated: int
    """Tasks with several decided samples."""
    unstable: int
    """Those whose samples differ."""
    reversed: int
    """Those in which each side won a sample."""
    tasks: tuple[UnstableTask, ...]
    """The least stable. The CSV report marks them all."""


class Verdict(Estimate):
    reason: Reason | None
    """Why it is inconclusive."""
    within_margin: Literal["equivalent", "not_worse"] | None = None
    """For a run with a gate or a margin: neither side is worse by the margin, or at least B is not."""
    unanswered: tuple[str, ...]
    """The sides, "a" or "b", that answered nothing."""
    missing: int
    """Tasks that A has and B lacks; after an early stop, those before that point. They count against B in a gate."""
    forfeits: Forfeits | None
    """Set where A forfeited any task."""
    method: Method
    bounds: Interval | None
    """The win rate if B lost every failed or unfinished task, and if it won them all."""
    more_tasks: int | None
    """About how many more would settle an inconclusive run, if the lead so far is real."""
    unlabelled: int | None
    """For a key of people's labels, the tasks outside their sample. None for other keys."""
    stability: Stability | None = None
    """Set where any task was sampled several times."""
    position: PositionBias | None
    length_control: LengthControl
    slices: tuple[Slice, ...]
    slices_omitted: int
    """The smallest, where there are very many tags."""
    calibration: dict[str, Calibration]
    """By key of people's labels. Where the run has several criteria, only of those for this comparator's."""
    trust: Trust | None = None
    """Set where people labelled a task that it decided."""
