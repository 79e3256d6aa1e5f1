"""The kinds of Redis that a fleet can use. A judge with a key of its own runs on a worker inside this process."""

import asyncio
from contextlib import suppress
from urllib.parse import quote, urlencode

import pytest
import redis

from pairwise_workers import Settings, attach, evaluate_pairwise, pairwise_judge, submit
from pairwise_workers.ledger.address import Address
from pairwise_workers.ledger.connection import Connection
from pairwise_workers.model.errors import InputError, RedisUnreachableError, RunError, UnknownRunError
from tests.operating import rigs
from tests.operating.rigs import FLOWER_LOGIN, PASSWORD, SECRET, fetch, has_inspected
from tests.support.parts import Longer, part, started
from tests.support.samples import longer_wins, sources, winners
from tests.support.servers import PAIRWISE, REDIS_SERVER, ROOT, free_port, until


async def judged(provider, settings):
    judge = pairwise_judge(provider.config(api_key="own-key-of-the-judge"), criterion="Better?", key="judge")
    return winners(await evaluate_pairwise(*sources(5), comparators=[judge], store_dir=None, settings=settings))


def ask(client, *command):
    with suppress(redis.RedisError):
        return client.execute_command(*command)


async def test_a_password_with_special_characters_works_on_a_port_and_on_a_socket(
    new_fleet, provider, tmp_path_factory
):
    password, path = "p@ss/w:rd+%?#é", tmp_path_factory.mktemp("s") / "r"
    server = new_fleet("--requirepass", password, "--unixsocket", path).server
    login = f":{quote(password, safe='')}"
    for url in (f"redis://{login}@127.0.0.1:{server.port}/3", f"unix://{login}@{path}?db=2"):
        assert await judged(provider, Settings(redis_url=url)) == longer_wins(5)


@pytest.mark.slow
async def test_an_acl_user_over_tls_needs_nothing_beyond_its_namespace(guarded):
    guarded.admin.acl_log_reset()
    comparators = [guarded.provider.judge(), Longer()]
    result = await evaluate_pairwise(*sources(5), comparators=comparators, store_dir=None, settings=guarded.settings)
    assert winners(result, "judge") == winners(result, "longer") == longer_wins(5)
    assert guarded.admin.acl_log() == []
    elsewhere = guarded.settings.model_copy(update={"namespace": "other"})
    with pytest.raises(RunError, match=r"(?i)permission|access"):
        await submit(*sources(1), comparators=["shorter"], settings=elsewhere)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (PASSWORD, f"wrong-{SECRET}", "Check the user and password"),
        ("ssl_ca_certs=", "ssl_keyfile=", "CERTIFICATE_VERIFY_FAILED"),
        ("@127.0.0.1", "@localhost", "CERTIFICATE_VERIFY_FAILED"),
    ],
)
async def test_a_wrong_password_or_certificate_is_refused_at_once(guarded, old, new, complaint):
    settings = Settings(redis_url=guarded.settings.redis_url.get_secret_value().replace(old, new), namespace="team")
    with pytest.raises(RedisUnreachableError, match=complaint) as refused:
        await submit(*sources(1), comparators=["shorter"], settings=settings)
    assert SECRET not in str(refused.value)


async def test_two_namespaces_on_one_redis_share_no_run_and_no_worker(guarded):
    other = Settings(redis_url=f"redis://:admin-password@127.0.0.1:{guarded.server.port}/0", namespace="other")
    waiting = await submit(*sources(3), comparators=["shorter"], run_id="same-id", settings=other)
    with pytest.raises(UnknownRunError):
        await attach("same-id", settings=guarded.settings)
    ours, theirs = await asyncio.gather(
        evaluate_pairwise(
            *sources(9), comparators=[part("Longer")], store_dir=None, run_id="same-id", settings=guarded.settings
        ),
        judged(guarded.provider, other),
    )
    assert (winners(ours), theirs) == (longer_wins(9), longer_wins(5))
    status = await waiting.status()
    assert (status.status, status.done) == ("waiting_for_workers", 0)
    await waiting.close()
    assert {key.partition(b":")[0] for key in guarded.admin.scan_iter()} == {b"team", b"other"}


