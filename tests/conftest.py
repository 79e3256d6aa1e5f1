import gc
import logging
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.forking import ForkServer
from tests.support.provider import Provider
from tests.support.samples import write_answers
from tests.support.servers import OWN_VARIABLES, Fleet, RedisServer, S3Server, environment, forks

for _name in [name for name in os.environ if name.startswith(OWN_VARIABLES)]:
    del os.environ[_name]

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Tests that wait for leases and processes go first, so that the end of the run has no idle tail."""
    waiting = ("faults", "batch", "upgrade", "operating", "runs", "cli", "spending", "variants", "storage")
    items.sort(key=lambda item: (*waiting, item.path.parent.name).index(item.path.parent.name))


@pytest.fixture(scope="session", autouse=True)
def fork_server():
    forks.append(ForkServer(environment()))
    gc.collect()
    gc.freeze()  # Otherwise every full collection walks all the modules and tests again.
    yield
    forks.pop().close()


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def fleet(shared_redis, tmp_path_factory):
    """Two worker processes that many tests share. Pass `settings=fleet.settings`, and leave them running."""
    fleet = Fleet(shared_redis, tmp_path_factory.mktemp("fleet"), lease_seconds=10)
    fleet.start_workers(2, slots=8)
    yield fleet
    fleet.close()


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """An S3 server that many tests share. A test that kills it starts it again."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not installed.")
    server = S3Server(tmp_path_factory.mktemp("s3"))
    yield server
    server.close()


@pytest.fixture
def s3_login(s3, monkeypatch):
    """The `s3` server, with its variables in this process's environment."""
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    return s3


@pytest.fixture
def new_fleet(tmp_path):
    """Makes a fleet with a Redis of its own and no workers yet, for a test that breaks things."""
    made = []

    def make(*redis_options, **settings):
        folder = tmp_path / f"fleet{len(made)}"
        made.append(Fleet(RedisServer(folder / "redis", *redis_options), folder, **settings))
        return made[-1]

    yield make
    for fleet in made:
        fleet.close()
        fleet.server.kill()
        print(fleet.logs())


@pytest.fixture(scope="session")
def browsers():
    """Each is started when a test first needs it."""
    started = {}
    yield started
    for browser in started.values():
        browser.close()


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser(request, browsers):
    """A blank page at desktop size. A script's error, or anything that the page's policy blocks, fails the test."""
    from tests.support.browser import Browser

    if request.param not in browsers:
        browsers[request.param] = Browser(request.param)
    browser = browsers[request.param]
    browser.reset()
    yield browser
    assert browser.errors == []


@pytest.fixture(scope="session")
def anthropic_config():
    """AG2's class, which it has left out because the SDK lies aside."""
    from tests.support.batch_provider import ANTHROPIC_SDK

    if not ANTHROPIC_SDK.is_dir():
        pytest.skip("`make test` installs the Anthropic SDK")
    sys.path.append(str(ANTHROPIC_SDK))
    try:
        from ag2.config.anthropic import AnthropicConfig
    finally:
        sys.path.remove(str(ANTHROPIC_SDK))
    return AnthropicConfig


@pytest.fixture
def provider():
    """Prefers the longer answer, until the test sets `provider.script`."""
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture
def cli(tmp_path, fleet, monkeypatch, capsys):
    """Calls the command's entry point in this process, which saves two seconds of imports a call."""
    from pairwise_workers.cli import main

    write_answers(tmp_path, 30)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(logging.root, "handlers", [])
    for name, value in fleet.settings.variables().items():
        monkeypatch.setenv(name, value)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pairwise", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return subprocess.CompletedProcess(arguments, exit.value.code, *capsys.readouterr())

    yield run
    for name in ("pairwise_workers", "pairwise_workers.worker"):
        logging.getLogger(name).setLevel(logging.NOTSET)
