"""Detaching, cancelling, retrying, resuming and deleting."""

import asyncio
import shutil

import pytest

from pairwise_workers import (
    InputError,
    RunLostError,
    RunOptions,
    attach,
    evaluate_pairwise,
    load_result,
    run_pairwise,
    submit,
    submit_suite,
)
from tests.support.parts import Longer, part, started
from tests.support.samples import longer_wins, sources, suite, winners
from tests.support.servers import until


async def test_a_detached_run_finishes_with_no_controller_and_is_saved_by_whoever_asks(fleet, tmp_path):
    variants = {"variant_a": part("terse"), "variant_b": part("thorough")}
    run = await submit_suite(
        suite(100), **variants, comparators=["shorter"], store_dir=tmp_path, settings=fleet.settings
    )
    await run.close()
    await until(lambda: fleet.state(run.id)["status"] == "complete")
    assert not list(tmp_path.iterdir())

    result = await (await attach(run.id, settings=fleet.settings)).result()
    assert result.tally("shorter") == (100, 0, 0)
    assert load_result(tmp_path / f"{run.id}.json").cases == result.cases


async def test_cancel_stops_new_calls_keeps_what_is_done_and_can_be_resumed(fleet, provider):
    provider.delay = 0.05
    run = await submit(*sources(200), comparators=[provider.judge()], concurrency=4, settings=fleet.settings)
    await until(lambda: fleet.decided(run.id) >= 8)
    so_far = await run.result(partial=True)
    assert so_far.status == "running" and 8 <= len(so_far.cases) < 200

    await run.cancel()
    calls = len(provider.calls)
    cancelled = await run.result()
    await asyncio.sleep(0.5)
    assert cancelled.status == "cancelled" and len(provider.calls) == calls == cancelled.usage.calls
    assert set(winners(so_far)) <= set(winners(cancelled)) < set(longer_wins(200))

    provider.delay = 0
    await run.resume()
    assert winners(await run.result()) == longer_wins(200)
    assert len(provider.calls) == 400


async def test_cancel_does_not_wait_for_a_comparator_that_hangs(fleet, tmp_path):
    hanging = part("Longer", trouble={"*": "hang"}, journal=tmp_path / "journal")
    run = await submit(*sources(3), comparators=[hanging], settings=fleet.settings)
    await until(lambda: len(started(tmp_path / "journal")) == 3)
    await run.cancel()
    result = await run.result()
    assert (result.status, result.cases, result.failures) == ("cancelled", (), ())


async def test_retry_redoes_only_the_failures(fleet, tmp_path):
    flaky = part(
        "Longer", trouble={"t3": "raise", "t290": "raise"}, cure=tmp_path / "cure", journal=tmp_path / "journal"
    )
    run = await submit(*sources(300), comparators=[flaky], store_dir=tmp_path, settings=fleet.settings)
    assert len((await run.result()).failures) == 2

    (tmp_path / "cure").touch()
    await run.retry_failed()
    events = [event async for event in run.events()]
    assert (winners(events[-1].result), events[-1].result.failures, len(events)) == (longer_wins(300), (), 302)
    assert sorted(task_id for task_id, _ in started(tmp_path / "journal")[300:]) == ["t290", "t3"]


async def test_retry_of_a_cancelled_run_does_not_go_on_with_the_rest(fleet, tmp_path):
    flaky = part("Longer", delay=0.2, trouble={"*": "raise"}, cure=tmp_path / "cure")
    run = await submit(*sources(100), comparators=[flaky], concurrency=1, settings=fleet.settings)
    await until(lambda: "failed" in fleet.state(run.id))
    await run.cancel()
    failures = len((await run.result()).failures)
    (tmp_path / "cure").touch()
    await run.retry_failed()
    result = await run.result()
    assert (result.status, len(result.cases), result.failures) == ("cancelled", failures, ())


async def test_the_same_id_returns_the_result_and_refuses_other_inputs(fleet, tmp_path):
    counted = part("Longer", journal=tmp_path / "journal")
    arguments = {"comparators": [counted], "store_dir": None, "run_id": "same", "settings": fleet.settings}
    first = await evaluate_pairwise(*sources(5), **arguments)
    again = await evaluate_pairwise(*sources(5), **arguments, concurrency=1, options=RunOptions(max_tokens=5))
    assert again.to_dict() == first.to_dict() and len(started(tmp_path / "journal")) == 5

    for sides, changed in (
        (sources(6), {}),
        (sources(5), {"suite": suite(1)}),
        (sources(5), {"comparators": ["shorter"]}),
    ):
        with pytest.raises(InputError, match="exists with other inputs"):
            await evaluate_pairwise(*sides, **arguments | changed)


