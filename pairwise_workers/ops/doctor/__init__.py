"""Examining a set-up: its Redis, its workers and its judge. Each fault comes with its cure."""

import shutil
from collections.abc import Iterator
from contextlib import closing

from redis import RedisError

from ...ledger.connection import Connection
from ...model.errors import PairwiseError
from ...model.secrets import describe
from ...model.settings import Settings
from .finding import Finding, fine, problem
from .server import examine_server
from .workers import examine_workers


def examine(settings: Settings) -> Iterator[Finding]:
    if settings.redis_url is None:
        yield _examine_embedded()
        return
    try:
        with closing(Connection(settings)) as redis:
            redis.check()
            redis.stop_waiting()
            yield from examine_server(redis)
            yield from examine_workers(redis)
    except PairwiseError as error:
        yield problem("Redis", str(error), "")  # Our errors hold their cure.
    except (RedisError, OSError) as error:
        yield problem("Redis", f"It stopped answering ({describe(error)}).", "Look at its log.")


def _examine_embedded() -> Finding:
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        return fine("Redis", f"PAIRWISE_REDIS_URL is not set, so runs are embedded, on {program}.")
    return problem(
        "Redis",
        "PAIRWISE_REDIS_URL is not set, and an embedded run finds no redis-server on PATH.",
        "Install Redis or Valkey, or set the variable.",
    )
