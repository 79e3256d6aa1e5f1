import pytest
from ag2 import Middleware
from ag2.middleware import BaseMiddleware

from pairwise_workers import pairwise_judge


@pytest.fixture(params=["direct", "through AG2"])
def judge_of(request):
    """Makes a judge of one order from a config. Middleware sends its calls through an agent."""
    extra = {} if request.param == "direct" else {"middleware": [Middleware(BaseMiddleware)]}
    return lambda config, key="j": pairwise_judge(config, criterion="Better?", key=key, swap=False, **extra)
