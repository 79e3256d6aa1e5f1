"""Mishaps that must not pass a gate, on real workers."""

import json

import pytest
from ag2.events import ToolCallEvent

from pairwise_workers import RunOptions, evaluate_pairwise, load_result
from pairwise_workers.model.outcome import Outcome, PairFacts
from pairwise_workers.results.assemble import decided_outcomes
from pairwise_workers.stats.missing import missing_among
from pairwise_workers.stats.sequential import is_certain
from tests.results.building import assembled
from tests.support.samples import source, trace


def write(path, answers):
    rows = ({"id": n, "question": f"q{n}", "reference": "yes", "output": text} for n, text in enumerate(answers))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize(("winner", "allow_missing"), [("b", False), ("b", True), ("a", False)])
async def test_a_run_stops_where_the_gate_agrees(fleet, winner, allow_missing):
    a = source(dict.fromkeys(range(400), "medium"))
    b = source(dict.fromkeys(range(300), "tiny" if winner == "b" else "rather long"))
    options = RunOptions(stop_early=True, allow_missing=allow_missing)
    result = await evaluate_pairwise(
        a, b, comparators=["shorter"], options=options, store_dir=None, settings=fleet.settings
    )
    soonest = next(pairs for pairs in range(99) if is_certain(pairs, 0, 0, 1))
    assert (result.status, result.verdicts["shorter"].decision) == ("stopped_early", winner)
    assert (result.facts.stopped_at > soonest) == (winner == "b" and not allow_missing)
    assert bool(result.gate("better", allow_missing=allow_missing)) == (winner == "b")


def test_missing_tasks_are_spread_evenly_and_their_places_never_change():
    assert [missing_among(read, 4000, 1000) for read in (0, 400, 2000, 4000)] == [0, 98, 471, 1000]
    assert missing_among(10, 10, 0) == 0


def test_the_command_gates_on_skipped_records_and_saves_the_outcome(cli, tmp_path):
    write(tmp_path / "a.jsonl", ["no"] * 20)
    write(tmp_path / "b.jsonl", ["yes"] * 8)
    with (tmp_path / "b.jsonl").open("a") as file:
        file.writelines(f'{{"id": {n}, "outp\n' for n in range(8, 20))
    flags = "--comparator", "exact-match", "--skip-bad-records", "--run-id", "subset", "--gate", "better"
    strict = cli("compare", "a.jsonl", "b.jsonl", *flags)
    assert strict.returncode == 1 and "on 8 of 20 tasks" in strict.stdout and "B lacks 12 tasks" in strict.stdout
    assert not load_result(tmp_path / "runs" / "subset.json").last_gate.passed

    allowed = cli("result", "subset", "--gate", "better", "--allow-missing", "--json")
    gate = json.loads(allowed.stdout)["gate"]
    assert (allowed.returncode, gate["passed"], gate["allow_missing"]) == (0, True, True)
    assert json.loads((tmp_path / "runs" / "subset.json").read_text())["gate"] == gate
    assert "No gate was applied" in cli("result", "subset", "--gate-key", "exact-match").stdout


def test_a_side_of_empty_answers_is_a_failed_run(cli, tmp_path):
    write(tmp_path / "a.jsonl", [""] * 8)
    write(tmp_path / "b.jsonl", ["yes"] * 8)
    done = cli("compare", "a.jsonl", "b.jsonl", "--comparator", "exact-match", "--gate", "better")
    assert done.returncode == 3 and "a (A) answered nothing" in done.stdout and "not passed" in done.stdout


async def test_traces_of_tool_calls_alone_get_a_decision(fleet):
    a, b = (source({n: trace(None, duration_ms=ms, events=[ToolCallEvent("f")]) for n in range(8)}) for ms in (9, 1))
    result = await evaluate_pairwise(a, b, comparators=["faster"], store_dir=None, settings=fleet.settings)
    assert result.gate("better")


def test_thinking_that_was_left_out_is_noted_and_survives_the_file(tmp_path):
    facts = [PairFacts(n, f"t{n}", thinking_a=n == 1, thinking_b=n != 1) for n in range(3)]
    result, spec = assembled([Outcome((n, 0), "b", facts[n]) for n in range(3)], 3, store_dir=tmp_path)
    loaded = load_result(result.save())
    assert "in 1 of A's answers and 2 of B's answers. To compare it too, use --keep-thinking" in loaded.summary()
    assert [outcome.pair for outcome in decided_outcomes(loaded, spec, [0, 1, 2])] == facts
