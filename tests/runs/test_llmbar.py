"""LLMBar (Zeng et al.): the recorded verdicts of three judges, replayed, against its authors' gold labels."""

import json

import pytest
from ag2.eval import PairwiseOutcome

from pairwise_workers import evaluate_pairwise
from tests.support.provider import verdict
from tests.support.samples import SHARED_DATA, source

NATURAL = SHARED_DATA / "llmbar" / "Natural"

pytestmark = pytest.mark.skipif(not NATURAL.is_dir(), reason="LLMBar is not in ../shared/data")


class Gold:
    key = "gold"

    async def compare(self, *, task, trace_a, trace_b, reference_outputs):
        return PairwiseOutcome(winner="ab"[task.metadata["label"] - 1])


@pytest.mark.parametrize(
    ("judge", "tally", "failures", "agreed", "kappa"),
    [
        ("GPT-4", (40, 55, 5), 0, 93, 0.863548),
        ("ChatGPT", (27, 44, 29), 0, 67, 0.477352),
        ("PaLM2", (29, 49, 20), 2, 73, 0.565757),
    ],
)
async def test_replayed_verdicts_give_the_published_table(fleet, provider, judge, tally, failures, agreed, kappa):
    rows = json.loads((NATURAL / judge / "Vanilla" / "result.json").read_text())

    def replay(call):
        for row in rows:
            for order, shown in (("swap = False", "12"), ("swap = True", "21")):
                if call.answers == tuple(row[f"output_{n}"] for n in shown) and row["input"] in call.prompt:
                    winner = row["results"][0][order]["winner"]
                    return "I cannot say." if winner is None else verdict("first" if winner == shown[0] else "second")

    provider.script = replay
    result = await evaluate_pairwise(
        source([(n, row["output_1"]) for n, row in enumerate(rows)]),
        source([(n, row["output_2"]) for n, row in enumerate(rows)]),
        suite=[
            {"task_id": n, "inputs": {"input": row["input"]}, "metadata": {"label": row["label"]}}
            for n, row in enumerate(rows)
        ],
        comparators=[provider.judge(judge), Gold()],
        store_dir=None,
        settings=fleet.settings,
    )

    agreement = result.agreement("judge", "gold")
    assert result.tally("judge") == tally
    assert result.flips("judge") == tally[2]
    assert [failure.kind for failure in result.failures] == ["no_verdict"] * failures
    assert (agreement.n - len(agreement.disagreements), agreement.n) == (agreed, 100 - failures)
    assert agreement.cohen_kappa == pytest.approx(kappa, abs=1e-6)
