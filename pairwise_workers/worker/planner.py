"""Telling the ledger what a ranking that looks for the best is to run next, and when it has found it."""

from functools import lru_cache

from ..ledger.dispatch import Dispatch
from ..ledger.ledger import Ledger
from ..ledger.record import RunRecord
from ..model.spec import RunSpec
from ..results.contest import Contest

_PAGE_UNITS = 2**14


def plan_ahead(ledger: Ledger, spec: RunSpec, generation: int) -> Dispatch | None:
    """Anyone may call this at any time. Two callers come to the same plan, and only the first records it."""
    if (before := ledger.planner_state()) is None:
        return None
    contest, units = Contest(spec, before), spec.repeats * spec.width
    page = max(1, _PAGE_UNITS // units)

    @lru_cache(1)
    def marks_from(task: int) -> str:
        return ledger.marks_of(spec, task * spec.repeats, page * spec.repeats)

    plan = contest.read_on(lambda task: marks_from(task - task % page)[task % page * units :][:units])
    if (after := contest.dump()) == before:
        return None
    if (RunRecord(ledger.redis, spec.run_id).spec() or spec).options != spec.options:
        return None  # It was resumed, and this worker has yet to hear.
    end = (contest.tasks * spec.repeats, f"The best was found after {contest.tasks} tasks.") if contest.is_over else ()
    return ledger.plan(generation, before, after, plan, *end)
