"""The one event that we add to AG2's three."""

from ag2.eval.events import EvalEvent
from ag2.events import Field


class PairwiseFailed(EvalEvent):
    """A case ended with no winner. It takes the place of that case's `PairwiseCompared`."""

    __transient__ = True

    task_id: str
    key: str
    kind: str
    message: str
    attempts: int = Field(default=1)
