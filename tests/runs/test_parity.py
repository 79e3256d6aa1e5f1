"""A script written for ag2.eval gives the same file here."""

import json

import ag2.eval
from ag2.eval import Suite
from ag2.eval.scorers import pairwise_judge as ag2_judge
from ag2.events import ToolCallEvent, ToolErrorEvent, ToolResultEvent, Usage, UsageEvent

import pairwise_workers
from tests.support import parts
from tests.support.parts import Longer, Witness, part, started
from tests.support.provider import verdict
from tests.support.samples import answers, source, sources, trace


def assert_same_file(ours, theirs):
    ours, theirs = json.loads(ours.read_text()), json.loads(theirs.read_text())
    assert theirs["cases"]
    for field in theirs.keys() - {"created_at", "duration_ms"}:
        assert ours[field] == theirs[field], field


def assert_spread_and_built_by_a_callback(fleet, run_id, journal):
    assert {int(pid) for _, pid in started(journal)} == {worker.pid for worker in fleet.workers}
    state = fleet.state(run_id)
    assert state["finished_by"] == "callback"
    assert "closed_by:reconciler" not in state and "resent" not in state


async def test_evaluate_pairwise_on_two_workers_writes_the_file_that_ag2_writes(fleet, tmp_path):
    a, b = answers(150)
    call = ToolCallEvent("search", arguments='{"q": "é"}')
    steps = [call, ToolResultEvent.from_call(call, {"hits": [1, 2]}), ToolErrorEvent.from_call(call, KeyError("q"))]
    a["t1"] = trace("half an answer", exception=TimeoutError("late"), events=[*steps, UsageEvent(Usage(3, 4))])
    side_a = source([*a.items(), ("t2", "a second try"), ("only-a", "x"), (None, "no id")])
    side_b = source([("t3", "superseded"), *reversed(b.items()), ("only-b", "x")])
    suite = Suite.from_list([{"task_id": "t1", "inputs": {"input": "q"}, "reference_outputs": {"n": 1}, "tags": ["x"]}])
    shared = {"suite": suite, "variant_a": "old", "variant_b": "new", "run_id": "parity", "label": "nightly"}

    await ag2.eval.evaluate_pairwise(
        side_a, side_b, comparators=[Longer(), Witness()], store_dir=tmp_path / "ag2", concurrency=50, **shared
    )
    result = await pairwise_workers.evaluate_pairwise(
        side_a,
        side_b,
        comparators=[part("Longer", delay=0.05, journal=tmp_path / "journal"), part("Witness")],
        store_dir=tmp_path / "ours",
        settings=fleet.settings,
        **shared,
    )

    assert_same_file(tmp_path / "ours" / "parity.json", tmp_path / "ag2" / "parity.json")
    assert_spread_and_built_by_a_callback(fleet, "parity", tmp_path / "journal")
    assert isinstance(result, ag2.eval.PairwiseRunResult)
    assert result.unmatched == {"a": ["only-a"], "b": ["only-b"]}
    assert result.repeated == {"a": ["t2"], "b": ["t3"]}
    assert result.variant_errors == {"a": ["t1"], "b": []}


async def test_run_pairwise_on_two_workers_writes_the_file_that_ag2_writes(fleet, tmp_path):
    suite = Suite.from_list([{"inputs": {"input": f"Weather {n}?"}} for n in range(40)])
    shared = {"variant_a_name": "terse", "variant_b_name": "thorough", "run_id": "agents"}

    await ag2.eval.run_pairwise(
        suite,
        variant_a=parts.terse,
        variant_b=parts.thorough,
        comparators=[Longer(), Witness()],
        store_dir=tmp_path / "ag2",
        **shared,
    )
    await pairwise_workers.run_pairwise(
        suite,
        variant_a=part("terse"),
        variant_b=part("thorough"),
        comparators=[part("Longer", delay=0.2, journal=tmp_path / "journal"), part("Witness")],
        store_dir=tmp_path / "ours",
        settings=fleet.settings,
        **shared,
    )

    assert_same_file(tmp_path / "ours" / "agents.json", tmp_path / "ag2" / "agents.json")
    assert_spread_and_built_by_a_callback(fleet, "agents", tmp_path / "journal")


async def test_a_crashed_variant_reaches_the_comparator_as_it_does_in_ag2(fleet):
    suite = Suite.from_list([{"inputs": {"input": "Weather?"}}])
    theirs = await ag2.eval.run_pairwise(
        suite, variant_a=parts.crashing, variant_b=parts.terse, comparators=[Witness()]
    )
    ours = await pairwise_workers.run_pairwise(
        suite,
        variant_a=part("crashing"),
        variant_b=part("terse"),
        comparators=[part("Witness")],
        settings=fleet.settings,
    )
    assert ours.cases == theirs.cases
    assert ours.variant_errors == {"a": ["task-0000"], "b": []}


async def test_our_judge_writes_the_file_that_ag2s_judge_writes(fleet, provider, tmp_path):
    def script(call):
        b_is_first = call.prompt.index("\nb") < call.prompt.index("\na")
        if "b0 " in call.prompt:
            return verdict("first", "Position bias.")
        return verdict("first" if b_is_first else "second", "B.")

    provider.script = script
    arguments = {"criterion": "Better?", "key": "quality"}
    await ag2.eval.evaluate_pairwise(
        *sources(4),
        comparators=[ag2_judge(provider.config(api_key="k"), **arguments)],
        store_dir=tmp_path / "ag2",
        run_id="j",
    )
    result = await pairwise_workers.evaluate_pairwise(
        *sources(4), comparators=[provider.judge(**arguments)], store_dir=tmp_path, run_id="j", settings=fleet.settings
    )
    assert_same_file(tmp_path / "j.json", tmp_path / "ag2" / "j.json")
    assert result.flips("quality") == 1


async def test_our_judge_also_works_under_ag2s_own_runner(provider):
    result = await ag2.eval.evaluate_pairwise(*sources(3), comparators=[provider.judge()], store_dir=None)
    assert [case.winner for case in result.cases] == ["a", "b", "b"]
