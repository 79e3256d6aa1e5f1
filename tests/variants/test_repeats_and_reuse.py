"""Several samples of a task, answers that are used again, and the estimate of a run that has either."""

import csv
import json
import shutil
from collections import Counter

import pytest

from pairwise_workers import (
    RunOptions,
    changes_between,
    evaluate_pairwise,
    export_answers,
    export_labels,
    load_result,
    rank,
    run_pairwise,
    write_report,
)
from pairwise_workers.results.wording import headline
from pairwise_workers.sources import ReadOptions
from tests.support.provider import Error
from tests.support.servers import ROOT
from tests.variants.test_forms import LONG, PROMPTS, SHORT, judged


def rows_of(path):
    return list(csv.DictReader(path.open(encoding="utf-8-sig")))


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


async def test_a_repeated_task_counts_once_and_an_unstable_one_is_shown(fleet, tmp_path):
    seen = Counter()

    async def moody(question):
        seen[question] += 1
        return "A long answer." if question == "q1" and seen[question] == 1 else "No"

    suite = [{"id": f"t{n}", "input": f"q{n}"} for n in range(4)]
    result = await run_pairwise(
        suite,
        variant_a=SHORT,
        variant_b=moody,
        comparators=["shorter"],
        repeats=3,
        store_dir=tmp_path,
        settings=fleet.settings,
    )
    verdict = load_result(tmp_path / f"{result.run_id}.json").verdicts["shorter"]
    assert set(seen.values()) == {3} and result.tally("shorter") == (1, 11, 0)
    assert (verdict.n, verdict.wins, verdict.decision) == (4, 4, "inconclusive")
    assert [(task.task_id, task.wins, task.losses) for task in verdict.stability.tasks] == [("t1", 2, 1)]
    for kind in ("html", "md"):
        assert "1 unstable task" in write_report(result, tmp_path / f"report.{kind}").read_text()
    for seed in range(4):
        labelled = [row["task_id"] for row in rows_of(export_labels(result, tmp_path / f"{seed}.csv", seed=seed).sheet)]
        assert len(labelled) == 5 and labelled[labelled.index("t1") + 1] == "t1"
    rows = rows_of(write_report(result, tmp_path / "report.csv"))
    assert [(row["task_id"], row["sample"]) for row in rows if row["unstable"] == "True"] == [("t1", n) for n in "123"]
    assert (rows[0]["question"], rows[0]["answer_a"], rows[0]["answer_b"]) == ("q0", "Yes.", "No")


async def test_two_comparators_agree_by_the_majority_of_a_tasks_samples(fleet, tmp_path):
    def rows(*outputs):
        return ({"id": "t", "input": "q", "output": text, "reference": "yes"} for text in outputs)

    a = write_rows(tmp_path / "a.jsonl", rows("never", "never", "no"))
    b = write_rows(tmp_path / "b.jsonl", rows("yes", "yes", "yes"))
    result = await evaluate_pairwise(
        a, b, comparators=["exact-match", "shorter"], store_dir=None, settings=fleet.settings
    )
    agreement = result.agreement("exact-match", "shorter")
    assert result.tally("shorter") == (1, 2, 0) and (agreement.rate, agreement.n) == (1, 1)


async def test_early_stopping_counts_tasks_and_not_samples(fleet):
    async def run(tasks, repeats):
        suite, options = [f"q{n}" for n in range(tasks)], RunOptions(stop_early=True)
        return await run_pairwise(
            suite,
            variant_a=LONG,
            variant_b=SHORT,
            comparators=["shorter"],
            repeats=repeats,
            concurrency=4,
            options=options,
            settings=fleet.settings,
        )

    once, thrice, few = await run(100, 1), await run(100, 3), await run(3, 10)
    assert thrice.status == "stopped_early" and thrice.facts.stopped_at == 3 * once.facts.stopped_at
    assert thrice.verdicts["shorter"].n == once.verdicts["shorter"].n and thrice.verdicts["shorter"].unfinished == 0
    assert f"{thrice.verdicts['shorter'].n} of 100 tasks" in headline(thrice)
    assert few.status == "complete" and few.verdicts["shorter"].decision == "inconclusive"


async def test_the_rows_of_a_task_meet_in_order(fleet, tmp_path):
    def rows(*outputs):
        return [
            {"id": f"t{n}", "input": f"q{n}", "output": text, "reference": "right"}
            for text in outputs
            for n in range(8)
        ]

    a = write_rows(tmp_path / "a.jsonl", rows("right", "right", "wrong"))
    b = write_rows(tmp_path / "b.jsonl", [*rows("wrong", "wrong", "right"), rows("spare")[0]])
    result = await evaluate_pairwise(a, b, comparators=["exact-match"], store_dir=None, settings=fleet.settings)
    assert result.tally("exact-match") == (16, 8, 0) and result.verdicts["exact-match"].decision == "a"
    assert any("1 sample(s) of B have no counterpart" in note for note in result.facts.inputs.notes)


