"""The command line, as a user runs it."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.provider import Error, prefers_longer
from tests.support.samples import write_answers
from tests.support.servers import PAIRWISE, ROOT, environment, pairwise

FILES = ("compare", "a.jsonl", "b.jsonl")


def judge(provider, model="m"):
    return "--judge-model", model, "--judge-url", provider.url, "--criterion", "good=Which is better?"


def test_compare_prints_the_table_or_the_document_alone(cli, provider, tmp_path):
    table = cli(*FILES, *judge(provider), "--comparator", "shorter", "--run-id", "printed")
    assert table.returncode == 0 and "Saved runs/printed.json" in table.stdout and "30/30" not in table.stdout
    assert [line.split()[:5] for line in table.stdout.splitlines() if line.startswith(" good ")] == [
        ["good", "20", "0", "10", "0"]
    ]
    assert "60/60 done, 0 failed" in table.stderr

    document = cli("result", "printed", "--json")
    assert json.loads(document.stdout) == json.loads((tmp_path / "runs" / "printed.json").read_text())


def test_the_exit_status_tells_a_gate_from_a_fault(cli, provider):
    free = (*FILES, "--comparator", "shorter")
    assert cli(*free, "--gate", "better").returncode == 1
    assert cli(*free, "--gate", "not-worse", "--gate-margin", "0.4").returncode == 0
    assert cli(*FILES, *judge(provider), "--max-tokens", 10, "--gate", "not-worse").returncode == 3
    provider.script = lambda call: "No idea."
    assert cli(*FILES, *judge(provider, "dead"), "--gate", "not-worse").returncode == 3
    provider.script = lambda call: Error(401, "Incorrect API key provided.")
    refused = cli(*FILES, *judge(provider, "locked"))
    assert refused.returncode == 3 and "Incorrect API key provided." in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (FILES, "no comparators"),
        ((*FILES, "--criterion", "Better?"), "needs a judge"),
        ((*FILES, "--judge-model", "m", "--comparator", "shorter"), "no criterion"),
        ((*FILES, "--judge-model", "gpt-4o", "--criterion", "Better?"), "OPENAI_API_KEY"),
        ((*FILES, "--judge-model", "m", "--judge-url", "localhost:1", "--criterion", "Better?"), "http://"),
        (("compare", "a.jsonl", "gone.jsonl", "--comparator", "shorter"), "gone.jsonl"),
        (("compare", "a.jsonl", "other.jsonl", "--comparator", "shorter"), "no pairs"),
        ((*FILES, "--comparator", "shorter", "--timeout", "-1"), "timeout"),
        ((*FILES, "--comparator", "shorter", "--price", "cheap"), "MODEL=INPUT,OUTPUT"),
        ((*FILES, "--comparator", "shorter", "--gate", "best"), "not-worse"),
        ((*FILES, "--config", "misspelt.toml"), "Did you mean 'concurrency'"),
        ((*FILES, "--config", "gone.toml"), "gone.toml"),
        ((*FILES, "--config", "a.jsonl"), "not valid TOML"),
        (("run", "a.jsonl", "--variant-a", "x:y"), "both variants"),
        (("status", "unheard-of"), "no run 'unheard-of'"),
    ],
)
def test_bad_input_is_one_message_and_status_2(cli, tmp_path, arguments, message):
    (tmp_path / "misspelt.toml").write_text("concurency = 3")
    (tmp_path / "other.jsonl").write_text('{"task_id": "elsewhere", "input": "q", "output": "x"}')
    done = cli(*arguments)
    assert done.returncode == 2 and message in done.stderr.partition("Error: ")[2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_flags_win_over_variables_and_those_over_the_run_file(cli, tmp_path, monkeypatch, encoding):
    (tmp_path / "team").mkdir()
    settings = (
        'a = "../a.jsonl"\nb = "../b.jsonl"\nComparator = "shorter"\nlabel = "café"\nname-a = "file"\nname_b = "file"\n'
    )
    (tmp_path / "team" / "run.toml").write_text(settings, encoding=encoding, newline="\r\n")
    monkeypatch.setenv("PAIRWISE_NAME_A", "variable")
    monkeypatch.setenv("PAIRWISE_NAME_B", "variable")
    result = json.loads(cli("compare", "--config", "team/run.toml", "--name-b", "flag", "--json").stdout)
    assert (result["label"], result["variant_a"], result["variant_b"]) == ("café", "variable", "flag")


@pytest.mark.parametrize(("command", "name", "cases"), [("compare", "compare.toml", 20), ("run", "run.toml", 16)])
def test_the_example_run_files_work(cli, monkeypatch, command, name, cases):
    monkeypatch.delenv("PAIRWISE_REDIS_URL")
    assert len(json.loads(cli(command, "--config", ROOT / "config" / name, "--json").stdout)["cases"]) == cases


def test_a_dry_run_spends_nothing_and_comes_close(cli, provider, tmp_path):
    estimate = json.loads(cli(*FILES, *judge(provider, "gpt-4o-mini"), "--dry-run", "--json").stdout)["usage"]
    assert "Nothing was spent" in cli(*FILES, *judge(provider), "--dry-run").stdout
    assert not provider.calls and not (tmp_path / "runs").exists()
    spent = json.loads(cli(*FILES, *judge(provider, "gpt-4o-mini"), "--json").stdout)["usage"]
    assert estimate["calls"] == spent["calls"] == 60
    assert estimate["input_tokens"] == pytest.approx(spent["input_tokens"], rel=0.1) and estimate["cost_usd"] > 0


def test_a_detached_run_is_listed_cancelled_resumed_retried_watched_and_deleted(cli, provider):
    provider.delay = 0.3
    provider.script = lambda call: "Hmm." if "question t4\n" in call.prompt else prefers_longer(call)
    run_id = cli(*FILES, *judge(provider), "--detach", "--concurrency", 2, "--label", "[red]\x1b[2J").stdout.strip()
    assert f"{run_id}: running" in cli("status", run_id).stdout
    assert json.loads(cli("result", run_id, "--partial", "--json").stdout)["status"] == "running"
    assert f"{run_id}: cancelled" in cli("cancel", run_id).stdout
    listed = cli("runs").stdout
    assert run_id in listed and "\x1b[2J" not in listed

    provider.delay = 0
    assert len(json.loads(cli("resume", run_id, "--json").stdout)["failures"]) == 1
    provider.script = prefers_longer
    assert cli("retry", run_id, "--detach").stdout.strip() == run_id
    assert len(json.loads(cli("watch", run_id, "--json").stdout)["cases"]) == 30
    assert cli("delete", run_id).returncode == 0
    assert run_id not in cli("runs").stdout
    assert len(json.loads(cli("result", run_id, "--json").stdout)["cases"]) == 30  # From the file.


@pytest.mark.slow
def test_an_embedded_run_is_retried_and_its_cache_cleared_by_folder(cli, provider, monkeypatch):
    monkeypatch.delenv("PAIRWISE_REDIS_URL")
    provider.script = lambda call: "Hmm." if "question t4\n" in call.prompt else prefers_longer(call)
    cli(*FILES, *judge(provider), "--run-id", "here")
    provider.script = prefers_longer
    assert len(json.loads(cli("retry", "here", "--json").stdout)["cases"]) == 30
    assert "Removed 60 replies" in cli("cache", "--clear").stdout
    assert json.loads(cli(*FILES, *judge(provider), "--json").stdout)["usage"]["calls"] == 60


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_and_watch_can_print_events(fleet, provider, tmp_path):
    write_answers(tmp_path, 30)
    provider.delay = 0.1
    ours, theirs = pty.openpty()
    command = [*PAIRWISE, *FILES, *judge(provider), "--concurrency", "3", "--run-id", "bar"]
    process = subprocess.Popen(command, cwd=tmp_path, env=fleet.env | {"TERM": "xterm"}, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.wait() == 0 and all(
        part in shown.decode() for part in ("━", "/30 done, 0 failed, ", "/s, 0:00:", " left")
    )

    lines = pairwise("watch", "bar", "--events", cwd=tmp_path, env=fleet.env).stdout.splitlines()
    assert [json.loads(line)["type"] for line in lines] == [
        "PairwiseStarted",
        *["PairwiseCompared"] * 30,
        "PairwiseCompleted",
    ]


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PAIRWISE[1:], "--help"], env=environment(), capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "compare" in done.stdout and not imported & {"ag2", "celery", "pydantic", "numpy", "redis", "aiohttp"}


def test_help_shows_no_type_beside_a_switch(tmp_path):
    shown = pairwise("compare", "--help", cwd=tmp_path).stdout
    assert "--dry-run" in shown and "bool" not in shown.lower()


def test_peoples_labels_can_be_a_comparator(cli, tmp_path):
    cli(*FILES, "--comparator", "shorter", "--run-id", "unlabelled")
    cli("labels", "export", "runs/unlabelled.json", "--size", 8, "-o", "sheet.jsonl")
    sheet = tmp_path / "sheet.jsonl"
    sheet.write_text(
        "\n".join(json.dumps(json.loads(row) | {"preferred": "Tie"}) for row in sheet.read_text().splitlines())
    )
    result = json.loads(cli(*FILES, "--labels", sheet, "--json").stdout)
    assert [(case["key"], case["winner"]) for case in result["cases"]] == [("human", "tie")] * 8


def test_a_name_that_the_terminal_cannot_show_is_spelt_out(fleet, tmp_path):
    write_answers(tmp_path, 2)
    env = fleet.env | {"PYTHONIOENCODING": "ascii"}
    done = pairwise(*FILES, "--comparator", "shorter", "--name-a", "café", cwd=tmp_path, env=env)
    assert done.returncode == 0 and r"caf\xe9" in done.stdout
