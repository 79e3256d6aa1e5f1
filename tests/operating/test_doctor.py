import asyncio
import json
import subprocess
import sys
import time
from contextlib import closing

import pytest

from pairwise_workers import Settings, __version__, ref, submit
from pairwise_workers.ledger.connection import Connection
from pairwise_workers.ledger.fleet import Fleet, WorkerCard
from pairwise_workers.ledger.record import RunRecord
from pairwise_workers.model.health import judge_health
from tests.operating.rigs import SECRET, invoke, metrics
from tests.support.parts import part, started
from tests.support.provider import RESET, Error, prefers_longer, verdict
from tests.support.samples import sources
from tests.support.servers import environment, until


def faults(*arguments, settings, **variables):
    """The exit status, and by topic the level and the words of each finding that is not "ok"."""
    examined = invoke("doctor", "--json", *arguments, settings=settings, **variables)
    found = [finding for finding in json.loads(examined.stdout) if finding["level"] != "ok"]
    return examined.exit_code, {f["topic"]: f"{f['level']}: {f['text']} {f['cure']}" for f in found}


def test_the_doctor_finds_nothing_wrong_with_a_sound_fleet(guarded):
    examined = invoke("doctor", settings=guarded.settings)
    assert {line.split()[0] for line in examined.output.splitlines()} == {"ok"}
    for fact in ("2 live, with 8 slots", "OPENAI_API_KEY on every worker", "tests.support.parts", __version__):
        assert fact in examined.output
    assert "traces are kept in Redis" in examined.output
    assert examined.exit_code == 0


def test_the_doctor_gives_the_cure_for_each_fault_of_redis(new_fleet):
    fleet = new_fleet("--appendonly", "no", "--maxmemory-policy", "allkeys-lru")
    fleet.server.client.config_set("maxmemory", round(fleet.server.client.info()["used_memory"] * 1.2))
    status, found = faults(settings=fleet.settings)
    assert status == 1
    assert "problem: With allkeys-lru" in found["Eviction"]
    cures = {"Persistence": "appendonly yes", "Memory": "Raise maxmemory", "Access": "requirepass"}
    assert all(cure in found[topic] for topic, cure in cures.items())
    assert "pairwise worker" in found["Workers"]
    fleet.server.client.execute_command("ACL", "SETUSER", "default", "resetchannels", f"&{fleet.namespace}:*", "-info")
    found = faults(settings=fleet.settings)[1]
    assert f"&{fleet.namespace}:celery:/0.celery.pidbox" in found["Access"]
    assert "+info" in found["Redis"]
    fleet.server.kill()
    assert "Start it" in faults(settings=fleet.settings)[1]["Redis"]


def test_the_doctor_names_the_workers_that_differ_or_stand_still(new_fleet):
    fleet = new_fleet()
    with closing(Connection(fleet.settings)) as redis:
        sound = WorkerCard(id="1", name="sound", version=__version__, include=["mine"], api_keys=["OPENAI_API_KEY"])
        for card in (sound, WorkerCard(id="2", name="odd", version="0.0.1", stalled_seconds=500)):
            Fleet(redis).announce(card, 600)
    status, found = faults(settings=fleet.settings)
    assert status == 1
    assert "0.0.1 on 'odd'" in found["Versions"]
    assert "mine on 'sound'; none on 'odd'" in found["Includes"]
    assert "OPENAI_API_KEY on 'sound'; none on 'odd'" in found["API keys"]
    assert "No progress on 'odd'" in found["Workers"]


def test_the_doctor_tries_a_storage_folder_and_compares_it_with_the_workers(new_fleet, tmp_path):
    url = (tmp_path / "shared").as_uri()
    fleet = new_fleet(storage_url=url, lease_seconds=60)
    status, found = faults(settings=fleet.settings)
    assert (status, "is mounted" in found["Storage"], (tmp_path / "shared").exists()) == (1, True, False)

    (tmp_path / "shared").mkdir()
    fleet.start_workers(PAIRWISE_STORAGE_URL=f"{url}/")
    said = invoke("doctor", settings=fleet.settings).output
    assert f"can write, read, list and delete at {url}" in said and f"{url} on every worker" in said
    status, found = faults(settings=fleet.settings, PAIRWISE_STORAGE_URL=tmp_path.as_uri())
    assert (status, found["Workers' storage"].startswith("problem")) == (1, True)

    with closing(Connection(fleet.settings)) as redis:
        for name, version in (("bare", __version__), ("old", "0.0.1")):
            Fleet(redis).announce(WorkerCard(id=name, name=name, version=version), 600)
    found = faults(settings=fleet.settings)[1]["Workers' storage"]
    assert found.startswith(f"warning: This machine names {url}, and it is none on 'bare'.")
    assert "is for a fleet" in faults(settings=Settings(storage_url=url))[1]["Storage"]


