import json

import pytest

from pairwise_workers import InputError, RunOptions, RunRefusedError, load_ranking, load_result, rank
from tests.support.provider import Error
from tests.support.samples import source
from tests.support.servers import pairwise

TASKS = 16


def answers(size, upset):
    """Longer is better. On one task in eight a variant is out of character, and writes the longest answer."""
    return {f"t{n}": f"{size}-{n} " + "x" * (90 if n % 8 == upset else size) for n in range(TASKS)}


VARIANTS = {"low": answers(10, 0), "high": answers(30, None), "mid": answers(20, 1)}


@pytest.fixture
def ranked(fleet, provider, tmp_path):
    async def ranked(variants=VARIANTS, **arguments):
        sources = {name: source(texts) for name, texts in variants.items()}
        judge = provider.judge(criterion=f"Which is better? {tmp_path}")  # The fleet's cache outlives a test.
        return await rank(
            sources, **{"comparators": [judge], "store_dir": tmp_path} | arguments, settings=fleet.settings
        )

    return ranked


def order(ranking, key="judge"):
    return [standing.variant for standing in ranking.leaderboards[key].standings]


async def test_every_pair_is_compared_and_the_ranking_is_saved(ranked, provider, tmp_path):
    ranking = await ranked(run_id="r")
    board = ranking.leaderboards["judge"]
    assert order(ranking) == ["high", "mid", "low"]
    assert sum(standing.strength for standing in board.standings) == pytest.approx(1)
    assert all(s.interval[0] < s.rating < s.interval[1] for s in board.standings)
    assert (board.matrix["high"]["low"].win_rate, board.matrix["low"]["high"].win_rate) == (14 / 16, 2 / 16)
    assert board.matrix["low"]["high"].better == "high"
    assert ranking.usage.calls == len(provider.calls) == 3 * TASKS * 2
    assert load_ranking(tmp_path / "r.ranking.json") == ranking
    assert [load_result(tmp_path / f"{run.run_id}.json").n_pairs for run in ranking.runs] == [TASKS] * 3


async def test_a_baseline_meets_each_of_the_others_and_a_later_ranking_reuses_the_cache(ranked, provider):
    ranking = await ranked(baseline="mid")
    assert [(run.variant_a, run.variant_b) for run in ranking.runs] == [("mid", "low"), ("mid", "high")]
    assert order(ranking) == ["high", "mid", "low"]
    assert "low" not in ranking.leaderboards["judge"].matrix["high"]
    assert (await ranked()).usage.cached_calls == 2 * TASKS * 2
    assert len(provider.calls) == 3 * TASKS * 2


async def test_the_budget_is_for_the_whole_ranking_which_can_then_go_on(ranked, provider):
    one_run = (await ranked({"low": VARIANTS["low"], "high": VARIANTS["high"]}, options=RunOptions(cache=False))).usage
    budget = int((one_run.input_tokens + one_run.output_tokens) * 1.2)
    short = await ranked(run_id="budget", concurrency=1, options=RunOptions(max_tokens=budget))
    assert (short.status, len(short.runs)) == ("budget_exhausted", 3)
    assert short.usage.input_tokens + short.usage.output_tokens < budget * 1.1
    assert "ran out of budget" in short.cautions[0] and "of 48 cases done. Use the run id budget" in short.cautions[0]
    whole = await ranked(run_id="budget")
    assert (whole.status, order(whole)) == ("complete", ["high", "mid", "low"])


async def test_a_variant_with_no_decided_case_leaves_no_leaderboard(ranked, provider):
    script = provider.script
    provider.script = lambda call: Error(400) if "odd" in call.prompt else script(call)
    ranking = await ranked({"low": VARIANTS["low"], "high": VARIANTS["high"], "odd": {"t0": "odd"}})
    assert order(ranking) == []
    assert "low, high; odd" in ranking.leaderboards["judge"].cautions[0]


async def test_an_unbeaten_variant_is_pointed_out(ranked):
    ranking = await ranked(
        {"high": VARIANTS["high"], "terse": dict.fromkeys(VARIANTS["high"], "x")}, comparators=["shorter"]
    )
    assert order(ranking, "shorter") == ["terse", "high"]
    assert "never lost" in ranking.leaderboards["shorter"].cautions[0]


async def test_a_refused_key_names_the_ranking_to_go_on_with(ranked, provider):
    provider.script = lambda call: Error(401)
    with pytest.raises(RunRefusedError, match="use the run id refused to go on"):
        await ranked(run_id="refused")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"variants": {"low": VARIANTS["low"]}}, "at least two"),
        ({"variants": VARIANTS | {"apart": {"other": "x"}}}, "low and apart share no task id"),
        ({"baseline": "best"}, "'best' is not among"),
        ({"options": RunOptions(stop_early=True)}, "cannot stop early"),
    ],
)
async def test_a_mistake_is_refused_before_anything_is_paid_for(ranked, provider, arguments, words):
    with pytest.raises(InputError, match=words):
        await ranked(**arguments)
    assert provider.calls == []


def test_the_command_ranks_files_on_an_embedded_cluster(tmp_path):
    for name, texts in VARIANTS.items():
        lines = (json.dumps({"task_id": task_id, "output": text}) for task_id, text in texts.items())
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    done = pairwise("rank", *(f"{name}.jsonl" for name in VARIANTS), "--comparator", "shorter", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    lines = [line.split() for line in done.stdout.splitlines() if line.split()[:1] in (["1"], ["2"], ["3"])]
    assert [line[1] for line in lines] == ["low", "mid", "high"] * 2
    assert lines[3][2:] == ["*87.5%", "*87.5%"]
