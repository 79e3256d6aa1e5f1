"""Slots under a low limit on open files."""

import asyncio
import re
import subprocess
import sys

import pytest

from tests.support.provider import prefers_longer
from tests.support.servers import PAIRWISE, environment

CELERY = [sys.executable, "-m", "celery", "-A", "pairwise_workers.celery"]
SCRIPT = """
import asyncio, sys
from ag2.config import OpenAIConfig
from pairwise_workers import RunOptions, evaluate_pairwise, pairwise_judge
from tests.support.samples import sources

judge = pairwise_judge(OpenAIConfig("m", base_url=sys.argv[1]), criterion="Better?", key="judge", swap=False)
arguments = {"store_dir": None, "concurrency": 250, "options": RunOptions(max_attempts=1)}
result = asyncio.run(evaluate_pairwise(*sources(250), comparators=[judge], **arguments))
print(len(result.cases), len(result.failures))
"""


def limited(limit, *command, **options):
    shell = ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", *command]
    return subprocess.run(shell, capture_output=True, text=True, timeout=120, **options)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_250_slots_all_work_at_once_under_the_soft_limit_of_macos(provider, tmp_path, workers):
    all_are_calling = asyncio.Event()

    async def hold(call):
        if len(provider.calls) == 250:
            all_are_calling.set()
        await all_are_calling.wait()
        return prefers_longer(call)

    provider.script = hold
    env = environment(PAIRWISE_WORKERS=workers)
    ran = limited("-Sn 256", sys.executable, "-c", SCRIPT, provider.url, env=env, cwd=tmp_path)

    assert (ran.stdout, len(provider.calls)) == ("250 0\n", 250), ran.stderr


def test_a_controllers_slots_that_cannot_fit_are_refused_before_any_call(provider, tmp_path):
    ran = limited("-n 256", sys.executable, "-c", SCRIPT, provider.url, env=environment(), cwd=tmp_path)

    assert re.search(r"InputError: 250 slots need about 8\d\d open files, .* at most 256\. Lower", ran.stderr)
    assert provider.calls == []


@pytest.mark.parametrize("command", [PAIRWISE, CELERY], ids=["pairwise", "celery"])
def test_a_worker_whose_slots_cannot_fit_exits_with_the_numbers_and_the_cure(shared_redis, tmp_path, command):
    env = environment(PAIRWISE_REDIS_URL=shared_redis.url, PAIRWISE_NAMESPACE="open-files")
    ran = limited("-n 256", *command, "worker", "--concurrency", "250", env=env, cwd=tmp_path)

    assert (ran.returncode, "Traceback" in ran.stderr) == (2, False), ran.stderr
    assert re.search(r"250 slots need about 8\d\d .* at most 256\. Lower the concurrency to \d\d slots", ran.stderr)


def test_embedded_workers_that_each_fit_are_refused_if_their_redis_would_not():
    call = "from pairwise_workers.worker.open_files import make_room_for as f; f(32); f(32, embedded_workers=8)"
    ran = limited("-n 256", sys.executable, "-c", call, env=environment())

    assert "32 slots in each of 8 workers need about 432 open files" in ran.stderr
    assert "Lower the concurrency to 10 slots in each of 8 workers" in ran.stderr
