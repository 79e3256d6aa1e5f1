"""`fewer-tokens`."""

from ag2.eval import Trace

from ..model.outcome import CaseFailed, FailureKind
from .base import LessIsBetter


class FewerTokens(LessIsBetter):
    """The trace that used fewer tokens, input and output together, wins."""

    name = "fewer-tokens"
    measures = "Which side used fewer tokens, input and output together."

    def measure(self, trace: Trace, side: str) -> int:
        if not (total := trace.tokens.total):
            raise CaseFailed(FailureKind.MISSING_DATA, f"{side}'s trace has no token counts.")
        return total
