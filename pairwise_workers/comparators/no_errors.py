"""`no-errors`."""

from typing import Any

from ag2.eval import PairwiseOutcome, Trace
from ag2.events import ToolErrorEvent

from .base import Free, by_score


class NoErrors(Free):
    """A trace with no crash and no tool error beats one with either."""

    name = "no-errors"
    measures = "Whether a side ran with no crash and no tool error."

    def decide(self, a: Trace, b: Trace, reference_outputs: dict[str, Any] | None) -> PairwiseOutcome:
        return by_score(_is_clean(a), _is_clean(b))


def _is_clean(trace: Trace) -> bool:
    return trace.exception is None and not trace.events_of(ToolErrorEvent)