def test_the_doctor_tries_a_bucket_with_this_machines_login(shared_redis, s3):
    settings = Settings(redis_url=shared_redis.url, namespace="doctor", storage_url=s3.url)
    assert "Storage" not in faults(settings=settings, **s3.variables)[1]
    status, found = faults(settings=settings, **s3.variables | {"AWS_SECRET_ACCESS_KEY": SECRET})
    assert (status, "Check AWS_SECRET_ACCESS_KEY" in found["Storage"], SECRET in found["Storage"]) == (1, True, False)


async def test_a_run_that_every_worker_refuses_is_explained_and_wants_no_more_of_them(guarded, provider):
    settings = Settings(redis_url=f"redis://:admin-password@127.0.0.1:{guarded.server.port}/0", namespace="team")
    async with await submit(*sources(50), comparators=[part("Longer", delay=60)], settings=settings) as run:
        with closing(Connection(settings)) as redis:
            record = RunRecord(redis, run.id)
            record.revise(record.spec().model_copy(update={"version": "0.0.1"}), record.inputs())
        await until(lambda: metrics(settings)["slots_wanted"] == 1)
        assert "problem: Workers refuse" in faults(settings=settings)[1]["Runs"]
        await run.cancel()
        with closing(Connection(settings)) as redis:
            RunRecord(redis, run.id).delete()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (prefers_longer, None),
        (lambda call: verdict("first"), "Choose a stronger model"),
        (lambda call: "Hello.", "reply in JSON"),
        (lambda call: Error(401, f"Bad key {call.headers['Authorization']}"), "Bearer ***"),
        (lambda call: RESET, "Check --judge-url"),
    ],
)
def test_the_doctor_tries_a_judge_on_request(provider, script, said):
    provider.script = script
    judge = ("--judge-model", "test-model", "--judge-url", provider.url)
    found = faults(*judge, settings=Settings(), OPENAI_API_KEY=f"sk-{SECRET}")[1]
    assert said in found["Judge"] if said else found == {}
    assert 1 <= len(provider.calls) <= 2


@pytest.mark.slow
async def test_health_fails_for_a_stuck_worker_but_not_for_a_slow_case_or_an_outage(new_fleet, tmp_path):
    path, journal, cure = tmp_path / "health", tmp_path / "journal", tmp_path / "cure"
    fleet = new_fleet(include=["tests.support.parts", "tests.operating.parts"], health_file=str(path))

    def health():
        return json.loads(path.read_text())

    assert invoke("health", settings=fleet.settings).exit_code == 1
    fleet.start_workers(slots=2)
    slow = part("Longer", trouble={"*": "wait"}, cure=cure, journal=journal)
    async with await submit(*sources(3), comparators=[slow], settings=fleet.settings) as run:
        await until(lambda: len(started(journal)) == 2 and health()["busy"] == 2)
        assert invoke("health", settings=fleet.settings).output == "Healthy. 2 of 2 slots are taken.\n"
        fleet.server.kill()
        cure.touch()  # Now both slots hold outcomes that cannot be recorded.
        lost_at = time.time()
        await until(lambda: health()["written_at"] > lost_at + 3 and health()["waiting_for"])
        assert health()["busy"] == 2
        assert health()["stalled_seconds"] < 1
        fleet.server.start()
        assert len((await run.result()).cases) == 3

    stuck = asyncio.ensure_future(
        submit(*sources(1), comparators=[ref("tests.operating.parts:NeverBuilt")], settings=fleet.settings)
    )
    await until(lambda: "no progress" in judge_health(path, 2)[1])
    assert invoke("health", "--patience", 2, settings=fleet.settings).exit_code == 1
    fleet.workers[0].kill()
    await until(lambda: "silent" in judge_health(path, 2)[1])
    await (await stuck).close()


def test_the_health_probe_imports_nothing_heavy(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "pairwise_workers", "health", "--file", tmp_path / "none"]
    probed = subprocess.run(command, env=environment(), capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in probed.stderr.splitlines()}
    assert (probed.returncode, "typer" in imported) == (1, True)
    assert not imported & {"ag2", "celery", "redis", "numpy", "aiohttp"}
