"""Workers that die, freeze, leave, or are not there."""

import asyncio
import signal
import sys
from collections import Counter

import pytest

from pairwise_workers import InputError, RunOptions, Settings, evaluate_pairwise, submit
from tests.support.parts import part, started
from tests.support.samples import longer_wins, sources, winners
from tests.support.servers import until


def repeats(journal):
    return len(started(journal)) - len({task_id for task_id, _ in started(journal)})


async def test_killed_workers_cases_run_again_on_the_others_and_then_on_new_ones(new_fleet, tmp_path):
    fleet, journal = new_fleet(), tmp_path / "journal"
    first, second = fleet.start_workers(2)
    held = part("Longer", journal=journal, trouble={"*": "wait"}, cure=tmp_path / "cure")
    run = await submit(*sources(150), comparators=[held], settings=fleet.settings)
    await until(lambda: len(started(journal)) == 8)
    first.kill()
    await until(lambda: "resent" in fleet.state(run.id))
    second.kill()
    await until(lambda: not fleet.cards())
    (tmp_path / "cure").touch()
    assert (await run.status()).status == "waiting_for_workers"

    fleet.start_workers(1, slots=16)
    assert winners(await run.result()) == longer_wins(150)
    assert 1 <= repeats(journal) <= 8


@pytest.mark.slow
async def test_with_the_default_lease_a_killed_workers_case_runs_again_within_20_seconds(new_fleet, tmp_path):
    fleet, journal = new_fleet(lease_seconds=Settings().lease_seconds), tmp_path / "journal"
    workers = {worker.pid: worker for worker in fleet.start_workers(2)}
    waiting = part("Longer", trouble={"t0": "wait"}, cure=tmp_path / "cure", journal=journal)
    run = await submit(*sources(1), comparators=[waiting], settings=fleet.settings)
    [(_, pid)] = await until(lambda: started(journal))
    workers[int(pid)].kill()
    (tmp_path / "cure").touch()
    await until(lambda: len(started(journal)) == 2, seconds=20)
    assert winners(await run.result()) == longer_wins(1)


@pytest.mark.slow
async def test_a_worker_thawed_after_its_lease_ended_adds_no_second_outcome(new_fleet, tmp_path):
    fleet, journal = new_fleet(), tmp_path / "journal"
    frozen, _ = fleet.start_workers(2)
    slow = part("Longer", delay=0.3, journal=journal)
    run = await submit(*sources(100), comparators=[slow], options=RunOptions(timeout=3), settings=fleet.settings)
    await until(lambda: sum(int(pid) == frozen.pid for _, pid in started(journal)) >= 3)
    frozen.send_signal(signal.SIGSTOP)
    await until(lambda: repeats(journal))
    frozen.send_signal(signal.SIGCONT)
    events = [event async for event in run.events()]
    assert winners(events[-1].result) == longer_wins(100) and len(events) == 102
    assert fleet.decided(run.id) == 100


async def test_on_sigterm_a_worker_finishes_its_short_cases_and_hands_back_the_long_one(new_fleet, tmp_path):
    fleet, journal = new_fleet(grace_seconds=2, lease_seconds=60), tmp_path / "journal"
    [leaving] = fleet.start_workers()
    mixed = part("Longer", delay=1.0, trouble={"t0": "wait"}, cure=tmp_path / "cure", journal=journal)
    run = await submit(*sources(4), comparators=[mixed], settings=fleet.settings)
    await until(lambda: len(started(journal)) == 4)
    leaving.terminate()
    assert await asyncio.to_thread(leaving.wait, 30) == 0
    status = await run.status()
    assert (status.done, status.in_flight, fleet.cards()) == (3, 0, [])

    (tmp_path / "cure").touch()
    fleet.start_workers()
    assert winners(await run.result()) == longer_wins(4) and repeats(journal) == 1


@pytest.mark.slow
async def test_a_case_far_longer_than_a_lease_runs_once_and_a_new_worker_is_used_at_once(new_fleet, tmp_path):
    fleet, journal = new_fleet(), tmp_path / "journal"
    fleet.start_workers(slots=1)
    held = part("Longer", trouble={"*": "wait"}, cure=tmp_path / "cure", journal=journal)
    run = await submit(*sources(2), comparators=[held], settings=fleet.settings)
    await until(lambda: started(journal))
    three_leases = asyncio.ensure_future(asyncio.sleep(3 * fleet.settings.lease_seconds))
    await asyncio.to_thread(fleet.start_workers, slots=1)
    await until(lambda: len(started(journal)) == 2)
    await three_leases
    (tmp_path / "cure").touch()
    assert winners(await run.result()) == longer_wins(2)
    assert Counter(pid for _, pid in started(journal)) == {str(worker.pid): 1 for worker in fleet.workers}


@pytest.mark.slow
async def test_a_case_that_kills_its_worker_fails_alone_and_embedded_workers_come_back():
    deadly = part("Longer", delay=0.05, trouble={"t5": "kill"})
    settings = Settings(workers=2, worker_concurrency=3, lease_seconds=2)
    result = await evaluate_pairwise(*sources(30), comparators=[deadly], store_dir=None, settings=settings)
    assert [(failure.task_id, failure.kind) for failure in result.failures] == [("t5", "worker_lost")]
    assert winners(result) == [pair for pair in longer_wins(30) if pair[0] != "t5"]


async def test_a_run_waits_visibly_for_a_worker_of_its_version_that_may_run_it(new_fleet, caplog):
    fleet = new_fleet()
    run = await submit(*sources(20), comparators=[part("Longer")], settings=fleet.settings)
    result = asyncio.ensure_future(run.result())
    assert (await run.status()).status == "waiting_for_workers"

    older = "import pairwise_workers.model.version as v; v.__version__ = '0.0.1'; import pairwise_workers.__main__"
    await asyncio.to_thread(fleet.start_workers, command=[sys.executable, "-c", older])
    assert "It runs pairwise-workers 0.0.1" in (await run.status()).cause
    with pytest.raises(InputError, match="It runs pairwise-workers 0.0.1"):
        await submit(*sources(1), comparators=["shorter"], settings=fleet.settings)
    await asyncio.to_thread(fleet.start_workers, PAIRWISE_INCLUDE="")
    await until(lambda: "--include tests.support.parts" in fleet.logs() and "waiting for workers" in caplog.text)
    assert fleet.decided(run.id) == 0

    await asyncio.to_thread(fleet.start_workers)
    assert winners(await result) == longer_wins(20)
