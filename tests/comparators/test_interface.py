"""What the worker learns from a comparator, whoever wrote it."""

import asyncio
import json

import ag2.eval.scorers
from ag2.eval import InMemoryTraceSource, PairwiseOutcome, TraceRef
from ag2.testing import TestConfig

from pairwise_workers import Shorter, evaluate_pairwise, human_labels, pairwise_judge
from pairwise_workers.model.outcome import Decider, Judging
from pairwise_workers.storage.run_file import RunFile
from tests.support.provider import verdict
from tests.support.samples import trace


class LooksLikeAJudge:
    key = "own"

    def compare(self, **case):
        return PairwiseOutcome("a", detail={"order1": "first", "order2": "second", "first_variant": "b"})


class AsksOurJudge:
    key = "wrapper"

    def __init__(self, judge):
        self.judge = judge

    async def compare(self, **case):
        return await self.judge.compare(**case)


class Longer(Shorter):
    """The longer answer wins."""

    async def compare(self, *, trace_a, trace_b, **case):
        await asyncio.sleep(0)
        return await super().compare(trace_a=trace_b, trace_b=trace_a, **case)


def source(*answers):
    return InMemoryTraceSource([(TraceRef(str(n), task_id=f"t{n}"), trace(text)) for n, text in enumerate(answers)])


async def test_every_decided_case_says_how_it_was_decided(fleet, provider, tmp_path):
    manifest = tmp_path / "labels.jsonl"
    label = {"criterion": "Better?", "first_variant": "b", "preferred": "1"}
    manifest.write_text("".join(json.dumps({"task_id": task_id, **label}) + "\n" for task_id in ("t0", "t1")))
    comparators = [
        pairwise_judge(provider.config(), criterion="Better?", key="both"),
        pairwise_judge(provider.config(), criterion="Better?", key="one", swap=False),
        AsksOurJudge(provider.judge()),
        LooksLikeAJudge(),
        Shorter(),
        human_labels(manifest),
        ag2.eval.scorers.human_labels(manifest, criterion="Better?", key="ag2-human"),
        ag2.eval.scorers.pairwise_judge(TestConfig(verdict("first")), criterion="Better?", key="ag2", swap=False),
    ]
    sides = source("short", "same"), source("much longer", "same")
    result = await evaluate_pairwise(*sides, comparators=comparators, store_dir=tmp_path, settings=fleet.settings)
    assert result.failures == ()
    outcomes = RunFile(tmp_path / f"{result.run_id}.pairs").outcomes_at(0, result.n_pairs)
    found = {(o.pair.task_id, result.keys[o.unit.column]): o.judging for o in outcomes}

    assert found["t0", "both"] == found["t0", "wrapper"] == Judging(Decider.JUDGE, "a", ("second", "first"))
    first = next(case.detail["shown_first"] for case in result.cases if (case.task_id, case.key) == ("t0", "one"))
    assert found["t0", "one"] == Judging(Decider.JUDGE, first, ("first" if first == "b" else "second",), drawn=True)
    assert found["t1", "both"] == found["t0", "own"] == found["t0", "shorter"] == Judging(Decider.CODE)
    assert found["t0", "human"] == found["t0", "ag2-human"] == Judging(Decider.PERSON, "b", drawn=True)
    assert found["t0", "ag2"] == Judging(Decider.JUDGE, "a", ("first",))


async def test_a_subclass_of_a_built_in_decides_with_its_own_compare(fleet):
    comparators = [Longer(key="longer"), Shorter()]
    sides = source("short"), source("much longer")
    result = await evaluate_pairwise(*sides, comparators=comparators, store_dir=None, settings=fleet.settings)
    assert [(case.key, case.winner) for case in result.cases] == [("longer", "b"), ("shorter", "a")]
    assert result.facts.inputs.provenance.comparators["longer"].measures.endswith("Longer: The longer answer wins.")
