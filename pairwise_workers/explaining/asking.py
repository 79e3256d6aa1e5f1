"""Putting the groupings' prompts to their models, under the cache, the quota and the budget."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import Any, TypeVar

from ag2.config import ModelConfig

from ..ledger.account import Account
from ..ledger.batcher import Batcher
from ..llm.chat_model import ChatModel
from ..llm.clients import Clients
from ..llm.interruptions import Postponed, Refused
from ..llm.run_meter import RunMeter
from ..model.conversation import message
from ..model.digests import sha256
from ..model.errors import RunError
from ..model.options import RunOptions
from ..model.outcome import CaseFailed, FailureKind
from ..model.packing import pack, unpack
from ..model.progress import progress
from ..model.secrets import describe, redact
from ..model.text import shorten
from ..model.threads import in_thread
from .grouping import Grouping, SideGrouping
from .prompts import Naming, Prompt, Sorting

logger = logging.getLogger(__name__)

T = TypeVar("T")

_TRIES = 2
_FAILURES_IN_A_ROW = 4
"""After so many, the model or its server is taken to be of no use, and no more is spent on it."""
_LAST_ANSWERS_SECONDS = 10.0
_TICK_SECONDS = 0.2


def digest_of(config: ModelConfig, prompt: Prompt[Any]) -> bytes | None:
    """What the cache knows its reply by."""
    identity = ChatModel(config).identity(prompt.system)
    return identity and sha256(identity + pack(prompt.text))[:20]


class Asker:
    """Each grouping is a column of the account."""

    def __init__(self, account: Account, groupings: Sequence[Grouping], options: RunOptions, at_once: int) -> None:
        self.stop_cause: str | None = None
        self.was_refused = False
        self._account = account
        self._groupings = groupings
        self._options = options
        self._at_once = at_once
        self._clients = Clients()
        self._io = Batcher(account.redis)
        self._meters: set[RunMeter] = set()
        self._failures = 0

    async def fill(self) -> None:
        """Name every side's themes, and then sort. The sides take turns, so that a budget leaves a part of each."""
        sides = [(column, side) for column, grouping in enumerate(self._groupings) for side in grouping.sides.values()]
        total = sum(len(side.left) for _, side in sides)
        try:
            with progress("Finding themes", total) as advance:
                done = 0

                async def sort(column: int, side: SideGrouping, prompt: Sorting) -> None:
                    nonlocal done
                    await self._sort(column, side, prompt)
                    advance(done := done + len(prompt.reasons))

                advance(0)
                await self._each(partial(self._name, *at, prompt) for at in sides if (prompt := at[1].naming()))
                queues = [[partial(sort, *at, prompt) for prompt in at[1].sortings(at[1].names or ())] for at in sides]
                await self._each(filter(None, chain.from_iterable(zip_longest(*queues))))
        finally:
            await self._clients.close()

    async def _each(self, jobs: Iterable[Callable[[], Awaitable[None]]]) -> None:
        waiting = iter(jobs)

        async def work() -> None:
            while self.stop_cause is None and (job := next(waiting, None)):
                await job()

        workers = [asyncio.create_task(work()) for _ in range(self._at_once)]
        try:
            await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        except asyncio.CancelledError:
            self.stop_cause = self.stop_cause or "It was interrupted."
            await self._collect_last_answers()
            raise
        finally:
            for worker in workers:
                worker.cancel()
            endings = await asyncio.gather(*workers, return_exceptions=True)
        if error := next((ending for ending in endings if isinstance(ending, Exception)), None):
            raise error

    async def _collect_last_answers(self) -> None:
        """They will be billed."""
        for meter in self._meters:
            meter.closed = True
        under_way = {meter for meter in self._meters if meter.calling}
        if under_way:
            logger.warning("Waiting up to %d s for the replies that are on their way.", _LAST_ANSWERS_SECONDS)
        deadline = time.monotonic() + _LAST_ANSWERS_SECONDS
        while under_way & self._meters and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    async def _name(self, column: int, side: SideGrouping, prompt: Naming) -> None:
        if await self._put(column, prompt, side.take_names):
            side.failed.update(reason.position for reason in side.left)

    async def _sort(self, column: int, side: SideGrouping, prompt: Sorting) -> None:
        if await self._put(column, prompt, side.placed.update):
            side.failed.update(reason.position for reason in prompt.reasons)

    async def _put(self, column: int, prompt: Prompt[T], keep: Callable[[T], None]) -> bool:
        """`keep` gets each answer as soon as it is read. True if the model failed, on all of it or on a part."""
        grouping, attempts = self._groupings[column], 0
        while self.stop_cause is None:
            meter = RunMeter(self._account, self._options, column, attempts, self._clients, self._io)
            try:
                await self._metered(meter, self._ask(meter, grouping.config, prompt, keep))
            except Postponed as postponed:
                attempts = meter.attempts
                self.stop_cause = await in_thread(self._account.stop_cause) or self.stop_cause
                await asyncio.sleep(0 if self.stop_cause else max(postponed.delay, postponed.hold))
            except Refused as refusal:
                self.stop_cause, self.was_refused = redact(str(refusal)), True
            except RunError:  # Of Redis, and no fault of the model's.
                raise
            except Exception as error:
                problem = shorten(redact(str(error)) if isinstance(error, CaseFailed) else describe(error), 500)
                grouping.last_failure = problem.rstrip(".") + "."
                self._failures += 1
                if self._failures >= _FAILURES_IN_A_ROW:
                    self.stop_cause = self.stop_cause or f"It gave up after {self._failures} failures in a row."
                return True
            else:
                self._failures = 0
                break
        return False

    async def _metered(self, meter: RunMeter, asking: Awaitable[None]) -> None:
        """Under `timeout`, whose clock stands still while the meter waits. What was spent is recorded in any case."""
        task, began, timeout = asyncio.ensure_future(asking), time.monotonic(), self._options.timeout
        self._meters.add(meter)
        try:
            while not (await asyncio.wait([task], timeout=_TICK_SECONDS))[0]:
                if timeout and not meter.waiting and time.monotonic() - began - meter.seconds_waited > timeout:
                    raise CaseFailed(FailureKind.TIMEOUT, f"The model gave no reply in {timeout:g} s.")
            task.result()
            if isinstance(meter.interruption, Refused):
                raise meter.interruption
        finally:
            task.cancel()
            await self._io.ask([*meter.take_writes(final=True), ("PING",)])
            self._meters.discard(meter)

    async def _ask(self, meter: RunMeter, config: ModelConfig, prompt: Prompt[T], keep: Callable[[T], None]) -> None:
        digest = digest_of(config, prompt)
        (cached,) = await meter.recall([digest]) if digest else (None,)
        if cached is not None and (answer := prompt.read(unpack(cached))) is not None:
            return keep(answer)
        model, last = ChatModel(config, schema=prompt.schema), None
        messages = [message("system", prompt.system), message("user", prompt.text)]
        for _ in range(_TRIES):
            last = reply = await model.ask(meter, messages, last)
            if reply.defect is not None:
                break
            if (answer := prompt.read(reply.structured)) is not None:
                keep(answer)
                if prompt.is_whole(answer):
                    return meter.remember(digest, pack(redact(reply.structured))) if digest else None
            reminder = f"That reply was not whole, or not in the form asked for. {prompt.reply_format}"
            messages = [*messages, message("assistant", reply.structured), message("user", reminder)]
        problem = reply.defect or "was not in the form asked for"
        raise CaseFailed(FailureKind.NO_VERDICT, f"The model's reply {problem}: {shorten(redact(reply.text), 200)!r}")
