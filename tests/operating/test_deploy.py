"""The files of deploy/, read by the real tools and run as plain processes.

Only what belongs to a container is replaced: its addresses, ports and paths.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from pairwise_workers import Settings, __version__, submit
from tests.operating.rigs import FLOWER_LOGIN, PASSWORD, SECRET, cards, fetch, fetch_json, invoke, program, samples
from tests.support.samples import sources
from tests.support.servers import ROOT, environment, free_port, remove_weed_sockets, until, wait_until, weed_ports

DEPLOY = ROOT / "deploy"
BIN = Path(sys.executable).parent
LOGINS = {
    "REDIS_PASSWORD": PASSWORD,
    "FLOWER_BASIC_AUTH": FLOWER_LOGIN,
    "S3_ACCESS_KEY": "compose",
    "S3_SECRET_KEY": f"s3-key-that-{SECRET}",
}
DOCKERFILE = (DEPLOY / "docker/Dockerfile").read_text()
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.M)[1])
IMAGE_VARIABLES = dict(re.findall(r"(PAIRWISE_\w+)=(\S+)", DOCKERFILE))


@dataclass
class Container:
    command: list
    variables: dict
    probe: list | str | None = None
    """A command, or the path of an HTTP request."""
    grace: float = 10


def compose(**variables):
    alone = shutil.which("docker-compose")
    command = [alone] if alone else [program("docker"), "compose"]
    if b"--format" not in subprocess.run([*command, "config", "--help"], capture_output=True).stdout:
        pytest.skip("Docker Compose 2 is not installed")
    files = ["-f", DEPLOY / "compose/compose.yaml", "--env-file", DEPLOY / "compose/example.env"]
    env = {name: value for name, value in environment().items() if name not in LOGINS} | variables
    return subprocess.run([*command, *files, "config", "--format", "json"], env=env, capture_output=True, text=True)


def from_compose():
    containers = {}
    for name, service in json.loads(compose(**LOGINS).stdout)["services"].items():
        kind, *probe = service.get("healthcheck", {}).get("test", [None])
        containers[name] = Container(
            {"redis": [], "s3": ["weed"]}.get(name, ENTRYPOINT) + service["command"],
            {key: value for key, value in service["environment"].items() if value is not None},
            {"CMD": probe, "CMD-SHELL": ["sh", "-c", *probe], None: None}[kind],
            float(service.get("stop_grace_period", "10s").removesuffix("s")),
        )
    return containers


def kustomize():
    command = [program("kubectl"), "kustomize", DEPLOY / "kubernetes/keda"]
    objects = yaml.safe_load_all(subprocess.run(command, check=True, capture_output=True).stdout)
    return {(found["kind"], found["metadata"]["name"]): found for found in objects}


def from_kubernetes(s3=None):
    """`s3` is the operator's own bucket, whose URL goes in the config map and whose login goes in a secret."""
    objects, containers = kustomize(), {}
    for (kind, name), found in objects.items():
        if kind in ("Deployment", "StatefulSet"):
            pod = found["spec"]["template"]["spec"]
            (main,) = pod["containers"]
            variables = {}
            for source in main.get("envFrom", ()):
                if "configMapRef" in source:
                    variables |= objects["ConfigMap", source["configMapRef"]["name"]]["data"]
                elif s3 and source["secretRef"]["name"] == "pairwise-storage":
                    variables |= s3.variables
            if s3 and "PAIRWISE_STORAGE_URL" in variables:
                variables["PAIRWISE_STORAGE_URL"] = s3.url
            for entry in main["env"]:
                written = entry.get("value") or LOGINS[entry["valueFrom"]["secretKeyRef"]["key"]]
                variables[entry["name"]] = expanded(written, variables)
            probe = main.get("livenessProbe") or main["readinessProbe"]
            containers[name.removeprefix("pairwise-")] = Container(
                [expanded(word, variables) for word in main.get("command", ENTRYPOINT) + main["args"]],
                variables,
                probe["exec"]["command"] if "exec" in probe else probe["httpGet"]["path"],
                pod.get("terminationGracePeriodSeconds", 30),
            )
    return containers


def expanded(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], text)


