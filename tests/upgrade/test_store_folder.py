"""A store folder that release 0.1.0 left opens whole, and its runs go on. `samples/make.py` says what is in it."""

import csv
import gzip
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from pairwise_workers import add_labels, export_labels, load_ranking, load_result, write_report
from tests.support.provider import prefers_longer
from tests.support.samples import longer_wins, winners
from tests.support.servers import RedisServer

SAMPLES = Path(__file__).parent / "samples"
COMMANDS = json.loads((SAMPLES / "commands.json").read_text())
RANKING_RUNS = ["ranking.a.b.3554d2", "ranking.a.c.300afc", "ranking.b.c.86919f"]
SAVED = {
    # The status, the decided cases, and the failures.
    "complete": ("complete", 12, 0),
    "labelled": ("complete", 12, 0),
    "failures": ("complete", 4, 2),
    "budget": ("budget_exhausted", 3, 0),
    "budget-suite": ("budget_exhausted", 2, 0),
    "variants": ("budget_exhausted", 2, 0),
    "early": ("stopped_early", 16, 0),
    **dict.fromkeys(RANKING_RUNS, ("complete", 6, 0)),
}
TASKS = {f"t{n}" for n in range(6)}
LAST_THREE = {"t1", "t4", "t5"}  # Of the shuffled order, which the runs that were cut short had not reached.


def answer(side, n):
    return f"{side}{n} " + "x" * {"a": 10, "b": 20 if n % 3 else 5, "c": 1}[side]


def answers_of(run_id, task_id):
    n = int(task_id[1:])
    if run_id == "early":
        return {f"a{n} xxx", f"b{n} x"}
    return {answer(side, n) for side in (run_id.split(".")[1:3] or "ab")}


def as_released(run_id):
    return json.loads((SAMPLES / "project" / "runs" / f"{run_id}.json").read_text())


def assert_holds(new, old, where="the document"):
    """Everything that `old` says, `new` says too. It may have more fields."""
    if isinstance(old, dict):
        for name in old.keys() - {"format_version"}:
            assert_holds(new[name], old[name], f"{where}: {name}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for new_item, old_item in zip(new, old, strict=True):
            assert_holds(new_item, old_item, where)
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), where


def assert_shows_its_answers(run_id, folder):
    """In the report and in a label sheet, for every task that the verdict rests on."""
    result = load_result(folder / "runs" / f"{run_id}.json")
    page = write_report(result, folder / f"{run_id}.html").read_text()
    sheet = export_labels(result, folder / f"{run_id}.sheet.jsonl").sheet
    rows = {row["task_id"]: row for row in map(json.loads, sheet.read_text().splitlines())}
    assert len(rows) >= result.verdicts[result.keys[0]].n > 0
    for task_id, row in rows.items():
        assert {row["response_1"], row["response_2"]} == answers_of(run_id, task_id)
        assert f"question {task_id[1:]}" in row["question"]
        assert all(text in page for text in (f"question {task_id[1:]}", *answers_of(run_id, task_id)))


def paid_for(provider):
    """How often each model was called for each task."""
    return Counter((call.body["model"], "t" + re.search(r"question (\d+)", call.prompt)[1]) for call in provider.calls)


def judging(task_ids):
    return Counter({("judge", task_id): 2 for task_id in task_ids})


def load_dump(path, server):
    with gzip.open(path, "rt") as lines:
        for name, *arguments in map(json.loads, lines):
            server.client.execute_command(name, *(argument.encode("latin-1") for argument in arguments))


@pytest.fixture(scope="session")
def redis_data(tmp_path_factory):
    """`.pairwise`, as the Redis of this machine writes it."""
    server = RedisServer(tmp_path_factory.mktemp("released"))
    load_dump(SAMPLES / "redis.jsonl.gz", server)
    server.process.terminate()
    server.process.wait()
    (server.folder / ".gitignore").write_text("*\n")
    (server.folder / "lock").write_text(str(server.folder / "gone.sock"))
    return server.folder


