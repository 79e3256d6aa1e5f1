"""The one way in for the calls that this package makes itself: a judge's, and a prompt variant's."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, cast

from ag2.config import ModelConfig, OpenAIConfig
from ag2.middleware.base import MiddlewareFactory
from pydantic import BaseModel

from ..model.conversation import Message
from ..model.secrets import remember_secret
from .agent_chat import AgentChat
from .batch.meter import BatchMeter
from .chat import Chat, Reply
from .configs import chosen_settings
from .endpoint import endpoint_of, is_provider_config
from .meter import Meter
from .openai_chat import OpenAIChat, OpenAIRequest
from .prices import charges_for_cache_writes


class ChatModel:
    def __init__(
        self,
        config: ModelConfig,
        *,
        schema: type[BaseModel] | None = None,
        middleware: Iterable[MiddlewareFactory] = (),
        exactly: bool = False,
    ) -> None:
        """`exactly` is for a variant, whose settings are what is being compared: none is dropped to get a reply."""
        self.config = config
        self.schema = schema
        self.middleware = tuple(middleware)
        self.exactly = exactly
        remember_secret(getattr(config, "api_key", None))

    async def ask(self, meter: Meter, messages: Sequence[Message], last: Reply | None = None) -> Reply:
        """The final message is the user's. `last` is the reply that stands before it, if this model gave that."""
        if isinstance(meter, BatchMeter):
            return meter.reply_to(self._chat, messages, self.schema, exactly=self.exactly)
        return await self._chat.ask(meter, messages, last, exactly=self.exactly)

    @cached_property
    def _chat(self) -> Chat:
        config = self.config if self.exactly else without_cache_writes(self.config)
        if not self.middleware and OpenAIRequest.serves(config):
            return OpenAIChat(OpenAIRequest(cast(OpenAIConfig, config), self.schema))
        return AgentChat(config, self.schema, self.middleware)


def without_cache_writes(config: ModelConfig) -> ModelConfig:
    """No two of a judge's prompts are alike, so a provider's cache would be paid for and never read."""
    if not is_provider_config(config) or not dataclasses.is_dataclass(config):
        return config
    changes: dict[str, Any] = {"prompt_caching": False} if hasattr(config, "prompt_caching") else {}
    endpoint = endpoint_of(config)
    is_open = hasattr(config, "prompt_cache_options") and "prompt_cache_options" not in chosen_settings(config)
    if is_open and endpoint.model.startswith("gpt-") and charges_for_cache_writes(endpoint):
        changes["prompt_cache_options"] = {"mode": "explicit"}
    return dataclasses.replace(config, **changes)
