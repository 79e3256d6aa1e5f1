"""Controllers that are killed, interrupted, doubled or out of disk."""

import asyncio
import json
import resource
import signal
import subprocess
import threading
from contextlib import closing, suppress

import psutil
import pytest

from pairwise_workers import __version__
from pairwise_workers.ledger.connection import Connection
from pairwise_workers.ledger.fleet import Fleet as Registry, WorkerCard
from tests.support import servers
from tests.support.provider import prefers_longer
from tests.support.samples import longer_wins, write_answers
from tests.support.servers import PAIRWISE, environment, pairwise, wait_until


def judged(provider, *flags):
    judge = ["--judge-model", "m", "--judge-url", provider.url, "--criterion", "Better?"]
    return ["compare", "a.jsonl", "b.jsonl", *judge, "--run-id", "night", "--json", "--no-cache", *flags]


def start(arguments, cwd, env=None):
    return servers.start([*PAIRWISE, *arguments], cwd=cwd, env=env or environment(), stderr=subprocess.PIPE)


def winners(done):
    assert done.returncode == 0, done.stderr
    return [(case["task_id"], case["winner"]) for case in json.loads(done.stdout)["cases"]]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_killed_embedded_controller_leaves_nothing_behind_and_the_same_command_goes_on(provider, tmp_path):
    write_answers(tmp_path, 80)
    provider.delay = 0.1
    command = judged(provider, "--concurrency", "4")
    for flags, calls in ((["--workers", "1"], 20), ([], 60)):  # Killed while running, and again after resuming.
        controller = start([*command, *flags], tmp_path)
        wait_until(lambda calls=calls: len(provider.calls) >= calls)
        children = psutil.Process(controller.pid).children(recursive=True)
        controller.kill()
        controller.communicate()
        assert any(child.pid for child in children)
        wait_until(lambda children=children: not any(map(is_alive, children)), 15, "its children to end")

    provider.delay = 0
    assert winners(pairwise(*command, cwd=tmp_path)) == longer_wins(80)
    assert len(provider.calls) <= 160 + 2 * 4 * 2


@pytest.mark.slow
def test_a_controller_killed_while_uploading_is_followed_by_the_same_command(new_fleet, tmp_path):
    fleet = new_fleet()
    write_answers(tmp_path, 600)
    command = ["compare", "a.jsonl", "b.jsonl", "--comparator", "shorter", "--run-id", "big", "--json"]
    # A worker that never answers holds the controller before it has uploaded.
    with closing(Connection(fleet.settings)) as redis:
        Registry(redis).announce(silent := WorkerCard(id="1", name="silent", version=__version__), 600)
        controller = start(command, tmp_path, fleet.env)
        wait_until(lambda: fleet.state("big"))
        controller.kill()
        controller.communicate()
        Registry(redis).withdraw(silent)
    assert fleet.state("big")["status"] == "uploading"
    assert all(0 < fleet.server.client.ttl(key) <= 600 for key in fleet.server.client.keys("*:run:big:*"))

    fleet.start_workers(slots=16)
    assert len(winners(pairwise(*command, cwd=tmp_path, env=fleet.env))) == 600
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == ["big.json", "big.pairs"]


@pytest.mark.slow
def test_ctrl_c_says_how_to_go_on_and_a_second_controller_of_the_run_gets_a_clear_message(provider, tmp_path):
    write_answers(tmp_path, 30)
    released = threading.Event()

    async def hold_after_ten_calls(call):
        while len(provider.calls) > 10 and not released.is_set():
            await asyncio.sleep(0.02)
        return prefers_longer(call)

    provider.script = hold_after_ten_calls
    controller = start(judged(provider), tmp_path)
    wait_until(lambda: len(provider.calls) > 10)

    second = pairwise(*judged(provider), cwd=tmp_path)
    assert second.returncode == 2 and "Another embedded run is using the id 'night'" in second.stderr
    assert json.loads(pairwise("status", "night", "--json", cwd=tmp_path).stdout)["status"] == "running"

    command = [*PAIRWISE, "watch", "night", "--events"]
    watcher = servers.start(command, cwd=tmp_path, env=environment(), stdout=subprocess.PIPE)
    assert "PairwiseStarted" in watcher.stdout.readline()

    controller.send_signal(signal.SIGINT)
    said = controller.communicate(timeout=60)[1]
    assert controller.returncode == 130 and "--run-id night" in said and "Traceback" not in said
    watched = watcher.stdout.readlines()
    assert watcher.wait(60) == 3 and "PairwiseCompleted" in watched[-1] and len(set(watched)) == len(watched)
    released.set()
    assert winners(pairwise("resume", "night", "--json", cwd=tmp_path)) == longer_wins(30)


@pytest.mark.slow
def test_a_full_disk_leaves_the_old_file_and_the_result_can_be_fetched_again(fleet, tmp_path):
    write_answers(tmp_path, 100)
    pairwise(
        "compare", "a.jsonl", "b.jsonl", "--comparator", "shorter", "--run-id", "disk", cwd=tmp_path, env=fleet.env
    )
    saved = tmp_path / "runs" / "disk.json"
    saved.write_text(saved.read_text().replace('"ended_at": "2', '"ended_at": "1'))  # So that it is saved again.
    old = saved.read_bytes()

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) // 2, len(old) // 2))

    command = [*PAIRWISE, "result", "disk"]
    full = subprocess.run(command, cwd=tmp_path, env=fleet.env, capture_output=True, text=True, preexec_fn=little_room)
    assert full.returncode == 3 and "pairwise result disk" in full.stderr and "Traceback" not in full.stderr
    assert saved.read_bytes() == old and sorted(path.name for path in saved.parent.iterdir()) == [
        "disk.json",
        "disk.pairs",
    ]
    assert len(winners(pairwise("result", "disk", "--json", cwd=tmp_path, env=fleet.env))) == 100
