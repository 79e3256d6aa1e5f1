"""The limit on open files. A slot that cannot open a connection loses an answer that may have been paid for."""

import os
import resource
from contextlib import suppress

from ..model.errors import InputError

# A busy slot was measured at 1.5 with a judge, and at 1.9 with a judge and two agents on three hosts: a connection
# to Redis now and then, and one that is kept alive to each host. The third is for storage, or for an agent's tool.
_FILES_PER_SLOT = 3
_FILES_PER_WORKER = 64  # An idle one has 26, and each process that runs a case alone adds its pipes.
_REDIS_FILES_PER_WORKER = 16
_REDIS_OWN_FILES = 32
# Far more than is needed, since agents open files too. macOS refuses the first, though its hard limit is "unlimited".
_AMPLE_LIMITS = (65_536, 10_240)


def make_room_for(slots: int, *, embedded_workers: int = 0) -> None:
    """Raise this process's limit, which its children inherit, and refuse a worker whose slots would not fit.

    With `embedded_workers`, that many processes have so many slots each, and share a Redis that has this limit too.
    """
    fixed, per_slot = _FILES_PER_WORKER + _open_now(), _FILES_PER_SLOT
    redis_fixed = _REDIS_OWN_FILES + (embedded_workers + 1) * _REDIS_FILES_PER_WORKER
    needed = max(fixed + slots * per_slot, redis_fixed + slots * embedded_workers)
    limit = _raise_limit(needed)
    if limit < needed:
        fit = (limit - fixed) // per_slot
        if embedded_workers:
            fit = min(fit, (limit - redis_fixed) // embedded_workers)
        each = f" in each of {embedded_workers} workers" if embedded_workers > 1 else ""
        fewer = f"Lower the concurrency to {fit:,} slots{each}, or raise" if fit > 0 else "Raise"
        raise InputError(
            f"{slots:,} slots{each} need about {needed:,} open files, and a process here may have at most {limit:,}. "
            f"{fewer} the hard limit: `ulimit -Hn` as root, LimitNOFILE under systemd, or --ulimit nofile in Docker."
        )


def _raise_limit(needed: int) -> int:
    """Returns the limit that now holds. It is never lowered."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return needed
    for wanted in sorted({needed, *_AMPLE_LIMITS}, reverse=True):
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if allowed <= soft:
            break
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            return allowed
    return soft


def _open_now() -> int:
    """A controller is the user's own program, which may hold many files already."""
    with suppress(OSError):
        return len(os.listdir("/dev/fd"))
    return 0
