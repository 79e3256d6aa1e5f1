import ag2.config
import pytest

from tests.support.batch_provider import ANTHROPIC_KEY, ANTHROPIC_SDK, BatchProvider
from tests.support.forking import ForkServer
from tests.support.servers import ROOT, environment, forks


@pytest.fixture(scope="session")
def start_worker(anthropic_config):
    """Adds one to a fleet, with Anthropic's SDK and a key. They are forked, so the SDK is imported only once."""
    server = ForkServer(environment(PYTHONPATH=f"{ROOT}:{ANTHROPIC_SDK}"))

    def start(fleet, **arguments):
        forks.insert(0, server)
        try:
            return fleet.start_workers(ANTHROPIC_API_KEY=ANTHROPIC_KEY, **arguments)[0]
        finally:
            forks.remove(server)

    yield start
    server.close()


@pytest.fixture
def new_provider(request, monkeypatch):
    """Makes a scripted provider whose `config` and `judge` are OpenAI's or Anthropic's."""
    made = []

    def make(kind="openai"):
        if kind == "anthropic":
            monkeypatch.setattr(ag2.config, "AnthropicConfig", request.getfixturevalue("anthropic_config"))
            monkeypatch.setenv("ANTHROPIC_API_KEY", ANTHROPIC_KEY)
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
