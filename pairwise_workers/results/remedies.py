"""What would settle a gate that had too few tasks: more of them, repeats, or a wider margin."""

from math import floor

from ..model.question import Rule
from ..stats.decision import Method
from ..stats.planning import Rates, repeats_to_pass, tasks_to_pass
from ..stats.tally import Tally
from .data import ResultData
from .verdict import Verdict
from .wording import stopped_early


def what_would_do(
    result: ResultData, verdict: Verdict, rule: Rule, tally: Tally, margin: float, wider: float | None
) -> str:
    """`tally` has all that counts against B. `wider` is a margin with which the comparator passes."""
    room, method = margin if rule == "not-worse" else 0.0, verdict.method
    remedies = [_tasks(verdict, tally, room)]
    if _can_repeat(result, verdict) and (repeats := repeats_to_pass(tally, room, method)):
        remedies.append(f"If the variants' answers vary from try to try, --repeat {repeats} on these tasks may do.")
    if wider is not None:
        remedies.append(f"A margin of {wider:g} would do for these tasks.")
    if stopped_early(result) and (ranking := result.facts.ranking):
        remedies.append(f"To read all of its tasks, run ranking {ranking.ranking_id} again without --best.")
    elif stopped_early(result):
        remedies.append("The run stopped early: resume it with this gate and margin to read more of its tasks.")
    return " ".join(filter(None, remedies))


def least_margin(tally: Tally, method: Method) -> float:
    """In whole points, the smallest that these counts clear."""
    return (floor((0.5 - method.lowest_rate(tally)) * 100 + 1e-9) + 1) / 100


def _can_repeat(result: ResultData, verdict: Verdict) -> bool:
    """Answers from a file cannot be asked for again."""
    inputs = result.facts.inputs
    are_files = sum(bool(variant.file) for variant in inputs.provenance.variants.values()) == 2
    return inputs.repeats == 1 and not result.table.repeats and not are_files and verdict.unlabelled is None


def _unchanged(tally: Tally) -> Rates:
    """Of a B that is as good as A, with this run's ties, and its unknown tasks lost."""
    size = tally.n + tally.unknown
    even = (tally.wins + tally.losses) / 2 / size
    return Rates(even, even + tally.unknown / size)


def _tasks(verdict: Verdict, tally: Tally, margin: float) -> str | None:
    worst, method = tally.worst_for_b(), verdict.method
    size = worst.n
    # Most changes change nothing, and a small run's lead is mostly noise, so that is the case to plan for.
    if (needed := tasks_to_pass(_unchanged(tally), margin, method)) and needed > size:
        return f"If B is as good as A, about {needed:,} tasks in all would pass four times in five."
    if (needed := tasks_to_pass(Rates.of(worst), margin, method)) is not None:
        return f"At these rates, about {max(needed, size + 1):,} tasks in all would pass four times in five."
    if verdict.more_tasks is not None and verdict.losses > verdict.wins:
        return f"B trails, and about {verdict.more_tasks:,} more tasks would show whether it is worse."
    counting = " once the undecided and missing tasks count as lost" if tally.wins > tally.losses else ""
    return f"B does not lead{counting}, so more tasks may not help."
