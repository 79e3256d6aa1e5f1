"""One unit's model calls: retried, and counted. `run_meter` adds the fleet's quota, cache and budget."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from ..ledger.quota import Throttle
from ..model.options import RunOptions
from ..model.outcome import CaseFailed, FailureKind
from .clients import Clients
from .endpoint import SERVICE, Endpoint
from .faults import Fault, ProviderError, Remedy, diagnose
from .headers import Headers
from .interruptions import Refused
from .prices import Tokens

logger = logging.getLogger(__name__)

T = TypeVar("T")

# With the default of six attempts, a case outlasts about 25 s of errors, and a minute's window of 429s.
_FIRST_BACKOFF = {Remedy.RETRY: 1.0, Remedy.SLOW_DOWN: 2.0}
_STRAY_BACKOFF = 0.1
_LONGEST_QUIET_WAIT = 2.0
_LONGEST_BACKOFF = 60.0

HARMLESS_PROMPT = "Reply with OK."
_PROBE_TOKENS = 300
_working: set[Endpoint] = set()
"""The services that have answered this process. No request is known to be harmless to one, so it is never probed."""


@dataclass(frozen=True, slots=True)
class Answer(Generic[T]):
    value: T
    tokens: Tokens | None
    """None if the provider gave no counts."""
    headers: Headers


class Probe(NamedTuple):
    """For an error that may be one request's or the whole account's. Whether another request succeeds tells which."""

    send: Callable[[], Awaitable[Answer[Any]]]
    """Sends `HARMLESS_PROMPT`, in the same way as the request."""
    request: Callable[[], str]
    """The text of the request."""


class Meter:
    """On its own, this serves a judge that is used outside a run of ours."""

    def __init__(self, options: RunOptions, clients: Clients, attempts: int = 0) -> None:
        self.options = options
        self.clients = clients
        self.attempts = attempts
        """Failed attempts since the last answer."""
        self.under_way = 0
        """Calls that have begun, and may be waiting. A comparator can make several at once."""
        self.calling = 0
        self.waiting = 0
        self.seconds_waited = 0.0
        self.interruption: Exception | None = None
        """The last error of ours. It is kept here as well as raised, since the user's code may swallow it."""

    async def call(
        self, endpoint: Endpoint, send: Callable[[], Awaitable[Answer[T]]], tokens: int, probe: Probe | None = None
    ) -> T:
        """Make one model call of about so many tokens. Errors that no retry would mend pass through."""
        self.under_way += 1
        try:
            return await self._call(endpoint, send, tokens, partial(self._others_succeed, endpoint, probe))
        finally:
            self.under_way -= 1

    async def _call(
        self,
        endpoint: Endpoint,
        send: Callable[[], Awaitable[Answer[T]]],
        tokens: int,
        others_succeed: Callable[[Fault], Awaitable[bool]] | None,
    ) -> T:
        while True:
            turn = await self._admit(endpoint, tokens)
            self.calling += 1
            started = _now()
            try:
                answer = await send()
            except Exception as error:
                if isinstance(error, ProviderError) and error.tokens is not None:
                    self._answered(endpoint, turn, Answer(None, error.tokens, error.headers), tokens)
                fault = diagnose(error, own_call=True)
                if fault is None or fault.remedy is Remedy.GIVE_UP:
                    raise
            else:
                self.attempts = 0
                if endpoint.provider == SERVICE:
                    _working.add(endpoint)
                self._answered(endpoint, turn, answer, tokens)
                return answer.value
            finally:
                self.calling -= 1
            if fault.remedy is Remedy.END_RUN and others_succeed and await others_succeed(fault):
                raise self.interrupt(CaseFailed(FailureKind.PROVIDER_ERROR, f"{endpoint}: {fault.message}"))
            throttle = None
            if fault.remedy is Remedy.SLOW_DOWN:
                throttle = await self._refused(endpoint, turn, fault, _now() - started)
            await self._back_off(endpoint, fault, self.backoff(fault, str(endpoint), throttle), throttle)

    async def _others_succeed(self, endpoint: Endpoint, probe: Probe | None, fault: Fault) -> bool:
        """Raises `Refused` if the probe is refused as well."""
        if not fault.may_be_the_requests(probe.request() if probe else ""):
            return False
        if probe is None:
            return endpoint in _working
        try:
            await self._call(endpoint, probe.send, _PROBE_TOKENS, None)
        except Exception as error:
            if diagnose(error, own_call=True) is None:
                raise
        return True

    def backoff(self, fault: Fault, culprit: str, throttle: Throttle | None = None) -> float:
        """Count a failed attempt. Returns how long to wait before the next, or raises if there is to be none."""
        if fault.remedy is Remedy.END_RUN:
            raise self.interrupt(Refused(f"{culprit} refused the run: {fault.message}"))
        self.attempts += throttle is not Throttle.LATE
        if self.attempts >= self.options.max_attempts:
            raise self.interrupt(CaseFailed(FailureKind.TRANSIENT, f"{culprit}: {fault.message}"))
        if fault.wait is not None:
            wait = fault.wait + random.uniform(0, 0.1 * 2 ** min(self.attempts, 8))
        else:
            doublings = min(max(self.attempts - 1, 0), 8)
            wait = (
                _STRAY_BACKOFF * 4**doublings
                if throttle is Throttle.STRAY
                else _FIRST_BACKOFF[fault.remedy] * 2**doublings
            )
            wait = min(_LONGEST_BACKOFF, wait) * random.uniform(0.6, 1)
        level = logging.DEBUG if throttle is Throttle.STRAY and wait < _LONGEST_QUIET_WAIT else logging.INFO
        logger.log(level, "%s: %s. Trying again in %.1f s.", culprit, fault.message, wait)
        return wait

    def interrupt(self, error: Exception) -> Exception:
        self.interruption = error
        return error

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Time spent in here does not count towards `timeout`."""
        self.waiting += 1
        started = time.perf_counter()
        try:
            yield
        finally:
            self.waiting -= 1
            self.seconds_waited += time.perf_counter() - started

    async def recall(self, digests: Sequence[bytes]) -> list[bytes | None]:
        """Look replies up in the cache."""
        return [None] * len(digests)

    def remember(self, digest: bytes, reply: bytes) -> None:
        """Put a good reply in the cache."""

    def count(self, endpoint: Endpoint, tokens: Tokens | None) -> None:
        """Put one call on the bill."""

    async def flush(self) -> None:
        """Record what has been spent now, because the next call may be long in coming."""

    async def _admit(self, endpoint: Endpoint, tokens: int) -> object:
        """Wait for the call's turn."""
        return None

    def _answered(self, endpoint: Endpoint, turn: object, answer: Answer[T], booked_tokens: int) -> None:
        """Count an answered call."""

    async def _refused(self, endpoint: Endpoint, turn: object, fault: Fault, seconds_taken: float) -> Throttle:
        """Report a 429."""
        return Throttle.LIMIT

    async def _back_off(self, endpoint: Endpoint, fault: Fault, seconds: float, throttle: Throttle | None) -> None:
        await self._sleep(seconds)

    async def _sleep(self, seconds: float) -> None:
        with self.off_the_clock():
            await asyncio.sleep(seconds)


def _now() -> float:
    return asyncio.get_running_loop().time()


current_meter: ContextVar[Meter | None] = ContextVar("current_meter", default=None)


@asynccontextmanager
async def metering() -> AsyncIterator[Meter]:
    """The meter of the unit that is running, or a plain one outside a run."""
    meter = current_meter.get()
    if meter is not None:
        yield meter
        return
    clients = Clients()
    try:
        yield Meter(RunOptions(), clients)
    finally:
        await clients.close()
