"""A batch is paid for once, whatever dies and whenever. Each test holds many runs, at a step each, and strikes once."""

import asyncio
import json
import shutil
import signal
from pathlib import Path

import pytest
from ag2.config import OpenAIConfig

from pairwise_workers import RunOptions, Settings, Status, attach, evaluate_pairwise, pairwise_judge, submit
from pairwise_workers.embedded.private_redis import live_url
from tests.support.batch_provider import Batch, Gate, once
from tests.support.provider import RESET, Error
from tests.support.samples import longer_wins, sources, winners, write_answers
from tests.support.servers import PAIRWISE, environment, pairwise, start, until, wait_until

PAIRS = 3
OPTIONS = RunOptions(batch=True, cache=False)
# The provider, and the step at which it holds the request, before or after that takes effect. A request that is held
# before goes on once its sender has died, unless it is `RESET`.
MOMENTS = [
    *((kind, "before", "create", then) for kind in ("openai", "anthropic") for then in (None, RESET)),
    *((kind, "after", step, None) for kind in ("openai", "anthropic") for step in ("create", "download")),
    ("openai", "before", "upload", RESET),
    ("openai", "after", "upload", None),
    ("openai", "before", "delete", RESET),
    ("openai", "after", "delete", None),
]


async def held_runs(new_provider, fleet, moments):
    held = []
    for kind, when, step, then in moments:
        provider = new_provider(kind)
        gate = getattr(provider, when)[step] = Gate(then)
        run = await submit(*sources(PAIRS), comparators=[provider.judge()], options=OPTIONS, settings=fleet.settings)
        held.append((provider, gate, run))
    await until(lambda: all(gate.is_reached for _, gate, _ in held))
    return held


def assert_paid_once(provider, result, pairs=PAIRS):
    assert winners(result) == longer_wins(pairs), result.cause
    assert len([batch for batch in provider.batches if "theirs-0" not in batch.requests]) == 1
    assert result.usage.calls == 2 * pairs and not provider.files and not provider.calls


def in_this_process(provider, fleet):
    """A judge with a key of its own stays in the controller, so the fleet needs no worker."""
    judge = pairwise_judge(provider.config(api_key="sk-in-the-controller"), criterion="Better?", key="judge")
    arguments = {"comparators": [judge], "store_dir": None, "options": OPTIONS, "settings": fleet.settings}
    return asyncio.create_task(evaluate_pairwise(*sources(PAIRS), **arguments))


async def finish(held):
    for (provider, _, run), result in zip(held, await asyncio.gather(*(run.result() for *_, run in held)), strict=True):
        assert_paid_once(provider, result)
        await run.close()


@pytest.mark.slow
async def test_whenever_the_worker_or_redis_dies(new_provider, new_fleet, start_worker):
    fleet = new_fleet(lease_seconds=2)
    worker = start_worker(fleet)
    held = await held_runs(new_provider, fleet, MOMENTS)
    worker.kill()
    fleet.server.restart()
    lists = [provider.steps["list"] for provider, *_ in held]
    start_worker(fleet, wait=False)

    async def open_once_missed(provider, gate, before):
        if "create" in provider.before:
            await until(lambda: provider.steps["list"] > before)
        gate.is_open = True

    opening = (
        open_once_missed(provider, gate, before) for (provider, gate, _), before in zip(held, lists, strict=True)
    )
    await asyncio.gather(*opening)
    await finish(held)

    # Nobody follows these runs, so their controller knows of no batch when Redis comes back empty.
    held = await held_runs(new_provider, fleet, [moment for moment in MOMENTS if moment[1] == "after"])
    fleet.server.restart(empty=True)
    for provider, gate, _ in held:
        gate.is_open, provider.page_size = True, 1
        provider.add_strangers_batch(2 * PAIRS)
        if "create" in provider.after:
            provider.edit = lambda batch: batch | {"metadata": None}  # Some servers keep no labels.
    await finish(held)


@pytest.mark.slow
async def test_a_redis_that_comes_back_from_an_older_copy(new_provider, new_fleet):
    fleet, providers, following = new_fleet(lease_seconds=1), [new_provider("openai"), new_provider("anthropic")], []
    for provider in providers:  # It is held where it asks whether there is a batch API.
        provider.holding, provider.before["list"] = True, Gate()
        following.append(in_this_process(provider, fleet))
    await until(lambda: all(provider.before["list"].is_reached for provider in providers))
    data, copy = fleet.server.folder / "appendonlydir", fleet.folder / "copy"
    fleet.server.process.send_signal(signal.SIGSTOP)
    shutil.copytree(data, copy)
    fleet.server.process.send_signal(signal.SIGCONT)
    for provider in providers:
        provider.before["list"].is_open = True
    await until(lambda: all(provider.steps["get"] for provider in providers))
    fleet.server.kill()
    shutil.rmtree(data)
    copy.rename(data)
    fleet.server.start()
    for provider in providers:
        provider.holding = False
    for provider, result in zip(providers, await asyncio.gather(*following), strict=True):
        assert_paid_once(provider, result)


