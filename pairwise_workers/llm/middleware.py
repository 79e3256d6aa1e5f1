"""Putting an AG2 agent's model calls through a meter."""

from collections.abc import Sequence

from ag2 import Context
from ag2.events import BaseEvent, BinaryInput, ModelRequest, ModelResponse, UrlInput, Usage, render_for_prompt
from ag2.middleware import BaseMiddleware, LLMCall

from ..model.images import IMAGE_TOKENS
from .clients import seen_headers
from .endpoint import Endpoint
from .faults import ProviderError
from .meter import Answer, Meter
from .prices import Tokens, guess_tokens

_EXPECTED_OUTPUT_TOKENS = 300


class Metered(BaseMiddleware):
    """Goes innermost, so that a retried call leaves no mark on the trace."""

    def __init__(self, event: BaseEvent, context: Context, *, meter: Meter, endpoint: Endpoint) -> None:
        super().__init__(event, context)
        self._meter = meter
        self._endpoint = endpoint

    async def on_llm_call(self, call_next: LLMCall, events: Sequence[BaseEvent], context: Context) -> ModelResponse:
        async def send() -> Answer[ModelResponse]:
            headers: dict[str, str] = {}
            seen_headers.set(headers)
            response = await call_next(events, context)
            if self._endpoint.url and not (
                response.message or response.tool_calls or response.finish_reason or response.usage
            ):
                raise ProviderError(502, "the reply is no completion", headers)  # A gateway's error, sent with a 200.
            return Answer(response, tokens_of(response.usage, self._endpoint.provider), headers)

        characters = sum(map(len, context.prompt)) + sum(len(render_for_prompt(event)) for event in events)
        parts = (part for event in events if isinstance(event, ModelRequest) for part in event.parts)
        characters += 4 * IMAGE_TOKENS * sum(isinstance(part, (BinaryInput, UrlInput)) for part in parts)
        response = await self._meter.call(self._endpoint, send, guess_tokens(characters) + _EXPECTED_OUTPUT_TOKENS)
        await self._meter.flush()
        return response


def tokens_of(usage: Usage, provider: str) -> Tokens | None:
    if not usage:
        return None
    prompt, output = int(usage.prompt_tokens or 0), int(usage.completion_tokens or 0)
    read, written = int(usage.cache_read_input_tokens or 0), int(usage.cache_creation_input_tokens or 0)
    if provider in ("anthropic", "bedrock"):  # These count cached tokens apart from the prompt's.
        prompt += read + written
    if provider in ("gemini", "vertexai"):  # These count thinking apart from the output, and bill it as output.
        output += int(usage.thinking_tokens or 0)
    return Tokens(prompt, output, read, written)
