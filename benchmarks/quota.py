"""A limit that nobody declared: how much of it is used, and how many calls are refused, from the first call on."""

import time

from tests.support.allowance import Bucket, Window
from tests.support.servers import wait_until

from .rig import compare_command, judge_flags, peer_command, rig, show, start, write_pairs

PER_SECOND = 20
SECONDS = 40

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


def shares(make_limit, burst, command_for, workers):
    with rig(workers=workers, slots=16, script=make_limit(), delay=0.2) as (fleet, provider):
        process = start(command_for(write_pairs(fleet.folder, 3000), provider), fleet.folder, fleet.env)
        first = wait_until(lambda: provider.calls, 120)[0].at
        time.sleep(SECONDS + 0.5)
        process.kill()
        process.wait()
        statuses = [call.status for call in provider.calls if call.at - first < SECONDS]
    return f"{statuses.count(200) / (PER_SECOND * SECONDS + burst):.1%}", f"{statuses.count(429) / len(statuses):.1%}"


def main():
    def ours(paths, provider):
        return compare_command(paths, *judge_flags(provider))

    def theirs(paths, provider):
        return peer_command(*paths, "shared", provider.url, 48)

    rows = [(name, *shares(*limit, ours, workers=3)) for name, limit in LIMITS.items()]
    rows.append(("`ag2.eval` on the first, concurrency 48", *shares(*next(iter(LIMITS.values())), theirs, workers=0)))
    show(
        f"An undeclared limit of {PER_SECOND} calls a second, 3 workers of 16, {SECONDS} s",
        ("Limit", "Used", "Refused"),
        rows,
    )
