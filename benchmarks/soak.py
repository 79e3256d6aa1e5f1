"""A run under seeded random faults, checked against the same run undisturbed.

python -m benchmarks.soak [--seed N] [--cases N] [--storage s3|folder|redis] [--loopback]
"""

import argparse
import json
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.provider import RESET, Error, Provider, prefers_longer
from tests.support.servers import Fleet, RedisServer, S3Server

from . import network
from .rig import compare_command, judge_flags, show, start, write_pairs

WORKERS, SLOTS, LEASE = 3, 16, 4
# Besides the judge, a comparator with one case that hangs, one that blocks its loop, and one that kills its worker.
RUN_FILE = """
timeout = 8
max_attempts = 10
[[comparator]]
ref = "tests.support.parts:Longer"
kwargs = { delay = 0.02, trouble = { 11 = "hang", 12 = "block", 13 = "kill", 14 = 6.0 } }
"""


class Scene:
    """One run, with its fleet. Every method after `finish` is a fault."""

    def __init__(self, folder, paths, hosts, address, chance, storage):
        """`storage` is an S3 server, a folder on a small disk, or None."""
        self.chance, self.hosts, self.storage = chance, hosts, storage
        self.provider = Provider(delay=0.02, host=address, keep_bodies=False)
        server = RedisServer(folder / "redis", "--protected-mode", "no", host=address)
        url = storage and getattr(storage, "url", f"file://{storage}")
        self.fleet, self.redis = Fleet(server, folder, lease_seconds=LEASE, storage_url=url), server.client
        self.fleet.env |= getattr(storage, "variables", {})
        self.workers = [None] * WORKERS
        (folder / "run.toml").write_text(RUN_FILE)
        self.command = compare_command(paths, *judge_flags(self.provider), "--config", "run.toml", "--run-id", "soak")
        self.queue = f"{self.fleet.namespace}:celery:soak:fleet"
        self.controller = start(self.command, folder, self.fleet.env)

    def supervise(self, seconds):
        """Replace workers that have ended, as an orchestrator would."""
        for _ in range(max(1, int(seconds * 10))):
            for number, worker in enumerate(self.workers):
                if worker is None or worker.poll() is not None:
                    prefix = self.hosts[number].prefix if self.hosts else ()
                    [self.workers[number]] = self.fleet.start_workers(slots=SLOTS, wait=False, prefix=prefix)
            time.sleep(0.1)

    def finish(self):
        assert self.controller.wait() == 0, (self.fleet.folder / "command.log").read_text()[-3000:]
        self.fleet.close()
        self.fleet.server.kill()
        self.provider.close()
        return json.loads((self.fleet.folder / "runs" / "soak.json").read_text())

    def kill_a_worker(self):
        self.chance.choice(self.workers).kill()

    def kill_every_worker(self):
        for worker in self.workers:
            worker.kill()

    def terminate_a_worker(self):
        self.chance.choice(self.workers).terminate()

    def freeze_a_worker(self):
        worker = self.chance.choice(self.workers)
        worker.send_signal(signal.SIGSTOP)
        self.supervise(LEASE + 2)
        worker.send_signal(signal.SIGCONT)

    def partition_a_worker(self):
        host = self.chance.choice(self.hosts)
        host.cut_off()
        self.supervise(self.chance.uniform(LEASE, 3 * LEASE))
        host.reconnect()

    def kill_the_controller(self):
        self.controller.kill()
        self.controller.wait()
        self.controller = start(self.command, self.fleet.folder, self.fleet.env)

    def drop_connections(self):
        for kind in ("normal", "pubsub"):
            self.redis.client_kill_filter(_type=kind)

    def restart_redis(self):
        self.fleet.server.restart(pause=self.chance.uniform(0, LEASE + 1))

    def restart_redis_empty(self):
        self.fleet.server.restart(empty=True)

    def fill_redis(self):
        self.redis.config_set("maxmemory", 1)
        self.supervise(self.chance.uniform(1, LEASE + 1))
        self.redis.config_set("maxmemory", 0)

    def lose_messages(self):
        self.redis.rpop(self.queue, 5)

    def double_messages(self):
        if messages := self.redis.lrange(self.queue, 0, -1):
            self.redis.lpush(self.queue, *messages)

    def lose_callbacks(self):
        for key in self.redis.keys(f"{self.fleet.namespace}:celery:celery-taskset-meta-*.s"):
            self.redis.delete(key)

    def upset_the_provider(self):
        errors = [RESET, Error(500), Error(503), Error(429, headers={"Retry-After": "1"})]
        chance = random.Random(self.chance.random())
        self.provider.script = lambda call: chance.choice(errors) if chance.random() < 0.3 else prefers_longer(call)
        self.supervise(2)
        self.provider.script = prefers_longer

    def kill_s3(self):
        self.storage.kill()
        self.supervise(self.chance.uniform(1, 2 * LEASE))
        self.storage.start()

    def freeze_s3(self):
        self.storage.process.send_signal(signal.SIGSTOP)
        self.supervise(self.chance.uniform(1, 2 * LEASE))
        self.storage.process.send_signal(signal.SIGCONT)

    def unmount_the_folder(self):
        away = self.storage.rename(self.storage.with_name("away"))
        self.supervise(self.chance.uniform(1, 2 * LEASE))
        if self.storage.exists():  # A controller began an upload meanwhile.
            shutil.copytree(self.storage, away, dirs_exist_ok=True)
            shutil.rmtree(self.storage)
        away.rename(self.storage)

    def fill_the_folder(self):
        filler = self.storage.with_name("filler")
        subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=64k"], capture_output=True)
        self.supervise(self.chance.uniform(1, 2 * LEASE))
        filler.unlink()


