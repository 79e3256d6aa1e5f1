import os

import pytest

from tests.support.provider import Provider
from tests.support.servers import Fleet, RedisServer

for _name in [name for name in os.environ if name.startswith(("PAIRWISE_", "OPENAI_", "ANTHROPIC_"))]:
    del os.environ[_name]  # No test may reach a developer's own fleet or account.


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


@pytest.fixture
def provider():
    """Prefers the longer answer, until the test sets `provider.script`."""
    provider = Provider()
    yield provider
    provider.close()
