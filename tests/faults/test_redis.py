"""Lost and doubled messages, and a Redis that restarts, forgets or fills up."""

import asyncio
import json
import signal
import socket

import pytest
from celery.worker.consumer import Consumer

from pairwise_workers import (
    RunError,
    RunLostError,
    RunOptions,
    attach,
    evaluate_pairwise,
    run_pairwise,
    submit,
    submit_suite,
)
from tests.support.parts import Longer, part, started
from tests.support.samples import longer_wins, sources, suite, winners
from tests.support.servers import until


async def test_doubled_and_lost_messages_and_a_lost_callback_change_nothing(new_fleet, tmp_path):
    fleet, journal = new_fleet(), tmp_path / "journal"
    client = fleet.server.client
    run = await submit(*sources(20), comparators=[part("Longer", delay=0.05, journal=journal)], settings=fleet.settings)
    queue = f"{fleet.namespace}:celery:{run.id}:fleet"
    client.lpop(queue)
    client.rpop(queue)
    doubles = client.lrange(queue, 0, -1)
    client.rpush(queue, *doubles)
    client.lpush(queue, *doubles)
    # The chord's size is what fires its callback.
    assert client.delete(*client.keys(f"{fleet.namespace}:celery:celery-taskset-meta-*.s")) == 1

    fleet.start_workers()
    events = [event async for event in run.events()]
    assert winners(events[-1].result) == longer_wins(20) and len(events) == 22 == len(started(journal)) + 2
    assert (fleet.state(run.id)["resent"], fleet.state(run.id)["finished_by"]) == ("2", "reconciler")


async def test_a_message_lost_from_a_busy_queue_is_sent_again_before_the_queue_empties(new_fleet):
    fleet = new_fleet()
    run = await submit(*sources(2000), comparators=[part("Longer", delay=0.1)], settings=fleet.settings)
    unit = json.loads(fleet.server.client.rpop(f"{fleet.namespace}:celery:{run.id}:fleet"))["headers"]["group_index"]
    fleet.start_workers()
    await until(lambda: fleet.server.client.getrange(f"{fleet.namespace}:run:{run.id}:marks", unit, unit) != b"-")
    assert fleet.decided(run.id) < 1000 and fleet.state(run.id)["resent"] == "1"


async def test_everything_resumes_after_dropped_connections_and_a_restart(new_fleet, provider):
    fleet = new_fleet()
    fleet.start_workers(2)
    provider.delay = 0.1
    run = await submit(*sources(150), comparators=[provider.judge()], settings=fleet.settings)
    listener = asyncio.ensure_future(asyncio.to_thread(asyncio.run, collect(run)))
    await until(lambda: fleet.decided(run.id) >= 10)
    for kind in ("normal", "pubsub"):
        fleet.server.client.client_kill_filter(_type=kind)
    await until(lambda: fleet.decided(run.id) >= 50)
    fleet.server.restart(pause=4)  # Longer than a lease.

    events = await listener
    result = events[-1].result
    assert winners(result) == longer_wins(150) and len(events) == 152
    assert result.usage.calls == len(provider.calls) == 300


async def collect(run):
    return [event async for event in run.events()]


@pytest.mark.slow
async def test_an_attached_controller_rebuilds_a_run_that_redis_lost_and_others_get_an_error(
    new_fleet, provider, tmp_path
):
    fleet, journal = new_fleet(), tmp_path / "journal"
    fleet.start_workers()
    provider.script, provider.delay = lambda call: call.body["model"], 0.05
    variants = {
        f"variant_{side}": part("remote", url=provider.url, model=model) for side, model in (("a", "a"), ("b", "bb"))
    }
    run = await submit_suite(
        suite(60), **variants, comparators=[part("Longer", journal=journal)], concurrency=2, settings=fleet.settings
    )
    onlooker = await attach(run.id, settings=fleet.settings)

    seen = []
    async for event in run.events():
        seen.append(event)
        if len(seen) == 20:
            received = {event.task_id for event in seen[1:]}
            fleet.server.restart(empty=True)
            with pytest.raises(RunLostError, match="Redis has lost its data"):
                await onlooker.result()

    assert seen[-1].result.tally("longer") == (0, 60, 0) and len(seen) == 62
    assert sum(task_id in received for task_id, _ in started(journal)) == len(received)
    assert len(provider.calls) < 120 + 20


