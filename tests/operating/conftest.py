import logging
import socket
import sys
import threading
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import redis

from pairwise_workers import Settings
from tests.operating import rigs
from tests.support.provider import Provider, prefers_longer
from tests.support.servers import PAIRWISE, RedisServer, free_port, wait_until


@pytest.fixture
def processes(tmp_path):
    with rigs.Processes(tmp_path) as processes:
        yield processes
    print(processes.logs())


@pytest.fixture(autouse=True)
def _logging_as_it_was():
    """Some tests run a command in this process, and commands set up logging."""
    root, ours = logging.getLogger(), logging.getLogger("pairwise_workers")
    before = root.handlers[:], root.level, ours.level
    yield
    logging.disable(logging.NOTSET)
    root.handlers, root.level = before[:2]
    ours.setLevel(before[2])


@pytest.fixture(scope="session")
def _guarded(tmp_path_factory):
    folder, tls_port = tmp_path_factory.mktemp("guarded"), free_port()
    tls, query = rigs.certificate(folder)
    options = ["--tls-port", str(tls_port), *rigs.as_flags(tls), *rigs.documented_acl(rigs.PASSWORD)]
    with rigs.Processes(folder) as processes:
        server = RedisServer(folder / "redis", *options, "--requirepass", "admin-password", "--maxmemory", "200mb")
        processes.callback(server.kill)
        provider = Provider()
        processes.callback(provider.close)
        settings = Settings(
            redis_url=f"rediss://team:{rigs.PASSWORD}@127.0.0.1:{tls_port}/0?{urlencode(query)}", namespace="team"
        )
        traffic = _monitor(server, processes)
        theirs = settings.variables() | {
            "PAIRWISE_INCLUDE": "tests.support.parts,tests.operating.parts",
            "PAIRWISE_ALLOW_ENDPOINTS": provider.url,
            "PAIRWISE_LOG_FORMAT": "json",
            "OPENAI_API_KEY": rigs.API_KEY,
        }
        celery = [sys.executable, "-m", "celery", "--quiet", "-A", "pairwise_workers.celery", "worker"]
        processes.start("ours", [*PAIRWISE, "worker", "--name", "ours@test", "--concurrency", 4], **theirs)
        processes.start("plain", [*celery, "-n", "plain@test", "--concurrency", 4, "--loglevel", "INFO"], **theirs)
        flower = processes.flower(settings, FLOWER_BASIC_AUTH=rigs.FLOWER_LOGIN, FLOWER_MAX_TASKS=300)
        wait_until(lambda: len(rigs.cards(settings)) == 2, what="the workers")
        listed = f"{flower}/workers?json=1"
        wait_until(lambda: len(rigs.fetch_json(listed, rigs.FLOWER_LOGIN)["data"]) == 2, what="Flower to see them")
        wait_until(lambda: rigs.has_inspected(flower, "ours@test", "plain@test"))
        yield SimpleNamespace(
            settings=settings,
            server=server,
            admin=redis.Redis(server.host, server.port, password="admin-password"),
            provider=provider,
            flower=flower,
            traffic=traffic,
            folder=folder,
            logs=processes.logs,
        )


@pytest.fixture
def guarded(_guarded):
    """A fleet with every guard on: mutual TLS, an ACL user, allowed endpoints, and Flower behind a login.

    One worker is `pairwise worker`, and the other plain `celery worker`. `traffic` is every command sent to Redis.
    """
    _guarded.provider.script = prefers_longer
    _guarded.provider.calls.clear()
    yield _guarded
    print(_guarded.admin.acl_log())
    print(_guarded.logs()[-5000:])


def _monitor(server, processes):
    connection = processes.enter_context(socket.create_connection((server.host, server.port)))
    connection.sendall(b"AUTH admin-password\r\nMONITOR\r\n")
    traffic = bytearray()

    def listen():
        with connection.makefile("rb") as lines:
            for line in lines:
                traffic.extend(line)

    threading.Thread(target=listen, daemon=True).start()
    return traffic
