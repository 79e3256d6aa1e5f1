"""The interface through which every variant meets the worker and the submission."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ag2.config import ModelConfig
from ag2.eval import Task, Trace

from ..llm.run_meter import RunMeter
from ..model.component import Component, PlannedCall
from ..model.provenance import VariantInfo


class Variant(Component, ABC):
    """Where a method takes `config`, that is the run's `model_config` for the task, if there is one."""

    name: str
    """What messages call it."""

    @property
    def needs_config(self) -> bool:
        """Whether it cannot run unless the task has a `model_config`."""
        return False

    @abstractmethod
    def info(self, given: Sequence[ModelConfig]) -> VariantInfo:
        """What it is, for the result of a run whose `model_config` holds those given."""

    @abstractmethod
    async def produce(self, task: Task, config: ModelConfig | None, meter: RunMeter) -> Trace:
        """A crash of the variant is part of its trace. Trouble with its set-up or provider is raised: it is no loss."""

    def planned_calls(self, task: Task, config: ModelConfig | None) -> list[PlannedCall]:
        """The metered calls that one task would make."""
        return []
