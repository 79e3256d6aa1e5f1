"""The labels here are synthetic, except LLMBar's gold labels, which are its authors'."""

import csv
import json
import shutil
from pathlib import Path

import openpyxl
import pytest
from ag2.eval import Task, evaluate_pairwise as ag2_evaluate
from ag2.eval.scorers import export_pairwise_cases, human_labels as ag2_labels
from typer.testing import CliRunner

from pairwise_workers import add_labels, evaluate_pairwise, export_labels, human_labels, load_result
from pairwise_workers.cli import app
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.status import Status
from tests.results.building import Made, llmbar, needs_data, result_of
from tests.support.samples import source, trace

SAMPLES = Path(__file__).parent / "samples"


def made(size, mark="b"):
    return [Made(mark, a=f"dull {n}", b=f"good {n}") for n in range(size)]


def read(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if sheet.suffix == ".csv" else map(json.loads, file))


def write(sheet, rows):
    with sheet.open("w", encoding="utf-8", newline="") as file:
        if sheet.suffix == ".csv":
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def prefers_good(row):
    return "1" if row["response_1"].startswith("good") else "2"


def filled(result, sheet, label=prefers_good, **options):
    export_labels(result, sheet, **{"seed": 0} | options)
    write(sheet, [row | {"preferred": label(row)} for row in read(sheet)])
    return sheet


def sources(items):
    return [source({f"t{n}": getattr(item, side) for n, item in enumerate(items)}) for side in "ab"]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.jsonl"])
def test_a_sheet_is_a_blinded_random_sample_that_comes_back_unblinded(tmp_path, name):
    result = result_of(made(200), store_dir=tmp_path, shuffle=True, names=("old-model", "new-model"))
    rows = read(sheet := filled(result, tmp_path / name, size=60))
    assert " ".join(rows[0]) == "item task_id criterion context question reference response_1 response_2 preferred"
    assert "-model" not in sheet.read_text()
    assert 18 < sum(row["preferred"] == "1" for row in rows) < 42
    numbers = [int(row["task_id"][1:]) for row in rows]
    assert len(set(numbers)) == 60 and max(numbers) > 150 and numbers != sorted(numbers)

    labelled = load_result(add_labels(result, sheet).save())
    people = labelled.verdicts["human"]
    assert (people.wins, people.n, people.failed, people.unlabelled) == (60, 60, 0, 140)
    assert labelled.verdicts["judge"].calibration["human"].agreement == 1


@pytest.mark.parametrize(
    ("written", "meant"),
    [(1, "1"), (1.0, "1"), ("1.0", "1"), (" 2 ", "2"), ("2,00", "2"), ("Tie", "tie"), ("Response 2", "2"), ("２", "2")],
)
def test_labels_are_understood_as_people_and_spreadsheets_write_them(tmp_path, written, meant):
    result = result_of(made(1), store_dir=tmp_path)
    labelled = add_labels(result, filled(result, tmp_path / "s.jsonl", lambda row: written))
    assert labelled.cases[-1].detail["preferred"] == meant


@pytest.mark.parametrize("written", ["3", "B", "1.5", "12", "1?", True, 0, "n/a"])
def test_an_unknown_label_is_an_error_with_its_row(tmp_path, written):
    result = result_of(made(3), store_dir=tmp_path)
    labels = iter(["1", written, "2"])
    with pytest.raises(InputError, match=r"s\.jsonl, line 2: .* is not a label"):
        add_labels(result, filled(result, tmp_path / "s.jsonl", lambda row: next(labels)))


def test_a_blank_is_no_label_and_never_a_tie(tmp_path):
    result = result_of(made(5), store_dir=tmp_path)
    labels = iter(["tie", "", None, " ", float("nan")])
    labelled = add_labels(result, filled(result, tmp_path / "s.jsonl", lambda row: next(labels)))
    assert (labelled.tally("human"), labelled.failures) == ((0, 0, 1), ())
    assert "4 of 5 tasks left blank" in labelled.summary()


def test_a_sheet_saved_as_a_workbook_finds_its_key(tmp_path):
    result = result_of(made(8), store_dir=tmp_path)
    rows, book = read(filled(result, tmp_path / "s.csv")), openpyxl.Workbook()
    for line in [["Item", "Preferred"], *([row["item"], int(row["preferred"])] for row in reversed(rows))]:
        book.active.append(line)
    book.save(tmp_path / "s.xlsx")
    assert add_labels(result, tmp_path / "s.xlsx").tally("human") == (0, 8, 0)


