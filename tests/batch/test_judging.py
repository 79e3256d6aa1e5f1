"""A judge's calls in batches, when no process dies."""

import asyncio
from collections import Counter

import pytest
from aiohttp import web

from pairwise_workers import (
    InputError,
    Price,
    RunOptions,
    RunRefusedError,
    Status,
    evaluate_pairwise,
    pairwise_judge,
    submit,
)
from pairwise_workers.llm.batch.anthropic import AnthropicBatches
from pairwise_workers.llm.batch.openai import OpenAIBatches
from tests.support.batch_provider import ANTHROPIC_KEY, EXPIRE, OMIT, Gate, once
from tests.support.provider import Error, Provider, Reply, prefers_longer, verdict
from tests.support.samples import answers, longer_wins, source, sources, winners
from tests.support.servers import Fleet, until

PRICES = {"test-model": Price(input=2, output=10)}


def batched(**options):
    return RunOptions(batch=True, prices=PRICES, **options)


@pytest.fixture(scope="module")
def fleet(shared_redis, start_worker, tmp_path_factory):
    fleet = Fleet(shared_redis, tmp_path_factory.mktemp("batch-fleet"), lease_seconds=10)
    start_worker(fleet, slots=8)
    yield fleet
    fleet.close()


@pytest.fixture
def compare(fleet):
    def run(sides, *comparators, how=evaluate_pairwise, run_id=None, **options):
        where = {"store_dir": None, "settings": fleet.settings, "run_id": run_id}
        return how(*sides, comparators=comparators, options=batched(**options), **where)

    return run


def half_price(provider):
    return pytest.approx(sum(call.input_tokens * 2 + call.output_tokens * 10 for call in provider.paid) / 2e6)


def sizes(provider):
    return [len(batch.requests) for batch in provider.accepted]


def task_of(call):
    return int(min(call.answers).split()[0][1:])


async def test_both_orders_of_two_judges_go_in_one_batch_at_half_price_and_then_come_from_the_cache(compare, either):
    judges = either.judge(), either.judge(key="kind", criterion="Kinder?")
    result = await compare(sources(8), *judges)
    assert winners(result, "judge") == winners(result, "kind") == longer_wins(8)
    assert sizes(either) == [32] and not either.calls and not either.files
    assert (result.usage.calls, result.usage.cached_calls, result.usage.cost_usd) == (32, 0, half_price(either))
    assert result.usage.input_tokens == sum(call.input_tokens for call in either.paid)

    a, b = answers(6)
    again = await compare((source(a), source(b | {"t4": "edited \u2028 \ud800"})), judges[0])
    assert sizes(either) == [32, 2] and (again.usage.calls, again.usage.cached_calls) == (2, 10)


async def test_waiting_holds_no_slot_no_wave_and_no_request_in_redis_and_shows_in_the_status(compare, fleet, either):
    either.holding = True
    async with await compare(sources(4), either.judge(), "shorter", how=submit) as run:
        await until(lambda: either.steps["get"] and fleet.decided(run.id) == 4)
        await until(lambda: fleet.state(run.id).get("open_waves") == "0")
        status = await run.status()
        assert (status.status, status.in_flight, status.usage.calls) == (Status.RUNNING, 0, 0)
        assert [(b.id, b.state, b.requests) for b in status.batches] == [(either.batches[0].id, "in_progress", 8)]
        assert f"1 batch of 8 requests at the provider, since {status.batches[0].since[:10]}" in status.cause
        client = fleet.server.client
        client.config_set("rdbcompression", "no")
        stored = b"".join(client.dump(key) or b"" for key in client.scan_iter(f"{fleet.namespace}:*"))
        assert b"first-answer" not in stored and ANTHROPIC_KEY.encode() not in stored
        with pytest.raises(InputError, match="paid for twice"):
            await run.resume(RunOptions(batch=False))
        either.holding = False
        assert winners(await run.result(), "judge") == longer_wins(4)
        assert not (await run.status()).batches


