"""What a provider's response headers say about its limits."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from ..ledger.quota import Limits

Headers = Mapping[str, str]
"""Looked up without regard to case, as HTTP clients give them."""

_LONGEST_WAIT = 3600.0
_RESERVE = 0.1
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)")
_RETRY_DELAY = re.compile(r"(?:retryDelay\W+|Please retry in )(\d+(?:\.\d+)?)s\b")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
# OpenAI's spelling, which most compatible servers follow, and Anthropic's.
_SPELLINGS = ("x-ratelimit-{part}-{what}", "anthropic-ratelimit-{what}-{part}")
_NAMES = {
    what: [[form.format(part=part, what=what) for part in ("limit", "remaining", "reset")] for form in _SPELLINGS]
    for what in ("requests", "tokens")
}


def retry_after(headers: Headers) -> float | None:
    milliseconds = _seconds(headers.get("retry-after-ms"))
    seconds = _seconds(headers.get("retry-after")) if milliseconds is None else milliseconds / 1000
    return None if seconds is None else min(seconds, _LONGEST_WAIT)


def retry_delay(error: str) -> float | None:
    """Gemini's wait, which is in an error's body. Its words give the fraction that its field may drop."""
    waits = [float(seconds) for seconds in _RETRY_DELAY.findall(error)]
    return min(max(waits), _LONGEST_WAIT) if waits else None


def stated_limits(headers: Headers) -> Limits:
    return Limits(_limit(headers, "requests"), _limit(headers, "tokens"))


def _limit(headers: Headers, what: str) -> float:
    """The pace a minute, once more than half of a limit is used: twice the limit then, and the limit near its end."""
    for limit_name, remaining_name, reset_name in _NAMES[what]:
        if limit_name in headers:
            with suppress(KeyError, ValueError):
                limit, remaining = float(headers[limit_name]), float(headers[remaining_name])
                if 0 <= remaining < limit / 2 < math.inf:
                    # The period is not stated. If what was used comes back sooner, it is shorter than a minute.
                    reset = _seconds(headers.get(reset_name))
                    rate = max(limit, 60 * (limit - remaining) / reset if reset else 0)
                    return rate * (1 + 2.5 * max(0, remaining / limit - _RESERVE))
    return 0


def _seconds(text: str | None) -> float | None:
    """Seconds from now, given as a number, a duration such as 6m0s, or a date."""
    if not text:
        return None
    with suppress(ValueError):
        return max(0.0, float(text)) if math.isfinite(float(text)) else None
    if not _DURATION.sub("", text).strip():
        return sum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION.findall(text))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return max(0.0, parse(text).timestamp() - time.time())
    return None
