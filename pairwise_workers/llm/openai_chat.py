"""Chat with an OpenAI-compatible endpoint, straight over aiohttp: a tenth of the CPU of going through an agent."""

import json
import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from ag2.config import ModelConfig, OpenAIConfig
from pydantic import BaseModel

from ..model.conversation import Message, message, text_of
from ..model.images import extra_characters
from ..model.packing import is_plain
from .behaviours import ending_of
from .bodies import billed, raise_if_failed, thinking_in, tokens_in
from .chat import Chat, Quirk, Reply
from .configs import chosen_settings
from .endpoint import api_key, azure_headers, endpoint_of
from .faults import ProviderError
from .headers import Headers
from .keys import SETTING
from .meter import HARMLESS_PROMPT, Answer, Meter, Probe
from .prices import guess_tokens
from .transport import post, proxy_for

_NOT_IN_BODY = {
    *("api_key", "base_url", "websocket_base_url", "organization", "project", "timeout", "max_retries"),
    *("default_headers", "default_query", "extra_body", SETTING),
}
_EXPECTED_OUTPUT_TOKENS = 150
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class OpenAIRequest:
    """The parts of a request that a config fixes."""

    def __init__(self, config: OpenAIConfig, schema: type[BaseModel] | None) -> None:
        self.endpoint = endpoint_of(config)
        self.url = self.endpoint.at("/chat/completions")
        if config.default_query:
            self.url += ("&" if "?" in self.url else "?") + urlencode(config.default_query)
        self.timeout = config.timeout if isinstance(config.timeout, int | float) else None
        self.body = {
            "stream": False,
            **({} if schema is None else {"response_format": _response_format(schema)}),
            **{name: value for name, value in chosen_settings(config).items() if name not in _NOT_IN_BODY},
            **(config.extra_body or {}),
        }
        self._openings: dict[frozenset[Quirk], str] = {}
        key = api_key(config)
        headers = {
            "Content-Type": "application/json",
            "Authorization": key and f"Bearer {key}",
            **azure_headers(self.endpoint, key),
            "OpenAI-Organization": config.organization or os.environ.get("OPENAI_ORG_ID"),
            "OpenAI-Project": config.project or os.environ.get("OPENAI_PROJECT_ID"),
            **(config.default_headers or {}),
        }
        self.headers = {name: value for name, value in headers.items() if value}
        self.proxy = proxy_for(self.url)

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
        if type(config) is not OpenAIConfig or config.streaming or not is_plain(chosen_settings(config)):
            return False
        return (proxy_for(endpoint_of(config).url) or "http").startswith("http")  # aiohttp does not speak SOCKS.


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
        data = self._encoded(messages, quirks)
        tokens = guess_tokens(len(data) + extra_characters(messages)) + _EXPECTED_OUTPUT_TOKENS
        harmless = [message("user", HARMLESS_PROMPT)]
        probe = Probe(
            lambda: self._post(meter, self._encoded(harmless, quirks)), lambda: "\n".join(map(text_of, messages))
        )
        return await meter.call(self.endpoint, lambda: self._post(meter, data), tokens, probe)

    def _encoded(self, messages: Sequence[Message], quirks: frozenset[Quirk]) -> bytes:
        # A lone surrogate is not valid in JSON for most servers, so it goes out as a question mark.
        return f'{self._request.opening(quirks)}, "messages": {_to_json(messages)}}}'.encode(errors="replace")

    async def _post(self, meter: Meter, data: bytes) -> Answer[Reply]:
        request, session = self._request, meter.clients.session
        follow = "api-key" not in request.headers
        response = await post(
            session, request.url, data, request.headers, proxy=request.proxy, timeout=request.timeout, follow=follow
        )
        return read_completion(*response)


def read_completion(status: int, headers: Headers, body: Any) -> Answer[Reply]:
    """The reply in a body, which is bytes or parsed JSON. Raises `ProviderError` if it holds none."""
    if status >= 400:
        raise ProviderError.of(status, headers, body)
    tokens = None
    try:
        document = json.loads(body) if isinstance(body, bytes) else body
        tokens = tokens_in(document)
        choice = (document.get("choices") or [{}])[0] if isinstance(document, dict) else {}
        reason = choice.get("finish_reason")
        raise_if_failed(document, reason, headers, tokens)
        said = (choice.get("message") or {}) if ending_of(reason) else choice["message"]  # Gemini leaves it out.
        content = said.get("content") or ""
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content if part.get("type", "text") == "text")
        refusal = said.get("refusal")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        # Gateways report a failure upstream with a 200.
        raise ProviderError.of(200, headers, body, tokens) from None
    text, reason, thinking = str(refusal or content), "refusal" if refusal else reason, thinking_in(document)
    tokens = billed(tokens, reason, is_empty=not (text or thinking))
    return Answer(Reply(text, reason, tokens, thinking=thinking), tokens, headers)
