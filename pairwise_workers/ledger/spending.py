"""Recording what a run spends, as counters named `<column>:<counter>`."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping

from ..model.ids import new_token
from ..model.options import RunOptions
from ..model.spec import RunSpec
from ..model.usage import Spend, Usage
from .connection import Command
from .layout import RunKeys, run_script

NANO = 10**9
"""Money is counted in whole nanodollars, so that sums are exact."""

_CHARGE = run_script("charge")


def charge(run: RunKeys, column: int, spend: Spend) -> Command:
    """The command that adds `spend` to a column's usage, once however often it is sent."""
    counters = (part for name, amount in amounts_of(spend).items() if amount for part in (name, amount))
    return run.command(_CHARGE, new_token(), int(time.time() * 1000), column, *counters)


def count_rate_limited(run: RunKeys) -> Command:
    """The command that adds one 429 to the fleet's totals, likewise."""
    return run.command(_CHARGE, new_token(), int(time.time() * 1000), "", "rate_limited", 1)


def budget_fields(options: RunOptions) -> dict[str, int]:
    """The fields of a run's state that hold its budget. 0 is none."""
    cost = max(1, round(options.max_cost * NANO)) if options.max_cost else 0
    return {"max_tokens": options.max_tokens or 0, "max_cost": cost}


def spends_of(counters: Mapping[str, int], width: int) -> list[Spend]:
    """One for each column."""
    columns: dict[int, dict[str, int]] = defaultdict(dict)
    for field, amount in counters.items():
        number, _, counter = field.partition(":")
        columns[int(number)][counter] = amount
    spends = []
    for column in range(width):
        counted = columns[column]
        cost, unpriced = counted.pop("nanodollars", 0) / NANO, counted.pop("unpriced", 0)
        spends.append(Spend(**counted, cost_usd=None if unpriced else cost))
    return spends


def usage_of(counters: Mapping[str, int], spec: RunSpec, meeting: int | None = None) -> Usage:
    """A meeting has only its comparators' part, since it shares the answers with the others."""
    by_member = Counter[str]()
    for field, amount in counters.items():
        number, _, counter = field.partition(":")
        if meeting is None or int(number) in spec.columns_of(meeting):
            by_member[f"{spec.member_of(int(number))}:{counter}"] += amount
    spends = spends_of(by_member, len(spec.members))
    by_comparator = dict(zip(spec.keys, spends[len(spec.variants) :], strict=True))
    by_variant = {column.key: spend for column, spend in zip(spec.variants, spends, strict=False)}
    return Usage.of(by_comparator, by_variant if meeting is None else {})


def counters_of(usage: Usage, spec: RunSpec, meeting: int | None = None) -> dict[str, int]:
    """The inverse of `usage_of`."""
    counters: dict[str, int] = {}
    for number in range(spec.width) if meeting is None else spec.columns_of(meeting):
        spend = (usage.by_comparator if spec.is_case(number) else usage.by_variant).get(
            spec.column(number).key, Spend()
        )
        counters |= {f"{number}:{name}": amount for name, amount in amounts_of(spend).items()}
    return counters


def counters_in(fields: Mapping[str, str]) -> dict[str, int]:
    """Those among the fields of a run's state."""
    return {name.removeprefix("usage:"): int(amount) for name, amount in fields.items() if name.startswith("usage:")}


def usage_fields(counters: Mapping[str, int]) -> dict[str, int]:
    """The fields of a run's state that hold these counters."""
    return {
        **{f"usage:{name}": amount for name, amount in counters.items()},
        "spent_tokens": sum(amount for name, amount in counters.items() if name.endswith("_tokens")),
        "spent_cost": sum(amount for name, amount in counters.items() if name.endswith("nanodollars")),
    }


def amounts_of(spend: Spend) -> dict[str, int]:
    return {
        "calls": spend.calls,
        "cached_calls": spend.cached_calls,
        "input_tokens": spend.input_tokens,
        "output_tokens": spend.output_tokens,
        "nanodollars": round((spend.cost_usd or 0) * NANO),
        "unpriced": int(spend.cost_usd is None),
    }