def test_last_weeks_answers_are_this_weeks_baseline(cli, models, folder):
    model = "--model", "openai/m", "--model-url", models.url
    (folder / "questions.csv").write_text("question,context\n" + "".join(f"Question {n}?,Fact {n}\n" for n in range(8)))
    assert cli(*PROMPTS, *model, *judged(models), "--run-id", "week1").returncode == 0
    paid = len(models.calls)
    same = cli(
        "compare", "runs/week1.json#a", "runs/week1.json#b", *judged(models), "--comparator", "shorter", "--json"
    )
    assert json.loads(same.stdout)["win_rates"]["judge"]["wins"] == 8 and len(models.calls) == paid
    assert "new (B) is better than old (A)" in cli("compare", "runs/week1.json", *judged(models)).stdout

    # The suite has no ids, and its rows have moved since.
    (folder / "questions.csv").write_text(
        "question,context\n" + "".join(f"Question {n}?,Fact {n}\n" for n in range(8, -1, -1))
    )
    (folder / "next.txt").write_text("Next.")
    models.calls.clear()
    done = cli(
        "run",
        "questions.csv",
        "--variant-a",
        "runs/week1.json#b",
        "--variant-b",
        "next.txt",
        *model,
        *judged(models),
        "--run-id",
        "week2",
    )
    assert "new (A) is better than next (B)" in done.stdout and len(models.asked()) == 8, done.stderr
    assert all(first.split()[-1] == second.split()[-1] for first, second in (call.answers for call in models.judged()))
    result = load_result(folder / "runs/week2.json")
    assert list(result.usage.by_variant) == ["b"] and result.unmatched == {"a": [], "b": ["task-0000"]}
    assert result.facts.inputs.provenance.variants["a"].prompt == "Be thorough, and kind."

    for side, complaint in (("", "holds two variants"), ("#c", "has no side 'c'")):
        assert (
            complaint in cli("compare", f"runs/week1.json{side}", "runs/week2.json#b", "--comparator", "shorter").stderr
        )
    (folder / "runs/week1.pairs").unlink()
    assert "week1.pairs, which is not beside" in cli("compare", "runs/week1.json", "--comparator", "shorter").stderr


async def test_a_stored_answer_meets_only_the_task_that_it_answered(fleet, tmp_path):
    def summary(question, context):
        return f"{question} {context}"

    def tasks(passages, ids=False):
        return [
            {"input": "Sum up.", "context": text} | ({"id": f"t{n}"} if ids else {}) for n, text in enumerate(passages)
        ]

    shared = {"comparators": ["shorter"], "store_dir": tmp_path, "settings": fleet.settings}

    async def run(suite, a, run_id=None):
        return await run_pairwise(suite, variant_a=a, variant_b=summary, run_id=run_id, **shared)

    passages = ["A", "Bb", "Ccc"]
    await run(tasks(passages), SHORT, "passages")
    for kind in ("json", "pairs"):
        (tmp_path / f"passages.{kind}").rename(tmp_path / f"kept.{kind}")
    kept = f"{tmp_path}/kept.json#b"
    for source in (kept, export_answers(kept, tmp_path / "kept.jsonl")):
        moved = await run(tasks(passages[::-1]), source)
        assert moved.tally("shorter") == (0, 0, 3)
    again = await evaluate_pairwise(kept, f"{tmp_path}/{moved.run_id}.json#b", **shared)
    assert again.tally("shorter") == (0, 0, 3)
    named = await run(tasks(passages, ids=True), kept)
    assert named.tally("shorter") == (0, 0, 3)

    edited = tasks(["A", "Another", "Ccc"], ids=True)
    edited[2]["input"] = "Translate."
    result = await run(edited, f"{tmp_path}/{named.run_id}.json#b")
    assert result.tally("shorter") == (0, 0, 1) and result.unmatched == {"a": [], "b": ["t1", "t2"]}


