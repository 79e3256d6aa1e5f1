"""A real redis-server, a real S3 server and real worker processes, on loopback."""

import asyncio
import atexit
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryFile
from uuid import uuid4

import redis

ROOT = Path(__file__).parents[2]
PAIRWISE = [sys.executable, "-m", "pairwise_workers"]
REDIS_SERVER = "redis-server" if shutil.which("redis-server") else "valkey-server"
# No test may reach a developer's own fleet or account through these.
OWN_VARIABLES = ("PAIRWISE_", "OPENAI_", "ANTHROPIC_", "AWS_", "AZURE_", "GROQ_", "OPENROUTER_", "GEMINI_")
forks = []
"""The test session's `ForkServer`. Benchmarks have none, and start every process afresh."""


def free_ports(count):
    with ExitStack() as probes:
        return [probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def free_port():
    return free_ports(1)[0]


def wait_until(condition, seconds=60, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.02)
    return value


async def until(condition, seconds=60, what="the condition"):
    return await asyncio.to_thread(wait_until, condition, seconds, what)


def environment(**variables):
    """For a child process: the repository on its path, and no key or fleet of the developer's own."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(OWN_VARIABLES)}
    return inherited | {"PYTHONPATH": str(ROOT), "COLUMNS": "120"} | {name: str(v) for name, v in variables.items()}


def start(command, *, env, cwd, stdout=None, stderr=None):
    """As `Popen` does, with pipes of text. In the tests, Python is forked if it would have started alike."""
    command = list(map(str, command))
    is_plain_python = command[0] == sys.executable and (command[1] in ("-m", "-c") or command[1].endswith(".py"))
    if forks and is_plain_python and _read_at_start(env) == _read_at_start(environment()):
        return forks[0].start(command[1:], env=env, cwd=cwd, stdout=stdout, stderr=stderr)
    return subprocess.Popen(command, env=env, cwd=cwd, stdout=stdout, stderr=stderr, text=True)


def _read_at_start(env):
    """AG2 looks for Anthropic's SDK when it is imported. Nothing else on the path matters until later."""
    read = {name: value for name, value in env.items() if name.startswith(("PYTHON", "LC_", "LANG", "OTEL_", "CELERY"))}
    return read | {"PYTHONPATH": "anthropic" in read.get("PYTHONPATH", "anthropic")}


def run(command, *, cwd, env=None, timeout=120):
    """Run a command to its end."""
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        process = start(command, cwd=cwd, env=env or environment(), stdout=stdout, stderr=stderr)
        try:
            process.wait(timeout)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, stdout.read(), stderr.read())


def pairwise(*arguments, **options):
    return run([*PAIRWISE, *arguments], **options)


class RedisServer:
    def __init__(self, folder, *options, host="127.0.0.1"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.host, self.port = host, free_port()
        self.url = f"redis://{host}:{self.port}/0"
        self.client = redis.Redis(host, self.port)
        self._options = options
        self.start()

    def start(self):
        command = [REDIS_SERVER, "--bind", self.host, "--port", str(self.port), "--dir", self.folder, "--save", ""]
        self.process = subprocess.Popen([*command, "--appendonly", "yes", *self._options], stdout=subprocess.DEVNULL)
        wait_until(self._answers, what="Redis")

    def _answers(self):
        try:
            with socket.create_connection((self.host, self.port)) as connection:
                connection.sendall(b"PING\r\n")
                return not connection.recv(64).startswith(b"-LOADING")
        except OSError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self, *, empty=False, pause=0.0):
        self.kill()
        if empty:
            shutil.rmtree(self.folder / "appendonlydir")
        time.sleep(pause)
        self.start()


def weed_ports():
    """The options of `weed server` that put all of its servers on ports from the system."""
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    return dict(zip(names, free_ports(len(names)), strict=True))


def remove_weed_sockets(ports):
    """It opens one in /tmp for each port, and no option moves those of gRPC."""
    for name, port in ports.items():
        Path(f"/tmp/seaweedfs-{name.replace('.port', '').replace('.', '-')}-{port}.sock").unlink(missing_ok=True)


