"""`shorter`."""

from ag2.eval import Trace

from .base import LessIsBetter, answer_of


class Shorter(LessIsBetter):
    """The answer with fewer characters wins."""

    name = "shorter"
    measures = "Which answer has fewer characters."

    def measure(self, trace: Trace, side: str) -> int:
        return sum(map(len, answer_of(trace, side)))