class Machine:
    """Runs containers as processes on loopback."""

    def __init__(self, processes, containers, redis_host):
        self.processes, self.containers = processes, containers
        weed = weed_ports()
        processes.callback(remove_weed_sockets, weed)
        self.ports = {"redis": free_port(), "flower": free_port(), "metrics": free_port(), "s3": weed["s3.port"]}
        self.port_options = {"redis": ["--port", self.ports["redis"]], "s3": [f"-{k}={v}" for k, v in weed.items()]}
        self.local = {
            f"@{redis_host}:": "@127.0.0.1:",
            "//s3:": "//127.0.0.1:",
            "0.0.0.0": "127.0.0.1",
            "/etc/redis/redis.conf": ROOT / "config/redis.conf",
            "/data": processes.folder,
            "/tmp/pairwise-health": processes.folder / "health",
            **dict(zip(("6379", "5555", "9555", "8333"), self.ports.values(), strict=True)),
        }

    def localise(self, text):
        return re.sub("|".join(map(re.escape, self.local)), lambda found: str(self.local[found[0]]), text)

    def variables(self, name):
        written = IMAGE_VARIABLES | self.containers[name].variables
        return {key: self.localise(value) for key, value in written.items()} | {
            "PATH": f"{BIN}:{environment()['PATH']}"
        }

    def url(self, name, path):
        return f"http://127.0.0.1:{self.ports[name]}{path}"

    def start(self, name):
        command = [*map(self.localise, self.containers[name].command), *self.port_options.get(name, ())]
        return self.processes.start(name, command, **self.variables(name))

    def is_healthy(self, name):
        probe = self.containers[name].probe
        if not isinstance(probe, list):
            return fetch(self.url(name, probe or "/metrics"))[0] == 200
        command = list(map(self.localise, probe))
        return subprocess.run(command, env=environment(**self.variables(name)), capture_output=True).returncode == 0


@pytest.fixture(params=["compose", "kubernetes"])
def machine(request, processes):
    """With its storage up."""
    if request.param == "kubernetes":
        return Machine(processes, from_kubernetes(request.getfixturevalue("s3")), "pairwise-redis")
    program("weed")
    program("wget")
    machine = Machine(processes, from_compose(), "redis")
    machine.start("s3")
    wait_until(lambda: machine.is_healthy("s3"))
    return machine


def storage_of(variables):
    return {name: value for name, value in variables.items() if name.startswith(("AWS_", "PAIRWISE_STORAGE_URL"))}