async def test_another_runs_file_is_never_overwritten(fleet, tmp_path):
    (tmp_path / "taken.json").write_text("precious")
    with pytest.raises(InputError, match="is not a result of these inputs"):
        await evaluate_pairwise(
            *sources(1), comparators=["shorter"], store_dir=tmp_path, run_id="taken", settings=fleet.settings
        )
    assert (tmp_path / "taken.json").read_text() == "precious"


async def test_an_interrupted_embedded_run_with_live_objects_resumes_when_vouched_for(tmp_path, caplog):
    comparator = Longer(delay=0.05, journal=tmp_path / "journal")
    arguments = {"comparators": [comparator], "store_dir": tmp_path, "run_id": "live"}
    running = asyncio.ensure_future(evaluate_pairwise(*sources(60), **arguments))
    await until(lambda: len(started(tmp_path / "journal")) >= 20)
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    assert "resume=True" in caplog.text

    with pytest.raises(InputError, match="resume=True"):
        await evaluate_pairwise(*sources(60), **arguments)
    result = await evaluate_pairwise(*sources(60), **arguments, options=RunOptions(resume=True))
    assert winners(result) == longer_wins(60)
    assert len(started(tmp_path / "journal")) <= 60 + 4


async def test_a_run_goes_on_from_its_files_once_redis_has_forgotten_it(provider, tmp_path):
    provider.script = lambda call: "x" * len(call.body["model"])
    variants = {
        "variant_a": part("remote", url=provider.url, model="a"),
        "variant_b": part("remote", url=provider.url, model="bb"),
    }
    arguments = {**variants, "comparators": ["shorter"], "store_dir": tmp_path, "run_id": "old"}
    cut_short = await run_pairwise(suite(20), **arguments, concurrency=2, options=RunOptions(max_tokens=100))
    assert cut_short.status == "budget_exhausted" and cut_short.cases

    for _ in ("goes on", "is only read"):
        shutil.rmtree(tmp_path / ".pairwise")
        result = await run_pairwise(suite(20), **arguments)
        assert result.tally("shorter") == (20, 0, 0)
        assert result.usage.calls == len(provider.calls) == 40


async def test_two_controllers_with_one_id_share_one_run(fleet, tmp_path):
    counted = part("Longer", delay=0.02, journal=tmp_path / "journal")
    arguments = {"comparators": [counted], "store_dir": tmp_path, "run_id": "twice", "settings": fleet.settings}
    results = await asyncio.gather(*(evaluate_pairwise(*sources(100), **arguments) for _ in "12"))
    assert [winners(result) for result in results] == [longer_wins(100)] * 2
    assert len(started(tmp_path / "journal")) == 100


async def test_a_deleted_run_is_gone_and_is_not_rebuilt(fleet):
    run = await submit(*sources(3), comparators=[part("Longer", trouble={"*": "hang"})], settings=fleet.settings)
    with pytest.raises(InputError, match="Cancel it first"):
        await run.delete()
    await run.cancel()
    await run.delete()
    assert not fleet.server.client.keys(f"{fleet.namespace}:run:{run.id}:*")
    with pytest.raises(RunLostError, match="was deleted"):
        await run.result()


@pytest.mark.parametrize("limits", [{}, {"concurrency": 1}, {"options": RunOptions(rpm=30)}])
async def test_a_small_run_does_not_wait_behind_a_large_or_throttled_one(fleet, provider, limits):
    provider.delay = 0.3
    large = await submit(*sources(2000), comparators=[provider.judge()], settings=fleet.settings, **limits)
    await until(lambda: provider.calls)
    small = await evaluate_pairwise(*sources(5), comparators=["shorter"], store_dir=None, settings=fleet.settings)
    status = await large.status()
    await large.cancel()
    assert len(small.cases) == 5
    assert status.status == "running" and status.done < (400 if not limits else 20)


async def test_a_run_with_live_objects_stops_spending_when_its_controller_is_interrupted(fleet, provider):
    provider.delay = 0.2
    comparators = [provider.judge(), Longer(delay=0.2)]
    running = asyncio.ensure_future(
        evaluate_pairwise(
            *sources(300), comparators=comparators, store_dir=None, run_id="left", settings=fleet.settings
        )
    )
    await until(lambda: fleet.decided("left") > 10)
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    await until(lambda: fleet.state("left")["status"] == "cancelled")
    assert len(provider.calls) < 600