async def test_only_the_lines_that_brought_no_verdict_are_asked_again(compare, either):
    first_tries = [EXPIRE, Error(500), Error(429), OMIT, "I cannot say."]
    always = {5: Error(400, "Too long."), 6: Error(403, "Not this one."), 7: Error(500), 8: "No idea."}
    asked = Counter()

    def script(call):
        task, is_first = task_of(call), call.answers[0].startswith("a")
        asked[task, is_first] += 1
        if is_first and task < len(first_tries) and asked[task, is_first] == 1:
            return first_tries[task]
        return always[task] if is_first and task in always else prefers_longer(call)

    either.script = script
    async with await compare(sources(12), either.judge(), how=submit, max_attempts=3) as run:
        result = await run.result()
        assert winners(result) == [case for n, case in enumerate(longer_wins(12)) if n not in always]
        kinds = ["provider_error", "provider_error", "transient", "no_verdict"]
        assert [failure.kind for failure in result.failures] == kinds
        assert sizes(either) == [24, 7, 1] and result.usage.cost_usd == half_price(either)

        always.clear()
        await run.retry_failed()
        result = await run.result()
        assert winners(result) == longer_wins(12) and result.usage.calls == len(either.paid)


async def test_hard_cases_that_come_back_together_do_not_fail_the_run(compare, provider):
    provider.script = lambda call: "No idea." if task_of(call) < 22 else prefers_longer(call)
    result = await compare(sources(25), provider.judge())
    assert (result.status, result.n_failures) == (Status.COMPLETE, 22)


async def test_a_field_that_the_model_refuses_is_left_out_of_the_next_batch(compare, either):
    refusal = Error(400, "Unsupported value: 'temperature'.")
    either.script = lambda call: refusal if "temperature" in call.body else prefers_longer(call)
    judge = pairwise_judge(either.config(temperature=0), criterion="Better?", key="judge")
    assert winners(await compare(sources(5), judge)) == longer_wins(5)
    assert sizes(either) == [10, 10] and len(either.paid) == 10


@pytest.mark.parametrize("pairs_that_fit", [4.9, 0.7])
async def test_a_batch_over_the_queued_token_limit_is_split(compare, new_provider, pairs_that_fit):
    sample, provider = new_provider(), new_provider()
    await compare(sources(1), sample.judge())
    provider.queue_limit = int(pairs_that_fit * sample.batches[0].tokens)
    count = 12 if pairs_that_fit > 1 else 2
    assert winners(await compare(sources(count), provider.judge())) == longer_wins(count)
    assert sizes(provider) == ([8, 8, 8] if pairs_that_fit > 1 else [1, 1, 1, 1])
    assert len(provider.batches) == len(provider.accepted) + 1 and not provider.files


async def test_a_batch_is_split_even_if_the_provider_counts_far_more_tokens(compare, provider):
    provider.queue_limit, provider.stated_limit = 1600, 10_000
    assert winners(await compare(sources(4), provider.judge())) == longer_wins(4)
    assert (len(provider.accepted), len(provider.batches), len(provider.paid)) == (2, 2 + 3, 8)


async def test_a_request_that_fits_in_no_batch_fails_its_case_alone(compare, provider):
    a, b = answers(3)
    provider.queue_limit = 3000
    result = await compare((source(a), source(b | {"t1": "long " * 4000})), provider.judge())
    assert [(failure.task_id, failure.kind) for failure in result.failures] == [("t1", "provider_error")]
    assert result.n_cases == 2 and not provider.files


@pytest.mark.parametrize(
    ("kind", "limit", "value"), [("openai", "most_requests", 9), ("anthropic", "most_bytes", 12_000)]
)
async def test_batches_are_filled_up_to_the_providers_limits(new_provider, monkeypatch, tmp_path, kind, limit, value):
    provider = new_provider(kind)
    for api in (OpenAIBatches, AnthropicBatches):
        monkeypatch.setattr(api, limit, value)
    lengths = []
    provider.before["create"] = lambda request: lengths.append(request.content_length)
    result = await evaluate_pairwise(
        *sources(10), comparators=[provider.judge()], store_dir=tmp_path, options=batched()
    )
    assert winners(result) == longer_wins(10) and sum(sizes(provider)) == 20 and len(sizes(provider)) > 1
    assert sizes(provider) == [8, 8, 4] if limit == "most_requests" else max(lengths) < value + 15


async def test_cancel_stops_the_batch_and_keeps_what_had_finished_and_resume_asks_only_for_the_rest(compare, either):
    either.holding = True
    async with await compare(sources(10), either.judge(), how=submit, cache=False) as run:
        await until(lambda: either.steps["get"])
        either.work_on(either.batches[0], 7)
        await run.cancel()
        result = await run.result()
        assert (result.status, result.n_cases, result.n_failures) == (Status.CANCELLED, 3, 0)
        assert either.batches[0].state == "cancelled" and not either.files
        assert (result.usage.calls, result.usage.cost_usd) == (7, half_price(either))

        either.holding = False
        await run.resume()
        assert winners(await run.result()) == longer_wins(10) and sizes(either) == [20, 13]


