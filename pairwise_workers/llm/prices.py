"""What a call costs, by the genai-prices table or the user's own prices."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from ..model.options import Price
from .endpoint import SERVICE, Endpoint

_TABLE_NAMES = {"gemini": "google", "vertexai": "google", "bedrock": "aws", "xai": "x-ai"}
# The table's tiers change at whole thousands of prompt tokens, and its off-peak prices on the quarter hour.
_STEP_TOKENS = 1000
_STEP_SECONDS = 900


class Tokens(NamedTuple):
    input: int
    """All of the prompt, whether or not the provider's own cache served it."""
    output: int
    cache_read: int = 0
    cache_write: int = 0
    tier: str = ""
    """The service tier, or Anthropic's speed, that served the call, if the reply says."""


def cost(endpoint: Endpoint, tokens: Tokens, overrides: Mapping[str, Price]) -> float | None:
    """US dollars, or None if the model's price is unknown."""
    if price := overrides.get(endpoint.model):
        return (tokens.input * price.input + tokens.output * price.output) / 1e6
    size, period = max(tokens.input - 1, 0) // _STEP_TOKENS, int(time.time()) // _STEP_SECONDS
    rates = _rates(endpoint, tokens.tier or endpoint.tier, size, period)
    return None if rates is None else sum(rate * count for rate, count in zip(rates, (1, *tokens[:4]), strict=True))


def charges_for_cache_writes(endpoint: Endpoint) -> bool:
    plain, written = (cost(endpoint, Tokens(1000, 0, 0, count), {}) or 0 for count in (0, 1000))
    return written > 1.01 * plain


def missing_price(endpoint: Endpoint, overrides: Mapping[str, Price]) -> str | None:
    """Why a cost budget cannot be kept for this model, if it cannot."""
    if endpoint.provider == SERVICE or cost(endpoint, Tokens(1, 1), overrides) is not None:
        return None
    return (
        f"max_cost needs a price, and {endpoint} has no known price. Give one in dollars per million tokens "
        f"(--price {endpoint.model}=INPUT,OUTPUT, or prices= in RunOptions), or use max_tokens."
    )


@lru_cache(maxsize=1024)
def _rates(endpoint: Endpoint, tier: str, size: int, period: int) -> tuple[float, ...] | None:
    """Dollars for a call, and for a token of each kind. Asking the table takes 0.2 ms, too long for every call."""
    import genai_prices  # A quarter of a second, which a run without model calls never pays.

    def table(where: dict[str, str], prompt: int, **others: int) -> float:
        usage = genai_prices.Usage(input_tokens=prompt, **others)
        context = {"service_tier": tier, "speed": tier} if tier else None
        price = genai_prices.calc_price(usage, endpoint.model, price_context=context, **where)  # type: ignore[call-overload]
        return float(price.total_price)

    prompt, half = (size + 1) * _STEP_TOKENS, _STEP_TOKENS // 2
    # The host decides. Behind an unknown host, such as a proxy, a provider's own models keep their price.
    provider = _TABLE_NAMES.get(endpoint.provider, endpoint.provider)
    for where in ({"provider_api_url": endpoint.url}, {"provider_id": provider}):
        with suppress(LookupError):
            base = table(where, prompt)
            per_input = (base - table(where, prompt - half)) / half
            kinds = ("output_tokens", "cache_read_tokens", "cache_write_tokens")
            others = [(table(where, prompt, **{kind: half}) - base) / half for kind in kinds]
            return base - per_input * prompt, per_input, *others
    return None


def guess_tokens(characters: int) -> int:
    """About four characters make a token of English prose or code."""
    return characters // 4 + 1