class S3Server:
    """SeaweedFS, with one bucket and one login. A process needs `variables` in its environment to use `url`.

    SeaweedFS 4.18 can hold a write back until 15 s after its start. So `kill` and `start` act on the S3 gateway alone,
    and `close` ends the servers behind it too.
    """

    def __init__(self, folder, host="127.0.0.1"):
        self.folder, self.host = Path(folder), host
        self.folder.mkdir(parents=True, exist_ok=True)
        self._ports = weed_ports()
        self.port, self._grpc_port = self._ports.pop("s3.port"), self._ports.pop("s3.port.grpc")
        self.bucket = "pairwise"
        self.url = f"s3://{self.bucket}/tests"
        key, secret = f"id{uuid4().hex}", f"secret{uuid4().hex}"
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{host}:{self.port}",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            # A client that has lost its login must not look for one outside this machine.
            "AWS_METADATA_ENDPOINT": f"http://127.0.0.1:{self.port}",
        }
        # Not an administrator, for whom a write would create a missing bucket.
        login = {"name": "tests", "credentials": [{"accessKey": key, "secretKey": secret}]}
        (self.folder / "s3.json").write_text(
            json.dumps({"identities": [login | {"actions": ["Read", "Write", "List"]}]})
        )
        options = {"dir": ".", "ip": "127.0.0.1", "master.telemetry": "false", "master.peers": "none"}
        options |= {"master.volumeSizeLimitMB": 4096, "volume.max": 32, "filer.localSocket": "filer.sock"}
        self._processes = []
        atexit.register(self.close)
        self._run(["server", "-filer"], options | self._ports, self._ports["filer.port"])
        with closing(HTTPConnection("127.0.0.1", self._ports["filer.port"])) as filer:
            filer.request("POST", f"/buckets/{self.bucket}/")
            assert filer.getresponse().status == 201
        self.start()

    def start(self):
        filer = "127.0.0.1:{}.{}".format(self._ports["filer.port"], self._ports["filer.port.grpc"])
        options = {"filer": filer, "port": self.port, "port.grpc": self._grpc_port, "port.iceberg": 0}
        self.process = self._run(
            ["s3"], options | {"config": "s3.json", "localSocket": "s3.sock"}, self.port, self.host
        )

    def _run(self, command, options, port, host="127.0.0.1"):
        flags = [f"-{name}={value}" for name, value in (options | {"ip.bind": host}).items()]
        log_path = self.folder / "weed.log"
        with log_path.open("a") as log:
            env = environment(HOME=self.folder)
            process = subprocess.Popen(
                ["weed", "-logtostderr", *command, *flags], cwd=self.folder, env=env, stdout=log, stderr=log
            )
        self._processes.append(process)

        def listens():
            assert process.poll() is None, log_path.read_text()[-2000:]
            with socket.socket() as probe:
                return probe.connect_ex((host, port)) == 0

        wait_until(listens, what="SeaweedFS")
        return process

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        atexit.unregister(self.close)
        for process in self._processes:
            process.kill()
            process.wait()
        remove_weed_sockets(self._ports | {"s3.port.grpc": self._grpc_port})


class Fleet:
    """Worker processes on a Redis, in a namespace of their own. Leases are short, so that faults heal quickly."""

    def __init__(self, server, folder, **settings):
        from pairwise_workers import Settings

        self.server = server
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        defaults = {"redis_url": server.url, "namespace": f"t{uuid4().hex[:8]}", "lease_seconds": 3}
        self.settings = Settings(
            **defaults | {"include": ["tests.support.parts", "tests.support.functions"]} | settings
        )
        self.namespace = self.settings.namespace
        self.env = environment(**self.settings.variables())
        self.workers = []

    def start_workers(self, count=1, *, slots=4, wait=True, prefix=(), command=PAIRWISE, **variables):
        started = []
        for _ in range(count):
            name = f"w{len(self.workers) + 1}"
            with (self.folder / f"{name}.log").open("w") as log:
                process = start(
                    [*prefix, *command, "worker", "--concurrency", str(slots), "--name", name],
                    env=self.env | {key: str(value) for key, value in variables.items()},
                    cwd=self.folder,
                    stdout=log,
                    stderr=log,
                )
            process.name = name
            self.workers.append(process)
            started.append(process)
        if wait:
            wait_until(
                lambda: {p.name for p in started} <= {c.name.split("@")[0] for c in self.cards()}, what="workers"
            )
        return started

    def cards(self):
        from pairwise_workers.ledger.connection import Connection
        from pairwise_workers.ledger.fleet import Fleet as Registry

        connection = Connection(self.settings)
        try:
            return Registry(connection).workers()
        finally:
            connection.close()

    def state(self, run_id):
        """A run's `state` hash in the ledger."""
        fields = self.server.client.hgetall(f"{self.namespace}:run:{run_id}:state")
        return {name.decode(): value.decode(errors="replace") for name, value in fields.items()}

    def decided(self, run_id):
        return int(self.state(run_id).get("decided", 0))

    def logs(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("w*.log")))

    def close(self):
        for worker in self.workers:
            worker.send_signal(signal.SIGKILL)
            worker.wait()
