"""A result owns its rows, holds few of them at a time, and reads nothing from a detail once its judging is known."""

import copy
import csv
import json
import pickle
import random
import tempfile
import tracemalloc
from collections import Counter

import psutil
import pytest
from ag2.eval import PairwiseCase, PairwiseRunResult

from pairwise_workers import PairwiseResult, load_result, write_report
from pairwise_workers.model.errors import InputError, SaveError
from pairwise_workers.model.outcome import Decider, Judging, Outcome, PairFacts
from pairwise_workers.results.assemble import decided_outcomes
from pairwise_workers.stats.length import control_for_length
from tests.results.building import Made, assembled, result_of

SWAPPED = Judging(Decider.JUDGE, "a", ("second", "first"))
NAMES = {"run_id": "r", "variant_a": "A", "variant_b": "B", "created_at": "2026", "duration_ms": 1}


def wordy(pairs, characters=10_000, store_dir=None):
    outcomes = (
        Outcome((n, 0), "bbaf"[n % 4], PairFacts(n, f"t{n}", ("x",), 5, 6), f"{n:{characters}}", judging=SWAPPED)
        for n in range(pairs)
    )
    return assembled(outcomes, pairs, store_dir=store_dir)[0]


def open_files():
    return psutil.Process().num_fds()


@pytest.mark.slow
def test_a_large_result_is_never_held_whole(tmp_path):
    wordy(4).summary()
    tracemalloc.start()
    try:
        result = load_result(wordy(4_000, store_dir=tmp_path).save())
        assert result.gate("not-worse", margin=0.1) and "1,000 cases failed" in result.summary()
        write_report(result, tmp_path / "r.md")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "x.json").stat().st_size * 0.7
    assert (result.n_cases, result.n_failures) == (3_000, 1_000)


def test_reports_build_none_of_the_tuples(tmp_path):
    result = load_result(wordy(40, 10).save(tmp_path))
    for suffix in ("html", "md", "csv"):
        write_report(result, tmp_path / f"r.{suffix}")
    result.gate("better"), result.summary(), result.agreement("judge", "judge"), result.save()
    assert vars(result).keys().isdisjoint({"cases", "failures", "pairs", "swapped_reasoning", "variant_errors"})
    assert (result.cases, result.failures) == (tuple(result.iter_cases()), tuple(result.iter_failures()))


@pytest.mark.parametrize("pairs", [8, 800])
def test_a_result_outlives_its_file_and_can_be_copied(tmp_path, pairs):
    first = wordy(pairs)
    result = load_result(path := first.save(tmp_path))
    path.write_text("{}")
    for same in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result), result):
        assert same.to_dict() == first.to_dict() and same.agreement("judge", "judge").n == pairs * 3 // 4


def test_only_a_large_result_holds_a_file_and_only_while_it_lives():
    before = open_files()
    small = [wordy(300, 100) for _ in range(20)]
    assert open_files() <= before and small
    large = wordy(800)
    held = open_files()
    del large
    assert open_files() < held


