import json
from pathlib import Path

import ag2.eval
import pytest
from ag2.eval import PairwiseOutcome

from pairwise_workers import load_result
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.outcome import Judging
from tests.results.building import Made, result_of
from tests.support.samples import source

SAMPLES = Path(__file__).parent / "samples"


class Picky:
    key = "picky"

    async def compare(self, *, task, **_):
        if task.task_id == 3:
            raise RuntimeError("no luck")
        return PairwiseOutcome("b")


async def ag2_file(tmp_path, ids):
    side = source([(task_id, "x") for task_id in ids])
    return (await ag2.eval.evaluate_pairwise(side, side, comparators=[Picky()], store_dir=tmp_path)).save()


def test_a_saved_result_loads_as_it_was(tmp_path):
    made = [Made("bf", tags=("x",), orders=("second", "first"), reasons=("one", "two")), Made("t-"), Made("ab")]
    result = result_of(made, keys=("judge", "other"), store_dir=tmp_path)
    assert load_result(tmp_path / "made.json").to_dict() == result.to_dict()


def test_a_file_of_format_1_still_opens():
    result = load_result(SAMPLES / "result-1.json")
    assert (result.tally("judge"), len(result.failures), result.verdicts["judge"].decision) == ((0, 9, 1), 1, "b")


def test_a_file_of_format_1_keeps_every_field_when_saved_again():
    before, after = (
        json.loads((SAMPLES / "result-1.json").read_text()),
        load_result(SAMPLES / "result-1.json").to_dict(),
    )
    assert after["format_version"] == 2 and before.keys() <= after.keys() and before["cases"] == after["cases"]
    assert all(old.items() <= new.items() for old, new in zip(before["pairs"], after["pairs"], strict=True))


