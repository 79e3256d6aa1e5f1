"""The real meter and the quota's real scripts on a simulated clock, so that a minute of calls takes a second.

It stands in for the scheduler, the network and the provider. Given a seed, it always comes to the same result.
"""

import asyncio
import heapq
import itertools
import random
import selectors
from uuid import uuid4

from pairwise_workers import RunOptions
from pairwise_workers.ledger.connection import Script, lua
from pairwise_workers.ledger.layout import RunKeys
from pairwise_workers.llm.endpoint import Endpoint
from pairwise_workers.llm.faults import ProviderError
from pairwise_workers.llm.interruptions import Postponed
from pairwise_workers.llm.meter import Answer
from pairwise_workers.llm.run_meter import RunMeter
from pairwise_workers.model.outcome import CaseFailed

from .provider import Call, Error

_SWEEP_SECONDS = 0.25


class _Loop(asyncio.SelectorEventLoop):
    """Its clock jumps to the next timer."""

    def __init__(self):
        self.now = 0.0
        selector = selectors.SelectSelector()
        selector.select = lambda timeout: setattr(self, "now", self.now + timeout) or []
        super().__init__(selector)

    def time(self):
        return self.now


class Simulation:
    """So many slots work through cases of two calls, which `script` answers as it would for a `Provider`."""

    def __init__(self, redis, script, *, slots=48, delay=0.2, refusal_delay=0.005, seed=0):
        self.calls, self.failed = [], 0
        self._redis, self._script, self._slots = redis, script, slots
        self._delay, self._refusal_delay, self._seed = delay, refusal_delay, seed
        self._run, self._endpoint = RunKeys(redis, uuid4().hex), Endpoint("openai", "", uuid4().hex)
        self._parked, self._hold, self._order = [], 0, itertools.count()
        self._loop = _Loop()
        clocked = lua("quota").replace(b"call('TIME')", b"{ARGV[#ARGV], 0}")
        self._scripts = {
            Script("quota", name)()[1]: Script(source=clocked + b"\n" + lua(name))
            for name in ("admit", "answered", "refused")
        }

    def run(self, seconds):
        async def work():
            slots = [asyncio.create_task(self._slot(number)) for number in range(self._slots)]
            done, _ = await asyncio.wait(slots, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
            for slot in slots:
                slot.cancel()
            await asyncio.wait(slots)
            for slot in done:
                slot.result()

        self._redis.call("HSET", self._run.key("state"), "status", "running", "max_tokens", 0, "max_cost", 0)
        state = random.getstate()
        random.seed(self._seed)
        try:
            self._loop.run_until_complete(work())
        finally:
            random.setstate(state)
            self._loop.close()
            self._redis.call("DEL", self._run.key("state"))
        return self

    def count(self, status, start=0, end=float("inf")):
        return sum(call.status == status and start <= call.at < end for call in self.calls)

    async def ask(self, commands):
        """In the place of a `Batcher`. Only the quota's commands go to Redis."""
        await asyncio.sleep(0.001)
        now = 1e6 + self._loop.now
        ours = [self._scripts[command[1]](*command[3:], now) for command in commands if self._is_ours(command)]
        return self._redis.run(*ours)[-1] if ours else None

    def _is_ours(self, command):
        return command[0] == "EVALSHA" and command[1] in self._scripts

    async def _slot(self, number):
        await asyncio.sleep(0.002 * number)
        while True:
            while self._loop.now < self._hold:
                await asyncio.sleep(self._hold - self._loop.now + random.uniform(0, _SWEEP_SECONDS))
            is_due = self._parked and self._parked[0][0] <= self._loop.now
            await self._case(*(heapq.heappop(self._parked)[2:] if is_due else (2, 0)))

    async def _case(self, left, attempts):
        meter = RunMeter(self._run, RunOptions(), 0, attempts, None, self)
        try:
            while left:
                await meter.call(self._endpoint, self._send, 100)
                meter.remember(b"", b"")
                left -= 1
        except Postponed as postponed:
            due = self._loop.now + postponed.delay + random.uniform(0, _SWEEP_SECONDS)
            heapq.heappush(self._parked, (due, next(self._order), left, meter.attempts))
            self._hold = max(self._hold, self._loop.now + postponed.hold)
        except CaseFailed:
            self.failed += 1
        await self.ask(meter.take_writes())

    async def _send(self):
        await asyncio.sleep(random.uniform(0.5, 1.5) * self._refusal_delay / 2)
        self.calls.append(call := Call({"messages": [{"role": "user", "content": ""}]}, {}, self._loop.now))
        reply = self._script(call)
        call.status = reply.status if isinstance(reply, Error) else 200
        headers = {name.lower(): value for name, value in getattr(reply, "headers", {}).items()}
        await asyncio.sleep(self._refusal_delay / 2 if call.status != 200 else self._delay * random.uniform(0.9, 1.1))
        if call.status != 200:
            raise ProviderError(call.status, reply.message, headers)
        return Answer(None, None, headers)
