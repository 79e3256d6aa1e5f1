"""Whether a Redis can hold a fleet's runs."""

import re
from collections.abc import Iterator

from ...ledger.connection import Connection
from ...ledger.layout import celery_prefix
from ...model.errors import RunError
from .finding import Finding, fine, problem, warning

_OLDEST = (6, 2)
_NEARLY_FULL = 0.8

Info = dict[str, str]


def examine_server(redis: Connection) -> Iterator[Finding]:
    info = redis.info()
    if info:
        yield from (_version(redis, info), _persistence(info), _eviction(info), _memory(info))
    else:
        yield warning("Redis", f"At {redis.address}. Its settings cannot be checked.", "Give this user +info.")
    yield _access(redis, info)


def _version(redis: Connection, info: Info) -> Finding:
    version = info.get("redis_version", "0")
    name = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {version}"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        return problem("Redis", f"{name} at {redis.address} is too old.", "Upgrade to 6.2 or later.")
    return fine("Redis", f"{name} at {redis.address}, namespace {redis.namespace}.")


def _persistence(info: Info) -> Finding:
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        return problem("Persistence", "Redis cannot write to its disk.", "Free space there, and see its log.")
    if info.get("aof_enabled") == "1":
        return fine("Persistence", "The append-only file is on.")
    return warning(
        "Persistence", "The append-only file is off, so a restart loses work that was paid for.", "Set appendonly yes."
    )


def _eviction(info: Info) -> Finding:
    policy = info.get("maxmemory_policy", "noeviction")
    if policy == "noeviction":
        return fine("Eviction", "Keys are never evicted.")
    report = warning if info.get("maxmemory", "0") == "0" else problem
    return report("Eviction", f"With {policy}, a full Redis drops parts of runs.", "Set maxmemory-policy noeviction.")


def _memory(info: Info) -> Finding:
    used, limit = int(info.get("used_memory", 0)), int(info.get("maxmemory", 0))
    if not limit:
        return warning(
            "Memory",
            f"{used / 2**20:,.0f} MB in use, with no limit.",
            "Set maxmemory below the machine's memory: runs wait for a full Redis, while the kernel would kill it.",
        )
    text = f"{used / 2**20:,.0f} of {limit / 2**20:,.0f} MB in use."
    if used < _NEARLY_FULL * limit:
        return fine("Memory", text)
    report = warning if used < limit else problem
    return report("Memory", text, "Raise maxmemory, or free some with `pairwise delete` or `pairwise cache --clear`.")


def _access(redis: Connection, info: Info) -> Finding:
    if info.get("role") == "slave":
        return problem("Access", "This is a replica.", "Name the master, or the sentinels, in PAIRWISE_REDIS_URL.")
    name = f"{redis.namespace}:doctor"
    try:
        redis.run(("EVAL", "return redis.call('DEL', ARGV[1])", 0, name), ("PUBLISH", name, ""))
        for pattern in _celery_patterns(redis):
            redis.run(("PSUBSCRIBE", pattern), ("PUNSUBSCRIBE", pattern))
    except RunError as error:
        rules = " ".join(f"&{pattern}" for pattern in (f"{redis.namespace}:*", *_celery_patterns(redis)))
        return problem("Access", str(error), f"Allow this user scripts and: ~{redis.namespace}:* {rules}")
    if redis.address.password is None and redis.address.socket is None:
        return warning(
            "Access", "Redis takes no password, so whoever reaches it can give the workers work.", "Set requirepass."
        )
    return fine("Access", "This login may use the namespace's keys and channels.")


def _celery_patterns(redis: Connection) -> list[str]:
    """Redis lets a user subscribe to a pattern only if its ACL has that very text."""
    prefix = f"{celery_prefix(redis.namespace)}/{redis.address.db}."
    return [f"{prefix}celery.pidbox", f"{prefix}celeryev/*"]
