import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from ag2.eval import PairwiseCase

from pairwise_workers.model.spec import Inputs
from pairwise_workers.model.status import Status
from pairwise_workers.results.result import PairwiseResult
from pairwise_workers.stats.sequential import anytime_p_value
from tests.results.building import Made, llmbar, needs_data, result_of


def verdict(made, **facts):
    return result_of(made, **facts).verdicts["judge"]


@pytest.mark.parametrize(
    ("marks", "decision", "words"),
    [
        ("b" * 30 + "a" * 10 + "t" * 10, "b", "new (B) is better than old (A)"),
        ("a" * 30 + "b" * 10 + "t" * 10, "a", "old (A) is better than new (B)"),
        ("b" * 29 + "a" * 20 + "t" * 11, "inconclusive", "about 240 more tasks would settle it"),
        ("t" * 50, "inconclusive", "Neither side leads"),
    ],
)
def test_a_result_says_which_variant_is_better(marks, decision, words):
    result = result_of(marks, names=("old", "new"))
    assert result.verdicts["judge"].decision == decision
    assert words in result.summary()


def test_the_document_has_the_contracts_fields():
    found = json.loads(json.dumps(result_of("b" * 30 + "a" * 10 + "t" * 10 + "f").to_dict()))["verdicts"]["judge"]
    assert (found["decision"], found["win_rate"], found["n"], found["failed"]) == ("b", 0.7, 50, 1)
    half = 0.98 * ((42 / 52 - (20 / 52) ** 2) / 52) ** 0.5
    assert found["interval"] == pytest.approx([36 / 52 - half, 36 / 52 + half], abs=1e-5)
    assert found["p_value"] == pytest.approx(0.0022214, abs=1e-7)
    assert found["bounds"] == pytest.approx([35 / 51, 36 / 51])


@pytest.mark.parametrize("marks", ["", "fff"])
def test_with_nothing_decided_the_figures_are_none(marks):
    found = verdict(marks)
    assert (found.decision, found.reason, found.failed) == ("inconclusive", "no_cases", len(marks))
    assert found.win_rate is found.interval is found.p_value is found.more_tasks is None


def test_a_lead_that_the_failures_could_overturn_is_inconclusive():
    result = result_of("b" * 30 + "a" * 10 + "f" * 10)
    assert (result.verdicts["judge"].decision, result.verdicts["judge"].reason) == ("inconclusive", "failures")
    assert "B leads, but 10 failed tasks could overturn that" in result.summary()
    assert "10 cases failed as timeout, such as task t40: No reply in 600 s." in result.summary()


def test_a_task_with_many_cases_counts_once():
    groups = {"many": "b" * 50, "split": "ab", "most": "aab", "safe": "bbf", "open": "bf"}
    found = verdict([Made(mark, task_id) for task_id, marks in groups.items() for mark in marks])
    assert (found.decision, found.wins, found.losses, found.ties, found.failed) == ("inconclusive", 2, 1, 1, 1)


def test_a_stopped_run_rests_on_its_prefix_alone():
    found = verdict("b" * 20 + "a" * 15, n_pairs=500, status=Status.STOPPED_EARLY, stop_early=True, stopped_at=20)
    assert (found.decision, found.n, found.unfinished) == ("b", 20, 0)
    assert found.p_value == anytime_p_value(20, 0)


def test_a_watched_run_that_never_stopped_gets_no_second_chance():
    marks = "b" * 62 + "a" * 38
    assert verdict(marks).decision == "b"
    assert verdict(marks, stop_early=True).decision == "inconclusive"


@pytest.mark.parametrize("status", [Status.RUNNING, Status.CANCELLED, Status.BUDGET_EXHAUSTED, Status.FAILED])
def test_cases_in_flight_count_against_the_leader_and_those_never_sent_do_not(status):
    prefix = verdict("b" * 30, n_pairs=1000, status=status)
    assert (prefix.decision, prefix.method, prefix.unfinished) == ("b", "sequential", 0)
    quick_ones_only = verdict("-b" * 30, n_pairs=1000, status=status)
    assert (quick_ones_only.decision, quick_ones_only.n, quick_ones_only.unfinished) == ("inconclusive", 30, 30)


def test_a_regression_is_found_in_its_slice_while_b_wins_overall():
    made = [Made("b", tags=("chat", "all"))] * 60 + [Made("a", tags=("math", "all", "math"))] * 12
    result = result_of([*made, *(Made(mark, tags=("code",)) for mark in "aab")])
    slices = {part.tag: (part.decision, part.n) for part in result.verdicts["judge"].slices}
    assert slices == {"all": ("b", 72), "chat": ("b", 60), "code": ("inconclusive", 3), "math": ("a", 12)}
    assert "B is worse on 'math'" in result.summary()


