import sys

import ag2.config
import pytest

from tests.support.batch_provider import ANTHROPIC_SDK, ANTHROPIC_VARIABLES, BatchProvider
from tests.support.servers import Fleet


@pytest.fixture(scope="session")
def anthropic_config():
    """AG2's class, which it has left out because the SDK lies aside."""
    if not ANTHROPIC_SDK.is_dir():
        pytest.skip("`make test` installs the Anthropic SDK")
    sys.path.append(str(ANTHROPIC_SDK))
    try:
        from ag2.config.anthropic import AnthropicConfig
    finally:
        sys.path.remove(str(ANTHROPIC_SDK))
    return AnthropicConfig


@pytest.fixture
def new_provider(anthropic_config, monkeypatch):
    """Makes a scripted provider whose `config` and `judge` are OpenAI's or Anthropic's."""
    monkeypatch.setattr(ag2.config, "AnthropicConfig", anthropic_config)
    made = []

    def make(kind="openai"):
        made.append(BatchProvider(kind=kind))
        return made[-1]

    yield make
    for provider in made:
        provider.close()


@pytest.fixture
def provider(new_provider):
    return new_provider()


@pytest.fixture(params=["openai", "anthropic"])
def either(request, new_provider):
    return new_provider(request.param)


@pytest.fixture(scope="package")
def fleet(shared_redis, anthropic_config, tmp_path_factory):
    """One worker, which has Anthropic's SDK and a key."""
    fleet = Fleet(shared_redis, tmp_path_factory.mktemp("batch-fleet"), lease_seconds=10)
    fleet.start_workers(slots=8, **ANTHROPIC_VARIABLES)
    yield fleet
    fleet.close()