async def test_the_budget_is_reserved_when_a_batch_is_sent(compare, provider):
    provider.script = lambda call: verdict("first", "Because. " * 400)
    async with await compare(sources(30), provider.judge(), how=submit, max_cost=0.1) as run:
        result = await run.result()
        assert result.status is Status.BUDGET_EXHAUSTED and result.usage.cost_usd == half_price(provider)
        assert 0.1 <= result.usage.cost_usd < 0.1 + 1.01 * result.usage.cost_usd / result.n_cases
        assert len(provider.paid) == 2 * result.n_cases and len(provider.batches) <= 3 and not provider.files

        await run.resume(RunOptions(max_cost=100))
        assert (await run.result()).n_cases == 30 and len(provider.paid) == 60


async def test_with_stop_early_the_batches_grow_from_a_small_one(compare, new_provider):
    clear, even = new_provider(), new_provider()
    even.script = lambda call: verdict("tie")
    a, b = answers(34)
    lopsided = source(a), source({task: f"{text} and much more" for task, text in b.items()})
    stopped, whole = await asyncio.gather(
        compare(lopsided, clear.judge(), stop_early=True), compare(sources(66), even.judge(), stop_early=True)
    )
    assert stopped.status is Status.STOPPED_EARLY and sizes(clear) == [64] and not clear.files
    assert whole.status is Status.COMPLETE and sizes(even) == [64, 64, 4] and not even.files
    assert whole.n_cases == 66  # Their replies are in two blocks.


async def test_a_server_with_no_batch_api_is_named_before_anything_is_sent(compare, provider):
    plain = Provider()
    try:
        with pytest.raises(RunRefusedError, match=f"test-model at {plain.url} has no batch API") as refusal:
            await compare(sources(3), provider.judge(), plain.judge(key="other"), "shorter")
        assert not plain.calls and not provider.steps["upload"] and refusal.value.result.n_cases == 0
    finally:
        plain.close()


async def test_an_empty_account_ends_the_run_and_its_paid_replies_are_kept(compare, either):
    empty = Error(402, "Your credit balance is too low.", "insufficient_quota")
    either.script = lambda call: empty if task_of(call) > 1 else prefers_longer(call)
    async with await compare(sources(5), either.judge(), how=submit, cache=False) as run:
        result = await run.result()
        assert result.status is Status.FAILED and "credit balance" in result.cause and result.usage.calls == 4
        either.script = prefers_longer
        await run.resume()
        assert winners(await run.result()) == longer_wins(5) and sizes(either) == [10, 6]


async def test_a_batch_that_fails_as_a_whole_is_sent_again_only_if_that_may_help(compare, provider):
    codes = iter(["server_error", "model_not_found"])

    def fail(request):
        provider.batches[-1].state, provider.batches[-1].errors = "failed", [{"code": next(codes), "message": "Sorry."}]

    provider.after["create"] = fail
    with pytest.raises(RunRefusedError, match=r"refused a batch: Sorry. \(model_not_found"):
        await compare(sources(2), provider.judge())
    assert len(provider.batches) == 2 and not provider.files


async def test_a_batch_that_is_turned_down_for_some_lines_goes_again_without_them(compare, either):
    either.find_fault = lambda call: "Bad text." if task_of(call) in (1, 4) and call.answers[0][0] == "b" else None
    result = await compare(sources(5), either.judge())
    assert winners(result) == [case for case in longer_wins(5) if case[0] not in ("t1", "t4")]
    assert [(f.task_id, f.kind, "Bad text." in f.message) for f in result.failures] == [
        (task, "provider_error", True) for task in ("t1", "t4")
    ]
    assert sizes(either) == [6] and not either.files


async def cause_of(running):
    try:
        result = await running
    except RunRefusedError as refusal:
        result = refusal.result
    assert result.status is Status.FAILED
    return result.cause


