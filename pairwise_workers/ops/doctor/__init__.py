"""Examining a set-up: its Redis, its storage, its workers and its judge. Each fault comes with its cure."""

import shutil
from collections.abc import Iterator
from contextlib import closing

from redis import RedisError

from ...ledger.connection import Connection
from ...ledger.fleet import Fleet
from ...model.errors import PairwiseError
from ...model.secrets import describe
from ...model.settings import Settings
from .finding import Finding, fine, problem, warning
from .server import examine_server
from .storage import examine_storage, examine_workers_storage
from .workers import examine_workers


def examine(settings: Settings) -> Iterator[Finding]:
    if settings.redis_url is None:
        yield _examine_embedded()
        if settings.storage_url is not None:
            text = "PAIRWISE_STORAGE_URL is for a fleet. An embedded run keeps its traces in its store folder."
            yield warning("Storage", text, "Set PAIRWISE_REDIS_URL too, or unset it.")
        return
    try:
        with closing(Connection(settings)) as redis:
            redis.check()
            redis.stop_waiting()
            yield from examine_server(redis)
            cards = Fleet(redis).workers()
            yield from examine_workers(redis, cards)
            yield from examine_workers_storage(settings, cards)
    except PairwiseError as error:
        yield problem("Redis", str(error), "")  # Our errors hold their cure.
    except (RedisError, OSError) as error:
        yield problem("Redis", f"It stopped answering ({describe(error)}).", "Look at its log.")
    yield examine_storage(settings)


def _examine_embedded() -> Finding:
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return fine("Redis", f"PAIRWISE_REDIS_URL is not set, so runs are embedded, on {program}.")
    return problem(
        "Redis",
        "PAIRWISE_REDIS_URL is not set, and an embedded run finds no redis-server on PATH.",
        "Install Redis or Valkey, or set the variable.",
    )
