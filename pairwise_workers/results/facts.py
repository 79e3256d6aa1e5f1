"""What is true of a run as a whole."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import PlainSerializer

from ..model.frozen import Frozen
from ..model.question import Question
from ..model.spec import Inputs, InRanking
from ..model.status import Status
from ..model.usage import Usage
from .themes import Themes

_MAX_LISTED = 10_000

TaskIds = Annotated[Sequence[str], PlainSerializer(list)]
"""A list, or a `DiskList` where there are very many."""


class RunFacts(Frozen):
    status: Status = Status.COMPLETE
    cause: str | None = None
    fingerprint: str | None = None
    inputs: Inputs = Inputs()
    variant_errors: dict[str, TaskIds] = {"a": [], "b": []}
    thinking: dict[str, TaskIds] = {"a": [], "b": []}
    """The tasks whose answer had `<think>` text, which the built-in comparators left out."""
    usage: Usage = Usage()
    stop_early: bool = False
    """Whether the run was watched for early stopping, whether or not it stopped."""
    question: Question = Question()
    """The gate and the margin that the run was given."""
    stopped_at: int | None = None
    """How many pairs of the shuffled order the decision to stop rested on."""
    ended_at: str | None = None
    """When it ended, as an ISO time."""
    ranking: InRanking | None = None
    """If these are two variants of a ranking."""
    themes: Themes | None = None
    """As `explain` made them. Read `result.themes`, which leaves out the cases that have changed since."""

    def with_task_ids(self, **fields: Mapping[str, Sequence[str]]) -> "RunFacts":
        """Set `variant_errors` or `thinking`, and leave a very long list on disk."""
        update = {
            name: {side: list(ids) if len(ids) <= _MAX_LISTED else ids for side, ids in sides.items()}
            for name, sides in fields.items()
        }
        return self.model_copy(update=update)

    def __reduce__(self) -> tuple[Any, ...]:
        """`inputs` goes as plain data, because pickle cannot find the class of a generic model by its name."""
        return _unpickled, ({**dict(self), "inputs": self.inputs.model_dump()},)


def _unpickled(fields: dict[str, Any]) -> RunFacts:
    return RunFacts().model_copy(update={**fields, "inputs": Inputs.model_validate(fields["inputs"])})