async def test_a_fault_in_every_request_ends_the_run_with_its_cause(compare, new_provider):
    invalid, refused, unknown, fruitless, shared = providers = list(map(new_provider, ["openai"] * 4 + ["anthropic"]))
    unknown.script = lambda call: Error(0, "The model x does not exist.")
    invalid.find_fault = lambda call: "Bad setting."
    refused.script = lambda call: Error(400, "max_tokens is too large.")
    shared.script = lambda call: Error(404, "model: typo") if call.body["model"] == "typo" else prefers_longer(call)
    fruitless.script, fruitless.edit = lambda call: OMIT, lambda batch: batch | {"status": "expired"}
    causes = await asyncio.gather(
        cause_of(compare(sources(8), invalid.judge())),
        cause_of(compare(sources(34), refused.judge(), stop_early=True)),
        cause_of(compare(sources(3), shared.judge(), shared.judge("typo", key="other"))),
        cause_of(compare(sources(1), unknown.judge())),
        cause_of(compare(sources(1), fruitless.judge(), max_attempts=2)),
    )
    said = "Bad setting.", "max_tokens is too large.", "model: typo", "does not exist", "(expired) with no result"
    assert all(words in cause for words, cause in zip(said, causes, strict=True)), causes
    assert [len(provider.batches) for provider in providers] == [4, 1, 1, 2, 1]
    assert not (invalid.files or refused.files)


@pytest.mark.slow
async def test_results_that_cannot_be_had_for_a_while_are_not_paid_for_again(compare, provider):
    provider.before["download"] = lambda request: Error(404)
    async with await compare(sources(2), provider.judge(), how=submit) as run:
        assert "its results cannot be had" in await cause_of(run.result())
        provider.before["download"] = once(Error(404))
        await run.resume()
        assert winners(await run.result()) == longer_wins(2) and sizes(provider) == [4]


async def test_what_a_failed_batch_had_answered_is_kept_and_no_list_of_files_is_needed(compare, provider):
    first_tries = iter([OMIT])
    provider.script = lambda call: next(first_tries, None) or prefers_longer(call)
    provider.edit = lambda batch: batch | {"status": batch["status"].replace("completed", "FAILED")}
    provider.before |= {"list_files": lambda request: Error(404), "create": once(Error(429))}
    assert winners(await compare(sources(2), provider.judge())) == longer_wins(2)
    assert sizes(provider) == [4, 1] and not provider.files


@pytest.mark.parametrize("where", ["at home", "elsewhere", "redirected"])
async def test_results_are_fetched_from_their_url_and_the_key_stays_at_home(compare, new_provider, where):
    provider, store = new_provider("anthropic"), new_provider("anthropic")
    store.batches, server = provider.batches, provider if where == "at home" else store

    def url(batch_id):
        return f"{server.url}/messages/batches/{batch_id}/results?signed=1"

    def download(request):
        if "signed" in request.query:
            return None
        return web.Response(status=302, headers={"Location": url(request.match_info["id"])}) if moves else Error(404)

    moves = where == "redirected"
    provider.edit = lambda batch: batch if moves else batch | {"results_url": url(batch["id"])}
    provider.before["download"] = store.before["download"] = download
    assert winners(await compare(sources(1), provider.judge())) == longer_wins(1)
    assert provider.headers[0]["x-api-key"] == ANTHROPIC_KEY
    assert [headers.get("x-api-key") for headers in store.headers] == [None] * (server is store)


async def test_a_judge_does_not_pay_for_a_prompt_cache_that_is_never_read(compare, provider):
    await compare(sources(1), provider.judge("gpt-5.6-luna"))
    assert [call.body["prompt_cache_options"] for call in provider.paid] == [{"mode": "explicit"}] * 2


@pytest.mark.slow
async def test_errors_of_the_batch_api_itself_are_waited_out(compare, provider):
    for step in ("list", "upload", "get", "download", "delete"):
        provider.before[step] = once(Error(503))
    provider.before["create"] = once(Error(429))
    result = await compare(sources(3), provider.judge())
    assert winners(result) == longer_wins(3) and sizes(provider) == [6] and not provider.files


async def test_a_reply_that_was_cut_off_is_a_failure(compare, provider):
    provider.script = lambda call: Reply(prefers_longer(call), "length")
    assert [failure.kind for failure in (await compare(sources(1), provider.judge())).failures] == ["no_verdict"]


async def test_a_case_whose_cached_reply_has_gone_meanwhile_goes_back_for_a_batch(compare, fleet, provider):
    await compare(sources(4), provider.judge())
    client, gate = fleet.server.client, Gate()
    provider.before["list"] = lambda request: gate(request) if request.query["limit"] != "1" else None
    async with await compare(sources(6), provider.judge(), how=submit) as run:
        await until(lambda: gate.is_reached)
        client.delete(*client.keys(f"{fleet.namespace}:cache:*"))
        gate.is_open = True
        assert winners(await run.result()) == longer_wins(6) and not provider.calls
        assert len(provider.paid) == 8 + 12
