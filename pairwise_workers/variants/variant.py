"""The interface through which every variant meets the worker and the submission."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

from ag2.config import ModelConfig
from ag2.eval import Task, Trace

from ..llm.endpoint import endpoint_of
from ..llm.run_meter import RunMeter
from ..model.component import LIVE_OBJECT, Component, PlannedCall
from ..model.errors import InputError
from ..model.placeholders import placed
from ..model.provenance import VariantInfo
from ..model.refs import Ref
from ..model.secrets import redact
from ..model.spec import Column
from ..model.text import shorten
from .script import ALWAYS_KNOWN, unplaced

_LONGEST_PROMPT = 20_000


class Variant(Component, ABC):
    """Where a method takes `config`, that is the run's `model_config` for the task, if there is one."""

    name: str
    """What messages call it."""
    ref: Ref | None = None
    """How a worker imports it, if it is the user's code."""
    template: str | None = None
    """Makes the first user message from the task's inputs."""
    to_give_a_model = "Give it a config, or pass model_config=."
    to_give_inputs = "To mean it as text, write a space inside the braces."
    to_see_all = "Its template decides that."
    """The cures for `needs_config`, for `needed_inputs` that a suite lacks, and for what is `unseen`."""

    @property
    def short_name(self) -> str:
        """What a result calls it, unless the user names it."""
        return self.name.rpartition(":")[2]

    @property
    def local_reason(self) -> str | None:
        """Why this instance cannot go to a worker, if it cannot."""
        return LIVE_OBJECT if self.ref is None else None

    def column(self, side: str) -> Column:
        """How a worker gets it, if it has no `local_reason`. Stored runs have this in their fingerprint."""
        return Column(key=side, kind="ref", ref=self.ref, arguments=self._template_argument())

    def _template_argument(self) -> dict[str, Any]:
        return {} if self.template is None else {"template": self.template}

    def needed_inputs(self) -> set[str]:
        """The inputs that it asks for by name. The suite must have them."""
        return placed(self.template or "") - set(ALWAYS_KNOWN)

    def take_inputs(self, names: Collection[str]) -> set[str]:
        """Tells it the suite's inputs, before a run. Returns those that it will use by name."""
        return self.needed_inputs()

    def doubts(self) -> list[str]:
        """What the user should know, once it has been told the suite's inputs."""
        return []

    def unseen(self, task: Task) -> list[str]:
        """The parts of the task that a judge is shown, and that it is not."""
        if self.template is None:
            return []
        return unplaced(task, placed(self.template))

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

    def token_limit(self, config: ModelConfig | None) -> int | None:
        """The most that one answer can have, if that is known."""
        return None

    def planned_calls(self, task: Task, config: ModelConfig | None, answer_length: int) -> list[PlannedCall]:
        """The metered calls that one task would make, if each answer has so many characters."""
        return []


def checked_template(template: object) -> str | None:
    if template is None:
        return None
    if not isinstance(template, str):
        raise InputError(f"template= takes a text, not a {type(template).__name__}.")
    if not placed(template):
        raise InputError(
            f"The template {shorten(template, 60)!r} has no placeholder, so every task would be asked the same. "
            "Write {input} where the question belongs."
        )
    return template


def info_of(
    configs: Sequence[ModelConfig], prompt: str | None, template: str | None, url: str | None = None
) -> VariantInfo:
    models = sorted(
        {f"{e.provider}/{e.model}" if e.provider != e.model else e.model for e in map(endpoint_of, configs)}
    )
    return VariantInfo(
        model=shorten(redact(", ".join(models)), 300) or None,
        prompt=shorten(redact(prompt or ""), _LONGEST_PROMPT) or None,
        template=shorten(redact(template or ""), _LONGEST_PROMPT) or None,
        url=url and redact(url),
    )