async def test_a_system_message_tells_stored_answers_apart(fleet, tmp_path):
    def run(systems, a, **arguments):
        suite = [
            {"messages": [{"role": "system", "content": text}, {"role": "user", "content": "Hi"}]} for text in systems
        ]
        b = {"variant_b": lambda messages: messages[0]["content"], "settings": fleet.settings}
        return run_pairwise(suite, variant_a=a, comparators=["shorter"], store_dir=tmp_path, **b, **arguments)

    await run(["A", "Bb", "Ccc"], SHORT, run_id="systems")
    assert (await run(["Ccc", "A", "Bb"], f"{tmp_path}/systems.json#b")).tally("shorter") == (0, 0, 3)


async def test_a_ranking_judges_what_a_run_would(fleet, models, tmp_path):
    suite = write_rows(tmp_path / "suite.jsonl", ({"question": f"q{n}", "tone": "dry"} for n in range(2)))
    given = write_rows(tmp_path / "given.jsonl", ({"id": f"id{n}", "input": f"q{n}", "output": "-"} for n in range(2)))

    def toned(question, tone):
        return tone

    def ranked(sources, **arguments):
        return rank(sources, suite=suite, comparators=[models.judge()], settings=fleet.settings, **arguments)

    by_place = {"read_options": ReadOptions(pair_by="position"), "options": RunOptions(cache=False)}
    await ranked([given, toned], store_dir=tmp_path)
    models.calls.clear()
    ranking = await ranked([given, toned], repeats=2, store_dir=tmp_path, **by_place)
    assert [standing.variant for standing in ranking.leaderboards["judge"].standings] == ["toned", "given"]
    assert len(models.judged()) == 8 and all("tone:\ndry" in call.prompt for call in models.judged())

    warm_and_cold = [models.config("m", temperature=warmth) for warmth in (0, 1)]
    assert (await ranked(warm_and_cold, store_dir=None, run_id="unkept")).variants == ("openai/m (1)", "openai/m (2)")
    models.calls.clear()
    assert (await ranked(warm_and_cold, store_dir=None, run_id="unkept")).status == "complete" and not models.calls


async def test_tasks_that_reused_answers_of_b_lack_count_against_it(fleet, tmp_path):
    given = write_rows(tmp_path / "b.jsonl", ({"id": f"t{n}", "output": "No"} for n in range(10)))
    suite = [{"id": f"t{n}", "input": f"Why {n}?"} for n in range(30)]
    result = await run_pairwise(
        suite, variant_a=LONG, variant_b=given, comparators=["shorter"], repeats=2, settings=fleet.settings
    )
    assert (
        result.tally("shorter") == (0, 20, 0)
        and not result.gate("better")
        and result.gate("better", allow_missing=True)
    )


async def test_a_run_with_one_given_side_goes_on_from_its_file(provider, tmp_path):
    given = write_rows(tmp_path / "a.jsonl", ({"input": f"q{n}", "output": "A long answer."} for n in range(6)))
    provider.script = lambda call: Error(400) if call.prompt == "q2" else "Brief."

    def run(**options):
        return run_pairwise(
            [f"q{n}" for n in range(6)],
            variant_a=given,
            variant_b=provider.config(),
            comparators=["shorter"],
            store_dir=tmp_path / "runs",
            run_id="half",
            options=RunOptions(**options),
        )

    assert len((await run()).failures) == 1
    for kept in (path for path in (tmp_path / "runs").iterdir() if path.is_dir()):
        shutil.rmtree(kept)
    provider.script = lambda call: "Brief."
    result = await run(retry_failed=True)
    assert result.tally("shorter") == (0, 6, 0) and len(provider.calls) == 7
    assert {(row["answer_a"], row["answer_b"]) for row in rows_of(write_report(result, tmp_path / "r.csv"))} == {
        ("A long answer.", "Brief.")
    }


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
async def test_exported_answers_read_back_to_the_same_outcomes(fleet, provider, tmp_path, kind):
    def fragile(question):
        return {"Plain?": "- a list", "One?": "1", "Two?": "2", "Refused?": "x"}[question]

    provider.script = lambda call: Error(400) if call.prompt == "Refused?" else "An answer."
    suite = [
        {"id": "plain", "input": "Plain?", "context": "A passage.", "reference": "- a list", "tags": ["x", "y"]},
        {"id": "turns", "turns": ["One?", "Two?"], "reference": "2"},
        {"id": "crash", "input": "Crash?", "reference": "An answer."},
        {"id": "refused", "input": "Refused?", "reference": "x"},
    ]
    shared = {"comparators": ["exact-match", "shorter"], "store_dir": tmp_path, "settings": fleet.settings}
    made = await run_pairwise(suite, variant_a=provider.config(), variant_b=fragile, **shared)
    stored = [f"{tmp_path}/{made.run_id}.json#{side}" for side in "ab"]
    exported = [export_answers(side, tmp_path / f"{side[-1]}.{kind}") for side in stored]
    for sides in (stored, exported):
        again = await evaluate_pairwise(*sides, **shared)
        assert [(pair.task_id, pair.marks, pair.tags) for pair in again.pairs] == [
            (pair.task_id, pair.marks, pair.tags) for pair in made.pairs
        ]
    assert [pair.marks for pair in made.pairs] == ["bb", "bb", "aa", "ff"]


