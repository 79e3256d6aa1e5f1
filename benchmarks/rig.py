"""What the benchmarks share: inputs, a fleet, and ways to measure a process."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.provider import Provider, verdict
from tests.support.servers import PAIRWISE, ROOT, Fleet, RedisServer, S3Server, environment

MEGABYTE = 2**20
ANSWER_BYTES = 1500
CRITERION = "Which answer is more helpful?"
REPLY = verdict("first", "The first answer deals with the question directly, and the second leaves out a step.")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def write_pairs(folder, count, *, answer_bytes=ANSWER_BYTES, seed=0):
    """Two files of made-up prose, which compresses about as well as English."""
    chance = random.Random(seed)
    words = ["".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(2, 8))) for _ in range(3000)]
    text = " ".join(chance.choices(words, weights=[1 / rank for rank in range(1, 3001)], k=300_000))
    paths = [Path(folder) / f"{side}-{count}-{seed}.jsonl" for side in "ab"]
    for path in paths:
        with path.open("w") as file:
            for number in range(count):
                start = chance.randrange(len(text) - 2 * answer_bytes)
                answer = text[start : start + int(answer_bytes * chance.uniform(0.9, 1.1))]
                print(
                    json.dumps({"task_id": str(number), "input": f"Question {seed}-{number}?", "output": answer}),
                    file=file,
                )
    return paths


@contextmanager
def rig(workers, slots, script=lambda call: REPLY, delay=0.0, *, storage=None, redis=()):
    """A scripted judge, and a fleet with its default settings on a Redis with an append-only file.

    `storage` is "folder", "s3", or None for Redis itself.
    """
    with tempfile.TemporaryDirectory() as folder:
        provider = Provider(script, delay=delay, keep_bodies=False)
        s3 = S3Server(Path(folder) / "s3") if storage == "s3" else None
        url = s3.url if s3 else storage and f"file://{folder}/storage"
        fleet = Fleet(RedisServer(Path(folder) / "redis", *redis), folder, lease_seconds=10, storage_url=url)
        fleet.env |= s3.variables if s3 else {}
        try:
            fleet.start_workers(workers, slots=slots)
            yield fleet, provider
        finally:
            fleet.close()
            fleet.server.kill()
            provider.close()
            if s3:
                s3.close()


def judge_flags(provider):
    return ["--judge-model", "gpt-4o-mini", "--judge-url", provider.url, "--criterion", CRITERION]


def compare_command(paths, *flags):
    return [*PAIRWISE, "compare", *map(str, paths), *flags]


def peer_command(*arguments, python=sys.executable, script="ag2_peer.py"):
    return [str(python), str(ROOT / "benchmarks" / script), *map(str, arguments)]


def start(command, cwd, env=None):
    log = (Path(cwd) / "command.log").open("w")
    with log:
        return subprocess.Popen(command, cwd=cwd, env=env or environment(), stdout=log, stderr=log)


def measure(command, cwd, env=None, meanwhile=None):
    """Run a command to its end, calling `meanwhile` twice a second."""
    began, process, peak = time.monotonic(), start(command, cwd, env), 0
    while True:
        # The kernel's own peak for a child includes the parent's memory at the fork, so it is read from /proc.
        pid, status, usage = os.wait4(process.pid, os.WNOHANG if meanwhile else 0)
        if pid:
            break
        for _ in range(10):
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.05)
        meanwhile()
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, (Path(cwd) / "command.log").read_text()[-2000:]
    return Cost(time.monotonic() - began, usage.ru_utime + usage.ru_stime, peak)


def peak_megabytes(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), 0)


def cpu_seconds(*processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:4]) for process in processes)


def show(title, headings, rows):
    """Print a Markdown table."""
    print(f"\n### {title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