async def test_redis_cluster_is_refused_clearly(new_fleet):
    fleet = new_fleet("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
    with pytest.raises(InputError, match=r"is a Redis Cluster.*Use a single server"):
        await submit(*sources(1), comparators=["shorter"], settings=fleet.settings)


async def test_valkey_serves_a_fleet_and_an_embedded_run(processes, provider, tmp_path, monkeypatch):
    valkey, port = rigs.program("valkey-server"), free_port()
    processes.start("valkey", [valkey, ROOT / "config/redis.conf", "--port", port])
    await until(lambda: ask(redis.Redis("127.0.0.1", port), "PING"))
    settings = Settings(redis_url=f"redis://127.0.0.1:{port}")
    assert await judged(provider, settings) == longer_wins(5)
    assert "Redis: Valkey " in rigs.invoke("doctor", settings=settings).output
    (tmp_path / "valkey-server").symlink_to(valkey)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert await judged(provider, Settings()) == longer_wins(5)


@pytest.mark.slow
async def test_a_run_and_flower_outlive_a_sentinel_failover(processes, tmp_path):
    tls, query = rigs.certificate(tmp_path)
    master, replica, sentinel, absent = (free_port() for _ in range(4))
    guard = f"sentinel+{SECRET}"

    def start(name, port, password, lines, *flags):
        (tmp_path / name).mkdir()
        options = {"bind": "127.0.0.1", "port": 0, "tls-port": port, "tls-replication": "yes", "dir": name, **tls}
        lines = [*(f"{key} {value}" for key, value in options.items()), f"requirepass {password}", *lines]
        (tmp_path / f"{name}.conf").write_text("\n".join(lines) + "\n")
        process = processes.start(name, [REDIS_SERVER, tmp_path / f"{name}.conf", *flags])
        return process, redis.Redis("127.0.0.1", port, password=password, ssl=True, protocol=2, **query)

    first, first_client = start("master", master, PASSWORD, ["repl-diskless-sync-delay 0"])
    start("replica", replica, PASSWORD, [f"replicaof 127.0.0.1 {master}", f"masterauth {PASSWORD}"])
    await until(lambda: (ask(first_client, "INFO") or {}).get("slave0", {}).get("state") == "online")
    watching = [f"monitor main 127.0.0.1 {master} 1", f"auth-pass main {PASSWORD}", "down-after-milliseconds main 2000"]
    _, watcher = start("sentinel", sentinel, guard, [f"sentinel {line}" for line in watching], "--sentinel")
    await until(lambda: "master-link-status" in str(ask(watcher, "SENTINEL", "REPLICAS", "main")))
    hosts = f"127.0.0.1:{absent},127.0.0.1:{sentinel}"
    url = f"sentinels://:{PASSWORD}@{hosts}/main/1?sentinel_password={guard}&{urlencode(query)}"
    settings = Settings(redis_url=url, include=["tests.support.parts"], lease_seconds=3)
    processes.start("worker", [*PAIRWISE, "worker", "--name", "w@test", "--concurrency", 4], **settings.variables())
    flower = processes.flower(settings, FLOWER_BASIC_AUTH=FLOWER_LOGIN, FLOWER_URL_PREFIX="/behind/a/proxy")

    journal, cure = tmp_path / "journal", tmp_path / "cure"
    held = part("Longer", trouble={f"t{n}": "wait" for n in range(0, 60, 10)}, cure=cure, journal=journal)
    run = await submit(*sources(60), comparators=[held], run_id="moved", settings=settings)
    result = asyncio.ensure_future(run.result())
    await until(lambda: sum(task_id.endswith("0") for task_id, _ in started(journal)) >= 4)
    first_client.set("caught up", 1)
    assert await asyncio.to_thread(first_client.wait, 1, 0) == 1
    first.kill()
    cure.touch()
    assert winners(await result) == longer_wins(60)
    assert watcher.sentinel_get_master_addr_by_name("main")[1] == replica

    await until(lambda: has_inspected(flower, "w@test"))
    shown = [fetch(flower + page, FLOWER_LOGIN) for page in ("/api/workers", "/worker/w@test", "/broker")]
    assert '"transport": "sentinel"' in shown[0][1]
    assert "idle" in shown[2][1]
    assert SECRET not in f"{shown} {processes.logs()}"
    with pytest.raises(RedisUnreachableError) as refused:
        Connection(Settings(redis_url=url.replace(guard, f"wrong-{SECRET}"))).check()
    assert SECRET not in str(refused.value)


@pytest.mark.parametrize(
    "url",
    [
        f"redis://:{SECRET}/x@host",
        f"redis://user:123?{SECRET}@host",
        f"redis://:{SECRET}@one,two",
        f"sentinel://:{SECRET}@host",
        f"rediss://:{SECRET}@host?ssl_cert_reqs=maybe",
        f"amqp://:{SECRET}@host",
    ],
)
def test_a_url_that_cannot_be_read_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="cannot be read") as refused:
        Address.parse(url)
    assert SECRET not in str(refused.value)
