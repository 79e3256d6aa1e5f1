"""A provider's rate limit, as a script for `Provider`."""

import math
import time
from collections import deque

from .provider import Error, Reply, prefers_longer


class Bucket:
    """Refills steadily, as OpenAI's and Anthropic's limits do."""

    def __init__(self, per_second, burst, *, retry_after=True, headers=False):
        self.per_second, self.burst, self.retry_after, self.headers = per_second, burst, retry_after, headers
        self._level, self._at = burst, time.monotonic()

    def __call__(self, call):
        now = time.monotonic()
        self._level, self._at = min(self.burst, self._level + (now - self._at) * self.per_second), now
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
        now = time.monotonic()
        while self._times and now - self._times[0] >= self._seconds:
            self._times.popleft()
        if len(self._times) >= self._most:
            return Error(429, "Too many requests.")
        self._times.append(now)
        return prefers_longer(call)
