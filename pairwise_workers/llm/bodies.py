"""What a reply's JSON says beside its text, for OpenAI's two APIs and the servers that follow them."""

from typing import Any

from .behaviours import Ending, Part, ending_of, part_of
from .faults import ProviderError
from .headers import Headers
from .prices import Tokens


def tokens_in(document: Any) -> Tokens | None:
    usage = document.get("usage") if isinstance(document, dict) else None
    if not usage or not isinstance(usage, dict):
        return None
    prompt = int(usage.get("prompt_tokens") or usage.get("input_tokens") or 0)
    output = int(usage.get("completion_tokens") or usage.get("output_tokens") or 0)
    output = max(output, int(part_of(document, Part.TOTAL_TOKENS) or 0) - prompt)
    read, written = int(part_of(document, Part.CACHE_READ) or 0), int(part_of(document, Part.CACHE_WRITE) or 0)
    return Tokens(prompt, output, read, written, str(part_of(document, Part.TIER) or ""))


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