def test_the_first_releases_answers_can_be_reused(cli, tmp_path):
    for name in ("sample.json", "sample.pairs"):
        shutil.copy(ROOT / "tests/runs/samples" / name, tmp_path)
    assert cli("export", "sample.json", "-o", "both.jsonl").returncode == 0
    n_pairs = len(load_result(tmp_path / "sample.json").pairs)
    for files in (["both.jsonl"], ["sample.json#a", "sample.json#b"]):
        assert json.loads(cli("compare", *files, "--comparator", "shorter", "--json").stdout)["n_pairs"] == n_pairs


async def test_the_first_releases_answer_to_a_first_turn_is_no_answer_to_the_conversation(fleet):
    """Release 0.1 made the sample, from this suite."""
    suite = [{"id": "two", "turns": ["One?", "Two?"]}, {"id": "one", "input": "Only?"}]
    stored = f"{ROOT}/tests/variants/samples/turns.json#b"
    result = await run_pairwise(
        suite, variant_a=stored, variant_b=SHORT, comparators=["shorter"], settings=fleet.settings
    )
    assert [case.task_id for case in result.cases] == ["one"] and result.unmatched["b"] == ["two"]


def test_diff_shows_what_was_newly_lost_and_won(cli, tmp_path):
    def week(run_id, outputs, last="q4"):
        questions = ["q0", "q1", "q2", "q3", last]
        write_rows(
            tmp_path / "w.jsonl",
            (
                {"id": n, "input": q, "a": "mid", "b": b}
                for n, (q, b) in enumerate(zip(questions, outputs, strict=True))
            ),
        )
        assert cli("compare", "w.jsonl", "--comparator", "shorter", "--run-id", run_id).returncode == 0

    week("diff1", ["s", "longer", "s", "s", "s"])
    week("diff2", ["longer", "s", "tie", "s", "longer"], last="another")
    changes = changes_between(tmp_path / "runs/diff1.json", tmp_path / "runs/diff2.json")
    found = changes.by_key["shorter"]
    assert [[task.question for task in group] for group in (found.newly_lost, found.newly_won, found.newly_tied)] == [
        ["q0"],
        ["q1"],
        ["q2"],
    ]
    assert "another question under the same id" in changes.cautions[0]
    assert (
        "1 newly lost, 1 newly won, 1 newly tied, 1 unchanged"
        in cli("diff", "runs/diff1.json", "runs/diff2.json").stdout
    )


def test_the_estimate_allows_for_the_cache_for_reuse_and_for_a_sample(cli, models, folder):
    def usage(*arguments):
        done = cli(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["usage"]

    def tokens(used):
        return used["input_tokens"] + used["output_tokens"]

    command = (
        *PROMPTS,
        "--model",
        "openai/m",
        "--model-url",
        models.url,
        *judged(models),
        "--repeat",
        "2",
        "--no-cache",
    )
    guessed = usage(*command, "--dry-run")
    (folder / "brief.toml").write_text("[variants.brief]\nmax_tokens = 20")
    brief = usage(*command, "--config", "brief.toml", "--variant-b", "brief", "--dry-run")
    assert [side["output_tokens"] for side in brief["by_variant"].values()] == [16 * 400, 16 * 20] and not models.calls
    sampled = usage(*command, "--dry-run", "--sample", "2")
    assert len(models.asked()) == 4 and not (folder / "runs").exists()
    real = usage(*command, "--run-id", "estimated")
    assert guessed["calls"] == sampled["calls"] == real["calls"] == 64
    assert tokens(guessed) > 4 * tokens(real) and 0.9 < tokens(sampled) / tokens(real) < 1.1

    reusing = usage(*PROMPTS[:3], "runs/estimated.json#a", *command[4:], "--dry-run")
    assert list(reusing["by_variant"]) == ["b"] and reusing["calls"] == 48 and tokens(reusing) < 1.3 * tokens(real)

    files = ("compare", "a.jsonl", "b.jsonl", *judged(models))
    before = usage(*files, "--dry-run")
    usage(*files)
    after = usage(*files, "--dry-run")
    assert (before["calls"], after["calls"], after["cached_calls"]) == (60, 0, 60)
