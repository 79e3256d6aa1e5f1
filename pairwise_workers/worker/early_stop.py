"""Deciding to stop early. Only the unbroken prefix of the shuffled order counts, since short cases finish first.

The ledger's marks say cheaply when the question looks settled. A gate also weighs what marks do not show, such as a
broken baseline, so the result is then built as it would be saved, and the run stops only if that agrees.
"""

import logging

from ..ledger.ledger import Ledger, Prefix
from ..ledger.record import RunRecord
from ..model.codec import DamagedDataError
from ..model.errors import StorageError
from ..model.outcome import Mark
from ..model.scratch import TemporaryFolderError
from ..model.spec import RunSpec
from ..model.status import Status
from ..results.assemble import assemble
from ..results.facts import RunFacts
from ..results.sample import majority
from ..results.settled import settles
from ..stats.stopping import Watch
from ..storage.base import Storage
from ..storage.outcomes import Outcomes

logger = logging.getLogger(__name__)

_PAGE = 4096
_GROWTH = 1.25
"""Building the result reads every outcome so far, so after a "no" the run must grow by this much before the next."""


def stop_if_settled(ledger: Ledger, spec: RunSpec, generation: int, storage: Storage) -> None:
    """Read on from where the last call left off. Any two callers find the same stopping point."""
    (pairs, counts, next_check), rows = ledger.unread_marks(spec, _PAGE * spec.repeats)
    question = spec.options.question
    watch = Watch(question, spec.keys, spec.pairs // spec.repeats, spec.missing)
    watch.tasks, watch.counts = pairs // spec.repeats, counts
    for start in range(0, len(rows), spec.repeats):
        samples = rows[start : start + spec.repeats]
        if any(Mark.TO_DO in row or Mark.TO_REDO in row for row in samples):
            break
        pairs += spec.repeats
        looks_settled = watch.add(map(majority, zip(*samples, strict=True)))
        if (looks_settled or question.slices) and pairs >= next_check:  # Marks do not show a slice's regression.
            record = RunRecord(ledger.redis, spec.run_id)
            if (record.spec() or spec).options != spec.options:  # It was resumed, and this worker has yet to hear.
                return
            if question.is_plain or _result_agrees(record, spec, storage, pairs):
                what = "The gate was settled" if question.rules else "The answer was certain"
                ledger.halt(generation, Status.STOPPED_EARLY, f"{what} after {pairs} pairs.", stopped_at=pairs)
                return
            next_check = max(pairs + 16, round(pairs * _GROWTH))
    ledger.save_prefix(generation, Prefix(pairs, watch.counts, next_check))


def _result_agrees(record: RunRecord, spec: RunSpec, storage: Storage, pairs: int) -> bool:
    question = spec.options.question
    facts = RunFacts(
        status=Status.STOPPED_EARLY, inputs=record.inputs(), stop_early=True, question=question, stopped_at=pairs
    )
    try:
        outcomes = sorted(Outcomes(record, storage).before(pairs), key=lambda o: (o.pair.order, o.unit.column))
        return settles(assemble(spec, outcomes, facts, 0, None), question)
    except (StorageError, DamagedDataError, TemporaryFolderError) as error:  # Going on is always safe.
        logger.warning("Run %s goes on, since its result so far cannot be worked out. %s", spec.run_id, error)
        return False