def test_a_file_of_format_2_opens_with_its_judging():
    result, stored = load_result(SAMPLES / "result-2.json"), json.loads((SAMPLES / "result-2.json").read_text())
    judge, own, people = result.verdicts.values()
    assert (judge.position.both_orders, judge.position.flips, judge.position.drawn_order) == (2, 1, 1)
    assert (own.position, own.unlabelled, result.flips("own"), people.unlabelled) == (None, None, 4, 3)
    assert next(result.table.rows()).cells[2].judging == Judging("person", "b", (), True)
    assert all(result.to_dict()[name] == stored[name] for name in ("cases", "pairs", "failures", "swapped_reasoning"))


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda d: d.pop("judgings"), "has no 'judgings'"),
        (lambda d: d["judgings"][0].update(by="oracle"), "'by' of the file is 'oracle'"),
        (lambda d: d["judgings"][0].update(picks=["third"]), "among its 'judgings'"),
        (lambda d: d["pairs"][0].update(judging=[0, 99, 0]), "'judging' of task 't0'"),
        (lambda d: d["pairs"][0].update(judging=[0]), "marks of task 't0'"),
        (lambda d: d["thinking"].update(a=[1]), "'thinking' of the file"),
    ],
)
def test_an_edited_file_of_format_2_is_refused(tmp_path, edit, words):
    document = json.loads((SAMPLES / "result-2.json").read_text())
    edit(document)
    (path := tmp_path / "r.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=words):
        load_result(path)


@pytest.mark.parametrize(
    ("encoding", "style"),
    [
        ("utf-8", {"separators": (",", ":"), "sort_keys": True}),
        ("utf-8-sig", {"indent": "\t", "ensure_ascii": False}),
        ("utf-16", {"separators": (" ,\r\n", " : ")}),
    ],
)
def test_a_file_opens_whatever_its_layout_and_values(tmp_path, encoding, style):
    detail = {"big": 10**30, "infinite": float("inf"), "odd": "é \ud800 ]}"}
    made = [Made("b", reasons=("x" * (n * 7), "y"), detail=detail) for n in range(300)]
    document = result_of([*made, Made("a", reasons=("long " * 200_000, None))]).to_dict()
    text = json.dumps(document | {"swapped_reasoning": document["swapped_reasoning"][::-1]}, **style)
    (path := tmp_path / "r.json").write_bytes(text.encode(encoding, "surrogatepass"))
    assert load_result(path).to_dict() == document


@pytest.mark.parametrize("spoil", [lambda t: t[:-9], lambda t: t + "{}", lambda t: t.replace("}\n  ]", "},\n  ]")])
def test_broken_json_is_refused_with_its_line(tmp_path, spoil):
    (path := tmp_path / "r.json").write_text(spoil((SAMPLES / "result-2.json").read_text()))
    with pytest.raises(InputError, match=r"r\.json is not a pairwise result file: .*line \d+"):
        load_result(path)


async def test_an_error_that_ag2_scored_as_a_tie_is_a_failure(tmp_path):
    result = load_result(await ag2_file(tmp_path, range(1, 11)))
    assert [(f.task_id, f.kind, "no luck" in f.message) for f in result.failures] == [("3", "error", True)]
    assert (result.tally("picky"), result.verdicts["picky"].failed, result.cases[0].task_id) == ((0, 9, 0), 1, "1")
    assert load_result(result.save(tmp_path / "again.json")).verdicts == result.verdicts


async def test_repeats_in_ag2s_file_count_once(tmp_path):
    result = load_result(await ag2_file(tmp_path, ["x"] * 9 + ["y"]))
    assert (len(result.cases), result.verdicts["picky"].n, result.repeated["a"]) == (10, 2, ["x"])


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda d: d.pop("cases"), "has no 'cases'"),
        (lambda d: d.update(format_version=3), "later release"),
        (lambda d: d.update(status="done"), "status"),
        (lambda d: d.update(n_pairs="11"), "'n_pairs' of the file cannot be '11'"),
        (lambda d: d["cases"][0].update(winner="B"), "'winner' of task 't0' is 'B'"),
        (lambda d: d["cases"][0].update(key="other"), "'key' of task 't0' is 'other'"),
        (lambda d: d["cases"][0].update(detail=[]), "'detail' of task 't0'"),
        (lambda d: d["cases"][0].update(winner="a"), "differ at task 't0'"),
        (lambda d: d["cases"].append(d["cases"][0]), "a case and no pair"),
        (lambda d: d["cases"].insert(0, 7), "7 stands where an object"),
        (lambda d: d["failures"].clear(), "differ at task 't10'"),
        (lambda d: d["pairs"][0].update(marks="bb"), "marks of task 't0'"),
    ],
)
def test_a_damaged_or_edited_file_is_refused(tmp_path, edit, words):
    document = json.loads((SAMPLES / "result-1.json").read_text())
    edit(document)
    (path := tmp_path / "r.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=words):
        load_result(path)


@pytest.mark.parametrize("content", [b"", b"[]", b'{"cases": [', b"\xff\x00\xfe", None])
def test_anything_else_is_refused_by_name(tmp_path, content):
    if content is not None:
        (tmp_path / "r.json").write_bytes(content)
    with pytest.raises(InputError, match=r"r\.json"):
        load_result(tmp_path / "r.json")


def test_a_tie_that_stands_for_an_error_is_a_failure_in_every_count(tmp_path):
    error = Made("t", detail={"error": True}, reasons=("It broke.", None))
    built = result_of([error, "f", Made("b", reasons=("one", "two")), "t"])
    document = result_of(["t", "f", Made("b", reasons=("one", "two")), "t"]).to_dict()
    document["cases"][0].update(detail={"error": True}, reasoning="It broke.")
    (path := tmp_path / "r.json").write_text(json.dumps(document))
    for result in (built, load_result(path)):
        assert (result.tally("judge"), result.win_rate("judge").n, result.verdicts["judge"].failed) == ((0, 1, 1), 2, 2)
        assert [(failure.task_id, failure.kind) for failure in result.failures] == [("t0", "error"), ("t1", "timeout")]
        assert (len(result.cases), result.swapped_reasoning) == (2, {0: "two"})
        assert load_result(result.save(tmp_path)).to_dict() == result.to_dict()
