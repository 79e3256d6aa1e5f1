"""Prompt and model variants in batches, beside parts that cannot be batched."""

from itertools import count

import pytest

from pairwise_workers import InputError, Price, RunOptions, Status, pairwise_judge, prompt_variant, rank, run_pairwise
from pairwise_workers.model.answers import answers
from pairwise_workers.results.stored import stored_pairs
from tests.support.league import League
from tests.support.provider import Error, prefers_longer
from tests.support.samples import source, suite, winners

PRICES = {"test-model": Price(input=2, output=10), "judge-model": Price(input=2, output=10)}


def config(provider, *model):
    """The fleet lacks Anthropic's SDK, and a key of its own keeps a model in the controller."""
    return provider.config(*model, **({"api_key": "sk-ant-in-the-controller"} if provider.kind == "anthropic" else {}))


def judge_at(provider):
    return pairwise_judge(config(provider, "judge-model"), criterion="Better?", key="judge")


def as_models(provider):
    """A variant repeats its system prompt and the last message, and numbers its answers."""
    numbers = count(1000)

    def script(call):
        if call.answers[0]:
            return prefers_longer(call)
        first, last = call.body["messages"][0], call.body["messages"][-1]
        return f"{call.body.get('system') or first['content']} > {last['content']} #{next(numbers)}"

    provider.script = script
    return [prompt_variant(config(provider), system=system) for system in ("Brief.", "Thorough.")]


@pytest.fixture
def run(fleet, tmp_path):
    def run(tasks, a, b, *comparators, repeats=1, **options):
        options = RunOptions(batch=True, prices=PRICES, **options)
        where = {"store_dir": tmp_path, "settings": fleet.settings}
        return run_pairwise(
            tasks, variant_a=a, variant_b=b, comparators=comparators, repeats=repeats, options=options, **where
        )

    return run


def sizes(provider):
    return [len(batch.requests) for batch in provider.batches]


@pytest.mark.parametrize(("kind", "cache"), [("openai", True), ("anthropic", False)])
async def test_each_turn_is_a_batch_and_each_sample_a_call_of_its_own(run, new_provider, kind, cache):
    provider = new_provider(kind)
    judge = judge_at(provider)
    tasks = [{"id": "one", "input": "Hello?"}, {"id": "two", "turns": ["First?", "Second?"]}]
    result = await run(tasks, *as_models(provider), judge, "shorter", repeats=3, cache=cache)
    assert [winner for _, winner in winners(result, "judge")] == ["b"] * 6 and result.status is Status.COMPLETE
    assert result.usage.calls == len(provider.paid) == 12 + 6 + 12 and not provider.calls and not provider.files
    assert (result.usage.by_variant["a"].calls, result.usage.by_comparator["judge"].calls) == (9, 12)
    # The first task may be judged while the other has its second turn.
    assert sizes(provider)[0] == 12 and len(provider.batches) <= 4

    traces = [trace for _, pair in stored_pairs(result, range(6)) for trace in (pair.a, pair.b)]
    assert len({answers(trace)[-1] for trace in traces}) == 12 and {trace.duration_ms for trace in traces} == {0}
    for call in (call for call in provider.paid if call.body["messages"][-1]["content"] == "Second?"):
        own_first_answer = call.body["messages"][-2]["content"]
        assert sum(answers(trace)[0] == own_first_answer for trace in traces) == 1


async def test_a_function_runs_as_usual_and_the_user_is_told(run, provider, caplog):
    _, thorough = as_models(provider)
    result = await run(suite(5), lambda question: "Short.", thorough, provider.judge())
    assert winners(result) == [(f"t{n}", "b") for n in range(5)] and sizes(provider) == [5, 10]
    assert "variant A is not batched" in caplog.text and "variant B is not" not in caplog.text


async def test_a_prompt_meets_stored_answers_on_a_task_with_an_image(run, either):
    _, thorough = as_models(either)
    usual, picture = (
        either.script,
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
    )
    parts = [
        {"type": "text", "text": "What?"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{picture}"}},
    ]
    tasks = [{"id": "t0", "messages": [{"role": "user", "content": parts}]}]
    either.script = lambda call: usual(call) if call.answers[0] else "A red dot."
    result = await run(
        tasks, source([("t0", "Dot."), ("t0", "A very small red dot.")]), thorough, judge_at(either), repeats=2
    )
    assert winners(result) == [("t0", "b"), ("t0", "a")] and sizes(either) == [2, 4] and not either.calls
    kind = "image_url" if either.kind == "openai" else "image"
    for call in either.paid:
        [image] = [part for part in call.body["messages"][-1]["content"] if part["type"] == kind]
        assert picture in str(image)


async def test_variants_that_are_timed_are_not_batched(run, provider, caplog):
    result = await run(suite(2), *as_models(provider), provider.judge(), "faster")
    assert (len(provider.calls), sizes(provider), result.n_failures) == (4, [4], 0)
    assert "a comparator reads how long it takes" in caplog.text


async def test_a_ranking_that_is_timed_batches_only_its_judge(fleet, provider, tmp_path):
    comparators, options = [provider.judge(), "faster"], RunOptions(batch=True)
    await rank(
        as_models(provider),
        suite=suite(2),
        comparators=comparators,
        store_dir=tmp_path,
        options=options,
        settings=fleet.settings,
    )
    assert (len(provider.calls), sizes(provider)) == (4, [4])


async def test_a_variant_keeps_its_settings_and_its_failure_is_no_loss(run, provider):
    brief, _ = as_models(provider)
    usual, refusal = provider.script, Error(400, "Unsupported value: 'temperature'.")
    provider.script = lambda call: refusal if "temperature" in call.body else usual(call)
    result = await run(suite(2), brief, prompt_variant(provider.config(temperature=0.5)), provider.judge())
    assert [failure.kind for failure in result.failures] == ["provider_error"] * 2 and sizes(provider) == [4]


async def test_variants_do_not_use_up_a_budget_before_anything_is_judged(run, provider):
    result = await run(suite(80), *as_models(provider), provider.judge("judge-model"), max_cost=0.028)
    answered = result.usage.by_variant["a"].calls
    assert result.status is Status.BUDGET_EXHAUSTED and 0.8 * answered < result.n_cases <= answered < 80
    assert result.usage.cost_usd == pytest.approx(0.028, rel=0.04) and len(provider.batches) < 12


async def test_a_run_whose_only_model_has_no_batch_api_is_refused(run, provider):
    from ag2.config import OpenAIResponsesConfig

    other = OpenAIResponsesConfig("test-model", base_url=provider.url)
    with pytest.raises(InputError, match=f"test-model at {provider.url} has no batch API"):
        await run(suite(1), prompt_variant(other), lambda question: "Short.", "shorter")
    assert not provider.calls


@pytest.mark.slow
async def test_looking_for_the_best_in_batches_doubles_its_size_until_it_is_found(fleet, provider, tmp_path):
    league = League(provider, fleet.settings, tmp_path)
    league.winner = lambda x, y, task: y if x == "a" or task % 4 else x
    ranking = await league.rank("abc", 500, best=True, options={"batch": True})
    assert (ranking.status, ranking.leaderboards["judge"].best, provider.calls) == ("stopped_early", ("c",), [])
    made = {name: spend.calls for name, spend in ranking.usage.by_variant.items()}
    assert made["a"] == 32 and made["b"] == made["c"] in (64, 128)
