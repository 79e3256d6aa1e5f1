"""From a ranking's outcomes to a result for each of its meetings."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path

from ..ledger.marks import Marks
from ..ledger.spending import usage_of
from ..model.outcome import Mark, Outcome
from ..model.spec import Inputs, InRanking, RankingInputs, RunSpec, Unit
from ..model.status import Status
from .assemble import assemble
from .contest import Contest
from .facts import RunFacts
from .result import PairwiseResult

_PRESENT = re.compile(f"[^{Mark.ABSENT}]")
_NO_OUTCOME = {Mark.TO_DO.value, Mark.SKIPPED.value}


def contest_of(spec: RunSpec, marks: Marks) -> Contest | None:
    if not spec.finds_best:
        return None
    contest = Contest(spec)
    contest.read_on(lambda task: marks.of_rows(task * spec.repeats, spec.repeats).replace(Mark.TO_REDO, Mark.FAILED))
    return contest


def assemble_meetings(
    spec: RunSpec,
    cases: Iterable[Outcome],
    marks: Marks,
    contest: Contest | None,
    facts: RunFacts,
    counters: Mapping[str, int],
    duration_ms: int,
    store_dir: Path | None,
) -> Iterator[PairwiseResult]:
    """`cases` are sorted by meeting, and then as `assemble` needs them. `facts` are those of the whole ranking."""
    groups = groupby(cases, lambda outcome: spec.meeting_of(outcome.unit.column))
    ahead = next(groups, None)
    for number in range(len(spec.meetings)):
        own, first = ahead[1] if ahead and ahead[0] == number else None, spec.columns_of(number)[0]
        moved = (case._replace(unit=Unit(case.unit.position, case.unit.column - first)) for case in own or ())
        update = {"inputs": _inputs(spec, number, facts.inputs), "usage": usage_of(counters, spec, number)}
        own_facts = _with_ending(spec, number, marks, contest, facts.model_copy(update=update))
        yield assemble(spec.of_meeting(number), moved, own_facts, duration_ms, store_dir)
        ahead = ahead if own is None else next(groups, None)


def _inputs(spec: RunSpec, number: int, whole: Inputs) -> Inputs:
    assert isinstance(whole, RankingInputs)
    known, rivals = whole.provenance.variants, spec.rivals_in(spec.columns_of(number)[0])
    variants = {side: known[name] for side, name in zip("ab", rivals, strict=True) if name in known}
    own = whole.meetings[number]
    provenance = whole.provenance.model_copy(update={"variants": variants})
    return own.model_copy(update={"provenance": provenance, "notes": [*own.notes, *whole.notes]})


def _with_ending(spec: RunSpec, number: int, marks: Marks, contest: Contest | None, facts: RunFacts) -> RunFacts:
    """A meeting can be complete in a ranking that is not. The pairs that were skipped are outside its sample."""
    assert spec.ranking is not None
    meeting, columns = spec.meetings[number], [marks.of_column(column) for column in spec.columns_of(number)]
    rows = {found.start(): {column[found.start()] for column in columns} for found in _PRESENT.finditer(columns[0])}
    seen, status = set().union(*rows.values()), facts.status
    end = stopped_at = contest.end_of(meeting.a, meeting.b) if contest else None
    if seen.isdisjoint({*_NO_OUTCOME, Mark.TO_REDO}):
        has_failed = status is Status.FAILED and Mark.FAILED in seen
        status, end, stopped_at = status if has_failed else Status.COMPLETE, spec.pairs, None
    elif end is not None:
        status = Status.STOPPED_EARLY
    else:
        status = Status.STOPPED_EARLY if status is Status.COMPLETE else status
        end = max((position + 1 for position, row in rows.items() if not row <= _NO_OUTCOME), default=0)
    part = InRanking(
        ranking_id=spec.ranking.ranking_id,
        run_id=spec.run_id,
        fingerprint=spec.fingerprint,
        meeting=number,
        pairs=sum(position < end and row != {Mark.SKIPPED} for position, row in rows.items()),
    )
    cause = None if status.has_answer else facts.cause
    update = {"status": status, "cause": cause, "stopped_at": stopped_at, "fingerprint": meeting.fingerprint}
    return facts.model_copy(update={**update, "ranking": part})
