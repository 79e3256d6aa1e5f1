"""Runs whose traces are in a shared folder, in S3, in Redis, or in their own file."""

import asyncio
import json
import logging
import os
import random
import sqlite3
import subprocess
from contextlib import closing

import pytest

from pairwise_workers import (
    InputError,
    RunOptions,
    SaveError,
    StorageError,
    attach,
    evaluate_pairwise,
    run_pairwise,
    submit,
    submit_suite,
    write_report,
)
from pairwise_workers.storage.bucket import Bucket
from tests.support.parts import part, started
from tests.support.samples import longer_wins, source, sources, suite, winners, write_answers
from tests.support.servers import PAIRWISE, environment, pairwise, start, until, wait_until


def noise(seed, size):
    """Text that does not compress to less than half."""
    return random.Random(seed).randbytes(size // 2).hex()


def large_sources(count, size):
    return [source({f"t{n}": noise(f"{side}{n}", size + 10 * side) for n in range(count)}) for side in (0, 1)]


def stored(fleet):
    return [name for name, _ in Bucket(fleet.settings.storage_url).objects(fleet.namespace)]


@pytest.fixture
def shared(new_fleet, tmp_path):
    """A fleet whose storage is the folder `fleet.storage`."""
    fleet = new_fleet(storage_url=f"file://{tmp_path}/share", keep_seconds=10)
    fleet.storage = tmp_path / "share"
    fleet.start_workers(slots=8)
    return fleet


@pytest.mark.slow
async def test_a_run_larger_than_redis_completes_on_s3_and_every_reader_gets_all_of_it(
    new_fleet, s3_login, provider, tmp_path
):
    fleet = new_fleet("--maxmemory", "12mb", storage_url=s3_login.url)
    fleet.start_workers(slots=8, **s3_login.variables)
    run = await submit(*large_sources(150, 200_000), comparators=["shorter"], settings=fleet.settings)
    provider.script = lambda call: noise(call.prompt, 400_000 if call.body["model"] == "b" else 2000)
    agents = {f"variant_{side}": part("remote", url=provider.url, model=side) for side in "ab"}
    produced = await submit_suite(suite(80), **agents, comparators=["shorter"], settings=fleet.settings)

    for reader in ("first", "second"):
        for run_id, count, answer in ((run.id, 150, noise("17", 200)), (produced.id, 80, noise("question 7", 200))):
            async with await attach(run_id, store_dir=tmp_path / reader, settings=fleet.settings) as handle:
                result = await handle.result()
            assert result.tally("shorter") == (count, 0, 0) and not result.facts.inputs.notes[1:]
            assert answer in write_report(result, tmp_path / "report.csv").read_text()
    assert not any("errorstat_OOM" in name for name in fleet.server.client.info("errorstats"))
    assert s3_login.variables["AWS_SECRET_ACCESS_KEY"] not in fleet.logs()

    for handle in (run, produced):
        await handle.delete()
    assert stored(fleet) == []


@pytest.mark.slow
async def test_a_storage_that_is_away_makes_the_run_wait_say_why_and_lose_nothing(shared, provider, tmp_path, caplog):
    gone, calls = asyncio.Event(), []

    async def script(call):
        calls.append(call)
        while len(calls) > 100 and not gone.is_set():
            await asyncio.sleep(0.02)
        return noise(call.prompt, 100_000) if call.body["model"] == "b" else "Short."

    provider.script = script
    agents = {f"variant_{side}": part("remote", url=provider.url, model=side) for side in "ab"}
    run = await submit_suite(suite(90), **agents, comparators=["shorter"], store_dir=tmp_path, settings=shared.settings)
    result = asyncio.ensure_future(run.result())
    await until(lambda: len(calls) > 104)
    shared.storage.rename(tmp_path / "unmounted")
    gone.set()
    await until(lambda: "does not have the run" in caplog.text)
    status = await run.status()
    assert status.status == "waiting_for_workers" and "PAIRWISE_STORAGE_URL" in status.cause and not status.failed
    assert not shared.storage.exists()

    (tmp_path / "unmounted").rename(shared.storage)
    assert (await result).tally("shorter") == (90, 0, 0) and len(provider.calls) == 180


@pytest.mark.slow
async def test_a_run_can_be_cancelled_with_its_storage_away_and_retried_with_its_traces(shared, tmp_path):
    flaky = part("Longer", trouble={"t1": "raise", "t2": "wait"}, cure=tmp_path / "cure", journal=tmp_path / "journal")
    agents = {"variant_a": part("terse"), "variant_b": part("thorough")}
    run = await submit_suite(suite(70), **agents, comparators=[flaky], settings=shared.settings)
    await until(lambda: shared.decided(run.id) == 68)
    shared.storage.rename(tmp_path / "unmounted")
    await run.cancel()
    (tmp_path / "unmounted").rename(shared.storage)

    (tmp_path / "cure").touch()
    await run.resume()
    assert len((await run.result()).failures) == 1
    await run.retry_failed()
    result = await run.result()
    assert result.tally("longer") == (0, 70, 0) and len(started(tmp_path / "journal")) == 72
    assert result.usage.by_variant["a"].calls == 70
    assert shared.server.client.keys(f"{shared.namespace}:run:{run.id}:wave:*") == []


async def test_submitting_a_live_run_again_with_its_storage_away_leaves_it_running(shared, tmp_path):
    slow = part("Longer", trouble={"t2": "wait"}, cure=tmp_path / "cure")
    arguments = {"comparators": [slow], "run_id": "live", "settings": shared.settings}
    run = await submit(*sources(5), **arguments)
    await until(lambda: shared.decided(run.id) == 4)
    shared.storage.rename(tmp_path / "unmounted")
    again = await submit(*sources(5), **arguments)
    assert not (await again.status()).status.ended

    without = shared.settings.model_copy(update={"storage_url": None})
    async with await attach("live", settings=without) as reader:
        (tmp_path / "unmounted").rename(shared.storage)
        (tmp_path / "cure").touch()
        with pytest.raises(StorageError, match="PAIRWISE_STORAGE_URL does not name that here"):
            await reader.result()
    assert winners(await again.result()) == longer_wins(5)


async def test_a_detached_replay_from_the_files_spends_nothing_until_it_is_retried(fleet, tmp_path):
    journal = tmp_path / "journal"
    flaky = part("Longer", trouble={"t1": "raise"}, cure=tmp_path / "cure", journal=journal)
    arguments = {"comparators": [flaky], "store_dir": tmp_path, "settings": fleet.settings}
    first = await submit(*sources(4), **arguments)
    saved = await first.result()
    await first.delete()
    (tmp_path / "cure").touch()

    async with await submit(*sources(4), **arguments, run_id=first.id) as run:
        await run.resume()
        status, result, events = await run.status(), await run.result(), [event async for event in run.events()]
        assert (status.status, status.done, status.failed, len(events)) == ("complete", 3, 1, 6)
        assert run.replayed and result.cases == saved.cases and len(started(journal)) == 4
        await run.retry_failed()
        assert winners(await run.result()) == longer_wins(4) and len(started(journal)) == 5 and not run.replayed


async def test_a_late_reader_does_not_show_an_earlier_runs_answers_beside_new_verdicts(fleet, provider, tmp_path):
    agents = {f"variant_{side}": part("remote", url=provider.url, model=side) for side in "ab"}
    arguments = {**agents, "comparators": ["shorter"], "run_id": "answers-vary", "settings": fleet.settings}
    provider.script = lambda call: "an earlier answer"
    async with await submit_suite(suite(3), **arguments, store_dir=tmp_path / "old") as run:
        await run.result()
        await run.delete()
    provider.script = lambda call: "a later answer"
    await run_pairwise(suite(3), **arguments, store_dir=tmp_path / "new")

    for folder, is_whole in (("old", False), ("new", True)):
        async with await attach("answers-vary", store_dir=tmp_path / folder, settings=fleet.settings) as run:
            result = await run.result()
        page = write_report(result, tmp_path / "report.html").read_text()
        assert "an earlier answer" not in page
        assert ("a later answer" in page) is is_whole is ("whoever saved it first" not in result.summary())


@pytest.mark.slow
async def test_a_worker_that_cannot_reach_the_storage_stays_out(new_fleet, tmp_path, caplog):
    fleet = new_fleet(storage_url=f"file://{tmp_path}/share")
    fleet.start_workers(PAIRWISE_STORAGE_URL=f"file://{tmp_path}")
    arguments = {"comparators": [part("Longer", journal=tmp_path / "journal")], "settings": fleet.settings}
    with pytest.raises(InputError, match="No worker can take this run.*does not have the run"):
        await submit(*sources(20), **arguments)
    assert stored(fleet) == []

    [able] = fleet.start_workers()
    run = await submit(*sources(20), **arguments)
    assert winners(await run.result()) == longer_wins(20) and "1 worker(s) will stay out" in caplog.text
    assert {pid for _, pid in started(tmp_path / "journal")} == {str(able.pid)}

    late = pairwise("result", run.id, cwd=tmp_path, env=fleet.env | {"PAIRWISE_STORAGE_URL": ""})
    assert late.returncode == 3 and "PAIRWISE_STORAGE_URL" in late.stderr


@pytest.mark.slow
async def test_objects_go_by_age_and_never_because_someone_read_them(shared, tmp_path):
    arguments = {"comparators": ["shorter"], "store_dir": tmp_path, "settings": shared.settings}
    await evaluate_pairwise(*sources(3), **arguments, run_id="old")
    waiting = await submit(*sources(1), comparators=[part("Longer", trouble={"*": "hang"})], settings=shared.settings)
    assert any("/old-" in name for name in stored(shared))
    orphan, foreign = (shared.storage / shared.namespace / name for name in (f"x-{'0' * 16}/pairs/1", "x/pairs/1"))
    for path in (orphan, foreign):
        path.parent.mkdir(parents=True)
        path.touch()
    for path in shared.storage.rglob("*"):
        os.utime(path, (1, 1))
    shared.server.client.delete(*shared.server.client.keys(f"{shared.namespace}:run:old:*"))  # As if it had expired.
    await until(lambda: not list(shared.storage.glob("*/old-*/run")) and not orphan.exists())
    foreign.unlink()
    assert stored(shared) and all(waiting.id in name for name in stored(shared))


async def test_without_a_storage_a_reader_who_comes_too_late_is_told(fleet, tmp_path, caplog):
    first = await evaluate_pairwise(
        *sources(3), comparators=["shorter"], store_dir=tmp_path / "first", settings=fleet.settings
    )
    async with await attach(first.run_id, store_dir=tmp_path / "late", settings=fleet.settings) as run:
        late = await run.result()
    assert late.cases == first.cases and "whoever saved it first" in caplog.text
    assert "whoever saved it first" in late.summary() and "whoever" not in first.summary()
    assert [path.name for path in (tmp_path / "late").iterdir()] == [f"{first.run_id}.json"]


async def test_a_run_that_cannot_fit_is_refused_before_it_uploads(new_fleet, tmp_path):
    fleet = new_fleet("--maxmemory", "8mb")
    with pytest.raises(InputError, match=r"needs about 1\d MB in Redis, which has \d.\d MB.*PAIRWISE_STORAGE_URL"):
        await submit(*large_sources(100, 100_000), comparators=["shorter"], store_dir=tmp_path, settings=fleet.settings)
    assert not fleet.server.client.keys("*:run:*") and not list(tmp_path.glob(".pairwise*"))


async def test_a_full_redis_keeps_neither_status_nor_cancel_nor_delete_from_working(new_fleet, provider, tmp_path):
    fleet = new_fleet()
    fleet.start_workers()
    provider.delay = 0.05
    run = await submit(*sources(500), comparators=[provider.judge()], settings=fleet.settings)
    await until(lambda: fleet.decided(run.id) > 4)
    fleet.server.client.config_set("maxmemory", 1)
    fleet.server.client.script_flush()

    async with asyncio.timeout(60), await attach(run.id, settings=fleet.settings) as other:
        assert "out of memory" in (await other.status()).cause
        await other.cancel()
        status = await other.status()
        assert status.status == "cancelled" and status.usage.calls == len(provider.answered)
        await other.delete()
    assert not fleet.server.client.keys("*:run:*")


def test_an_embedded_run_leaves_its_traces_on_disk_once_in_a_file_that_stands_alone(provider, tmp_path):
    provider.script = lambda call: noise(call.prompt + call.body["model"], 200_000)
    agents = {f"variant_{side}": part("remote", url=provider.url, model=side) for side in "ab"}
    asyncio.run(run_pairwise(suite(20), **agents, comparators=["shorter"], store_dir=tmp_path, run_id="once"))
    assert sorted(path.name for path in tmp_path.iterdir()) == [".pairwise", "once.json", "once.pairs"]
    with closing(sqlite3.connect(f"file:{tmp_path}/once.pairs?immutable=1", uri=True)) as file:
        keys = file.execute("SELECT task_id, variant, sample FROM traces JOIN tasks ON task = id").fetchall()
        [(traces,)] = file.execute("SELECT total(length(data)) FROM traces")
    assert sorted(keys) == sorted((f"t{n}", variant, 0) for n in range(20) for variant in (0, 1))
    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 1.2 * traces

    async def read_with_the_file_away():
        (tmp_path / "once.pairs").rename(tmp_path / "away")
        async with await attach("once", store_dir=tmp_path) as run:
            with pytest.raises(InputError, match="once.pairs, which is missing"):
                await run.result()
            (tmp_path / "away").rename(tmp_path / "once.pairs")
            return await run.result()

    assert asyncio.run(read_with_the_file_away()).n_cases == 20


@pytest.mark.slow
def test_two_embedded_runs_share_a_store_folder_at_the_same_time(provider, tmp_path):
    write_answers(tmp_path, 5)
    asked = provider.script

    async def until_both_have_called(call):
        while len({call.body["model"] for call in provider.calls}) < 2:
            await asyncio.sleep(0.02)
        return asked(call)

    provider.script = until_both_have_called
    command = [*PAIRWISE, "compare", "a.jsonl", "b.jsonl", "--judge-url", provider.url, "--criterion", "Better?"]
    jobs = [
        start([*command, "--judge-model", name, "--run-id", name], cwd=tmp_path, env=environment())
        for name in ("one", "two")
    ]
    assert [job.wait(120) for job in jobs] == [0, 0]
    listed = json.loads(pairwise("runs", "--json", cwd=tmp_path).stdout)
    assert sorted((run["run_id"], run["done"]) for run in listed) == [("one", 5), ("two", 5)]

    async def status(run_id):
        async with await attach(run_id, store_dir=tmp_path / "runs") as run:
            return (await run.status()).status

    assert [asyncio.run(status(name)) for name in ("one", "two")] == ["complete"] * 2


async def test_a_run_goes_on_from_its_file_when_its_controller_and_redis_are_both_lost(new_fleet, tmp_path):
    fleet, journal = new_fleet(), tmp_path / "journal"
    fleet.start_workers()
    held = part("Longer", trouble={"t7": "wait"}, cure=tmp_path / "cure", journal=journal)
    arguments = {"comparators": [held], "store_dir": tmp_path, "run_id": "lost", "settings": fleet.settings}
    async with await submit(*sources(30), **arguments) as run:
        events = run.events()
        for _ in range(1 + 29):
            await anext(events)
    fleet.server.restart(empty=True)

    (tmp_path / "cure").touch()
    result = await evaluate_pairwise(*sources(30), **arguments)
    assert winners(result) == longer_wins(30) and len(started(journal)) == 31


async def test_a_full_disk_under_an_embedded_run_is_named_and_waited_for(provider, tmp_path, caplog):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("Mounting a small disk takes root.")
    caplog.set_level(logging.WARNING)
    asked = provider.script

    def fill_the_disk(call):
        if len(provider.calls) == 20:
            subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True)
        return asked(call)

    provider.script = fill_the_disk
    try:
        arguments = {"comparators": [provider.judge()], "store_dir": disk, "options": RunOptions(cache=False)}
        with pytest.raises(SaveError, match=f"disk is full: {disk}"):
            await evaluate_pairwise(*large_sources(60, 100_000), **arguments)
        running = asyncio.ensure_future(evaluate_pairwise(*sources(60), **arguments))
        await asyncio.to_thread(wait_until, lambda: f"disk is full: {disk}" in caplog.text)
        (disk / "filler").unlink()
        assert winners(await running) == longer_wins(60) and len(provider.calls) == 120
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
