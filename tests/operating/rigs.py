"""Processes, logins and certificates for the tests of operating a fleet."""

import base64
import json
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from pairwise_workers import Settings
from pairwise_workers.cli import app
from pairwise_workers.ledger.connection import Connection
from pairwise_workers.ledger.fleet import Fleet
from pairwise_workers.ops.metrics import FleetCollector
from tests.support.servers import PAIRWISE, ROOT, environment, free_port, start, wait_until

API_KEY = "sk-test-key-that-must-not-leak"
PASSWORD = "redis-password-that-must-not-leak"
FLOWER_LOGIN = "ops:flower-password-that-must-not-leak"
SECRET = "must-not-leak"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not on PATH")


class Processes(ExitStack):
    """Each logs to a file, and all are killed on leaving."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def start(self, name, command, **variables):
        path = self.folder / f"{name}.log"
        with path.open("w") as log:
            process = start(command, env=environment(**variables), cwd=self.folder, stdout=log, stderr=log)
        process.log = path
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def flower(self, settings, **variables):
        """Its URL, once it answers."""
        port = free_port()
        self.start("flower", [*PAIRWISE, "flower", "--port", port], **settings.variables(), **variables)
        url = f"http://127.0.0.1:{port}{variables.get('FLOWER_URL_PREFIX', '')}"
        wait_until(lambda: fetch(f"{url}/healthcheck")[0] == 200, what="Flower")
        return url

    def logs(self):
        return "".join(path.read_text() for path in sorted(self.folder.glob("*.log")))


def fetch(url, login=None, data=None):
    """The status and the body. The status is 0 if nothing is listening."""
    headers = {} if login is None else {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
    try:
        with _direct.open(urllib.request.Request(url, data, headers), timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def fetch_json(url, login=None):
    status, body = fetch(url, login)
    assert status == 200, body
    return json.loads(body)


def cards(settings):
    with closing(Connection(settings)) as redis:
        return Fleet(redis).workers()


def samples(text):
    """Prometheus's text as {"name" or "name:label value": value}, without the common prefix."""
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {":".join([s.name.removeprefix("pairwise_"), *s.labels.values()]): s.value for s in found}


def metrics(settings):
    with closing(Connection(settings)) as redis:
        return samples(generate_latest(FleetCollector(redis)).decode())


def invoke(*arguments, settings=None, **variables):
    """Run a command in this process, which saves the time of importing it."""
    env = (settings or Settings()).variables() | variables
    return CliRunner().invoke(app, list(map(str, arguments)), env=env)


def documented_acl(password):
    """The arguments for redis-server that make the user of docs/explanation/security.md."""
    line = re.search(r"^user team .*", (ROOT / "docs/explanation/security.md").read_text(), re.M)[0]
    return f"--{line.replace('PASSWORD', password)}".split()


def certificate(folder):
    """A self-signed certificate for 127.0.0.1: the options of a server that uses it, and the query of its clients."""
    pem, key = folder / "redis.pem", folder / "redis.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [program("openssl"), *request.split(), *names, "-out", pem, "-keyout", key], check=True, capture_output=True
    )
    options = {"tls-cert-file": pem, "tls-key-file": key, "tls-ca-cert-file": pem}
    return options, {"ssl_ca_certs": str(pem), "ssl_certfile": str(pem), "ssl_keyfile": str(key)}


def as_flags(options):
    return [str(part) for name, value in options.items() for part in (f"--{name}", value)]


def has_inspected(flower, *workers):
    """Flower gives workers one second to answer, which a busy machine can miss. It keeps the answers that came."""
    known = fetch_json(f"{flower}/api/workers?refresh=1", FLOWER_LOGIN)
    return all({"stats", "conf", "registered", "active_queues"} <= set(known.get(name, ())) for name in workers)
