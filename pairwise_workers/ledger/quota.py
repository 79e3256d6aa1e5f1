"""The fleet's quota for one endpoint and model. `lua/quota.lua` and its three scripts hold the policy."""

from typing import Any, Literal, NamedTuple

from .connection import Command, Script
from .layout import RunKeys

_ADMIT = Script("quota", "admit")
_ANSWERED = Script("quota", "answered")
_REFUSED = Script("quota", "refused")

_FOREVER_MS = 10**12


class Limits(NamedTuple):
    """Requests and tokens a minute. 0 is unknown."""

    rpm: float = 0
    tpm: float = 0


class Turn(NamedTuple):
    verdict: Literal["go", "wait", "later", "stop"]
    """A "wait" has booked a turn, and a "later" has not. A "stop" means that the run is stopping."""
    seconds: float
    round: int
    wants_answer: bool = False

    @classmethod
    def read(cls, reply: list[Any]) -> "Turn":
        return cls(reply[0].decode(), reply[1] / 1000, reply[2], any(reply[3:]))


class Quota:
    """Builds commands, which a caller sends together with its other writes."""

    def __init__(self, run: RunKeys, digest: str) -> None:
        self._gate = f"{run.redis.namespace}:quota:{digest}"
        self._state = run.key("state")

    def admit(self, tokens: int, declared: Limits, longest_wait: float | None, booked: Turn | None) -> Command:
        wait_ms = _FOREVER_MS if longest_wait is None else round(longest_wait * 1000)
        return _ADMIT(self._gate, self._state, tokens, *declared, wait_ms, -1 if booked is None else booked.round)

    def answered(self, tokens_beyond_booked: int, stated: Limits) -> Command:
        return _ANSWERED(self._gate, tokens_beyond_booked, *stated)

    def refused(self, turn: Turn, retry_after: float | None, stated: Limits) -> Command:
        return _REFUSED(self._gate, turn.round, -1 if retry_after is None else round(retry_after * 1000), *stated)
