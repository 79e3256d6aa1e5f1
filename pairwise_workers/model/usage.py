"""What a run has spent."""

from collections.abc import Iterable

from .frozen import Frozen


class Spend(Frozen):
    calls: int = 0
    """Calls that a provider answered, re-asks included."""
    cached_calls: int = 0
    """Calls that the cache answered, for nothing."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None if any call was to a model with no known price, or came back with no token counts."""


class Usage(Spend):
    """The totals, and their parts."""

    by_comparator: dict[str, Spend] = {}
    by_variant: dict[str, Spend] = {}

    @classmethod
    def of(cls, by_comparator: dict[str, Spend], by_variant: dict[str, Spend]) -> "Usage":
        parts = [*by_comparator.values(), *by_variant.values()]
        return cls(**total(parts).model_dump(), by_comparator=by_comparator, by_variant=by_variant)


def total(parts: Iterable[Spend]) -> Spend:
    parts = list(parts)
    costs = [part.cost_usd for part in parts if part.cost_usd is not None]
    return Spend(
        calls=sum(part.calls for part in parts),
        cached_calls=sum(part.cached_calls for part in parts),
        input_tokens=sum(part.input_tokens for part in parts),
        output_tokens=sum(part.output_tokens for part in parts),
        cost_usd=round(sum(costs), 9) if len(costs) == len(parts) else None,
    )
