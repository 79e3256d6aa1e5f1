"""The one way in for the calls that this package makes itself: a judge's, and a prompt variant's."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import cast

from ag2.config import ModelConfig, OpenAIConfig
from ag2.middleware.base import MiddlewareFactory
from pydantic import BaseModel

from ..model.conversation import Message
from .agent_chat import AgentChat
from .batch.meter import BatchMeter
from .chat import Chat, Reply
from .configs import cache_identity, remember_secrets, without_cache_writes
from .endpoint import endpoint_of
from .meter import Meter
from .openai_chat import OpenAIChat, OpenAIRequest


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
        remember_secrets(config)

    async def ask(self, meter: Meter, messages: Sequence[Message], last: Reply | None = None) -> Reply:
        """The final message is the user's. `last` is the reply that stands before it, if this model gave that."""
        if isinstance(meter, BatchMeter):
            return meter.reply_to(self._chat, messages, self.schema, exactly=self.exactly)
        return await self._chat.ask(meter, messages, last, exactly=self.exactly)

    def identity(self, system: str) -> bytes | None:
        """All that shapes a reply, the user's prompt aside. Middleware could change anything, so it has none."""
        settings = None if self.middleware else cache_identity(self.config)
        if settings is None:
            return None
        return json.dumps([endpoint_of(self.config).url, settings, system], sort_keys=True, default=str).encode()

    @cached_property
    def _chat(self) -> Chat:
        config = self.config if self.exactly else without_cache_writes(self.config)
        if not self.middleware and OpenAIRequest.serves(config):
            return OpenAIChat(OpenAIRequest(cast(OpenAIConfig, config), self.schema))
        return AgentChat(config, self.schema, self.middleware)
