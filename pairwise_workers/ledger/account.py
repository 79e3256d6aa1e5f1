"""A budget and a bill for model calls that belong to no run."""

from ..model.ids import new_token
from ..model.options import RunOptions
from ..model.usage import Spend
from .connection import Connection, as_dict
from .layout import RunKeys
from .spending import budget_fields, charge, counters_in, spends_of

_LEFT_BEHIND_SECONDS = 7 * 86_400  # Only a killed process leaves its account.


class Account(RunKeys):
    """It is the part of a run's `state` that the quota and the charges read, under a name that no run can have.

    So its calls are limited, budgeted and counted by the same scripts, and no list of runs has it.
    """

    def __init__(self, redis: Connection, options: RunOptions) -> None:
        super().__init__(redis, f"~{new_token()}")
        fields = (part for field in budget_fields(options).items() for part in field)
        self._state = self.key("state")
        redis.run(("HSET", self._state, "status", "running", *fields), ("EXPIRE", self._state, _LEFT_BEHIND_SECONDS))

    def stop_cause(self) -> str | None:
        """Why it allows no more calls, if it does not."""
        status, cause = self.redis.call("HMGET", self._state, "status", "cause")
        if status is None:
            return "Redis lost its data, and with it the count of what had been spent."
        return cause and str(cause.decode()).replace("The run has spent its", "It had spent its")

    def close(self, width: int) -> list[Spend]:
        """What was spent, by column. A last, empty charge passes that on to the fleet's totals."""
        ended, report = ("HSET", self._state, "status", "complete"), charge(self, 0, Spend())
        *_, fields = self.redis.run(ended, report, ("HGETALL", self._state))
        self.redis.call("DEL", self._state)
        return spends_of(counters_in({name: value.decode() for name, value in as_dict(fields).items()}), width)