@pytest.mark.parametrize(
    ("other", "words"),
    [(Made("b", a="dull 0", b="new"), "other answers"), (Made("b", a="good 0", b="dull 0"), "other way")],
)
def test_labels_made_for_other_answers_are_refused(tmp_path, other, words):
    sheet = filled(result_of(made(1), store_dir=tmp_path), tmp_path / "s.csv")
    with pytest.raises(InputError, match=rf"s\.csv, line 2: .*'t0'.*{words}"):
        add_labels(result_of([other], store_dir=tmp_path / "later"), sheet)


def test_the_key_of_another_export_is_refused(tmp_path):
    result = result_of(made(20), store_dir=tmp_path)
    sheet, other = filled(result, tmp_path / "s.csv"), export_labels(result, tmp_path / "other.csv", seed=1)
    with pytest.raises(InputError, match="Use the key written with this sheet"):
        add_labels(result, sheet, key_file=other.key_file)


def test_mistakes_with_files_are_named(tmp_path):
    result = result_of(made(3), store_dir=tmp_path)
    sheet, key_file, _ = export_labels(result, tmp_path / "s.csv")
    with pytest.raises(InputError, match="labels may depend on it"):
        export_labels(result, sheet)
    with pytest.raises(InputError, match="has no labels"):
        add_labels(result, sheet)
    rows = [row | {"preferred": "1"} for row in read(sheet)]
    write(sheet, [*rows, rows[0] | {"preferred": "2"}])
    with pytest.raises(InputError, match=r"line 5: .* another label at .*line 2"):
        add_labels(result, sheet)
    write(sheet, rows)
    with pytest.raises(InputError, match="already has a comparator 'judge'"):
        add_labels(result, sheet, key="judge")
    with pytest.raises(InputError, match="No label fits"):
        add_labels(result_of([Made("b", "elsewhere")], store_dir=tmp_path / "other"), sheet)
    key_file.unlink()
    with pytest.raises(InputError, match="no key file"):
        add_labels(result, sheet)


def test_adding_labels_again_replaces_them_and_keeps_the_rest(tmp_path):
    items = [Made("t", a=f"dull {n}", b=f"good {n}", reasons=("one", f"two {n}")) for n in range(4)] + made(1, "f")
    result = result_of(items, store_dir=tmp_path)
    once = add_labels(result, filled(result, tmp_path / "first.csv", lambda row: "tie"))
    twice = add_labels(once, filled(result, tmp_path / "second.csv"))
    assert (twice.keys, twice.tally("human"), twice.failures) == (("judge", "human"), (0, 5, 0), result.failures)
    assert {twice.cases[at].task_id: text for at, text in twice.swapped_reasoning.items()} == {
        f"t{n}": f"two {n}" for n in range(4)
    }


def test_a_small_sample_of_labels_does_not_fail_the_judges_gate(tmp_path):
    result = result_of(made(50), store_dir=tmp_path)
    labelled = add_labels(result, filled(result, tmp_path / "s.csv", size=3))
    assert labelled.gate("better").keys == ("judge",) and labelled.gate("better")
    assert not labelled.gate("better", key="human")
    assert labelled.verdicts["judge"].calibration["human"].win_rate is None


def test_labels_that_contradict_the_judge_are_pointed_out(tmp_path):
    result = result_of(made(200, "a"), store_dir=tmp_path)
    labelled = add_labels(result, filled(result, tmp_path / "s.csv", size=30))
    assert labelled.verdicts["judge"].calibration["human"].win_rate > 0.9
    assert "does not confirm the lead" in labelled.summary()


def test_each_trace_of_a_repeated_task_gets_its_own_label(tmp_path):
    result = result_of([Made("b", "same", a=a, b="fair") for a in ("good 1", "dull 2", "dull 3")], store_dir=tmp_path)
    order = ["good", "fair", "dull"].index
    sheet = filled(result, tmp_path / "s.csv", lambda r: 1 + (order(r["response_1"][:4]) > order(r["response_2"][:4])))
    labelled = add_labels(result, sheet)
    assert [case.winner for case in labelled.cases if case.key == "human"] == ["a", "b", "b"]
    assert labelled.verdicts["human"].n == 1


def test_a_stopped_run_is_sampled_where_its_verdict_rests(tmp_path):
    result = result_of(made(30), store_dir=tmp_path, status=Status.STOPPED_EARLY, stop_early=True, stopped_at=20)
    assert {row["task_id"] for row in read(filled(result, tmp_path / "s.csv"))} == {f"t{n}" for n in range(20)}


