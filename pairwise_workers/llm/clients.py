"""HTTP clients that the cases on one event loop share. Making one for each call costs more than the call."""

import dataclasses
import json
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from ag2.config import ModelConfig

from ..model.secrets import describe
from .configs import remember_secrets
from .endpoint import api_key, azure_headers, endpoint_of, is_provider_config
from .faults import ReplyTooLarge
from .headers import Headers
from .interruptions import Refused
from .transport import LARGEST_REPLY, tls

if TYPE_CHECKING:
    import aiohttp


class Seen:
    """The HTTP responses behind a call through AG2, which passes on only some of the last.

    There are several if Anthropic pauses a turn, and AG2 asks it to go on.
    """

    def __init__(self, *, without_system: bool) -> None:
        self.responses: list[Any] = []
        self.without_system = without_system
        """The model refuses a system message, and AG2 sends one even if it is empty."""
        self.is_done = False
        """A stream has said so."""
        self._last_events: dict[int, bytes] = {}
        self._line = b""

    @property
    def headers(self) -> Headers:
        return self.responses[-1].headers if self.responses else {}

    @property
    def was_answered(self) -> bool:
        return bool(self.responses) and self.responses[-1].status_code < 300

    @property
    def is_stream(self) -> bool:
        return bool(self.responses) and id(self.responses[-1]) in self._last_events

    def hear(self, chunk: bytes) -> None:
        """Of a stream, only the last event is kept. It tells how the reply ended, and what it cost."""
        *lines, self._line = (self._line + chunk).split(b"\n")
        for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
            self.is_done = data == b"[DONE]"
            if data.startswith(b"{"):
                self._last_events[id(self.responses[-1])] = data

    def documents(self) -> list[Any]:
        """At least one. It is None for an error's status, for what is no JSON, and for an SDK with its own client."""
        return [self._document(response) for response in self.responses] or [None]

    def _document(self, response: Any) -> Any:
        try:
            if (event := self._last_events.get(id(response))) is not None:
                return (document := json.loads(event)).get("response", document)
            return json.loads(response.content) if response.status_code < 300 else None
        except (ValueError, RuntimeError):
            return None


seen: ContextVar[Seen | None] = ContextVar("seen", default=None)
"""Set around a call through AG2."""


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
        remember_secrets(config)
        endpoint = endpoint_of(config)
        changes: dict[str, Any] = {"max_retries": 0} if hasattr(config, "max_retries") else {}
        if endpoint.provider in ("openai", "anthropic"):
            changes["http_client"] = getattr(config, "http_client", None) or self._shared()
        if own := getattr(config, "botocore_config", None):
            changes["botocore_config"] = own.merge(type(own)(retries={"total_max_attempts": 1}))
        if endpoint.provider == "openai":
            changes |= _openai_settings(config)
        elif endpoint.named_key:
            changes["api_key"] = api_key(config) or "unset"
        return dataclasses.replace(config, **changes)

    def _shared(self) -> Any:
        if self._sdk_client is None:
            import openai

            hooks: Any = {"request": [_drop_system], "response": [_see]}
            try:
                self._sdk_client = openai.DefaultAsyncHttpxClient(verify=tls(), event_hooks=hooks)
            except (ImportError, ValueError) as error:
                raise Refused(f"The proxy that the environment names cannot be used: {describe(error)}") from None
        return self._sdk_client

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
        if self._sdk_client is not None:
            await self._sdk_client.aclose()


def _openai_settings(config: Any) -> dict[str, Any]:
    endpoint = endpoint_of(config)
    key = api_key(config)
    settings: dict[str, Any] = {}
    if key or endpoint.may_be_keyless:
        settings["api_key"] = key or "none"  # The SDK insists on one.
    if isinstance(key, str) and (headers := azure_headers(endpoint, key)):
        settings["default_headers"] = headers | dict(config.default_headers or {})
    base, _, query = endpoint.url.partition("?")
    if query:
        settings |= {"base_url": base, "default_query": dict(parse_qsl(query)) | dict(config.default_query or {})}
    return settings


async def _drop_system(request: Any) -> None:
    if (watcher := seen.get()) is not None and watcher.without_system and request.url.path.endswith("/completions"):
        import httpx2

        body = json.loads(request.content)
        body["messages"] = [said for said in body["messages"] if said != {"role": "system", "content": ""}]
        data = json.dumps(body).encode()
        request.stream, request.headers["Content-Length"] = httpx2.ByteStream(data), str(len(data))


async def _see(response: Any) -> None:
    if (watcher := seen.get()) is not None:
        watcher.responses.append(response)
    if "event-stream" not in response.headers.get("content-type", ""):
        response.stream = _watched_stream()(response.stream, _size_limit())
    elif watcher is not None:
        response.stream = _watched_stream()(response.stream, watcher.hear)


def _size_limit() -> Callable[[bytes], None]:
    size = 0

    def add(chunk: bytes) -> None:
        nonlocal size
        if (size := size + len(chunk)) > LARGEST_REPLY:
            raise ReplyTooLarge(LARGEST_REPLY)

    return add


@cache
def _watched_stream() -> Any:
    import httpx2

    class WatchedStream(httpx2.AsyncByteStream):
        def __init__(self, inner: Any, on_chunk: Callable[[bytes], None]) -> None:
            self._inner = inner
            self._on_chunk = on_chunk

        async def __aiter__(self) -> AsyncIterator[bytes]:
            async for chunk in self._inner:
                self._on_chunk(chunk)
                yield chunk

        async def aclose(self) -> None:
            await self._inner.aclose()

    return WatchedStream
