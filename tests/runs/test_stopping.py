"""Stopping on the gate, on real workers. Under `shorter`, B's answer to each task makes it win, lose or tie."""

import json
import re

import pytest

from pairwise_workers import InputError, RunOptions, attach, evaluate_pairwise, load_result, run_pairwise, submit
from pairwise_workers.runs.order import shuffled
from tests.support.provider import Error, verdict
from tests.support.samples import source, trace, write_answers

ANSWERS = {"b": "x", "t": "xx", "a": "xxx"}
WIDE = {"stop_early": True, "margin": 0.2}


def sides(marks):
    return source(dict.fromkeys(range(len(marks)), "xx")), source(dict(enumerate(map(ANSWERS.get, marks))))


@pytest.fixture
def compare(fleet, tmp_path):
    async def run(pair, run_id=None, comparators=("shorter",), **options):
        where = {"store_dir": tmp_path, "run_id": run_id and f"{tmp_path.name[-24:]}-{run_id}", "concurrency": 8}
        return await evaluate_pairwise(
            *pair, comparators=comparators, options=RunOptions(**options), settings=fleet.settings, **where
        )

    return run


@pytest.mark.parametrize(
    ("marks", "gate", "finding", "words"),
    [
        ("abtt", "not-worse", "passed", "20 points"),
        ("abtt", "better", "equivalent", "equivalent within 20 points"),
        ("abtt", None, None, "equivalent within 20 points"),
        ("aaat", "not-worse", "worse", "A is better"),
    ],
)
async def test_a_run_stops_once_its_question_is_settled(compare, tmp_path, marks, gate, finding, words):
    result = await compare(sides(marks * 100), gate=gate, **WIDE)
    saved = load_result(tmp_path / f"{result.run_id}.json")
    assert saved.status == "stopped_early" and saved.n_cases < 200 and words in saved.summary()
    assert gate is None or (saved.last_gate == saved.gate(gate) and saved.last_gate.checks[0].finding == finding)


async def test_repeats_failures_and_missing_tasks_stop_where_the_saved_gate_passes(fleet, compare):
    def unsure(question):
        if question.endswith("7"):
            raise TimeoutError
        return "x"

    options = RunOptions(gate="not-worse", stop_early=True, margin=0.3, max_attempts=1)
    repeated = await run_pairwise(
        [f"q{n}" for n in range(100)],
        variant_a=lambda question: "x",
        variant_b=unsure,
        comparators=["shorter"],
        repeats=2,
        options=options,
        settings=fleet.settings,
    )
    assert repeated.status == "stopped_early" and repeated.last_gate.passed
    assert repeated.facts.stopped_at == 2 * (repeated.verdicts["shorter"].n + repeated.verdicts["shorter"].failed)

    a, b = sides("t" * 150)[0], source({n: "xx" if n % 10 else trace(None) for n in range(135)})
    lacking = await compare((a, b), gate="not-worse", stop_early=True, margin=0.3)
    verdict = lacking.verdicts["shorter"]
    assert lacking.status == "stopped_early" and lacking.last_gate.passed and verdict.missing + verdict.failed > 0


async def test_a_detached_run_stops_on_a_rule_for_each_comparator(fleet, tmp_path):
    options = RunOptions(gate={"shorter": "better", "faster": "not-worse"}, **WIDE)
    where = {"store_dir": tmp_path, "settings": fleet.settings}
    run = await submit(*sides("b" * 300), comparators=["shorter", "faster"], options=options, concurrency=8, **where)
    await run.close()
    async with await attach(run.id, **where) as again:
        result = await again.result()
    assert result.status == "stopped_early" and result.last_gate.passed and result.last_gate == result.gate()


async def test_a_run_does_not_stop_on_counts_that_the_gate_would_refuse(compare):
    a = source({n: "" if n % 4 else "x" for n in range(64)})
    b = source(dict.fromkeys(range(64), "xx"))
    result = await compare((a, b), gate="better", stop_early=True)
    assert (result.facts.stopped_at, result.verdicts["shorter"].decision) == (None, "b")
    assert "Mend A" in repr(result.last_gate)


