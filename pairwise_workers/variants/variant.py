"""A variant: an agent, or a factory that makes one for each task."""

import inspect
from collections.abc import Collection
from typing import Any

from ag2 import Agent
from ag2.config import ModelConfig

from ..model.errors import InputError
from ..model.refs import Ref


class Variant:
    def __init__(self, source: Any, name: str, kwargs: dict[str, Any] | None = None) -> None:
        self.name = name
        self._kwargs = kwargs or {}
        self.agent: Agent[Any] | None = source if isinstance(source, Agent) else None
        """None for a factory."""
        self._factory = source
        self.takes_config = False
        if self.agent is not None:
            if self._kwargs:
                raise InputError(f"{name} is an Agent, so it takes no arguments. Name a factory to pass some.")
        elif not callable(source):
            raise InputError(
                f"{name} is not a variant. Pass an ag2.Agent, a function that makes one, or a ref to either."
            )
        else:
            signature = inspect.signature(source)
            self.takes_config = "config" in signature.parameters and "config" not in self._kwargs
            try:
                signature.bind(**self._kwargs, **({"config": None} if self.takes_config else {}))
            except TypeError as error:
                raise InputError(
                    f"The factory {name} cannot be called: {error}. Pass its arguments in ref()."
                ) from None

    @classmethod
    def from_ref(cls, ref: Ref, include: Collection[str] | None) -> "Variant":
        return cls(ref.load(include), ref.target, ref.kwargs)

    async def build(self, config: ModelConfig | None) -> tuple[Agent[Any], ModelConfig | None]:
        """The agent for one task, and the config that it is to use."""
        if self.agent is not None:
            return self.agent, config or self.agent.config
        handed_over = self.takes_config and config is not None
        agent = self._factory(**self._kwargs, **({"config": config} if handed_over else {}))
        if inspect.isawaitable(agent):
            agent = await agent
        if not isinstance(agent, Agent):
            raise InputError(f"The factory {self.name} returned a {type(agent).__name__}, not an ag2.Agent.")
        return agent, (agent.config or config) if handed_over else (config or agent.config)

    @property
    def needs_config(self) -> bool:
        """Whether it cannot run unless the task has a `model_config`."""
        if self.agent is not None:
            return self.agent.config is None
        return (
            self.takes_config
            and inspect.signature(self._factory).parameters["config"].default is inspect.Parameter.empty
        )
