"""The bill, the budget and the cache through Anthropic's own SDK, for runs, rankings and themes."""

import genai_prices
import pytest

from pairwise_workers import RunOptions, evaluate_pairwise, explain, pairwise_judge, rank
from tests.providers.replies import AT_ONCE, TIE, first_then, outcome_of, stream
from tests.support.provider import Error, Raw, prefers_longer
from tests.support.samples import source, sources, suite
from tests.themes.conftest import expected, grouped, groups, is_for_themes, judges

MODEL = "claude-opus-5"


@pytest.fixture
def config(anthropic_config, provider):
    return lambda **settings: anthropic_config(MODEL, base_url=provider.root, api_key="sk-ant-test-key", **settings)


def judge_with(config, **arguments):
    return pairwise_judge(config, criterion="Better?", key="j", **arguments)


def message(text=TIE, stop_reason="end_turn", **usage):
    said = {"id": "r", "type": "message", "role": "assistant", "model": MODEL, "stop_reason": stop_reason}
    usage = {"input_tokens": 300, "output_tokens": 20} | usage
    return Raw(200, said | {"content": [{"type": "text", "text": text}], "usage": usage}, AT_ONCE)


def price(context=None, **counts):
    found = genai_prices.calc_price(genai_prices.Usage(**counts), MODEL, provider_id="anthropic", price_context=context)
    return pytest.approx(float(found.total_price))


def assert_is_the_bill_of(calls, usage):
    counts = {name: sum(getattr(call, name) for call in calls) for name in ("input_tokens", "output_tokens")}
    assert usage.model_dump(include={"calls", "cost_usd", *counts}) == {
        "calls": len(calls),
        "cost_usd": price(**counts),
        **counts,
    }


async def test_cached_tokens_fast_mode_and_a_paused_turn_are_on_the_bill(fleet, provider, config):
    cached = {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 50}
    replies = iter([message("Wait.", "pause_turn", speed="fast"), message(speed="fast", **cached)])
    provider.script = lambda call: next(replies)
    judge = judge_with(config(), swap=False)
    usage = (await evaluate_pairwise(*sources(1), comparators=[judge], store_dir=None, settings=fleet.settings)).usage
    counts = {"input_tokens": 750, "output_tokens": 40, "cache_read_tokens": 100, "cache_write_tokens": 50}
    assert (usage.calls, usage.input_tokens, usage.cost_usd) == (2, 750, price({"speed": "fast"}, **counts))


async def test_a_stream_that_broke_off_gives_no_verdict(provider, config):
    start = message().body | {"content": [], "stop_reason": None}
    events = [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": TIE}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ]
    provider.script = first_then(stream(*events[:3]), stream(*events))
    assert await outcome_of(judge_with(config(streaming=True), swap=False)) == "verdict: tie"
    assert len(provider.calls) == 2


async def test_themes_keep_to_a_budget_go_on_from_it_and_are_cached(fleet, provider, config, tmp_path):
    overloaded = first_then(Error(529, "Overloaded", headers=AT_ONCE), None)
    provider.script = lambda call: (overloaded(call) or groups(call)) if is_for_themes(call) else judges(call)
    arguments = {"suite": suite(6), "comparators": [provider.judge()], "settings": fleet.settings}
    result, twin = [await evaluate_pairwise(*sources(6), store_dir=tmp_path, **arguments) for _ in "12"]
    provider.calls.clear()

    await explain(result, config(), concurrency=1, options=RunOptions(max_cost=1e-6), settings=fleet.settings)
    assert len(provider.answered) == 1
    await explain(result, config(), settings=fleet.settings)
    assert grouped(result) == expected(range(6)) and len(provider.answered) == 4
    assert_is_the_bill_of(provider.answered, result.themes.by_key["judge"].usage)
    assert all("output_config" in call.body and "cache_control" not in str(call.body) for call in provider.calls)

    usage = (await explain(twin, config(), settings=fleet.settings)).themes.by_key["judge"].usage
    assert (grouped(twin), usage.calls, usage.cached_calls, usage.cost_usd) == (grouped(result), 0, 4, 0)


async def test_a_ranking_keeps_to_a_budget_goes_on_from_it_and_is_cached(fleet, provider, config, tmp_path):
    def ranked(run_id, **options):
        sides = {name: source({f"t{n}": f"{n} {name}" for n in range(2)}) for name in ("x", "yy", "zzz")}
        arguments = {"comparators": [judge_with(config())], "concurrency": 1, "options": RunOptions(**options)}
        return rank(sides, store_dir=tmp_path, run_id=run_id, settings=fleet.settings, **arguments)

    provider.script = prefers_longer
    cut_short = await ranked("anthropic-one", max_tokens=400)
    last = provider.calls[-1]
    spent = cut_short.usage.input_tokens + cut_short.usage.output_tokens
    assert cut_short.status == "budget_exhausted" and 400 <= spent < 400 + last.input_tokens + last.output_tokens
    whole = await ranked("anthropic-one", max_tokens=10**6, resume=True)
    assert (whole.status, len(provider.calls)) == ("complete", 12)
    assert_is_the_bill_of(provider.calls, whole.usage)
    again = (await ranked("anthropic-two")).usage
    assert (again.calls, again.cached_calls, len(provider.calls)) == (0, 12, 12)
