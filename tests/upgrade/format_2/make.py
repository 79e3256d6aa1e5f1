"""How these samples were made, once, by release 0.2.0. They are never made again.

python -m tests.upgrade.format_2.make <an empty folder>

runs/           Runs of agents on a fleet. `stored` and `plain`, which had no storage URL, ran out of budget
storage/        The shared folder
redis.jsonl.gz  The fleet's Redis, as commands
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pairwise_workers
from tests.support.provider import Provider
from tests.support.servers import PAIRWISE, RedisServer, environment
from tests.upgrade.samples.make import COMMANDS, dump, script_for, write_inputs

if __name__ == "__main__":
    assert pairwise_workers.__version__ == "0.2.0"
    with tempfile.TemporaryDirectory() as scratch:
        folder, samples, provider = Path(scratch), Path(sys.argv[1]), Provider()
        write_inputs(folder)
        provider.script, server = script_for("variants", provider), RedisServer(folder / "redis")
        fleet = {"PAIRWISE_REDIS_URL": server.url, "PAIRWISE_KEEP_SECONDS": 10**9}
        shared = {"PAIRWISE_STORAGE_URL": f"file://{folder}/storage"}
        for run_id, storage, tokens in (("stored", shared, 1200), ("plain", {}, 1200), ("done", shared, 10**6)):
            env = environment(OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="none", **fleet, **storage)
            worker = subprocess.Popen([*PAIRWISE, "worker", "--include", "tests.upgrade.agents"], env=env)
            line = f"{COMMANDS['variants']} --run-id {run_id} --max-tokens {tokens}"
            assert subprocess.run([*PAIRWISE, *line.split()], cwd=folder, env=env).returncode in (0, 3)
            worker.terminate()
            worker.wait()
        server.process.terminate()
        server.process.wait()
        dump(folder / "redis", samples / "redis.jsonl.gz")
        for name in ("runs", "storage"):
            shutil.copytree(folder / name, samples / name)
