"""Recording what a run spends."""

from ..model.ids import new_token
from ..model.usage import Spend
from .connection import Command, Script
from .layout import RunKeys

NANO = 10**9
"""Money is counted in whole nanodollars, so that sums are exact."""

_CHARGE = Script("charge")


def charge(run: RunKeys, column: int, spend: Spend) -> Command:
    """The command that adds `spend` to a column's usage, once however often it is sent."""
    amounts = {
        "calls": spend.calls,
        "cached_calls": spend.cached_calls,
        "input_tokens": spend.input_tokens,
        "output_tokens": spend.output_tokens,
        "nanodollars": round((spend.cost_usd or 0) * NANO),
        "unpriced": int(spend.cost_usd is None),
    }
    counters = (part for name, amount in amounts.items() if amount for part in (name, amount))
    return run.command(_CHARGE, new_token(), column, *counters)


def count_rate_limited(run: RunKeys) -> Command:
    """The command that adds one 429 to the fleet's totals, likewise."""
    return run.command(_CHARGE, new_token(), "", "rate_limited", 1)
