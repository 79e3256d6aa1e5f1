"""Putting an AG2 agent's model calls through a meter."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ag2 import Context
from ag2.events import (
    BaseEvent,
    BinaryInput,
    ModelRequest,
    ModelResponse,
    TextInput,
    UrlInput,
    Usage,
    render_for_prompt,
)
from ag2.middleware import BaseMiddleware, LLMCall

from ..model.images import IMAGE_TOKENS
from .bodies import billed, raise_if_failed, tokens_in
from .clients import Seen, seen
from .endpoint import Endpoint
from .faults import ProviderError, diagnose
from .meter import HARMLESS_PROMPT, Answer, Meter, Probe
from .prices import Tokens, guess_tokens

_EXPECTED_OUTPUT_TOKENS = 300
_NO_COMPLETION = "the reply is no completion"


class Metered(BaseMiddleware):
    """Goes innermost, so that a retried call leaves no mark on the trace."""

    def __init__(
        self,
        event: BaseEvent,
        context: Context,
        *,
        meter: Meter,
        endpoint: Endpoint,
        on_body: Callable[[Any], None] = lambda document: None,
        without_system: bool = False,
    ) -> None:
        super().__init__(event, context)
        self._meter = meter
        self._endpoint = endpoint
        self._on_body = on_body
        self._without_system = without_system

    async def on_llm_call(self, call_next: LLMCall, events: Sequence[BaseEvent], context: Context) -> ModelResponse:
        texts = [*context.prompt, *map(render_for_prompt, events)]
        send = partial(self._send, call_next, context)
        probe = Probe(lambda: send([ModelRequest([TextInput(HARMLESS_PROMPT)])]), lambda: "\n".join(texts))
        parts = (part for event in events if isinstance(event, ModelRequest) for part in event.parts)
        images = sum(isinstance(part, (BinaryInput, UrlInput)) for part in parts)
        tokens = guess_tokens(sum(map(len, texts))) + IMAGE_TOKENS * images + _EXPECTED_OUTPUT_TOKENS
        response = await self._meter.call(self._endpoint, partial(send, events), tokens, probe)
        await self._meter.flush()
        return response

    async def _send(self, call_next: LLMCall, context: Context, events: Sequence[BaseEvent]) -> Answer[ModelResponse]:
        watching = seen.set(http := Seen(without_system=self._without_system))
        try:
            response = await call_next(events, context)
        except Exception as error:
            documents = http.documents()
            self._count(documents)
            raise_if_failed(documents[-1], None, http.headers, None)  # AG2 may have tripped over an error's shape.
            is_unreadable = http.was_answered and not http.is_stream and not _is_completion(documents[-1])
            if is_unreadable and diagnose(error, own_call=True) is None:
                raise ProviderError(502, _NO_COMPLETION, http.headers) from None
            raise
        finally:
            seen.reset(watching)
        *earlier, document = http.documents()
        self._count(earlier)
        if isinstance(document, dict) and http.is_stream:  # AG2 hears only of a response that was completed.
            response.finish_reason = response.finish_reason or document.get("status")
        has_counts = isinstance(document, dict) and document.get("usage")
        tokens = tokens_in(document) if has_counts else tokens_of(response.usage, self._endpoint.provider)
        raise_if_failed(document, response.finish_reason, http.headers, tokens)
        is_empty = not (response.message or response.tool_calls)
        if http.is_stream and not (response.finish_reason or http.is_done or has_counts):
            raise ProviderError(502, "the stream broke off", http.headers, tokens)
        if self._endpoint.url and is_empty and not response.finish_reason:
            is_blank = document is not None and not http.is_stream and not _is_completion(document)
            if is_blank or not response.usage:  # A gateway's error, sent with a 200.
                raise ProviderError(502, _NO_COMPLETION, http.headers, tokens)
        self._on_body(document)
        return Answer(response, billed(tokens, response.finish_reason, is_empty=is_empty), http.headers)

    def _count(self, documents: list[Any]) -> None:
        """For replies that were paid for, and that AG2 does not hand over."""
        for tokens in filter(None, map(tokens_in, documents)):
            self._meter.count(self._endpoint, tokens)


def _is_completion(document: Any) -> bool:
    return isinstance(document, dict) and any(map(document.get, ("choices", "output", "content")))


def tokens_of(usage: Usage, provider: str) -> Tokens | None:
    if not usage:
        return None
    prompt, output = int(usage.prompt_tokens or 0), int(usage.completion_tokens or 0)
    read, written = int(usage.cache_read_input_tokens or 0), int(usage.cache_creation_input_tokens or 0)
    if provider in ("anthropic", "bedrock"):  # These count cached tokens apart from the prompt's.
        prompt += read + written
    if provider in ("gemini", "vertexai", "xai"):  # These count thinking apart from the output, and bill it as output.
        output += int(usage.thinking_tokens or 0)
    output = max(output, int(usage.total_tokens or 0) - prompt)  # So do some servers that speak OpenAI's API.
    return Tokens(prompt, output, read, written)