@pytest.mark.parametrize("regresses", [True, False])
async def test_a_gate_on_slices_stops_only_to_fail(fleet, regresses):
    count = 400 if regresses else 48
    tasks = [{"task_id": str(n), "inputs": {"input": "q"}, "tags": [f"s{n % 4}"]} for n in range(count)]
    result = await evaluate_pairwise(
        *sides(("bbba" if regresses else "bbbb") * (count // 4)),
        suite=tasks,
        comparators=["shorter"],
        options=RunOptions(gate="better", gate_slices=True, stop_early=True),
        concurrency=8,
        store_dir=None,
        settings=fleet.settings,
    )
    assert (result.facts.stopped_at is not None, result.last_gate.passed) == (regresses, not regresses)
    assert not regresses or "B is worse on 's3'" in repr(result.last_gate)


@pytest.mark.parametrize(("empty", "stops"), [(range(1, 20), False), (range(99), True)])
async def test_a_few_empty_answers_at_the_start_do_not_end_a_run(compare, empty, stops):
    count = 99 if stops else 20
    a, b = source(dict.fromkeys(range(count), "xx")), source({n: "" if n in empty else "x" for n in range(count)})
    result = await compare((a, b), gate="not-worse", gate_slices=True, stop_early=True)
    assert (result.verdicts["shorter"].reason == "no_answers") == stops
    assert not stops or 16 <= result.facts.stopped_at < count


@pytest.mark.parametrize("forgotten", [False, True])
async def test_a_stop_is_replayed_only_while_it_settles_the_question(compare, fleet, forgotten):
    async def again(**options):
        if forgotten:
            async with await attach(first.run_id, settings=fleet.settings) as run:
                await run.delete()
        return await compare(pair, "r", **options)

    pair = sides("t" * 160)
    first = await compare(pair, "r", gate="not-worse", **WIDE)
    narrower = await again(gate="not-worse", stop_early=True, margin=0.08)
    assert not narrower.replayed and narrower.last_gate.passed
    assert narrower.facts.stopped_at > first.facts.stopped_at

    whole = await again(gate="better", margin=0.0)
    assert (whole.verdicts["shorter"].n, whole.verdicts["shorter"].method) == (160, "sequential")
    wider = await again(gate="not-worse", stop_early=True, margin=0.3)
    assert wider.replayed and (wider.last_gate.passed, wider.last_gate.margin) == (True, 0.3)
    assert (await compare(pair, "r")).gate("not-worse").margin == 0.05


async def test_a_stop_that_came_with_the_last_cases_gives_way_to_another_question(compare):
    first = await compare(sides("b" * 16), "late", gate="not-worse", stop_early=True, margin=0.3)
    assert first.status == "complete" and first.facts.stopped_at < 16 and "stopped early" in first.summary()
    assert (await compare(sides("b" * 16), "late", gate="not-worse", stop_early=True, margin=0.4)).replayed
    second = await compare(sides("b" * 16), "late", gate="better", stop_early=True)
    assert second.last_gate.passed and second.verdicts["shorter"].n == 16


async def test_a_gate_that_names_no_comparator_costs_nothing(compare):
    with pytest.raises(InputError, match="no key 'judge'"):
        await compare(sides("b"), gate={"judge": "better"})


async def test_the_order_follows_the_text_and_nothing_else(compare):
    def order(result):
        assert [pair.position for pair in result.pairs] == list(shuffled(8, 1, result.to_dict()["seed"]))
        return result.facts.inputs.seed

    a, _ = sides("abttabtt")
    slower = source({n: trace(ANSWERS[mark], duration_ms=99) for n, mark in enumerate("abttabtt")})
    first = order(await compare(sides("abttabtt")))
    assert order(await compare((a, slower), comparators=["faster"])) == first
    assert order(await compare(sides("abttabta"))) != first


def test_the_order_of_stored_runs_never_changes():
    assert list(shuffled(6, 1, 0)) == [2, 4, 0, 1, 3, 5]
    assert list(shuffled(6, 2, 7)) == [2, 3, 4, 5, 0, 1]


def test_the_command_takes_rules_from_flags_and_run_files(cli, tmp_path):
    (tmp_path / "p.toml").write_text('margin = 0.45\n[gate]\nshorter = "not-worse"\nfaster = "better"\n')
    both = "compare", "a.jsonl", "b.jsonl", "--comparator", "shorter", "--comparator", "no-errors"
    done = cli(*both, "--gate", "shorter=not-worse", "--gate", "no-errors=better", "--margin", "0.45", "--json")
    assert done.returncode == 1
    assert [check["finding"] for check in json.loads(done.stdout)["gate"]["checks"]] == ["passed", "equivalent"]
    wrong = cli(*both, "--config", "p.toml")
    assert wrong.returncode == 2 and "no key 'faster'" in wrong.stderr

    run_id = cli(*both, "--gate", "better", "--detach").stdout.strip()
    assert cli("watch", run_id).returncode == 1
    assert cli("result", run_id, "--gate", "not-worse", "--gate-margin", "0.45").returncode == 0


@pytest.mark.slow
def test_the_commands_that_are_suggested_keep_the_gate(cli, provider):
    def follow(done, lead):
        return re.search(f"{lead}: pairwise (.*?)( with a larger.*)?$", done.stdout, re.M)[1].split()

    provider.script = lambda call: verdict("tie") if len(provider.calls) > 4 else Error(400)
    judge = "--judge-url", provider.url, "--judge-model", "m", "--criterion", "k=Better?", "--no-cache"
    gate = "--gate", "k=better", "--margin", "0.01", "--gate-slices"
    done = cli("compare", "a.jsonl", "b.jsonl", *judge, *gate, "--max-tokens", "2000", "--concurrency", "2")
    assert done.returncode == 3 and "had no slice to check" in done.stdout
    done = cli(*follow(done, "To go on"), "--max-tokens", "999999")
    assert done.returncode == 1
    done = cli(*follow(done, "To redo the failures"), "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["failures"], found["gate"]["margin"], found["gate"]["slices"]) == (1, [], 0.01, True)


def test_a_dry_run_counts_a_task_once_and_plans_for_all_its_comparators(cli, tmp_path):
    def outlook(tasks, traces, *more):
        rows = [{"task_id": n, "input": f"q{n}", "output": f"x{k}"} for n in range(tasks) for k in range(traces)]
        (tmp_path / "both.jsonl").write_text("\n".join(map(json.dumps, rows)))
        command = "compare", "both.jsonl", "both.jsonl", "--comparator", "shorter", "--gate", "not-worse"
        return json.loads(cli(*command, "--margin", "0.2", *more, "--dry-run", "--json").stdout)["gate"][0]

    assert outlook(20, 3) == outlook(20, 1)
    two = "--comparator", "no-errors"
    advised = int(re.search(r"them all four times in five it needs about (\d+)", outlook(20, 1, *two)["text"])[1])
    assert 0.75 < outlook(advised, 1, *two)["passes"]["0.5"] ** 2 < 0.87


def test_a_dry_run_says_how_often_an_unchanged_agent_passes_and_what_would_save(cli, provider, tmp_path):
    judge = "--judge-url", provider.url, "--judge-model", "m", "--criterion", "Better?", "--price", "m=1,1"
    command = "compare", "a.jsonl", "b.jsonl", *judge, "--gate", "not-worse"
    write_answers(tmp_path, 200)
    estimate = json.loads(cli(*command, "--dry-run", "--json").stdout)
    (outlook,) = estimate["gate"]
    assert 0.45 < outlook["passes"]["0.5"] < 0.58 and "needs about 400 tasks, or a margin of 0.08" in outlook["text"]
    assert all(any(flag in line for line in estimate["savings"]) for flag in ("--stop-early", "--no-swap", "--batch"))
    assert not provider.calls

    write_answers(tmp_path, 60)
    done = cli(*command, "--margin", "0.3")
    assert (
        "--stop-early could have ended this run after" in done.stdout and "--no-swap would save about 60" in done.stdout
    )
    stopped = json.loads(cli(*command, "--margin", "0.3", "--stop-early", "--json").stdout)
    assert f"after about {stopped['stopped_at']} of 60 tasks" in done.stdout and stopped["usage"]["calls"] == 0


@pytest.mark.slow
def test_a_dry_run_knows_that_a_gate_on_slices_reads_every_task(cli, provider, tmp_path):
    judge = "--judge-url", provider.url, "--judge-model", "m", "--criterion", "Better?"
    command = "compare", "a.jsonl", "b.jsonl", *judge, "--gate", "not-worse", "--dry-run", "--json"
    write_answers(tmp_path, 400)
    watched, whole = (json.loads(cli(*command, "--stop-early", *more).stdout) for more in ((), ("--gate-slices",)))
    # A run that may stop passes if it clears the bar at any point, and this one only if it does at the end.
    assert whole["gate"][0]["passes"]["0.5"] < watched["gate"][0]["passes"]["0.5"] - 0.02
    assert "--stop-early" in str(watched["savings"]) and "--stop-early" not in str(whole["savings"])


@pytest.mark.slow
def test_stopping_early_is_not_advised_where_the_counts_cannot_be_trusted(cli, provider, tmp_path):
    """B wins the tasks that A left empty, and loses the others."""
    for name, answer in (("a", lambda n: "A long answer." * (n % 5 < 2)), ("b", lambda n: "Short.")):
        rows = ({"task_id": n, "input": f"q{n}", "output": answer(n)} for n in range(400))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    judge = "--judge-url", provider.url, "--judge-model", "m", "--criterion", "Better?"
    done = cli("compare", "a.jsonl", "b.jsonl", *judge, "--gate", "not-worse")
    assert done.returncode == 1 and "Mend A and run again" in " ".join(done.stdout.split())
    assert "--no-swap would save" in done.stdout and "--stop-early" not in done.stdout
