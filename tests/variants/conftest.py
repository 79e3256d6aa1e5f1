import pytest

from tests.support.provider import prefers_longer
from tests.support.service import Service


@pytest.fixture
def service():
    service = Service()
    yield service
    service.close()


@pytest.fixture
def models(provider):
    """The provider as both the judge, which prefers the longer answer, and the variants, which repeat their prompt."""

    def script(call):
        if call.answers[0]:
            return prefers_longer(call)
        first, last = call.body["messages"][0], call.body["messages"][-1]
        return f"{first['content'] if first['role'] == 'system' else call.body['model']} > {last['content']}"

    provider.script = script
    provider.asked = lambda: [call.body for call in provider.calls if not call.answers[0]]
    provider.judged = lambda: [call for call in provider.calls if call.answers[0]]
    return provider


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "questions.csv").write_text("question\n" + "".join(f"Question {n}?\n" for n in range(8)))
    (tmp_path / "old.txt").write_text("Be brief.\n")
    (tmp_path / "new.txt").write_text("Be thorough, and kind.\n")
    return tmp_path
