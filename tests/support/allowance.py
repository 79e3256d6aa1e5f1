"""A provider's rate limit, as a script for `Provider`."""

import math
import random
from collections import deque

from .provider import Error, Reply, prefers_longer


class Bucket:
    """Refills steadily, as OpenAI's and Anthropic's limits do."""

    def __init__(self, per_second, burst, *, retry_after=True, headers=False):
        self.per_second, self.burst, self.retry_after, self.headers = per_second, burst, retry_after, headers
        self._level, self._at = burst, None

    def __call__(self, call):
        passed, self._at = 0 if self._at is None else call.at - self._at, call.at
        self._level = min(self.burst, self._level + passed * self.per_second)
        allowed = self._level >= 1
        self._level -= allowed
        headers = {}
        if self.headers:
            headers = {
                "x-ratelimit-limit-requests": str(self.burst),
                "x-ratelimit-remaining-requests": str(int(self._level)),
                "x-ratelimit-reset-requests": f"{(self.burst - self._level) / self.per_second:.3f}s",
            }
        if allowed:
            return Reply(prefers_longer(call), headers=headers)
        if self.retry_after:
            headers["Retry-After"] = str(math.ceil((1 - self._level) / self.per_second))
        return Error(429, "Rate limit reached.", "rate_limit_exceeded", headers)


class Window:
    """At most so many calls in any stretch of `seconds`. It says nothing but 429."""

    def __init__(self, per_second, seconds):
        self._most, self._seconds, self._times = per_second * seconds, seconds, deque()

    def __call__(self, call):
        now = call.at
        while self._times and now - self._times[0] >= self._seconds:
            self._times.popleft()
        if len(self._times) >= self._most:
            return Error(429, "Too many requests.")
        self._times.append(now)
        return prefers_longer(call)


class Stray:
    """Refuses a share of calls at random, whatever their rate, and hands the others to `script`."""

    def __init__(self, share, script=prefers_longer, *, retry_after=None, seed=0):
        self._share, self._script, self._chance = share, script, random.Random(seed)
        self._headers = {} if retry_after is None else {"Retry-After": str(retry_after)}

    def __call__(self, call):
        is_refused = self._chance.random() < self._share
        return Error(429, "Try again.", headers=self._headers) if is_refused else self._script(call)


class Outage:
    """Refuses everything between two times, which count from the first call."""

    def __init__(self, start, end, script=prefers_longer, *, retry_after=True):
        self._start, self._end, self._script, self._retry_after, self._zero = start, end, script, retry_after, None

    def __call__(self, call):
        self._zero = call.at if self._zero is None else self._zero
        now = call.at - self._zero
        if not self._start <= now < self._end:
            return self._script(call)
        headers = {"Retry-After": str(math.ceil(self._end - now))} if self._retry_after else {}
        return Error(429, "Too many requests.", headers=headers)
