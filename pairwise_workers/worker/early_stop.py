"""Deciding to stop early. Only the unbroken prefix of the shuffled order counts, since short cases finish first."""

from ..ledger.ledger import Ledger, Prefix
from ..model.outcome import Mark
from ..model.spec import RunSpec
from ..model.status import Status
from ..results.sample import majority
from ..stats.missing import missing_among
from ..stats.sequential import is_certain

_PAGE = 4096
_TALLIED = Mark.B + Mark.A + Mark.FAILED


def stop_if_certain(ledger: Ledger, spec: RunSpec, generation: int) -> None:
    """Read on from where the last call left off. Any two callers find the same stopping point."""
    (pairs, counts), rows = ledger.unread_marks(spec, _PAGE * spec.repeats)
    missing = 0 if spec.options.allow_missing else spec.missing
    for start in range(0, len(rows), spec.repeats):
        samples = rows[start : start + spec.repeats]
        if any(Mark.TO_DO in row or Mark.TO_REDO in row for row in samples):
            break
        pairs += spec.repeats
        for tally, mark in zip(counts, map(majority, zip(*samples, strict=True)), strict=True):
            if mark != Mark.TIE:
                tally[_TALLIED.index(mark)] += 1
        lacked = missing_among(pairs // spec.repeats, spec.pairs // spec.repeats, missing)
        if all(is_certain(wins, losses, failed, len(counts), lacked) for wins, losses, failed in counts):
            ledger.halt(
                generation, Status.STOPPED_EARLY, f"The answer was certain after {pairs} pairs.", stopped_at=pairs
            )
            return
    ledger.save_prefix(generation, Prefix(pairs, counts))
