"""The fleet's quota for one endpoint and model. `lua/quota.lua` and its three scripts hold the policy."""

from enum import Enum
from typing import Any, Literal, NamedTuple

from .connection import Command, Script
from .layout import RunKeys

_ADMIT = Script("quota", "admit")
_ANSWERED = Script("quota", "answered")
_REFUSED = Script("quota", "refused")
_NOTE_WAIT = Script("note_wait")

_FOREVER_MS = 10**12


class Limits(NamedTuple):
    """Requests and tokens a minute. 0 is unknown."""

    rpm: float = 0
    tpm: float = 0


class Throttle(Enum):
    """What the quota makes of a 429."""

    STRAY = b"stray"
    """The calls around it were let in."""
    LATE = b"late"
    """The call went out at a pace that has since been corrected."""
    LIMIT = b"limit"


class Turn(NamedTuple):
    verdict: Literal["go", "wait", "later", "stop"]
    """A "wait" has booked a turn, and a "later" has not. A "stop" means that the run is stopping."""
    seconds: float
    paused: float
    """The part of `seconds` in which no call goes to the endpoint at all."""
    round: int
    number: int = 0
    wants_answer: bool = False

    @classmethod
    def read(cls, reply: list[Any]) -> "Turn":
        return cls(reply[0].decode(), reply[1] / 1000, reply[2] / 1000, *reply[3:])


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

    def refused(self, turn: Turn, seconds_taken: float, wait: float | None, stated: Limits) -> Command:
        """The reply is a `Throttle`'s value."""
        wait_ms = -1 if wait is None else round(wait * 1000)
        return _REFUSED(self._gate, turn.number, round(seconds_taken * 1000), wait_ms, *stated)

    def note_wait(self, reason: str, paused: float = 0) -> Command:
        """For the run's status: why a case waits, and for how long every call to the endpoint does."""
        return _NOTE_WAIT(self._state, reason, round(paused * 1000))