@contextmanager
def storage_of(kind, folder, address):
    """The folder is on a disk of its own, outside what the workers cannot see."""
    if kind == "s3":
        with closing(S3Server(folder / "s3", address)) as server:
            yield server
    elif kind == "folder":
        with tempfile.TemporaryDirectory() as disk:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", disk], check=True)
            try:
                yield Path(disk) / "share"
            finally:
                subprocess.run(["umount", "--lazy", disk], check=True)
    else:
        yield None


def faults_for(storage, hosts):
    needs = {"partition": bool(hosts), "s3": storage == "s3", "folder": storage == "folder"}
    return [name for name in FAULTS if all(is_there for word, is_there in needs.items() if word in name)]


FAULTS = [name for name in vars(Scene) if not name.startswith("_") and name not in ("supervise", "finish")]


def play(scene, faults, cases):
    """Go through the faults in shuffled rounds, leaving the run a little time to get on between two."""
    done, waiting, began = Counter(), [], time.monotonic()
    while scene.controller.poll() is None:
        scene.supervise(scene.chance.uniform(1, 4) if faults else 0.5)
        assert time.monotonic() - began < 3600, "The run hangs."
        if faults and 0 < scene.fleet.decided("soak") < cases - 50 and scene.controller.poll() is None:
            waiting = waiting or scene.chance.sample(faults, len(faults))
            fault = waiting.pop()
            print(f"{time.monotonic() - began:5.0f} s {scene.fleet.decided('soak'):7} decided  {fault}", flush=True)
            getattr(scene, fault)()
            done[fault] += 1
    return scene.finish(), done, time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--storage", choices=("s3", "folder", "redis"), default="s3", help="a folder needs root")
    parser.add_argument("--loopback", action="store_true", help="no namespaces, and so no partition")
    arguments = parser.parse_args()
    if not arguments.loopback:
        network.enter_private_network()
    address = "127.0.0.1" if arguments.loopback else network.HUB
    with tempfile.TemporaryDirectory() as scratch, storage_of(arguments.storage, Path(scratch), address) as storage:
        folder = Path(scratch)
        paths = write_pairs(folder, arguments.cases // 2, answer_bytes=300)
        hosts = [] if arguments.loopback else [network.Host(number, folder) for number in range(WORKERS)]
        results, rows = [], []
        for name, faults in (("undisturbed", []), ("disturbed", faults_for(arguments.storage, hosts))):
            (folder / name).mkdir()
            scene = Scene(folder / name, paths, hosts, address, random.Random(arguments.seed), storage)
            try:
                result, done, seconds = play(scene, faults, arguments.cases)
            finally:
                for process in (scene.controller, *scene.fleet.workers, scene.fleet.server.process):
                    process.kill()
            results.append(result)
            calls = (f"{len(scene.provider.answered):,}", f"{result['usage']['calls']:,}")
            rows.append(
                (
                    name,
                    sum(done.values()),
                    f"{seconds:.0f}",
                    f"{len(result['cases']):,}",
                    len(result["failures"]),
                    *calls,
                )
            )
    headings = ("Run", "Faults", "Seconds", "Cases", "Failures", "Calls answered", "Calls in `usage`")
    show(f"Soak, seed {arguments.seed}, storage {arguments.storage}", headings, rows)
    print("\n" + ", ".join(f"{name.replace('_', ' ')} {count}" for name, count in sorted(done.items())))
    failures = [[(failure["task_id"], failure["key"], failure["kind"]) for failure in r["failures"]] for r in results]
    assert failures[0] == failures[1], failures
    for field in ("status", "cases", "win_rates", "flips", "pairs"):
        assert results[0][field] == results[1][field], f"The runs differ in {field}."
    print("\nThe two results are equal.")


if __name__ == "__main__":
    main()
