"""The meter of a unit in a run: the fleet's quota, the cache, the budget and the bill."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, cast

from ..ledger.batcher import Batcher
from ..ledger.cache import Cache
from ..ledger.connection import Command
from ..ledger.layout import RunKeys
from ..ledger.quota import Limits, Quota, Throttle, Turn
from ..ledger.spending import charge, count_rate_limited
from ..model.options import RunOptions
from ..model.outcome import CaseFailed
from ..model.secrets import redact
from ..model.text import shorten
from ..model.usage import Spend
from .clients import Clients
from .endpoint import SERVICE, Endpoint
from .faults import Fault, Remedy
from .headers import stated_limits
from .interruptions import Postponed, Refused
from .meter import Answer, Meter
from .prices import Tokens, cost, missing_price

# A unit that has paid for nothing gives up its slot sooner than wait longer than this. So a throttled run holds
# only as many slots as its quota feeds in this time, and other runs get the rest.
_LONGEST_WAIT_IN_SLOT = 2.0
_LONGEST_STRAY_WAIT_IN_SLOT = 0.5
_LONGEST_HOLD = 30.0  # Beyond a pause. By then the limit may have been another run's, and have lapsed.
_WAIT_WORTH_A_WORD = 3.0
_LAST_ANSWER_SECONDS = 60.0


class RunMeter(Meter):
    """Writes are held back to share a round trip with the next read, or with the unit's outcome."""

    def __init__(
        self, run: RunKeys, options: RunOptions, column: int, attempts: int, clients: Clients, io: Batcher
    ) -> None:
        super().__init__(options, clients, attempts)
        self._run = run
        self.column = column
        self._io = io
        self._writes: deque[Command] = deque()
        self.closed = False
        """The unit has ended, so whatever is left of its work may make no call."""
        self.asking = 0
        """Round trips under way. They may carry a charge, which must land before the run ends."""
        self._has_paid = False
        self._uncached_calls = 0
        """Those that would be paid for again if the unit were handed back."""
        self._cache_hits = 0

    def take_writes(self, *, final: bool = False) -> list[Command]:
        """The writes not yet sent. Cache hits count only with the outcome, since a postponed unit hits again."""
        if final and self._cache_hits:
            self._charge(Spend(cached_calls=self._cache_hits))
        return [self._writes.popleft() for _ in range(len(self._writes))]

    async def recall(self, digests: Sequence[bytes]) -> list[bytes | None]:
        if not self.options.cache:
            return await super().recall(digests)
        replies: list[bytes | None] = await self._ask(Cache(self._run.redis).get(digests))
        self._cache_hits += sum(reply is not None for reply in replies)
        return replies

    def remember(self, digest: bytes, reply: bytes) -> None:
        if self.options.cache:
            self._writes.append(Cache(self._run.redis).put(digest, reply))
            self._uncached_calls -= 1

    async def flush(self) -> None:
        await self._ask(("PING",))

    async def finish(self) -> None:
        """The unit's work is over. Wait for the answers that are still on their way, since they will be billed."""
        self.closed = True
        deadline = time.monotonic() + min(_LAST_ANSWER_SECONDS, (self.options.timeout or math.inf) / 10)
        while self.calling + self.asking and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    @property
    def _keeps_slot(self) -> bool:
        """Handing the unit back would lose a call that has been paid for, or is about to be."""
        return self._has_paid or self.under_way > 1

    def count(self, endpoint: Endpoint, tokens: Tokens | None) -> None:
        self._has_paid = True
        self._uncached_calls += 1
        if endpoint.provider == SERVICE:
            return
        if tokens is None:
            self._charge(Spend(calls=1, cost_usd=None))
            if endpoint.url and (self.options.max_tokens or self.options.max_cost):
                self.interrupt(
                    Refused(f"{endpoint} reports no token counts, so no budget can be kept. Run without one.")
                )
            return
        dollars = cost(endpoint, tokens, self.options.prices)
        self._charge(Spend(calls=1, input_tokens=tokens.input, output_tokens=tokens.output, cost_usd=dollars))
        if dollars is None and self.options.max_cost:
            self.interrupt(Refused(missing_price(endpoint, self.options.prices)))

    def count_unknown(self) -> None:
        """Calls were made that this meter could not see, so the cost is unknown."""
        self._charge(Spend(cost_usd=None))

    async def _admit(self, endpoint: Endpoint, tokens: int) -> Turn:
        if self.closed:
            raise Postponed()
        if self.interruption is not None and not isinstance(self.interruption, CaseFailed):
            raise self.interruption
        if self.options.max_cost is not None and (problem := missing_price(endpoint, self.options.prices)):
            raise self.interrupt(Refused(problem))
        quota = Quota(self._run, endpoint.digest)
        declared = Limits(_for_model(self.options.rpm, endpoint), _for_model(self.options.tpm, endpoint))
        booked = None
        while True:
            longest_wait = None if self._keeps_slot else _LONGEST_WAIT_IN_SLOT
            turn = Turn.read(await self._ask(quota.admit(tokens, declared, longest_wait, booked)))
            if turn.verdict == "go":
                return turn
            if turn.verdict == "stop":
                raise self.interrupt(Postponed())
            if turn.seconds > _WAIT_WORTH_A_WORD:
                self._writes.append(quota.note_wait(_reason(endpoint), turn.paused))
            if turn.verdict == "later":
                hold = min(turn.seconds - _LONGEST_WAIT_IN_SLOT / 2, turn.paused + _LONGEST_HOLD)
                raise self.interrupt(Postponed(hold=hold))
            await self._sleep(turn.seconds)
            booked = turn

    def _answered(self, endpoint: Endpoint, turn: object, answer: Answer[Any], booked_tokens: int) -> None:
        tokens = answer.tokens
        self.count(endpoint, tokens)
        stated = stated_limits(answer.headers)
        if any(stated) or cast(Turn, turn).wants_answer:
            beyond = 0 if tokens is None else tokens.input + tokens.output - booked_tokens
            self._writes.append(Quota(self._run, endpoint.digest).answered(beyond, stated))

    async def _refused(self, endpoint: Endpoint, turn: object, fault: Fault, seconds_taken: float) -> Throttle:
        quota = Quota(self._run, endpoint.digest)
        command = quota.refused(cast(Turn, turn), seconds_taken, fault.wait, stated_limits(fault.headers))
        self._writes.append(count_rate_limited(self._run))
        return Throttle(await self._ask(command))

    async def _back_off(self, endpoint: Endpoint, fault: Fault, seconds: float, throttle: Throttle | None) -> None:
        """While a provider is in trouble, a short wait in the slot is what keeps further cases from failing too."""
        if seconds > _LONGEST_WAIT_IN_SLOT:
            self._writes.append(Quota(self._run, endpoint.digest).note_wait(_reason(endpoint, fault)))
        longest = _LONGEST_STRAY_WAIT_IN_SLOT if throttle is Throttle.STRAY else _LONGEST_WAIT_IN_SLOT
        if seconds > longest and self._uncached_calls <= 0 and self.under_way <= 1:
            raise self.interrupt(Postponed(delay=seconds))
        await self._sleep(seconds)

    async def _sleep(self, seconds: float) -> None:
        if seconds > _WAIT_WORTH_A_WORD:
            await self.flush()
        await super()._sleep(seconds)

    def _charge(self, spend: Spend) -> None:
        self._writes.append(charge(self._run, self.column, spend))

    async def _ask(self, command: Command) -> Any:
        self.asking += 1
        try:
            with self.off_the_clock():
                return await self._io.ask([*self.take_writes(), command])
        finally:
            self.asking -= 1


def _reason(endpoint: Endpoint, fault: Fault | None = None) -> str:
    """It follows "waiting for". An error's own words stay out, since they can quote a prompt."""
    name = shorten(redact(endpoint.model), 60)
    if fault is None or fault.remedy is Remedy.SLOW_DOWN:
        return f"the rate limit of {name}"
    return f"{name} to recover from {f'HTTP {fault.status}' if fault.status else 'a broken connection'}"


def _for_model(limit: float | dict[str, float] | None, endpoint: Endpoint) -> float:
    return limit.get(endpoint.model, 0) if isinstance(limit, dict) else limit or 0
