"""What a reply's JSON says beside its text, for OpenAI's and Anthropic's APIs and the servers that follow them."""

from typing import Any

from .behaviours import Ending, Part, ending_of, part_of
from .faults import ProviderError
from .headers import Headers
from .prices import Tokens

_MOST_TOKENS = 10**9


def tokens_in(document: Any) -> Tokens | None:
    """None if it has no counts, or ones that cannot be true."""
    usage = document.get("usage") if isinstance(document, dict) else None
    if not usage or not isinstance(usage, dict):
        return None
    parts = (Part.TOTAL_TOKENS, Part.REASONING_TOKENS, Part.CACHE_READ, Part.CACHE_WRITE)
    try:
        prompt = _count(usage.get("prompt_tokens") or usage.get("input_tokens"))
        output = _count(usage.get("completion_tokens") or usage.get("output_tokens"))
        total, reasoning, read, written = (_count(part_of(document, part)) for part in parts)
    except (ValueError, TypeError, OverflowError):
        return None
    # Anthropic counts cached tokens apart from the prompt's, and some gateways pass that on.
    if document.get("type") == "message" or read + written > prompt:
        prompt += read + written
    if not total and reasoning > output:
        output += reasoning
    return Tokens(prompt, max(output, total - prompt), read, written, str(part_of(document, Part.TIER) or ""))


def _count(value: Any) -> int:
    if not 0 <= (count := int(value or 0)) <= _MOST_TOKENS:
        raise ValueError(value)
    return count


def billed(tokens: Tokens | None, finish_reason: str | None, *, is_empty: bool) -> Tokens | None:
    """A server that does not count may say 0. Only a reply that holds nothing can have been free."""
    if tokens and (tokens.input or tokens.output):
        return tokens
    return Tokens(0, 0) if is_empty and (tokens or ending_of(finish_reason) is Ending.REFUSED) else None


def raise_if_failed(document: Any, finish_reason: str | None, headers: Headers, tokens: Tokens | None) -> None:
    """A reply with a status of 200 may still hold an error, or have broken off."""
    error = part_of(document, Part.ERROR)
    if any(error.values()) if isinstance(error, dict) else error:  # A gateway may send its fields empty.
        raise ProviderError.of(200, headers, document, tokens)
    if ending_of(finish_reason) is Ending.BROKEN:
        raise ProviderError(502, f"the reply ended with {finish_reason}", headers, tokens)


def thinking_in(document: Any) -> str:
    thinking = part_of(document, Part.THINKING)
    return thinking if isinstance(thinking, str) else ""