async def test_replies_that_redis_loses_are_fetched_again_and_billed_once(new_provider, new_fleet):
    fleet, providers = new_fleet(lease_seconds=1), [new_provider("openai"), new_provider("anthropic")]
    following = []
    for provider in providers:  # Each reply is followed by a reminder, whose batch is held.
        provider.script = lambda call, usual=provider.script: usual(call) if len(call.body["messages"]) > 2 else "Hm."
        provider.after["create"] = lambda request, p=provider: setattr(p, "holding", len(p.batches) > 1)
        following.append(in_this_process(provider, fleet))
    await until(lambda: all(provider.holding for provider in providers))
    polls = [provider.steps["get"] for provider in providers]
    await until(
        lambda: all(provider.steps["get"] > before + 4 for provider, before in zip(providers, polls, strict=True))
    )
    fleet.server.restart(empty=True)
    for provider in providers:
        provider.holding = False
    for provider, result in zip(providers, await asyncio.gather(*following), strict=True):
        assert winners(result) == longer_wins(PAIRS) and len(provider.batches) == 2 and not provider.files
        assert result.usage.calls == len(provider.paid) == 4 * PAIRS


async def test_a_batch_whose_creation_is_not_confirmed_is_found_whatever_the_providers_clock(fleet, new_provider):
    def unsure(kind, created_at):
        provider = new_provider(kind)
        provider.edit = lambda batch: batch | {"created_at": created_at, "metadata": None}
        provider.page_size, provider.lists_oldest_first = 1, kind == "openai"
        provider.add_strangers_batch(2 * PAIRS)
        provider.after["create"] = lambda request: provider.add_strangers_batch(2 * PAIRS) and Error(502)
        provider.script = lambda call, usual=provider.script: "Hello." if call.body["model"] == "other" else usual(call)
        return provider

    providers = unsure("openai", 1), *(unsure("anthropic", f"{year}-01-01T00:00:00Z") for year in (2001, 2101))
    results = await asyncio.gather(*(in_this_process(provider, fleet) for provider in providers))
    for provider, result in zip(providers, results, strict=True):
        assert_paid_once(provider, result)


async def test_a_batch_that_the_provider_does_not_know_is_not_sent_again_unasked(fleet, provider):
    provider.before["get"] = once(Error(404))
    async with await submit(
        *sources(PAIRS), comparators=[provider.judge()], options=OPTIONS, settings=fleet.settings
    ) as run:
        result = await run.result()
        assert result.status is Status.FAILED and f"does not know batch {provider.batches[0].id}" in result.cause
        await run.resume()
        assert_paid_once(provider, await run.result())


@pytest.mark.slow
async def test_an_embedded_run_is_left_and_picked_up_by_its_id(provider, tmp_path):
    write_answers(tmp_path, PAIRS)
    judge = ["--judge-model", "m", "--judge-url", provider.url, "--criterion", "Better?"]
    command = ["compare", "a.jsonl", "b.jsonl", *judge, "--run-id", "night", "--batch", "--no-cache"]
    provider.holding, gate = True, Gate()
    provider.after["create"] = gate
    with (tmp_path / "log").open("w") as log:
        controller = start([*PAIRWISE, *command], cwd=tmp_path, env=environment(), stdout=log, stderr=log)
    wait_until(lambda: gate.is_reached)
    controller.kill()
    controller.wait()
    wait_until(lambda: live_url(tmp_path / "runs" / ".pairwise") is None)

    async with await attach("night", store_dir=tmp_path / "runs") as run:
        await run.resume()
        await until(lambda: provider.steps["get"])
    async with await attach("night", store_dir=tmp_path / "runs") as run:
        status = await run.status()
        assert [batch.id for batch in status.batches] == [provider.batches[0].id]
        assert status.status is Status.CANCELLED and "`pairwise resume night`" in status.cause
    assert provider.batches[0].state == "in_progress"

    provider.holding = False
    done = pairwise("resume", "night", "--json", cwd=tmp_path)
    assert [(case["task_id"], case["winner"]) for case in json.loads(done.stdout)["cases"]] == longer_wins(PAIRS)
    assert len(provider.batches) == 1 and not provider.files


@pytest.mark.parametrize(("kind", "then"), [("openai", "cancel"), ("anthropic", "lose its Redis")])
async def test_an_embedded_run_that_was_left(new_provider, tmp_path, kind, then):
    provider = new_provider(kind)
    provider.holding = True

    def compare():
        arguments = {"comparators": [provider.judge()], "store_dir": tmp_path, "options": OPTIONS, "run_id": "night"}
        return evaluate_pairwise(*sources(PAIRS), **arguments, settings=Settings(lease_seconds=1))

    first = asyncio.create_task(compare())
    await until(lambda: provider.steps["get"])
    first.cancel()
    await asyncio.wait([first])
    if then == "cancel":
        provider.work_on(provider.batches[0], 4)
        async with await attach("night", store_dir=tmp_path) as run:
            await run.cancel()
            result = await run.result()
        assert (result.status, result.n_cases, result.usage.calls) == (Status.CANCELLED, 2, 4)
        assert provider.batches[0].state == "cancelled" and not provider.files
    else:
        shutil.rmtree(tmp_path / ".pairwise")
        provider.holding = False
        assert_paid_once(provider, await compare())


async def test_the_file_of_a_run_with_batches_of_format_1_still_goes_on(provider, tmp_path, monkeypatch):
    """It has the replies of one batch, which held no verdict, and knows of a second with the reminders."""
    samples = Path(__file__).parent / "samples"
    shutil.copy(samples / "left-1.pairs", tmp_path / "left.pairs")
    provider.batches.append(Batch(**json.loads((samples / "left-1.batch.json").read_text())))
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    judge = pairwise_judge(OpenAIConfig("m"), criterion="Better?", key="judge")
    result = await evaluate_pairwise(
        *sources(2), comparators=[judge], store_dir=tmp_path, run_id="left", options=OPTIONS
    )
    assert winners(result) == longer_wins(2) and (len(provider.batches), result.usage.calls) == (1, 8)
