"""Token counts, under any provider's names."""

from typing import Any

from .chat_parts import unwrapped
from .record import Record
from .values import as_count, is_null, squeezed

_CACHED_APART = (
    *("cachereadinputtokens", "cachecreationinputtokens", "cachewriteinputtokens"),  # Anthropic and Bedrock
    *("inputtokenscacheread", "inputtokenscachewrite"),  # Inspect
)


def usage_in(reply: Any) -> Any:
    """The token counts of a provider's response, or of a LangChain message."""
    if not isinstance(reply, dict) or "eval_count" in reply:  # Ollama has them at the top.
        return reply
    reply = unwrapped(reply)
    return reply.get("usage") or reply.get("usageMetadata") or reply.get("usage_metadata")


def read_usage(usage: Any, record: Record) -> None:
    """Cached input is input, and thinking is output."""
    if not isinstance(usage, dict):
        return
    counts = {squeezed(str(name)): value for name, value in usage.items() if not is_null(value)}

    def count(*names: str) -> int | None:
        for name in names:
            if name in counts:
                return as_count(counts[name])
        return None

    given = count("prompttokens", "inputtokens", "prompt", "prompttokencount", "promptevalcount")
    output = count("completiontokens", "outputtokens", "completion", "candidatestokencount", "evalcount")
    if given is None and output is None:
        return
    cached = sum(count(name) or 0 for name in _CACHED_APART if name in counts)
    # Gateways copy Anthropic's names beside OpenAI's, whose count has the cached tokens in it. So had Inspect's once.
    is_in_count = "prompttokens" in counts or count("totaltokens") == (given or 0) + (output or 0)
    if given is not None:
        given += (0 if is_in_count and cached <= given else cached) + (count("tooluseprompttokencount") or 0)
    if thinking := count("thoughtstokencount"):
        output = (output or 0) + thinking
    record.input_tokens, record.output_tokens = given, output
