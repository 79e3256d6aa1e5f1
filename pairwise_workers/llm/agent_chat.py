"""Chat through an AG2 agent: any `ModelConfig`, and the user's middleware."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from ag2 import Agent, AgentReply, MemoryStream, Middleware
from ag2.config import ModelConfig
from ag2.middleware.base import MiddlewareFactory
from pydantic import BaseModel

from ..model.conversation import Message
from .bodies import thinking_in
from .chat import Chat, Quirk, Reply
from .configs import chosen_settings, with_settings
from .endpoint import endpoint_of, is_provider_config
from .history import history_of, inputs_of, system_texts
from .meter import Meter
from .middleware import Metered, tokens_of


class AgentChat(Chat):
    def __init__(
        self, config: ModelConfig, schema: type[BaseModel] | None, middleware: Sequence[MiddlewareFactory]
    ) -> None:
        super().__init__(endpoint_of(config))
        self._config = config
        self._schema = schema
        self._middleware = middleware

    async def _send(
        self, meter: Meter, messages: Sequence[Message], last: Reply | None, quirks: frozenset[Quirk]
    ) -> Reply:
        if last is not None and last.conversation is not None:  # With the same client, which may have a state.
            said, bodies = last.conversation
            return self._reply(await said.ask(*inputs_of(messages[-1])), bodies)
        bodies = []
        metered = Middleware(
            Metered, meter=meter, endpoint=self.endpoint, on_body=bodies.append, without_system="system" in quirks
        )
        agent: Agent[Any] = Agent(
            "judge" if self._schema else "assistant",
            system_texts(messages),
            config=meter.clients.prepare(_adapted(self._config, quirks)),
            middleware=[*self._middleware, metered],
            response_schema=None if "response_format" in quirks else self._schema,
        )
        stream = MemoryStream()
        await stream.history.replace(history_of(messages[:-1]))
        return self._reply(await agent.ask(*inputs_of(messages[-1]), stream=stream), bodies)

    def _reply(self, said: AgentReply[Any, Any], bodies: list[Any]) -> Reply:
        tokens = tokens_of(said.response.usage, self.endpoint.provider)
        thinking = thinking_in(bodies.pop() if bodies else None)
        return Reply(said.response.content or "", said.response.finish_reason, tokens, (said, bodies), thinking)


def _adapted(config: ModelConfig, quirks: frozenset[Quirk]) -> ModelConfig:
    if not quirks or not is_provider_config(config) or not dataclasses.is_dataclass(config):
        return config
    settings = chosen_settings(config)
    for name in quirks & {"temperature", "prompt_cache_options"}:
        settings.pop(name, None)
    if "max_tokens" in quirks and "max_tokens" in settings and hasattr(config, "max_completion_tokens"):
        settings["max_completion_tokens"] = settings.pop("max_tokens")
    return with_settings(type(config), settings)
