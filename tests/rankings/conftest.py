import pytest

from tests.support.league import League


@pytest.fixture
def league(provider, fleet, tmp_path):
    return League(provider, fleet.settings, tmp_path)