@pytest.mark.slow
async def test_the_deployed_commands_take_a_run_from_no_workers_to_its_result(machine, monkeypatch):
    storage = storage_of(machine.variables("worker"))
    assert storage["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
    assert storage == storage_of(machine.variables("flower"))
    assert "AWS_SECRET_ACCESS_KEY" not in machine.variables("metrics")
    assert fetch(storage["AWS_ENDPOINT_URL"] + "/pairwise/any")[0] == 403
    for name, value in storage.items():
        monkeypatch.setenv(name, value)
    redis = machine.start("redis")
    await until(lambda: machine.is_healthy("redis"))
    running = {name: machine.start(name) for name in ("flower", "metrics")}
    await until(lambda: all(map(machine.is_healthy, running)))
    assert [fetch(machine.url("flower", "/"), login)[0] for login in (None, FLOWER_LOGIN)] == [401, 200]

    settings = Settings(redis_url=f"redis://:{PASSWORD}@127.0.0.1:{machine.ports['redis']}")
    run = await submit(*sources(100), comparators=["shorter"], settings=settings)
    assert fetch_json(machine.url("metrics", "/demand")) == {"slots_wanted": 100}
    running["worker"] = machine.start("worker")
    assert len((await run.result()).cases) == 100
    await until(lambda: machine.is_healthy("worker"))
    findings = json.loads(invoke("doctor", "--json", settings=settings).stdout)
    assert [finding["level"] for finding in findings if "storage" in finding["topic"].lower()] == ["ok", "ok"]
    found = samples(fetch(machine.url("metrics", "/metrics"))[1])
    assert (found["slots_wanted"], found["slots"], found["cases_total:a"] + found["cases_total:b"]) == (0, 32, 100)

    redis.terminate()
    assert redis.wait(60) == 0
    assert fetch(machine.url("metrics", "/demand"))[0] == 503
    assert samples(fetch(machine.url("metrics", "/metrics"))[1]) == {"redis_up": 0}
    assert all(map(machine.is_healthy, running))
    for process in running.values():
        process.terminate()
    assert [process.wait(60) for process in running.values()] == [0, 0, 0]
    worker = machine.containers["worker"]
    assert worker.grace >= float(worker.variables.get("PAIRWISE_GRACE_SECONDS", Settings().grace_seconds)) + 10
    assert all(json.loads(line)["level"] for p in running.values() for line in p.log.read_text().splitlines())


def test_compose_has_no_default_password_and_publishes_on_loopback_only():
    for name in LOGINS:
        refused = compose(**{other: value for other, value in LOGINS.items() if other != name})
        assert (refused.returncode != 0, f"Set {name}" in refused.stderr) == (True, True)
    services = json.loads(compose(**LOGINS, OPENAI_API_KEY="key").stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert [name for name, service in services.items() if "OPENAI_API_KEY" in service["environment"]] == ["worker"]
    assert not {"ports", "container_name"} & set(services["worker"])  # Either would break --scale.


def test_keda_scales_the_workers_by_their_slots_on_what_the_exporter_serves():
    objects = kustomize()
    scaling = objects["ScaledObject", "pairwise-worker"]["spec"]
    trigger, service = scaling["triggers"][0]["metadata"], objects["Service", "pairwise-metrics"]
    host = "{name}.{namespace}.svc".format(**service["metadata"])
    assert trigger["url"] == f"http://{host}:{service['spec']['ports'][0]['port']}/demand"
    assert (trigger["valueLocation"], scaling["minReplicaCount"]) == ("slots_wanted", 0)
    assert trigger["targetValue"] == from_kubernetes()["worker"].variables["PAIRWISE_WORKER_CONCURRENCY"]
    workers = objects["Deployment", scaling["scaleTargetRef"]["name"]]["spec"]
    assert "replicas" not in workers
    assert workers["template"]["spec"]["containers"][0]["image"].endswith(f":{__version__}")


def installed_unit():
    return (DEPLOY / "systemd/pairwise-worker@.service").read_text().replace("/opt/pairwise/bin", str(BIN))


def test_the_sandbox_opens_for_the_folder_that_the_env_file_suggests():
    folder = re.search(r"PAIRWISE_STORAGE_URL=file://(.*)", (DEPLOY / "systemd/worker.env").read_text())[1]
    opened = dict(re.findall(r"^(\w+)=(.*)", (DEPLOY / "systemd/storage.conf").read_text(), re.M))
    assert opened["ReadWritePaths"] == opened["RequiresMountsFor"] == folder


def test_systemd_accepts_the_unit_and_its_drop_in(tmp_path):
    (drop_ins := tmp_path / "pairwise-worker@.service.d").mkdir()
    shutil.copy(DEPLOY / "systemd/storage.conf", drop_ins)
    (unit := tmp_path / "pairwise-worker@.service").write_text(installed_unit())
    verified = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, "pairwise" in verified.stderr) == (0, False), verified.stderr


def test_the_units_command_starts_a_worker_that_leaves_on_sigterm(processes, shared_redis, tmp_path):
    unit = dict(re.findall(r"^(\w+)=(.*)", installed_unit().replace("%i", "1").replace("/run/", f"{tmp_path}/"), re.M))
    (tmp_path / unit["RuntimeDirectory"]).mkdir()
    lines = f"{unit['Environment']}\n{(DEPLOY / 'systemd/worker.env').read_text()}"
    variables = dict(re.findall(r"^(\w+)=(.*)", lines, re.M))
    variables |= {"PAIRWISE_REDIS_URL": shared_redis.url, "PAIRWISE_NAMESPACE": "systemd"}
    worker = processes.start("worker", shlex.split(unit["ExecStart"]), **variables)
    settings, health = (
        Settings(redis_url=shared_redis.url, namespace="systemd"),
        Path(variables["PAIRWISE_HEALTH_FILE"]),
    )
    assert wait_until(lambda: health.exists() and cards(settings))[0].name.startswith("worker-1@")
    worker.terminate()
    assert (worker.wait(60), cards(settings), health.exists()) == (0, [], False)
    assert float(unit["TimeoutStopSec"]) >= settings.grace_seconds + 10
