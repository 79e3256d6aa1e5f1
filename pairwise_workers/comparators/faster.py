"""`faster`."""

from ag2.eval import Trace

from ..model.outcome import CaseFailed, FailureKind
from .base import LessIsBetter


class Faster(LessIsBetter):
    """The trace that took less time wins."""

    name = "faster"
    measures = "Which side took less time."

    def measure(self, trace: Trace, side: str) -> int:
        if trace.duration_ms <= 0:  # A source with no timings gives 0, which would win every case.
            raise CaseFailed(FailureKind.MISSING_DATA, f"{side}'s trace has no duration.")
        return trace.duration_ms
