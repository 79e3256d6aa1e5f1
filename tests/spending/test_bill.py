"""The cache, the bill and the budgets."""

import genai_prices
import pytest
from ag2.eval.scorers import pairwise_judge as ag2_judge

from pairwise_workers import (
    InputError,
    Price,
    RunOptions,
    RunRefusedError,
    Settings,
    evaluate_pairwise,
    run_pairwise,
    submit,
)
from pairwise_workers.llm.endpoint import Endpoint
from pairwise_workers.llm.prices import Tokens, cost
from tests.support.parts import part
from tests.support.provider import Error, Reply, prefers_longer
from tests.support.samples import answers, longer_wins, source, sources, suite, winners


@pytest.fixture
def compare(fleet):
    def run(sides, *comparators, options=None, **arguments):
        arguments = {"store_dir": None, "settings": fleet.settings} | arguments
        return evaluate_pairwise(*sides, comparators=comparators, options=RunOptions(**options or {}), **arguments)

    return run


def counted(calls):
    return len(calls), sum(call.input_tokens for call in calls), sum(call.output_tokens for call in calls)


def billed(spend):
    return spend.calls, spend.input_tokens, spend.output_tokens


async def test_a_repeated_run_makes_no_call_and_a_change_redoes_only_what_changed(compare, provider):
    first = await compare(sources(10), provider.judge())
    again = await compare(sources(10), provider.judge(key="renamed"))
    assert len(provider.calls) == 20 and winners(again) == winners(first)
    assert (again.usage.calls, again.usage.cached_calls, again.usage.cost_usd) == (0, 20, 0)

    a, b = answers(10)
    assert (await compare((source(a), source(b | {"t4": "edited"})), provider.judge())).usage.calls == 2
    assert (
        await compare(sources(10), provider.judge(criterion="Kinder?"), provider.judge(key="old"))
    ).usage.calls == 20
    assert (await compare(sources(10), provider.judge("another-model"))).usage.calls == 20
    assert (await compare(sources(10), provider.judge(), options={"cache": False})).usage.calls == 20


async def test_an_embedded_run_keeps_its_cache_in_the_store_folder(provider, tmp_path):
    for _ in "12":
        await evaluate_pairwise(*sources(3), comparators=[provider.judge()], store_dir=tmp_path)
    assert len(provider.calls) == 6


async def test_a_failed_second_order_keeps_the_first_and_is_not_cached(compare, provider):
    provider.script = lambda call: Reply("") if call.answers[0].startswith("b") else prefers_longer(call)
    assert len((await compare(sources(4), provider.judge())).failures) == 4
    provider.script = prefers_longer
    result = await compare(sources(4), provider.judge())
    assert (winners(result), result.usage.calls, result.usage.cached_calls) == (longer_wins(4), 4, 4)


async def test_the_cache_drops_its_oldest_replies_to_stay_within_its_size(provider, tmp_path):
    arguments = {"comparators": [provider.judge()], "store_dir": tmp_path, "settings": Settings(cache_mb=0.005)}
    await evaluate_pairwise(*sources(40), **arguments)
    a, b = (dict(reversed(side.items())) for side in answers(40))
    assert (await evaluate_pairwise(source(a), source(b), **arguments)).usage.cached_calls <= 0.005 * 2**20 / 200


async def test_usage_is_the_providers_own_count_by_comparator_and_variant(fleet, provider):
    def script(call):
        if call.body["model"] != "gpt-4o-mini":
            return "x" * (8 if call.body["model"] == "old" else 16) + call.prompt
        if len(provider.calls) % 7 == 0:
            return Error(500, headers={"Retry-After": "0"})
        return (
            "Let me think." if len(call.body["messages"]) == 2 and "question 1" in call.prompt else prefers_longer(call)
        )

    provider.script = script
    result = await run_pairwise(
        suite(12),
        variant_a=part("remote", url=provider.url, model="old"),
        variant_b=part("remote", url=provider.url, model="new"),
        comparators=[provider.judge("gpt-4o-mini"), "shorter"],
        options=RunOptions(prices={"old": Price(input=1, output=2)}),
        settings=fleet.settings,
    )

    usage = result.usage
    parts = {"old": usage.by_variant["a"], "new": usage.by_variant["b"], "gpt-4o-mini": usage.by_comparator["judge"]}
    assert billed(usage) == counted(provider.answered) and parts["gpt-4o-mini"].calls == 24 + 6
    for model, spend in parts.items():
        assert billed(spend) == counted([call for call in provider.answered if call.body["model"] == model])
    for model, (per_input, per_output) in {"old": (1, 2), "gpt-4o-mini": (0.15, 0.6)}.items():
        spend = parts[model]
        assert spend.cost_usd == pytest.approx(
            (spend.input_tokens * per_input + spend.output_tokens * per_output) / 1e6
        )
    assert (parts["new"].cost_usd, usage.cost_usd, usage.by_comparator["shorter"].cost_usd) == (None, None, 0)