def test_a_temporary_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    path = wordy(800).save(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(SaveError, match="gone.*TMPDIR") as caught:
        load_result(path)
    assert not isinstance(caught.value, InputError)
    with pytest.raises(SaveError, match="gone.*TMPDIR"):
        wordy(800)


@pytest.mark.parametrize(
    "text", ['{"cases": [1,]}', '{"a": 1,}', '{"a": "\t"}', '{"a": \ufeff1}', "{} {}", '{"cases": [1']
)
def test_a_result_file_is_strict_json(tmp_path, text):
    (path := tmp_path / "r.json").write_text(f"\n{text}", encoding="utf-8")
    with pytest.raises(InputError, match="not a pairwise result file: line 2: "):
        load_result(path)


def test_a_detail_nested_deeper_than_pickle_goes_is_kept():
    detail = '{"deep": ' + "[" * 600 + "]" * 600 + "}"
    result, _ = assembled((Outcome((n, 0), "b", PairFacts(n, f"t{n}"), None, detail) for n in range(260)), 260)
    assert [json.dumps(case.detail) for case in result.iter_cases()] == [detail] * 260


def test_ag2s_methods_give_ag2s_values():
    rng, picks = random.Random(0), ("first", "second", "tie", "other")
    cases = tuple(
        PairwiseCase(
            f"t{n % 250}",
            key,
            rng.choice(["a", "b", "tie"]),
            detail={"order1": rng.choice(picks), "order2": rng.choice(picks), "unpicklable": lambda: 0},
        )
        for n in range(300)
        for key in "xy"
    )
    ours, theirs = (
        kind(cases=cases, keys=("x", "y"), n_pairs=300, **NAMES) for kind in (PairwiseResult, PairwiseRunResult)
    )
    for method in ("tally", "win_rate", "flips"):
        assert getattr(ours, method)("y") == getattr(theirs, method)("y")
    assert (ours.agreement("x", "y"), ours.cases) == (theirs.agreement("x", "y"), cases)


def test_a_detail_that_looks_like_a_judges_or_a_persons_is_still_code(tmp_path):
    detail = json.dumps({"first_variant": "a", "order1": "first"})
    outcomes = [Outcome((n, 0), "b", PairFacts(n, f"t{n}"), None, detail, judging=Judging()) for n in range(9)]
    built, spec = assembled(outcomes, 9)
    for result in (built, load_result(built.save(tmp_path))):
        verdict = result.verdicts["judge"]
        assert (verdict.position, verdict.unlabelled) == (None, None) and result.gate("better")
        assert list(decided_outcomes(result, spec, range(9))) == outcomes
        assert "shown first, it chose" not in write_report(result, tmp_path / "r.html").read_text()


def test_a_judge_is_known_by_its_judging_alone(tmp_path):
    flipped = Judging(Decider.JUDGE, "b", ("first", "first"))
    result, _ = assembled([Outcome((0, 0), "t", PairFacts(0, "t0"), "one", None, "two", judging=flipped)], 1)
    assert (result.verdicts["judge"].position.toward_first, result.flips("judge")) == (1, 0)
    with write_report(result, tmp_path / "r.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["flipped"] == "True"
    assert "With B shown first, it chose B" in write_report(result, tmp_path / "r.html").read_text()


@pytest.mark.parametrize("orders", [(0, 0), (1, 0)])
def test_outcomes_that_are_repeated_or_out_of_order_are_refused(orders):
    with pytest.raises(ValueError, match="repeated or out of order"):
        assembled([Outcome((n, 0), "b", PairFacts(n, f"t{n}")) for n in orders], 2)


def test_repeats_tags_and_crashes_are_exact_when_they_are_too_many_to_hold(tmp_path):
    def pair(n):
        task = n % 6_000
        return PairFacts(n, f"t{task}", (f"own-{task}", "all"), None if task >= 500 else 5, 5, crashed_a=task >= 500)

    built, _ = assembled((Outcome((n, 0), "a" if n % 6_000 < 500 else "b", pair(n)) for n in range(12_000)), 12_000)
    result = load_result(built.save(tmp_path))
    verdict = result.verdicts["judge"]
    assert (verdict.wins, verdict.forfeits.by_a, verdict.forfeits.rest.losses) == (5_500, 5_500, 500)
    assert {part.tag: part.n for part in verdict.slices} == {"all": 6_000} | {f"own-{n}": 1 for n in range(99)}
    assert verdict.slices_omitted == 5_901 and "crashed on 11,000 tasks: 't500', 't501'" in result.summary()
    crashed = {"a": [f"t{n}" for n in range(500, 6_000)] * 2, "b": []}
    assert json.loads(json.dumps(result.variant_errors)) == result.facts.model_dump()["variant_errors"] == crashed


def test_crashes_count_in_whatever_order_they_are_listed():
    result = result_of([Made("b", a=None)] * 3 + [Made("a")], variant_errors={"a": ["t2", "t0"], "b": []})
    assert result.verdicts["judge"].forfeits.by_a == 2


def test_rounding_very_many_lengths_leaves_the_fit_as_it_was():
    rng = random.Random(0)
    extras = [rng.randrange(-50_000, 90_000) for _ in range(25_000)]
    wins = [rng.random() < 0.5 + extra / 200_000 for extra in extras]
    pairs = (PairFacts(n, f"t{n}", (), 60_000, 60_000 + extra) for n, extra in enumerate(extras))
    result, _ = assembled((Outcome((p.order, 0), "ab"[wins[p.order]], p, judging=SWAPPED) for p in pairs), len(extras))
    exact = control_for_length(Counter(zip(extras, map(float, wins), strict=True)), 60_000)
    assert result.verdicts["judge"].length_control.win_rate == pytest.approx(exact.win_rate, abs=1e-4)
