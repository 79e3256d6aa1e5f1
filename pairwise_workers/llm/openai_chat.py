"""Chat with an OpenAI-compatible endpoint, straight over aiohttp: a tenth of the CPU of going through an agent."""

import json
import os
import urllib.request
from collections.abc import Sequence
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from ag2.config import ModelConfig, OpenAIConfig
from pydantic import BaseModel

from ..model.conversation import Message
from ..model.images import extra_characters
from ..model.packing import is_plain
from ..model.secrets import redact
from ..model.text import shorten
from .chat import Chat, Quirk, Reply
from .configs import chosen_settings
from .endpoint import endpoint_of
from .faults import ProviderError
from .meter import Answer, Meter
from .prices import Tokens, guess_tokens

_NOT_IN_BODY = {
    *("api_key", "base_url", "websocket_base_url", "organization", "project", "timeout", "max_retries"),
    *("default_headers", "default_query", "extra_body"),
}
_EXPECTED_OUTPUT_TOKENS = 150
_CONNECT_SECONDS = 10
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class OpenAIRequest:
    """The parts of a request that a config fixes."""

    def __init__(self, config: OpenAIConfig, schema: type[BaseModel] | None) -> None:
        self.endpoint = endpoint_of(config)
        self.url = f"{self.endpoint.url}/chat/completions"
        self.timeout = config.timeout if isinstance(config.timeout, int | float) else None
        self.query = {name: str(value) for name, value in (config.default_query or {}).items()} or None
        self.body = {
            "stream": False,
            **({} if schema is None else {"response_format": _response_format(schema)}),
            **{name: value for name, value in chosen_settings(config).items() if name not in _NOT_IN_BODY},
            **(config.extra_body or {}),
        }
        self._openings: dict[frozenset[Quirk], str] = {}
        key = config.api_key or os.environ.get("OPENAI_API_KEY")
        headers = {
            "Content-Type": "application/json",
            "Authorization": key and f"Bearer {key.strip()}",
            "OpenAI-Organization": config.organization or os.environ.get("OPENAI_ORG_ID"),
            "OpenAI-Project": config.project or os.environ.get("OPENAI_PROJECT_ID"),
            **(config.default_headers or {}),
        }
        self.headers = {name: value for name, value in headers.items() if value}
        parts = urlsplit(self.url)
        self.proxy = (
            None if urllib.request.proxy_bypass(parts.netloc) else urllib.request.getproxies().get(parts.scheme)
        )

    def opening(self, quirks: frozenset[Quirk]) -> str:
        """The body as JSON, up to where the messages go."""
        if quirks not in self._openings:
            body = {name: value for name, value in self.body.items() if name not in (*quirks, "messages")}
            if "max_tokens" in quirks and "max_tokens" in self.body:
                body["max_completion_tokens"] = self.body["max_tokens"]
            self._openings[quirks] = _to_json(body)[:-1]
        return self._openings[quirks]

    @staticmethod
    def serves(config: ModelConfig) -> bool:
        return type(config) is OpenAIConfig and not config.streaming and is_plain(chosen_settings(config))


def _response_format(schema: type[BaseModel]) -> dict[str, Any]:
    strict = {"name": schema.model_config.get("title") or schema.__name__, "strict": True}
    closed = schema.model_json_schema() | {"additionalProperties": False}
    return {"type": "json_schema", "json_schema": strict | {"schema": closed}}


class OpenAIChat(Chat):
    def __init__(self, request: OpenAIRequest) -> None:
        super().__init__(request.endpoint)
        self._request = request

    async def _send(
        self, meter: Meter, messages: Sequence[Message], last: Reply | None, quirks: frozenset[Quirk]
    ) -> Reply:
        # A lone surrogate is not valid in JSON for most servers, so it goes out as a question mark.
        data = f'{self._request.opening(quirks)}, "messages": {_to_json(messages)}}}'.encode(errors="replace")
        tokens = guess_tokens(len(data) + extra_characters(messages)) + _EXPECTED_OUTPUT_TOKENS
        return await meter.call(self.endpoint, lambda: self._post(meter, data), tokens)

    async def _post(self, meter: Meter, data: bytes) -> Answer[Reply]:
        import aiohttp

        request = self._request
        try:
            async with meter.clients.session.post(
                request.url,
                data=data,
                params=request.query,
                headers=request.headers,
                proxy=request.proxy,
                ssl=_tls() if request.url.startswith("https") else True,
                timeout=aiohttp.ClientTimeout(total=request.timeout, sock_connect=_CONNECT_SECONDS),
            ) as response:
                content = await response.read()
        except TimeoutError:
            raise ConnectionError("the request timed out") from None
        except aiohttp.InvalidURL:
            raise ProviderError(404, "this is not a URL. Write it as http://host:port/v1", {}) from None
        if response.status >= 400:
            raise ProviderError(response.status, _error_text(content), response.headers)
        try:
            return _answer(json.loads(content), response.headers)
        except (ValueError, LookupError, TypeError, AttributeError):
            # Gateways report a failure upstream with a 200.
            raise ProviderError(502, f"not a chat completion: {_error_text(content)}", response.headers) from None


def _answer(document: dict[str, Any], headers: Any) -> Answer[Reply]:
    choice = document["choices"][0]
    message = choice["message"]
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    tokens = None
    if usage := document.get("usage"):
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        counts = (usage.get("prompt_tokens"), usage.get("completion_tokens"), cached)
        tokens = Tokens(*(int(count or 0) for count in counts))
    refusal = message.get("refusal")
    reply = Reply(str(refusal or content), "refusal" if refusal else choice.get("finish_reason"), tokens)
    return Answer(reply, tokens, headers)


def _error_text(content: bytes) -> str:
    try:
        error = json.loads(content)["error"]
        labels = {str(error[name]) for name in ("code", "type", "param") if error.get(name)}
        return str(error["message"]) + (f" ({', '.join(sorted(labels))})" if labels else "")
    except (ValueError, LookupError, TypeError, AttributeError):
        return shorten(redact(content.decode(errors="replace")), 1000)


@cache
def _tls() -> Any:
    """The certificates that the OpenAI SDK would trust."""
    import httpx2

    return httpx2.create_ssl_context()