@pytest.fixture
def files(tmp_path, provider, monkeypatch):
    """The user's folder, with no Redis data. Its models are the provider's."""

    def script(call):
        side = {"brief": "a", "wordy": "b"}.get(call.body["model"])
        return answer(side, int(re.search(r"question (\d+)", call.prompt)[1])) if side else prefers_longer(call)

    provider.script = script
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    return shutil.copytree(SAMPLES / "project", tmp_path, dirs_exist_ok=True)


@pytest.fixture
def folder(files, redis_data):
    """The user's folder, whole."""
    shutil.copytree(redis_data, files / "runs" / ".pairwise")
    return files


@pytest.mark.parametrize("run_id", SAVED)
def test_a_result_opens_with_its_figures_and_its_answers(files, run_id):
    result = load_result(files / "runs" / f"{run_id}.json")
    assert (result.status, len(result.cases), len(result.failures)) == SAVED[run_id]
    assert_holds(result.to_dict(), as_released(run_id))
    assert "Release 0.1 began this run" in " ".join(result.summary().split())
    assert_shows_its_answers(run_id, files)
    rows = list(csv.DictReader(write_report(result, files / "cases.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["task_id"], row["winner"]) for row in rows if row["winner"]] == winners(result)


def test_a_label_sheet_and_its_key_still_unblind(files):
    labelled = add_labels(load_result(files / "runs" / "complete.json"), files / "labels.csv")
    assert winners(labelled, "human") == [(f"t{n}", "b") for n in range(6)]
    assert labelled.verdicts["judge"].calibration["human"].agreed == 4


def test_every_run_is_listed_and_a_killed_one_as_cancelled(folder, command, provider):
    listed = {run["run_id"]: (run["status"], run["done"], run["failed"]) for run in json.loads(command("runs --json"))}
    assert listed == SAVED | {"labelled": ("complete", 6, 0), "killed": ("cancelled", 3, 0)}
    status = json.loads(command("status variants --json"))
    assert (status["total"], status["traces_total"], status["traces_done"]) == (6, 12, 6)
    assert_holds(status["usage"], as_released("variants")["usage"])
    assert not provider.calls


@pytest.mark.parametrize("run_id", ["complete", "labelled", "failures", "variants", "early"])
def test_fetching_a_result_again_loses_nothing(folder, command, provider, run_id):
    printed = command(f"result {run_id} --json", exits=3 if run_id == "variants" else 0)
    assert_holds(json.loads(printed), as_released(run_id))
    assert_holds(load_result(folder / "runs" / f"{run_id}.json").to_dict(), as_released(run_id))
    assert_shows_its_answers(run_id, folder)
    assert not provider.calls


def test_a_run_that_only_redis_has_is_saved_with_its_answers_and_gives_every_event(folder, command):
    for suffix in ("json", "pairs"):
        (folder / "runs" / f"failures.{suffix}").unlink()
    first, *events, last = map(json.loads, command("watch failures --events").splitlines())
    assert (first["type"], first["total"], last["type"]) == ("PairwiseStarted", 6, "PairwiseCompleted")
    outcomes = sorted((event["task_id"], event.get("winner") or event["kind"]) for event in events)
    assert outcomes == sorted((dict(longer_wins(6)) | dict.fromkeys(["t1", "t3"], "provider_error")).items())
    assert_holds(load_result(folder / "runs" / "failures.json").to_dict(), as_released("failures"))
    assert_shows_its_answers("failures", folder)


def go_on(way, run_id, folder, *, verb="resume"):
    """The command line for one of the three ways to go on with a run."""
    if way == "files":
        shutil.rmtree(folder / "runs" / ".pairwise")
    if way == "id":
        return f"{verb} {run_id} --json"
    return f"{COMMANDS[run_id]} --run-id {run_id} --json" + " --retry-failed" * (verb == "retry")


WAYS = ["id", "command", "files"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("run_id", ["budget", "budget-suite", "variants"])
def test_a_run_that_ran_out_of_budget_goes_on_and_pays_only_for_the_rest(folder, command, provider, run_id, way):
    before = as_released(run_id)
    command(f"{go_on(way, run_id, folder)} --max-tokens 1000000")

    result = load_result(folder / "runs" / f"{run_id}.json")
    assert (result.status, winners(result)) == ("complete", longer_wins(6))
    rest = judging(TASKS - {case["task_id"] for case in before["cases"]})
    if run_id == "variants":  # Three pairs have their traces, and one of those has no verdict yet.
        rest.update((model, task_id) for model in ("brief", "wordy") for task_id in LAST_THREE)
    assert paid_for(provider) == rest
    assert result.usage.calls == before["usage"]["calls"] + len(provider.calls)
    assert_shows_its_answers(run_id, folder)


@pytest.mark.parametrize("way", ["id", "command"])
def test_a_run_whose_controller_was_killed_goes_on_and_pays_only_for_the_rest(folder, command, provider, way):
    command(go_on(way, "killed", folder))
    result = load_result(folder / "runs" / "killed.json")
    assert (result.status, winners(result), result.usage.calls) == ("complete", longer_wins(6), 12)
    assert paid_for(provider) == judging(LAST_THREE)
    assert_shows_its_answers("killed", folder)


@pytest.mark.parametrize("way", WAYS)
def test_a_retry_pays_only_for_the_failures(folder, command, provider, way):
    command(go_on(way, "failures", folder, verb="retry"))
    result = load_result(folder / "runs" / "failures.json")
    assert (result.status, winners(result), result.failures) == ("complete", longer_wins(6), ())
    assert paid_for(provider) == judging({"t1", "t3"})
    assert_shows_its_answers("failures", folder)


@pytest.mark.parametrize("way", WAYS)
def test_a_run_that_stopped_early_stands_until_it_is_told_to_go_on(folder, command, way):
    line = go_on(way, "early", folder)
    assert_holds(json.loads(command(line)), as_released("early"))
    command(f"{line} --no-stop-early")
    result = load_result(folder / "runs" / "early.json")
    assert (result.status, winners(result)) == ("complete", [(f"t{n}", "b") for n in range(48)])


@pytest.mark.parametrize("way", ["command", "files"])
def test_the_command_of_a_complete_run_returns_its_result_with_its_labels(folder, command, provider, way):
    assert_holds(json.loads(command(go_on(way, "labelled", folder))), as_released("labelled"))
    assert_shows_its_answers("labelled", folder)
    assert not provider.calls


@pytest.mark.parametrize("way", ["command", "files"])
def test_a_ranking_opens_and_its_command_pays_for_nothing(folder, command, provider, way):
    path, released = folder / "runs" / "ranking.ranking.json", as_released("ranking.ranking")
    assert [standing.variant for standing in load_ranking(path).leaderboards["judge"].standings] == ["b", "a", "c"]
    assert_holds(json.loads(command(go_on(way, "ranking", folder)))["leaderboards"], released["leaderboards"])
    assert not provider.calls
    for run_id in RANKING_RUNS:
        assert_shows_its_answers(run_id, folder)


def test_a_ranking_takes_one_more_variant_and_a_run_that_only_redis_has(folder, command, provider):
    for path in (folder / "runs").glob(f"{RANKING_RUNS[0]}.*"):
        path.unlink()
    (folder / "d.jsonl").write_text((folder / "c.jsonl").read_text().replace('"c', '"dd'))
    ranking = json.loads(
        command(COMMANDS["ranking"].replace("c.jsonl", "c.jsonl d.jsonl") + " --run-id ranking --json")
    )
    assert len(ranking["runs"]) == 6 and len(provider.calls) == 3 * 6 * 2
    assert all(any(answer.startswith("dd") for answer in call.answers) for call in provider.calls)
    for run_id in RANKING_RUNS:
        assert_holds(
            load_result(folder / "runs" / f"{run_id}.json").to_dict()["verdicts"], as_released(run_id)["verdicts"]
        )