@pytest.mark.parametrize("budget", ["max_tokens", "max_cost"])
async def test_a_budget_ends_the_run_and_a_larger_one_lets_it_go_on(fleet, provider, budget):
    options = RunOptions(prices={"test-model": Price(input=1e6, output=1e6)}, **{budget: 5000})  # A dollar a token.
    run = await submit(
        *sources(60), comparators=[provider.judge()], concurrency=3, options=options, settings=fleet.settings
    )
    cut_short = await run.result()
    largest_call = max(call.input_tokens + call.output_tokens for call in provider.calls)
    assert cut_short.status == "budget_exhausted" and not cut_short.failures
    assert 5000 <= cut_short.usage.cost_usd <= 5000 + 3 * largest_call

    await run.resume(RunOptions(**{budget: 10**6}))
    result = await run.result()
    assert (result.status, winners(result)) == ("complete", longer_wins(60))
    assert billed(result.usage) == counted(provider.calls) and len(provider.calls) == 120


async def test_a_cost_budget_is_refused_for_a_factorys_unpriced_model_before_its_first_call(fleet, provider):
    variant = part("remote", url=provider.url, model="home-made")
    with pytest.raises(RunRefusedError, match="home-made.*no known price"):
        await run_pairwise(
            "Hi",
            variant_a=variant,
            variant_b=variant,
            comparators=["shorter"],
            options=RunOptions(max_cost=1),
            settings=fleet.settings,
        )
    assert not provider.calls


async def test_a_sub_agents_calls_are_on_the_bill(fleet, provider):
    provider.script = lambda call: "Helped."
    variants = {"variant_a": part("terse"), "variant_b": part("delegating", url=provider.url)}
    spend = (
        await run_pairwise(suite(3), **variants, comparators=["shorter"], settings=fleet.settings)
    ).usage.by_variant["b"]
    assert billed(spend) == (3 * 2 + len(provider.calls), *counted(provider.calls)[1:]) and len(provider.calls) == 3


async def test_a_budget_is_refused_where_the_server_reports_no_tokens(compare, provider):
    provider.script = lambda call: Reply(prefers_longer(call), reports_usage=False)
    with pytest.raises(RunRefusedError, match="reports no token counts"):
        await compare(sources(20), provider.judge(), options={"max_tokens": 100}, concurrency=1)
    assert len(provider.calls) == 1


async def test_ag2s_own_judge_has_an_unknown_cost_no_disguised_ties_and_no_budget(compare, provider, caplog):
    provider.script = lambda call: Reply(None)
    judge = ag2_judge(provider.config(api_key="none"), criterion="Better?", key="theirs")
    result = await compare(sources(1), judge)
    assert (result.usage.cost_usd, result.cases, result.failures[0].kind) == (None, (), "no_verdict")
    assert "Import pairwise_judge from pairwise_workers" in caplog.text
    with pytest.raises(InputError, match="max_tokens cannot be kept"):
        await compare(sources(1), judge, options={"max_tokens": 10})


@pytest.mark.parametrize(("provider_id", "model"), [("openai", "gpt-4o-mini"), ("anthropic", "claude-sonnet-4-5")])
@pytest.mark.parametrize("prompt", [1, 1000, 1001, 200_000, 200_001])
def test_a_calls_cost_is_the_price_tables_across_its_tiers(provider_id, model, prompt):
    cached = prompt // 3
    usage = genai_prices.Usage(
        input_tokens=prompt, output_tokens=77, cache_read_tokens=cached, cache_write_tokens=cached
    )
    expected = float(genai_prices.calc_price(usage, model, provider_id=provider_id).total_price)
    assert cost(Endpoint(provider_id, "", model), Tokens(prompt, 77, cached, cached), {}) == pytest.approx(expected)
