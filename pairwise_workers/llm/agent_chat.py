"""Chat through an AG2 agent: any `ModelConfig`, and the user's middleware."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from ag2 import Agent, AgentReply, Middleware
from ag2.config import ModelConfig
from ag2.middleware.base import MiddlewareFactory
from pydantic import BaseModel

from .chat import Chat, Quirk, Reply
from .configs import chosen_settings
from .endpoint import endpoint_of, is_provider_config
from .meter import Meter
from .middleware import Metered


class AgentChat(Chat):
    def __init__(
        self,
        meter: Meter,
        config: ModelConfig,
        system: str,
        schema: type[BaseModel],
        middleware: Sequence[MiddlewareFactory],
    ) -> None:
        super().__init__(meter, endpoint_of(config))
        self._config = config
        self._system = system
        self._schema = schema
        self._middleware = [*middleware, Middleware(Metered, meter=meter, endpoint=self._endpoint)]
        self._last: AgentReply[Any, Any] | None = None

    async def _say(self, text: str, quirks: frozenset[Quirk]) -> Reply:
        if self._last is None:
            agent: Agent[Any] = Agent(
                "judge",
                self._system,
                config=self._meter.clients.prepare(_adapted(self._config, quirks)),
                middleware=self._middleware,
                response_schema=None if "response_format" in quirks else self._schema,
            )
            self._last = await agent.ask(text)
        else:
            self._last = await self._last.ask(text)
        return Reply(self._last.response.content or "", self._last.response.finish_reason)


def _adapted(config: ModelConfig, quirks: frozenset[Quirk]) -> ModelConfig:
    if not quirks or not is_provider_config(config) or not dataclasses.is_dataclass(config):
        return config
    settings = chosen_settings(config)
    if "temperature" in quirks:
        settings.pop("temperature", None)
    if "max_tokens" in quirks and "max_tokens" in settings and hasattr(config, "max_completion_tokens"):
        settings["max_completion_tokens"] = settings.pop("max_tokens")
    return type(config)(**settings)
