"""Labels belong to a criterion, a person and the answers that were shown. All of them here are synthetic."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from pairwise_workers import InputError, add_labels, export_labels, load_result
from pairwise_workers.model.context import SideContext
from pairwise_workers.model.spec import Inputs
from pairwise_workers.results.labelling import with_labels_kept
from pairwise_workers.results.wording import headline
from tests.results.building import Made, result_of
from tests.results.test_labels import SAMPLES, filled, made, prefers_good, read, write
from tests.support.provider import prefers_longer


def judged_by(**criteria):
    comparators = {key: {"criterion": text, "model": "judge-model"} for key, text in criteria.items()}
    return Inputs.model_validate({"provenance": {"comparators": comparators | {"shorter": {"measures": "Length."}}}})


THREE = judged_by(help="Which helps more?", right="Which is correct?", tone="Which is kinder?")
KEYS = ("help", "right", "tone")


def three_judges(folder, size=30):
    return result_of(made(size, "bbb"), KEYS, folder, inputs=THREE)


def by_criterion(row):
    """B helps more, A is kinder, and nobody says which is correct."""
    good = prefers_good(row)
    return {"Which helps more?": good, "Which is kinder?": "21"[int(good) - 1]}.get(row["criterion"], "")


def checked_by(result):
    trusts = {key: result.verdicts[key].trust for key in result.judged_keys}
    return {key: list(trust.people) if trust else [] for key, trust in trusts.items()}


def test_a_sheet_shows_the_criterion_the_context_and_the_reference(tmp_path):
    own = SideContext(fields={"system": "You are the new prompt.", "retrieved": "Found it."})
    pair = Made("bbbb", context={"context": "A passage."}, reference="42", b="<think>Hm.</think>Yes", events_b=[own])
    result = result_of([pair], (*KEYS, "shorter"), tmp_path, inputs=THREE, thinking={"a": [], "b": ["t0"]})
    rows = read(export_labels(result, tmp_path / "all.csv").sheet)
    assert [row["criterion"] for row in rows] == ["Which helps more?", "Which is correct?", "Which is kinder?"]
    (row,) = read(export_labels(result, tmp_path / "one.csv", criterion="tone").sheet)
    place = 1 if row["response_1"] == "Yes" else 2
    assert (row["criterion"], row["reference"], row[f"response_{place}"]) == ("Which is kinder?", "42", "Yes")
    assert row["context"] == f"[context]\nA passage.\n\n[retrieved, for response {place}]\nFound it."
    with pytest.raises(InputError, match="no criterion 'style'.*'help', 'right', 'tone'"):
        export_labels(result, tmp_path / "none.csv", criterion="style")


def test_a_sheet_shows_a_reference_for_each_turn(tmp_path):
    pair = Made("b", context={"turns": ["2 + 2?", "Twice that?"]}, reference={"answer": "8", "turns": ["4", "8"]})
    (row,) = read(export_labels(result_of([pair], store_dir=tmp_path), tmp_path / "turns.csv").sheet)
    assert row["reference"] == "[Turn 1]\n4\n\n[Turn 2]\n8"


def test_a_label_corrects_only_its_own_criterion(tmp_path):
    result = three_judges(tmp_path)
    labelled = load_result(add_labels(result, filled(result, tmp_path / "s.csv", by_criterion), key="ann").save())
    assert checked_by(labelled) == {"help": ["ann/help"], "right": [], "tone": ["ann/tone"]}
    assert [labelled.verdicts[key].trust.consensus.win_rate for key in ("help", "tone")] == [1, 0]
    assert list(labelled.verdicts["tone"].calibration) == ["ann/tone"] and not labelled.verdicts["right"].calibration
    assert "ann" not in headline(labelled)
    assert checked_by(add_labels(result, tmp_path / "s.csv", criterion="tone", key="bo"))["help"] == ["ann/help"]


def test_a_sheet_that_names_no_criterion_corrects_none_of_several_until_it_is_given_one(tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "old")
    sheet = tmp_path / "old" / "labels-1.csv"
    unplaced = load_result(add_labels(three_judges(tmp_path, 4), sheet).save())
    assert unplaced.tally("human") == (0, 4, 0) and not any(checked_by(unplaced).values())
    assert "--criterion KEY" in unplaced.summary()
    placed = load_result(add_labels(unplaced, sheet, criterion="tone").save())
    assert placed.keys == (*KEYS, "human") and checked_by(placed) == {"help": [], "right": [], "tone": ["human"]}


def test_a_sheet_for_another_criterion_checks_no_judge_unless_its_key_is_named(tmp_path, caplog):
    first = result_of(made(3), store_dir=tmp_path, inputs=judged_by(judge="Which is kinder?"))
    sheet = filled(first, tmp_path / "s.csv")
    later = result_of(made(3), store_dir=tmp_path / "later", inputs=judged_by(judge="Which is more polite?"))
    foreign = load_result(add_labels(later, sheet).save())
    assert checked_by(foreign) == {"judge": []} and "check no judge" in caplog.text
    assert "check no judge" in foreign.summary() and foreign.verdicts["judge"].calibration["human"].agreed == 3
    named = load_result(add_labels(foreign, sheet, criterion="judge").save())
    assert named.keys == ("judge", "human") and checked_by(named) == {"judge": ["human"]}
    two = result_of(
        made(3, "bb"), ("judge", "help"), tmp_path / "two", inputs=judged_by(judge="Polite?", help="Helps?")
    )
    with pytest.raises(InputError, match="'Which is kinder.', which none of 'judge', 'help' asks.*--criterion judge"):
        add_labels(two, sheet)


def test_a_rule_beside_one_judge_keeps_the_calibration_of_release_0_1_and_is_not_doubted(tmp_path):
    result = result_of(made(25, "ba"), ("judge", "shorter"), tmp_path, inputs=judged_by(judge="Which helps?"))
    labelled = add_labels(result, filled(result, tmp_path / "s.csv"))
    assert [labelled.verdicts[key].calibration["human"].agreed for key in result.keys] == [25, 0]
    assert checked_by(labelled) == {"judge": ["human"], "shorter": []} and labelled.summary().count("Corrected") == 1


def test_two_judges_of_one_criterion_share_its_labels(tmp_path):
    inputs = judged_by(small="Which helps?", large="which  helps?")
    result = result_of(made(3, "ab"), ("small", "large"), tmp_path, inputs=inputs)
    labelled = add_labels(result, sheet := filled(result, tmp_path / "s.csv"))
    assert len(read(sheet)) == 3 and checked_by(labelled) == {"small": ["human"], "large": ["human"]}


def test_labels_outlast_a_save_by_someone_who_never_saw_them(tmp_path):
    result = result_of(made(9), store_dir=tmp_path)
    sheet = filled(result, tmp_path / "s.csv")
    ann, bo = add_labels(result, sheet, key="ann"), add_labels(result, sheet, key="bo")
    assert load_result(tmp_path / "made.json").keys == ("judge",)
    ann.save(), bo.save()
    assert load_result(result.save()).keys == ("judge", "ann", "bo")
    add_labels(result, filled(result, tmp_path / "few.csv", size=2), key="ann").save()
    assert load_result(ann.save()).tally("ann") == (0, 2, 0)


def test_labels_saved_elsewhere_leave_the_result_as_it_was_and_travel_in_the_json(tmp_path):
    result = result_of(made(4), store_dir=tmp_path)
    copy = add_labels(result, filled(result, tmp_path / "s.csv")).save(tmp_path / "copy.json")
    assert load_result(tmp_path / "made.json").keys == ("judge",)
    (tmp_path / "made.pairs").unlink()
    assert load_result(copy).verdicts["judge"].trust.consensus.agreed == 4
    assert "left out" not in load_result(copy).summary()


def test_a_copy_that_is_written_over_keeps_no_label_of_the_copy_before(tmp_path):
    result = result_of(made(9), store_dir=tmp_path)
    add_labels(result, filled(result, tmp_path / "all.csv")).save(tmp_path / "copy.json")
    copy = add_labels(result, filled(result, tmp_path / "few.csv", size=2)).save(tmp_path / "copy.json")
    assert load_result(copy).tally("human") == (0, 2, 0)


@pytest.mark.parametrize(
    "change",
    [
        {"b": "gooD 1"},
        {"a": "good 1", "b": "dull 1"},
        {"question": "Why?"},
        {"reference": "Another."},
        {"events_b": [SideContext(fields={"retrieved": "A passage."})]},
    ],
)
def test_a_label_never_joins_other_answers(tmp_path, change):
    result = result_of(pairs := made(3), store_dir=tmp_path)
    add_labels(result, filled(result, tmp_path / "s.csv")).save()
    (tmp_path / "made.pairs").unlink()
    result_of([pairs[0], replace(pairs[1], **change), pairs[2]], store_dir=tmp_path, shuffle=True)
    later = load_result(tmp_path / "made.json")
    assert [case.task_id for case in later.cases if case.key == "human"] == ["t0", "t2"]
    assert "Left out 1 label given for answers" in later.summary()


@pytest.mark.parametrize("version", [None, 99])
def test_a_result_opens_beside_labels_that_do_not_and_says_so(tmp_path, version):
    result = result_of(made(3), store_dir=tmp_path)
    sheet, file = filled(result, tmp_path / "s.csv"), tmp_path / "made.labels"
    file.write_bytes(b"" if version else b"junk" * 100)
    if version:
        with closing(sqlite3.connect(file)) as db:
            db.execute(f"PRAGMA user_version = {version}")
    before, words = file.read_bytes(), "a later release" if version else "cannot be read"
    assert words in load_result(result.save()).summary()
    with pytest.raises(InputError, match=words):
        add_labels(result, sheet)
    assert file.read_bytes() == before


def test_a_run_that_is_saved_anew_keeps_the_labels_of_its_json_if_their_file_is_damaged(tmp_path):
    result = result_of(made(3), store_dir=tmp_path)
    path = add_labels(result, filled(result, tmp_path / "s.csv")).save()
    (tmp_path / "made.labels").write_bytes(b"junk" * 100)
    assert load_result(with_labels_kept(result, load_result(path)).save()).tally("human") == (0, 3, 0)


def test_a_label_file_of_format_1_and_a_key_of_format_2_still_open(tmp_path):
    result = three_judges(tmp_path, 2)
    expected = {"ann/help": (0, 2, 0), "ann/tone": (2, 0, 0)}
    from_sheet = add_labels(result, SAMPLES / "labels-2.csv", key="ann")
    shutil.copy(SAMPLES / "format-1.labels", tmp_path / "made.labels")
    for labelled in (from_sheet, load_result(tmp_path / "made.json")):
        assert {key: labelled.tally(key) for key in labelled.keys[3:]} == expected


def test_labels_survive_a_retry_and_check_a_later_runs_judges(cli, provider, tmp_path):
    judges = ["--judge-model", "m", "--judge-url", provider.url, "--criterion", "help=Helps?"]
    judges += ["--criterion", "tone=Kinder?"]
    provider.script = lambda call: "Hmm." if "question t4\n" in call.prompt else prefers_longer(call)
    run_id = cli("compare", "a.jsonl", "b.jsonl", *judges, "--detach").stdout.strip()
    cli("watch", run_id)
    path, sheet = tmp_path / "runs" / f"{run_id}.json", tmp_path / "labels.csv"
    cli("labels", "export", path)
    write(sheet, [row | {"preferred": "tie" if row["criterion"] == "Kinder?" else "1"} for row in read(sheet)])
    cli("labels", "add", path, sheet, "--key", "old", "--criterion", "help")
    path.with_suffix(".labels").unlink()  # As release 0.1 left them: in the JSON alone.
    cli("labels", "add", path, sheet, "--key", "ann")
    before = load_result(path)
    assert before.verdicts["help"].trust.consensus.n == 29

    provider.script = prefers_longer
    printed = json.loads(cli("retry", run_id, "--json").stdout)
    after = load_result(path)
    assert printed["verdicts"]["help"]["trust"]["consensus"]["n"] == 30 and not after.n_failures
    assert {key: after.tally(key) for key in after.keys[2:]} == {key: before.tally(key) for key in before.keys[2:]}
    assert {key: sorted(keys) for key, keys in checked_by(after).items()} == {
        "help": ["ann/help", "old"],
        "tone": ["ann/tone"],
    }
    later = json.loads(cli("compare", "a.jsonl", "b.jsonl", *judges[:6], "--labels", sheet, "--json").stdout)
    assert later["keys"] == ["help", "human/help", "human/tone"]
    assert later["verdicts"]["help"]["trust"]["people"] == ["human/help"]