def test_a_sheet_holds_no_formula_and_no_cell_too_long_for_excel(tmp_path):
    result = result_of([Made("b", question="=1+1", a="@SUM(A1)", b="good " + "x" * 40_000)], store_dir=tmp_path)
    (row,) = read(sheet := filled(result, tmp_path / "s.csv"))
    assert all(len(cell) < 32_767 and not cell.startswith(("=", "@")) for cell in row.values())
    assert add_labels(result, sheet).tally("human") == (0, 1, 0)


async def test_ag2s_manifest_gives_what_ag2_reads_from_it(tmp_path):
    both, path = sources(made(12)), tmp_path / "manifest.jsonl"
    await export_pairwise_cases(*both, criteria=["help", "tone"], out=str(path), seed=0)
    write(path, [row | {"preferred": ["1", "2", "tie", None, "1"][n % 5]} for n, row in enumerate(read(path))])
    theirs = await ag2_evaluate(*both, comparators=[ag2_labels(path, criterion="tone", key="ag2")], store_dir=tmp_path)
    expected = [case.winner for case in theirs.cases if "missing" not in case.detail]

    for result in (result_of(made(12), store_dir=tmp_path), load_result(theirs.save())):
        labelled = add_labels(result, path, criterion="tone")
        assert [case.winner for case in labelled.cases if case.key == "human"] == expected
    assert (labelled.verdicts["ag2"].n, labelled.verdicts["ag2"].failed) == (len(expected), 0)
    assert "matched by task id alone" in labelled.summary()
    with pytest.raises(InputError, match="'help', 'tone'"):
        human_labels(path)
    with pytest.raises(InputError, match="other answers"):
        add_labels(result_of("b" * 12, store_dir=tmp_path), path, criterion="tone")


async def test_a_key_file_of_format_1_still_unblinds_its_sheet(tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    comparator = human_labels(tmp_path / "labels-1.csv")
    outcomes = [
        await comparator.compare(
            task=Task(task_id=f"t{n}", inputs={}), trace_a=trace(item.a), trace_b=trace(item.b), reference_outputs=None
        )
        for n, item in enumerate(made(4))
    ]
    assert [outcome.winner for outcome in outcomes] == ["b"] * 4


@needs_data
@pytest.mark.parametrize(
    ("judge", "agreed", "n", "kappa"),
    [("GPT-4", 93, 100, 0.863548), ("ChatGPT", 67, 100, 0.477352), ("PaLM2", 73, 98, 0.565757)],
)
def test_agreement_with_llmbars_gold_labels(tmp_path, judge, agreed, n, kappa):
    items, gold = llmbar(judge)
    best = {f"t{n}": getattr(item, winner) for n, (item, winner) in enumerate(zip(items, gold, strict=True))}
    result = result_of(items, store_dir=tmp_path, shuffle=True)
    sheet = filled(result, tmp_path / "s.jsonl", lambda row: 1 if row["response_1"] == best[row["task_id"]] else 2)
    found = add_labels(result, sheet).verdicts["judge"].calibration["human"]
    assert (found.agreed, found.n, round(found.kappa, 6)) == (agreed, n, kappa)


async def test_labels_run_beside_a_judge_and_are_checked_before_it_is_paid(tmp_path, fleet, provider):
    items = [Made("b", a=f"dull {n}", b=f"good and long {n}") for n in range(60)]
    sheet = filled(result_of(items, store_dir=tmp_path), tmp_path / "s.csv", size=4)
    arguments = {"comparators": [provider.judge(), human_labels(sheet)], "store_dir": tmp_path}
    with pytest.raises(InputError, match="other answers"):
        await evaluate_pairwise(*sources(made(60)), settings=fleet.settings, **arguments)
    assert provider.calls == []

    result = await evaluate_pairwise(*sources(items), settings=fleet.settings, **arguments)
    people = result.verdicts["human"]
    assert (result.status, people.wins, people.failed, people.unlabelled) == ("complete", 4, 0, 56)
    assert result.verdicts["judge"].calibration["human"].agreed == 4
    assert result.gate("better") and "Failures" not in result.summary()


def test_the_commands_take_labels_from_a_result_to_its_report(tmp_path, monkeypatch):
    result_of(made(30), store_dir=tmp_path)
    monkeypatch.chdir(tmp_path)

    def pairwise(line):
        return CliRunner().invoke(app, line, catch_exceptions=False).stdout

    assert "pairwise labels add made.json labels.csv" in pairwise("labels export made.json --size 25")
    write(sheet := tmp_path / "labels.csv", [row | {"preferred": prefers_good(row)} for row in read(sheet)])
    assert "Agrees with human on 25 of 25 tasks" in pairwise("labels add made.json labels.csv")
    assert pairwise("report made.json") == "Wrote made.html\n"
    assert "corrected by human" in (tmp_path / "made.html").read_text(encoding="utf-8")