@pytest.mark.slow
async def test_a_redis_that_stops_answering_is_noticed_and_waited_for(new_fleet, caplog):
    fleet = new_fleet()
    run = await submit(*sources(1), comparators=["shorter"], settings=fleet.settings)
    fleet.server.process.send_signal(signal.SIGSTOP)
    status = asyncio.ensure_future(run.status())
    await until(lambda: "Waiting for it" in caplog.text)
    fleet.server.process.send_signal(signal.SIGCONT)
    assert (await status).status == "waiting_for_workers"


@pytest.mark.slow
async def test_a_full_redis_is_waited_for_and_wedges_no_worker(new_fleet, caplog, tmp_path):
    fleet, journal = new_fleet(), tmp_path / "journal"
    fleet.start_workers()
    run = await submit(
        *sources(300), comparators=[part("Longer", delay=0.02, journal=journal)], settings=fleet.settings
    )
    result = asyncio.ensure_future(run.result())
    await until(lambda: fleet.decided(run.id) >= 20)
    fleet.server.client.config_set("maxmemory", 1)
    await asyncio.sleep(5)
    fleet.server.client.config_set("maxmemory", 0)
    assert winners(await result) == longer_wins(300) and len(started(journal)) == 300
    assert "out of memory" in caplog.text and "out of memory" in fleet.logs()

    all_slots = part("Longer", trouble={"*": "hang"}, journal=tmp_path / "slots")
    await submit(*sources(4), comparators=[all_slots], settings=fleet.settings)
    await until(lambda: len(started(tmp_path / "slots")) == 4)


async def test_a_redis_that_evicts_keys_is_warned_of(new_fleet, caplog):
    fleet = new_fleet("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
    await submit(*sources(1), comparators=["shorter"], settings=fleet.settings)
    assert "allkeys-lru" in caplog.text and "noeviction" in caplog.text


@pytest.mark.slow
async def test_ended_runs_free_their_traces_at_once_and_let_everything_else_expire(new_fleet, tmp_path):
    fleet = new_fleet(keep_seconds=600)
    fleet.start_workers()
    client = fleet.server.client
    before = set(client.keys())
    variants = {"variant_a": part("terse"), "variant_b": part("thorough")}
    await run_pairwise(suite(5), **variants, comparators=["shorter"], store_dir=tmp_path, settings=fleet.settings)
    await evaluate_pairwise(*sources(600), comparators=["shorter"], store_dir=tmp_path, settings=fleet.settings)
    assert client.keys("*:rows") + client.keys("*:traces") == []

    cancelled = await submit(*sources(600), comparators=[part("Longer", delay=0.1)], settings=fleet.settings)
    await until(lambda: fleet.decided(cancelled.id))
    await cancelled.cancel()
    await until(lambda: not client.exists(f"{fleet.namespace}:live"))
    lasting = {key.decode().split(":", 1)[1] for key in set(client.keys()) - before if not 0 < client.ttl(key) <= 600}
    assert {name for name in lasting if not name.startswith("celery:_kombu")} <= {"runs", "birth", "totals", "charges"}


class Held(Longer):
    """A live object, whose cases wait until Redis has restarted."""

    def __init__(self, fleet):
        super().__init__()
        self.fleet, self.reached, self.restarted = fleet, asyncio.Event(), asyncio.Event()

    async def compare(self, **pair):
        self.reached.set()
        await self.restarted.wait()
        return await super().compare(**pair)

    async def run(self, **options):
        arguments = {"comparators": [self], "concurrency": 2, "store_dir": None, "settings": self.fleet.settings}
        return winners(await evaluate_pairwise(*sources(12), **arguments, run_id="r", options=RunOptions(**options)))

    async def run_through_a_restart(self):
        following = asyncio.create_task(self.run())
        await self.reached.wait()
        self.fleet.server.restart()
        self.restarted.set()
        return await following


@pytest.mark.filterwarnings("error::PendingDeprecationWarning")
async def test_a_controllers_worker_reconnects_with_warnings_as_errors_and_changes_no_default(new_fleet, monkeypatch):
    """Not even for a moment: two workers that each put back the timeout that they found would leave the other's."""
    timeouts = []
    monkeypatch.setattr(socket, "setdefaulttimeout", timeouts.append)
    assert await Held(new_fleet()).run_through_a_restart() == longer_wins(12)
    assert timeouts == []


async def test_a_controller_whose_worker_gives_up_says_so_and_can_go_on(new_fleet, monkeypatch):
    held = Held(new_fleet())
    with monkeypatch.context() as patch, pytest.raises(RunError, match="The worker inside this process has stopped"):
        patch.setattr(Consumer, "on_connection_error_after_connected", lambda *_: 1 / 0)
        await held.run_through_a_restart()
    assert await held.run(resume=True) == longer_wins(12)
