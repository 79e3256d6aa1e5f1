"""The upgrade in docs/how-to/fleet.md, with real workers and controllers of release 0.1.0 on the same Redis."""

import asyncio
import io
import json
import shutil
import subprocess
import tarfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from pairwise_workers import load_result, write_report
from tests.support.provider import prefers_longer
from tests.support.samples import answers, longer_wins, winners, write_answers
from tests.support.servers import PAIRWISE, ROOT, start, wait_until

RELEASED_COMMIT = "a39fbed"
PAIRS, DECIDED = 8, 3


@pytest.fixture
def released_source(tmp_path):
    if shutil.which("git") is None:
        pytest.skip("git is not on PATH.")
    archive = subprocess.run(["git", "archive", RELEASED_COMMIT, "pairwise_workers"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This checkout lacks the released commit, {RELEASED_COMMIT}.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(tmp_path / "released")
    return tmp_path / "released"


class Models:
    """Each run has a model of its own name. An old run's answers a few calls, and holds the rest until released."""

    def __init__(self, provider):
        self._provider = provider
        self.released = {run_id: threading.Event() for run_id in ("served", "cancelled", "moved")}
        provider.script = self._answer

    async def _answer(self, call):
        run_id = call.body["model"]
        if run_id in self.released and len(self.calls(run_id)) > 2 * DECIDED:
            while not self.released[run_id].is_set():
                await asyncio.sleep(0.02)
        return prefers_longer(call)

    def calls(self, run_id):
        return [call for call in self._provider.calls if call.body["model"] == run_id]

    def is_holding(self, run_id):
        return len(self.calls(run_id)) > 2 * DECIDED

    def callers(self, run_id):
        """Calls by release, which the API keys tell apart."""
        return Counter(call.headers["Authorization"].removeprefix("Bearer key-of-") for call in self.calls(run_id))

    def compare(self, run_id):
        judge = f"--judge-model {run_id} --judge-url {self._provider.url} --criterion Better? --no-cache"
        return f"compare a.jsonl b.jsonl {judge} --concurrency 1 --run-id {run_id}"


@pytest.mark.slow
def test_the_runs_of_the_old_release_end_are_cancelled_and_move_over_while_the_new_one_works(
    released_source, new_fleet, provider, command, tmp_path, monkeypatch
):
    fleet, models = new_fleet(include=[], lease_seconds=5), Models(provider)
    write_answers(tmp_path, PAIRS)
    for name, value in fleet.settings.variables().items():
        monkeypatch.setenv(name, value)

    def submit_from_old_release(*run_ids):
        env = fleet.env | {"PYTHONPATH": str(released_source)}
        lines = [[*PAIRWISE, *models.compare(run_id).split(), "--detach"] for run_id in run_ids]
        for controller in [start(line, cwd=tmp_path, env=env, stderr=subprocess.PIPE) for line in lines]:
            assert (said := controller.communicate()[1], controller.returncode) == (said, 0)
        wait_until(lambda: all(map(models.is_holding, run_ids)), what="the old worker")

    def saved(run_id):
        result = load_result(tmp_path / "runs" / f"{run_id}.json")
        page = write_report(result, tmp_path / "report.html").read_text()
        assert all(side[case.task_id] in page for side in answers(PAIRS) for case in result.cases)
        return result.status, winners(result)

    [old_worker] = fleet.start_workers(wait=False, PYTHONPATH=released_source, OPENAI_API_KEY="key-of-old")
    submit_from_old_release("served")

    # Step 1: new workers start beside the old ones. The controllers are still old.
    fleet.start_workers(OPENAI_API_KEY="key-of-new")
    submit_from_old_release("cancelled", "moved")

    # Step 2: the controllers are new.
    command(models.compare("new"))
    assert saved("new") == ("complete", longer_wins(PAIRS)) and models.callers("new") == {"new": 2 * PAIRS}
    listed = {run["run_id"]: (run["status"], run["done"]) for run in json.loads(command("runs --json"))}
    assert listed == {"new": ("complete", PAIRS), **dict.fromkeys(models.released, ("running", DECIDED))}
    status = json.loads(command("status served --json"))
    assert [status[name] for name in ("status", "done", "in_flight", "workers")] == ["running", DECIDED, 1, 1]
    assert len(json.loads(command("result served --partial --json"))["cases"]) == DECIDED

    threading.Timer(0.5, models.released["served"].set).start()  # Sooner or later than the watch: either must work.
    events = [json.loads(line) for line in command("watch served --events").splitlines()]
    assert sorted((event["task_id"], event["winner"]) for event in events[1:-1]) == longer_wins(PAIRS)
    command("result served")
    assert saved("served") == ("complete", longer_wins(PAIRS)) and models.callers("served") == {"old": 2 * PAIRS}

    def answer_once_the_old_worker_is_told_to_stop():
        try:
            wait_until(lambda: fleet.server.client.hget(f"{fleet.namespace}:run:cancelled:state", "stop"))
        finally:
            models.released["cancelled"].set()

    with ThreadPoolExecutor() as threads:
        told = threads.submit(answer_once_the_old_worker_is_told_to_stop)
        command("cancel cancelled")
        told.result()
    command("result cancelled", exits=3)
    status, decided = saved("cancelled")
    assert status == "cancelled" and len(decided) in (DECIDED, DECIDED + 1) and set(decided) < set(longer_wins(PAIRS))
    assert models.callers("cancelled").keys() == {"old"} and len(models.calls("cancelled")) <= 2 * (DECIDED + 1)

    # The old workers go before their last run has ended.
    old_worker.kill()
    old_worker.wait()
    models.released["moved"].set()
    assert models.callers("moved").keys() == {"old"}
    command("resume moved")
    assert saved("moved") == ("complete", longer_wins(PAIRS))
    assert models.callers("moved")["new"] == 2 * (PAIRS - DECIDED)