def test_many_slices_of_equal_variants_seldom_raise_an_alarm():
    rng, alarms, uncorrected = random.Random(0), 0, 0
    for _ in range(60):
        slices = verdict([Made(rng.choice("ab"), tags=(str(n % 20),)) for n in range(500)]).slices
        alarms += any(part.decision != "inconclusive" for part in slices)
        uncorrected += any(part.p_value < 0.05 for part in slices)
    assert alarms <= 5 and uncorrected >= 25


def test_a_tag_for_every_task_does_not_swell_the_verdict():
    found = verdict([Made("b", tags=(f"only-{n}", "shared")) for n in range(300)])
    assert (len(found.slices), found.slices_omitted) == (100, 201)
    assert "shared" in {part.tag for part in found.slices}


def test_flips_are_counted_as_ag2_counts_them_and_name_the_favoured_position():
    orders = [("second", "second")] * 9 + [("tie", "second"), ("first", "first"), ("first", "second"), ("tie", "tie")]
    result = result_of([Made("t", orders=pair) for pair in orders])
    bias = result.verdicts["judge"].position
    assert (bias.flips, bias.toward_first, bias.toward_second, bias.favours) == (result.flips("judge"), 1, 10, "second")
    assert "favours the answer shown second" in result.summary()


def test_a_judge_that_never_swaps_is_pointed_out():
    assert "never swapped" in result_of([Made("a", orders=("first",))]).summary()


def test_a_lead_that_length_explains_is_pointed_out():
    rng, made = random.Random(0), []
    for _ in range(300):
        extra = rng.choice([-300, 300, 300, 300])
        made.append(
            Made("b" if rng.random() < (0.85 if extra > 0 else 0.15) else "a", a="x" * 500, b="x" * (500 + extra))
        )
    result = result_of(made)
    assert result.verdicts["judge"].decision == "b"
    assert result.verdicts["judge"].length_control.win_rate == pytest.approx(0.5, abs=0.08)
    assert "length may explain the lead" in result.summary()


def test_the_summary_names_what_was_left_out():
    inputs = Inputs.model_validate(
        {"unmatched": {"a": ["x1"], "b": []}, "skipped": ["f.csv, line 3"], "notes": ["N.B."]}
    )
    text = result_of("ab", inputs=inputs, variant_errors={"a": [], "b": ["t1"]}).summary()
    for words in ("1 task that only A has: 'x1'", "B crashed on 1 task: 't1'", "f.csv, line 3", "N.B."):
        assert words in text


def test_a_tie_that_ag2s_label_reader_gives_for_a_missing_label_is_no_tie():
    plain = result_of("bbt")
    cases = [PairwiseCase(f"t{n}", "judge", "b", None, {"preferred": "1", "first_variant": "b"}) for n in range(2)]
    cases.append(PairwiseCase("t2", "judge", "tie", "no human label", {"missing": True}))
    names = ("run_id", "variant_a", "variant_b", "keys", "created_at", "duration_ms", "n_pairs", "pairs")
    found = PairwiseResult(cases=tuple(cases), **{name: getattr(plain, name) for name in names}).verdicts["judge"]
    assert (found.n, found.ties, found.failed, found.unlabelled) == (2, 0, 0, 1)


@needs_data
@pytest.mark.parametrize(
    ("judge", "counts", "decision"),
    [("GPT-4", (40, 55, 5, 0), "inconclusive"), ("PaLM2", (29, 49, 20, 2), "inconclusive")],
)
def test_llmbars_recorded_judges(judge, counts, decision):
    found = verdict(llmbar(judge)[0])
    assert (found.losses, found.wins, found.ties, found.failed) == counts
    assert (found.decision, found.position.flips) == (decision, found.ties)


def test_a_small_results_verdicts_import_no_scipy():
    code = "from tests.results.building import *; result_of('bbat' * 30).to_dict(); import sys; "
    code += "sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0


def lengths_apart(mean, spread):
    """A's answers have 2,000 characters. The longer answer tends to win."""
    rng = random.Random(0)
    lengths = (max(1, round(rng.gauss(2000 + mean, spread))) for _ in range(400))
    return result_of(
        [Made("b" if rng.gauss(size, 700) > 2000 else "a", a="x" * 2000, b="x" * size) for size in lengths]
    )


@pytest.mark.parametrize(
    ("mean", "spread", "has_rate", "words"),
    [
        (-1000, 700, False, "it would be a long extrapolation. "),
        (-300, 280, True, "That is an extrapolation"),
        (-100, 400, True, None),
    ],
)
def test_length_control_owns_up_to_an_extrapolation(mean, spread, has_rate, words):
    result = lengths_apart(mean, spread)
    control = result.verdicts["judge"].length_control
    assert (control.win_rate is not None, control.extrapolated) == (has_rate, bool(words))
    assert not words or (words in result.summary() and "of 400 pairs are of like length" in result.summary())
