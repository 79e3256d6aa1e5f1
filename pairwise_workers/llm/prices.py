"""What a call costs, by the genai-prices table or the user's own prices."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from ..model.options import Price
from .endpoint import Endpoint

_TABLE_NAMES = {"gemini": "google", "vertexai": "google", "bedrock": "aws", "xai": "x-ai"}


class Tokens(NamedTuple):
    input: int
    """All of the prompt, whether or not the provider's own cache served it."""
    output: int
    cache_read: int = 0
    cache_write: int = 0


def cost(endpoint: Endpoint, tokens: Tokens, overrides: Mapping[str, Price]) -> float | None:
    """US dollars, or None if the model's price is unknown."""
    if price := overrides.get(endpoint.model):
        return (tokens.input * price.input + tokens.output * price.output) / 1e6
    provider = _table_provider(endpoint)
    if provider is None:
        return None
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    try:
        return float(genai_prices.calc_price(usage, endpoint.model, provider_id=provider).total_price)
    except ValueError:  # The provider's counts contradict each other.
        return None


def missing_price(endpoint: Endpoint, overrides: Mapping[str, Price]) -> str | None:
    """Why a cost budget cannot be kept for this model, if it cannot."""
    if cost(endpoint, Tokens(1, 1), overrides) is not None:
        return None
    return (
        f"max_cost needs a price, and {endpoint} has no known price. Give one in dollars per million tokens "
        f"(--price {endpoint.model}=INPUT,OUTPUT, or prices= in RunOptions), or use max_tokens."
    )


@lru_cache(maxsize=256)
def _table_provider(endpoint: Endpoint) -> str | None:
    """The host decides. Behind an unknown host, such as a proxy, a provider's own models keep their price."""
    import genai_prices  # A quarter of a second, which a run without model calls never pays.

    one = genai_prices.Usage(input_tokens=1)
    with suppress(LookupError):
        return genai_prices.calc_price(one, endpoint.model, provider_api_url=endpoint.url).provider.id
    with suppress(LookupError):
        provider = _TABLE_NAMES.get(endpoint.provider, endpoint.provider)
        return genai_prices.calc_price(one, endpoint.model, provider_id=provider).provider.id
    return None


def guess_tokens(characters: int) -> int:
    """About four characters make a token of English prose or code."""
    return characters // 4 + 1
