"""How these samples were made, once, by release 0.1.0 (commit a39fbed). They are never made again.

    PYTHONPATH=<that commit's source>:<this repository> python make.py <an empty folder>

    project/        A user's folder: made-up inputs, a filled-in label sheet, and the store folder `runs`
    commands.json   The command of each run, less its budget
    redis.jsonl.gz  What was in `runs/.pairwise`, as commands, which any version of Redis can load

Models are reached through OPENAI_BASE_URL, which is no part of a fingerprint, so a test can bring its own provider.
"""

import asyncio
import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

import pairwise_workers
from tests.support.provider import Error, Provider, prefers_longer
from tests.support.servers import PAIRWISE, RedisServer, environment, wait_until

JUDGE = "--judge-model judge --criterion Better? --concurrency 1"
AGENTS = "--variant-a tests.upgrade.agents:brief --variant-b tests.upgrade.agents:wordy"
COMMANDS = {
    "complete": f"compare a.jsonl b.jsonl {JUDGE} --comparator shorter --label nightly",
    "labelled": f"compare a.jsonl b.jsonl {JUDGE}",
    "failures": f"compare a.jsonl b.jsonl {JUDGE} --no-cache",
    "budget": f"compare a.csv b.csv {JUDGE} --no-cache",
    "budget-suite": f"compare a.csv b.csv --suite suite.csv {JUDGE} --no-cache",
    "variants": f"run suite.csv {AGENTS} {JUDGE} --no-cache",
    "early": "compare many.csv --a-field old --b-field new --comparator shorter --stop-early --concurrency 1",
    "ranking": f"rank a.jsonl b.jsonl c.jsonl {JUDGE}",
    "killed": f"compare a.jsonl b.jsonl {JUDGE} --no-cache",  # Last, since the next command would tidy up after it.
}
BUDGETS = {"budget": 1200, "budget-suite": 1200, "variants": 1200}


def answer(side, n):
    """B's is the longer in two tasks of three, and C's is always the shortest."""
    return f"{side}{n} " + "x" * {"a": 10, "b": 20 if n % 3 else 5, "c": 1}[side]


def write_table(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def write_inputs(folder):
    tasks = [{"task_id": f"t{n}", "input": f"question {n}"} for n in range(6)]
    for side in "abc":
        rows = [task | {"output": answer(side, n)} for n, task in enumerate(tasks)]
        (folder / f"{side}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        if side != "c":
            write_table(folder / f"{side}.csv", [row | {"context": f"passage {n}"} for n, row in enumerate(rows)])
    extras = [{"context": f"passage {n}", "reference": f"truth {n}", "tags": f"group{n % 2}"} for n in range(6)]
    write_table(folder / "suite.csv", [task | extra for task, extra in zip(tasks, extras, strict=True)])
    many = [{"task_id": f"t{n}", "input": f"question {n}", "old": f"a{n} xxx", "new": f"b{n} x"} for n in range(48)]
    write_table(folder / "many.csv", many)


def script_for(run_id, provider):
    async def script(call):
        if (side := {"brief": "a", "wordy": "b"}.get(call.body["model"])) is not None:
            return answer(side, int(call.prompt.split()[-1]))
        if run_id == "failures" and {answer("a", 1), answer("a", 3)} & set(call.answers):
            return Error(400, "This request is not allowed.")
        if run_id == "killed" and len(provider.calls) > 6:
            await asyncio.Event().wait()
        return prefers_longer(call)

    return script


def make_runs(folder):
    provider = Provider()
    env = environment(OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="none", PAIRWISE_KEEP_SECONDS=10**9)
    env["PYTHONPATH"] = os.environ["PYTHONPATH"]

    def start(line):
        return subprocess.Popen([*PAIRWISE, *line.split()], cwd=folder, env=env)

    for run_id, line in COMMANDS.items():
        provider.calls, provider.script = [], script_for(run_id, provider)
        budget = f"--max-tokens {BUDGETS[run_id]}" if run_id in BUDGETS else ""
        controller = start(f"{line} --run-id {run_id} {budget}")
        if run_id == "killed":
            wait_until(lambda: len(provider.calls) > 6)
            children = psutil.Process(controller.pid).children(recursive=True)
            controller.kill()
            psutil.wait_procs(children, timeout=10)
        assert controller.wait() == (-9 if run_id == "killed" else 3 if budget else 0)

    assert start("labels export runs/labelled.json -o labels.csv --seed 1").wait() == 0
    rows = list(csv.DictReader((folder / "labels.csv").read_text("utf-8-sig").splitlines()))
    for row in rows:
        row["preferred"] = 1 if row["response_1"].startswith("b") else 2
    write_table(folder / "labels.csv", rows)
    assert start("labels add runs/labelled.json labels.csv").wait() == 0


def commands_for(client, key):
    match client.type(key):
        case b"string":
            yield "SET", key, client.get(key)
        case b"hash":
            yield "HSET", key, *(part for item in client.hgetall(key).items() for part in item)
        case b"list":
            yield "RPUSH", key, *client.lrange(key, 0, -1)
        case b"set":
            yield "SADD", key, *client.smembers(key)
        case b"zset":
            members = client.zrange(key, 0, -1, withscores=True)
            yield "ZADD", key, *(part for member, score in members for part in (score, member))
        case b"stream":
            for entry, fields in client.xrange(key):
                yield "XADD", key, entry, *(part for item in fields.items() for part in item)
    if client.ttl(key) > 0:
        yield "EXPIRE", key, client.ttl(key)


def dump(data, path):
    server = RedisServer(data)
    with gzip.open(path, "wt") as file:
        for key in sorted(server.client.keys()):
            for command in commands_for(server.client, key):
                parts = [part.decode("latin-1") if isinstance(part, bytes) else str(part) for part in command]
                print(json.dumps(parts), file=file)
    server.kill()


if __name__ == "__main__":
    assert pairwise_workers.__version__ == "0.1.0"
    samples = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Path(scratch))
        make_runs(Path(scratch))
        dump(Path(scratch, "runs", ".pairwise"), samples / "redis.jsonl.gz")
        shutil.copytree(scratch, samples / "project", ignore=shutil.ignore_patterns(".pairwise"))
    (samples / "commands.json").write_text(json.dumps(COMMANDS, indent=2) + "\n")
