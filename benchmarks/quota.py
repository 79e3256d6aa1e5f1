"""What a provider's 429s cost: a limit that nobody declared, 429s at random, and long waits for a few calls or for all.

The rates are low, so that the figures do not depend on free CPU, and several fleets can be measured at once.
"""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from tests.support.allowance import Bucket, Outage, Stray, Window
from tests.support.provider import Error
from tests.support.servers import wait_until

from .rig import REPLY, compare_command, judge_flags, peer_command, rig, show, start, write_pairs

PER_SECOND = 20
SECONDS = 40
AT_ONCE = 6
_starting = threading.Lock()
"""Starting takes CPU, so one fleet does at a time, and has its first calls to itself."""

# Each with the calls that it lets through beyond its steady rate.
LIMITS = {
    "Holds 1 s of calls; 429 with `Retry-After`": (lambda: Bucket(PER_SECOND, PER_SECOND), PER_SECOND),
    "The same, a bare 429": (lambda: Bucket(PER_SECOND, PER_SECOND, retry_after=False), PER_SECOND),
    "Holds 10 s of calls; rate-limit headers": (
        lambda: Bucket(PER_SECOND, 10 * PER_SECOND, headers=True),
        10 * PER_SECOND,
    ),
    "Sliding window of 5 s; a bare 429": (lambda: Window(PER_SECOND, 5), 0),
}
STRAYS = {
    "None": (0, None),
    "1%, bare": (0.01, None),
    "5%, bare": (0.05, None),
    "5%, with `Retry-After: 1`": (0.05, 1),
}


def ours(paths, provider):
    return compare_command(paths, *judge_flags(provider))


def theirs(paths, provider):
    return peer_command(*paths, "shared", provider.url, 48)


def calls_to(script, command_for=ours, *, workers=3, delay=0.2, seconds=SECONDS):
    """Each call's time, counted from the first, and its status."""
    with ExitStack() as stack:
        with _starting:
            fleet, provider = stack.enter_context(rig(workers=workers, slots=16, script=script, delay=delay))
            process = start(command_for(write_pairs(fleet.folder, 3000), provider), fleet.folder, fleet.env)
            first = wait_until(lambda: provider.calls, 120)[0].at
            time.sleep(2)
        time.sleep(seconds + delay - 1.5)
        process.kill()
        process.wait()
        return [(call.at - first, call.status) for call in provider.calls if call.at - first < seconds]


def count(calls, wanted):
    return sum(status == wanted for _, status in calls)


def shares(calls, burst):
    return f"{count(calls, 200) / (PER_SECOND * SECONDS + burst):.1%}", f"{count(calls, 429) / len(calls):.1%}"


def few_long_waits():
    numbers = itertools.count(1)
    wait = Error(429, "Come back later.", headers={"Retry-After": "120"})
    return lambda call: wait if next(numbers) % 250 == 125 else REPLY


def main():
    with ThreadPoolExecutor(AT_ONCE) as pool:
        measure = partial(pool.submit, calls_to)
        limits = {name: (measure(make()), burst) for name, (make, burst) in LIMITS.items()}
        peer = measure(Bucket(PER_SECOND, PER_SECOND), theirs, workers=0)
        limits["`ag2.eval` on the first, concurrency 48"] = peer, PER_SECOND
        strays = {
            name: measure(Stray(share, lambda call: REPLY, retry_after=wait), workers=1, delay=0.5)
            for name, (share, wait) in STRAYS.items()
        }
        few = measure(few_long_waits(), delay=1, seconds=50)
        everything = measure(Outage(5, 35, lambda call: REPLY), workers=1, delay=0.5)

    show(
        f"An undeclared limit of {PER_SECOND} calls a second, 3 workers of 16, {SECONDS} s",
        ("Limit", "Used", "Refused"),
        [(name, *shares(calls.result(), burst)) for name, (calls, burst) in limits.items()],
    )
    answered = {name: count(calls.result(), 200) for name, calls in strays.items()}
    show(
        f"429s at random, whatever the rate: 16 slots, 0.5 s a call, {SECONDS} s",
        ("Refused", "Calls answered", "Of those with none refused"),
        [(name, number, f"{number / answered['None']:.1%}") for name, number in answered.items()],
    )
    calls, outage = few.result()[:2000], everything.result()
    silence = max(later - at for (at, _), (later, _) in itertools.pairwise(calls))
    refused = [at for at, status in outage if status == 429]
    back = next(at for at, _ in outage if at > refused[-1])
    show(
        "A long `Retry-After`",
        ("The provider", "The fleet"),
        [
            (
                f"Gives `Retry-After: 120` to {count(calls, 429)} of {len(calls):,} calls of 1 s, on 48 slots",
                f"Made them in {calls[-1][0]:.1f} s, and was never silent for over {silence:.1f} s",
            ),
            (
                "Refuses everything for 30 s, and says so",
                f"Made {len(refused)} calls in the first {refused[-1] - 5:.1f} s, and the next after {back - 5:.1f} s",
            ),
        ],
    )
