"""How well the quota finds a provider's pace, on a simulated clock."""

import itertools

import pytest

from pairwise_workers import Settings
from pairwise_workers.ledger.connection import Connection
from tests.support.allowance import Bucket, Outage, Stray, Window
from tests.support.provider import Error
from tests.support.simulation import Simulation

SLOTS_PACE = 8 / 0.2


def answers(call):
    return "Fine."


@pytest.fixture
def simulate(shared_redis):
    redis = Connection(Settings(redis_url=shared_redis.url))
    yield lambda script, seconds, **settings: Simulation(redis, script, **settings).run(seconds)
    redis.close()


@pytest.mark.parametrize(
    ("limit", "burst"),
    [
        (Bucket(20, 20), 20),
        (Bucket(20, 20, retry_after=False), 20),
        (Bucket(20, 200, headers=True), 200),
        (Window(20, 5), 0),
    ],
    ids=["Retry-After", "bare", "headers", "window"],
)
def test_an_undeclared_limit_is_used_with_few_refusals(simulate, limit, burst):
    run = simulate(limit, 40)
    assert run.count(200) > 0.95 * (20 * 40 + burst) and run.count(429) < 0.07 * len(run.calls) and not run.failed


def test_the_pace_follows_a_limit_down_and_up_again(simulate):
    wide, narrow = Bucket(12, 12), Bucket(4, 4)
    run = simulate(lambda call: (narrow if 15 < call.at < 40 else wide)(call), 80, slots=8)
    assert run.count(200, 25, 40) > 0.9 * 4 * 15 and run.count(429, 25, 40) < 8 and run.count(200, 70, 80) > 0.9 * 120


@pytest.mark.parametrize(("seed", "retry_after"), [(1, None), (2, 1), (3, 30)])
def test_stray_refusals_cost_about_their_share(simulate, seed, retry_after):
    run = simulate(Stray(0.05, answers, retry_after=retry_after, seed=seed), 20, slots=8, seed=seed)
    assert run.count(200) > 0.9 * SLOTS_PACE * 20 and not run.failed


def test_a_long_wait_for_a_few_calls_holds_up_no_other(simulate):
    numbers, wait = itertools.count(1), Error(429, headers={"Retry-After": "120"})
    run = simulate(lambda call: wait if next(numbers) % 50 == 0 else "Fine.", 12, slots=8)
    assert run.count(429) >= 8 and run.count(200) > 0.95 * SLOTS_PACE * 12


@pytest.mark.parametrize("start", [0, 5])
def test_a_provider_that_refuses_everything_is_left_alone_for_as_long_as_it_asks(simulate, start):
    end = start + 600
    run = simulate(Outage(start, end, answers), end + 10, slots=8)
    assert run.count(429) < 20 and run.count(429, start + 2) == 0 and not run.failed
    assert run.count(200, end + 5) > 0.9 * SLOTS_PACE * 5
