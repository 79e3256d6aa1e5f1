"""HTTP clients that the cases on one event loop share. Making one for each call costs more than the call."""

import dataclasses
import os
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from ag2.config import ModelConfig

from .endpoint import endpoint_of, is_provider_config

if TYPE_CHECKING:
    import aiohttp

seen_headers: ContextVar[dict[str, str] | None] = ContextVar("seen_headers", default=None)
"""Set around a call through AG2, which passes on no response headers, to receive them."""


class Clients:
    """Use each instance from one event loop only."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._sdk_client: Any = None

    @property
    def session(self) -> "aiohttp.ClientSession":
        if self._session is None:
            import aiohttp

            connector = aiohttp.TCPConnector(limit=0)
            self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        return self._session

    def prepare(self, config: ModelConfig) -> ModelConfig:
        """A copy of a provider config whose SDK shares our connections, and leaves retrying to us."""
        if not is_provider_config(config) or not dataclasses.is_dataclass(config):
            return config
        endpoint = endpoint_of(config)
        changes: dict[str, Any] = {}
        if endpoint.provider in ("openai", "anthropic"):
            changes = {"max_retries": 0, "http_client": getattr(config, "http_client", None) or self._shared()}
        if endpoint.may_be_keyless and not getattr(config, "api_key", None) and not os.environ.get("OPENAI_API_KEY"):
            changes["api_key"] = "none"  # The SDK insists on one.
        return dataclasses.replace(config, **changes)

    def _shared(self) -> Any:
        if self._sdk_client is None:
            import openai

            self._sdk_client = openai.DefaultAsyncHttpxClient(event_hooks={"response": [_note_headers]})
        return self._sdk_client

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
        if self._sdk_client is not None:
            await self._sdk_client.aclose()


async def _note_headers(response: Any) -> None:
    if (seen := seen_headers.get()) is not None:
        seen.update(response.headers)
