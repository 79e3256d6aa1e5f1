"""Runs that release 0.2.0 left go on, from Redis and the storage, or from their files. See `format_2/make.py`."""

import json
import shutil
from pathlib import Path

import pytest

from pairwise_workers import load_result
from tests.support.samples import longer_wins, winners
from tests.support.servers import Fleet, RedisServer

from .test_store_folder import (
    COMMANDS,
    TASKS,
    assert_holds,
    assert_shows_its_answers,
    files,  # noqa: F401
    judging,
    load_dump,
    paid_for,
)

SAMPLES = Path(__file__).parent / "format_2"
pytestmark = pytest.mark.usefixtures("files")


def as_released(run_id):
    return json.loads((SAMPLES / "runs" / f"{run_id}.json").read_text())


def assert_paid_only_for_the_rest(run_id, folder, provider):
    before, result = as_released(run_id), load_result(folder / "runs" / f"{run_id}.json")
    assert (result.status, winners(result)) == ("complete", longer_wins(6))
    left = TASKS - {case["task_id"] for case in before["cases"]}
    rest = judging(left)
    rest.update((model, task_id) for model in ("brief", "wordy") for task_id in left)
    assert paid_for(provider) == rest
    assert result.usage.calls == before["usage"]["calls"] + len(provider.calls)
    assert_shows_its_answers(run_id, folder)
    provider.calls.clear()


def test_the_files_open_and_are_enough_to_go_on(tmp_path, command, provider):
    shutil.copytree(SAMPLES / "runs", tmp_path / "runs", dirs_exist_ok=True)
    assert_holds(load_result(tmp_path / "runs" / "stored.json").to_dict(), as_released("stored"))
    assert_shows_its_answers("stored", shutil.copytree(SAMPLES, tmp_path / "untouched"))
    command(f"{COMMANDS['variants']} --run-id stored --max-tokens 1000000")
    assert_paid_only_for_the_rest("stored", tmp_path, provider)


def test_redis_and_the_storage_are_enough_to_go_on(tmp_path, command, provider, monkeypatch, request):
    server, storage = RedisServer(tmp_path / "redis"), shutil.copytree(SAMPLES / "storage", tmp_path / "storage")
    request.addfinalizer(server.kill)
    load_dump(SAMPLES / "redis.jsonl.gz", server)
    fleet = Fleet(
        server, tmp_path, namespace="pairwise", storage_url=storage.as_uri(), include=["tests.upgrade.agents"]
    )
    request.addfinalizer(fleet.close)
    fleet.start_workers(OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="none")
    monkeypatch.setenv("PAIRWISE_REDIS_URL", server.url)
    monkeypatch.setenv("PAIRWISE_STORAGE_URL", storage.as_uri())
    assert_holds(json.loads(command("result done --json --store-dir runs")), as_released("done"))
    assert_shows_its_answers("done", tmp_path)
    for run_id in ("stored", "plain"):
        command(f"resume {run_id} --max-tokens 1000000 --store-dir runs")
        assert_paid_only_for_the_rest(run_id, tmp_path, provider)
