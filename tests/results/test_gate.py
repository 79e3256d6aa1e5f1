import json
import re

import pytest

from pairwise_workers import add_labels, load_result
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.question import Question
from pairwise_workers.model.spec import Inputs
from pairwise_workers.model.status import Status
from tests.results.building import Made, result_of

RULES = ["better", "not-worse"]


@pytest.mark.parametrize(
    ("marks", "better", "not_worse"),
    [
        pytest.param("b" * 40 + "a" * 10, True, True, id="clear win"),
        pytest.param("b" * 6, True, True, id="smallest win"),
        pytest.param("abt" * 200, False, True, id="equal and large"),
        pytest.param("abt" * 20, False, False, id="equal and small"),
        pytest.param("a" * 40 + "b" * 10, False, False, id="clear loss"),
        pytest.param("", False, False, id="empty"),
        pytest.param("b" * 5, False, False, id="tiny"),
        pytest.param("t" * 10, False, False, id="a few ties"),
        pytest.param("f" * 200, False, False, id="dead judge"),
        pytest.param("b" * 40 + "f" * 60, False, False, id="too many failures"),
        pytest.param("abt" * 200 + "f" * 40, False, False, id="failures that could hide a loss"),
        pytest.param("b" * 90 + "a" * 8 + "f" * 2, True, True, id="failures that cannot matter"),
    ],
)
def test_what_passes(marks, better, not_worse):
    result = result_of(marks)
    assert [bool(result.gate(rule)) for rule in RULES] == [better, not_worse]
    assert [not result.gate(rule).reasons for rule in RULES] == [better, not_worse]


def test_the_margin_sets_how_much_worse_b_may_be():
    result = result_of("abt" * 20)
    assert result.gate("not-worse", margin=0.15)
    assert "must be above 45.0%" in repr(result.gate("not-worse"))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("status", [Status.RUNNING, Status.CANCELLED, Status.BUDGET_EXHAUSTED, Status.FAILED])
def test_a_run_that_was_cut_short_never_passes(status, rule):
    gate = result_of("b" * 99, n_pairs=100, status=status, cause="The key was refused.").gate(rule)
    assert not gate
    assert "99 of 100 pairs reached. The key was refused." in gate.reasons[0]


@pytest.mark.parametrize("rule", RULES)
def test_a_run_that_stopped_early_passes(rule):
    assert result_of("b" * 20, n_pairs=500, status=Status.STOPPED_EARLY, stop_early=True, stopped_at=20).gate(rule)


def test_every_comparator_must_pass_unless_one_is_named():
    result = result_of(["ba"] * 20, keys=("help", "tone"))
    assert [reason.split(":")[0] for reason in result.gate("better").reasons] == ["tone"]
    assert result.gate("better", key="help")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"rule": "best"}, "no gate 'best'"),
        ({"rule": "not-worse", "margin": 5}, "not 5"),
        ({"rule": "not-worse", "margin": float("nan")}, "not nan"),
        ({"rule": "better", "key": "jduge"}, "no key 'jduge'"),
        ({"rule": {"jduge": "better"}}, "no key 'jduge'"),
        ({"rule": {"judge": "best"}}, "no gate 'best'"),
        ({"rule": {}}, "has no rule"),
        ({"rule": "judge=better,judge=not-worse"}, "two rules for 'judge'"),
        ({"rule": {"judge": "better"}, "key": "judge"}, "leave out --gate-key"),
        ({}, "given no gate"),
    ],
)
def test_a_mistyped_gate_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        result_of("b" * 20).gate(**arguments)


def lacking(count, side="a"):
    """Inputs in which only one side has `count` further tasks."""
    return Inputs.model_validate({"unmatched": {"a": [], "b": []} | {side: [f"only{n}" for n in range(count)]}})


@pytest.mark.parametrize("rule", RULES)
def test_tasks_that_b_lacks_count_against_it_unless_allowed(rule):
    result = result_of("b" * 30, inputs=lacking(70))
    assert "B lacks 70 tasks that A has" in repr(result.gate(rule))
    assert result.gate(rule, allow_missing=True)
    assert result_of("b" * 30, inputs=lacking(2)).gate(rule)
    assert result_of("b" * 30, inputs=lacking(70, "b")).gate(rule)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("number", [4, 5, 6, 7, 12, 13])
def test_a_missing_task_weighs_as_much_as_a_failure(rule, number):
    assert bool(result_of("b" * 16, inputs=lacking(number)).gate(rule)) == bool(
        result_of("b" * 16 + "f" * number).gate(rule)
    )


@pytest.mark.parametrize(("missing", "passes"), [(50, True), (5000, False)])
def test_an_early_stop_counts_its_share_of_the_missing_tasks(missing, passes):
    stopped = {"status": Status.STOPPED_EARLY, "stop_early": True, "stopped_at": 25}
    result = result_of("b" * 25, n_pairs=4950, inputs=lacking(missing), **stopped)
    assert bool(result.gate("better")) == passes
    assert f"on 25 of {4950 + missing:,} tasks" in result.summary()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("answer", "crashed"), [("", 0), (None, 30), ("", 15)])
def test_a_side_that_answered_nothing_gives_no_decision(rule, answer, crashed):
    errors = {"a": [f"t{n}" for n in range(crashed)], "b": []}
    result = result_of([Made("b", a=answer, tags=("x",))] * 30, variant_errors=errors)
    verdict = result.verdicts["judge"]
    assert (verdict.decision, verdict.reason, verdict.slices) == ("inconclusive", "no_answers", ())
    assert "A answered nothing" in repr(result.gate(rule))


def test_two_empty_sides_are_not_equally_good():
    assert "A and B answered nothing" in repr(result_of([Made("t", a="", b="")] * 200).gate("not-worse"))


def test_traces_without_text_are_not_taken_for_silence():
    assert result_of([Made("b", a=None, b=None)] * 30, variant_errors={"a": ["t0"], "b": []}).gate("better")


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("forfeits", "rest", "trails"),
    [
        (40, "a" * 15 + "t" * 45, "0 to 15"),
        (45, "aa" + "t" * 53, "0 to 2"),
        (97, "aaa", "0 to 3"),
        (80, "t" * 20, None),
        (40, "ab" * 25, None),
    ],
)
def test_a_broken_baseline_carries_a_b_only_if_it_does_not_trail(rule, forfeits, rest, trails):
    gate = result_of([*[Made("b", a="")] * forfeits, *rest]).gate(rule)
    assert bool(gate) == (not trails)
    assert not trails or f"on {forfeits} tasks, and B trails {trails} on the {len(rest)} that both" in repr(gate)


def test_a_b_that_is_within_the_margin_without_the_forfeits_may_trail():
    result = result_of([*[Made("b", a="")] * 40, *"aa", *"t" * 300])
    assert result.gate("not-worse") and not result.gate("better")


def drawn(a_first, b_first):
    """The marks of the cases that showed each side first."""
    sides = (("a", a_first), ("b", b_first))
    picks = ((mark, first, "first" if mark == first else "second") for first, marks in sides for mark in marks)
    return result_of([Made(mark, orders=(pick,), shown_first=first) for mark, first, pick in picks])


@pytest.mark.parametrize("rule", RULES)
def test_an_uneven_draw_does_not_carry_b(rule):
    assert "went by position in 30 of 30" in repr(drawn("b" * 21, "a" * 9).gate(rule))
    assert "B owes about 15 wins" in repr(drawn("b" * 60 + "a" * 15, "b" * 5 + "a" * 20).gate(rule))
    assert drawn("b" * 21, "b" * 9).gate(rule)
    assert drawn("b" * 21, "b" * 7 + "aa").gate(rule)


@pytest.mark.parametrize("rule", RULES)
def test_a_judge_that_always_saw_a_first_passes_no_gate(rule):
    assert "never swapped" in repr(result_of([*[Made("b", orders=("second",))] * 30, "t"]).gate(rule))


def test_drawn_orders_pass_and_show_a_taste_for_a_position():
    first, second = Made("b", orders=("first",), shown_first="b"), Made("b", orders=("second",), shown_first="a")
    fair = result_of([first, second] * 20)
    assert fair.gate("better") and fair.verdicts["judge"].position.favours is None
    assert "never swapped" not in fair.summary()
    biased = result_of([second, Made("a", orders=("second",), shown_first="b")] * 300)
    assert "The first answer won 0 and the second 600. It favours the answer shown second" in biased.summary()
    assert "went by position in 600 of 600" in repr(biased.gate("not-worse"))


def test_ties_from_a_judge_that_only_follows_position_are_no_proof_of_equality():
    flip = Made("t", orders=("first", "first"))
    assert "went by position" in repr(result_of([flip] * 100).gate("not-worse"))
    assert result_of([*[flip] * 10, *"t" * 90]).gate("not-worse")
    assert result_of([*[flip] * 70, *[Made("t", orders=("tie", "tie"))] * 30]).gate("not-worse")


def test_ties_between_answers_that_are_all_wrong_are_no_proof_of_equality():
    wrong, right = Made("t", detail={"a": False, "b": False}), Made("t", detail={"a": True, "b": True})
    assert "Neither side matched" in repr(result_of([wrong] * 100, keys=("exact-match",)).gate("not-worse"))
    assert result_of([wrong, right] * 50, keys=("exact-match",)).gate("not-worse")


def test_the_same_answers_on_both_sides_pass_with_a_caution():
    result = result_of([Made("t", a="same", b="same")] * 100, names=("same (A)", "same (B)"))
    assert result.gate("not-worse") and "not the same file" in result.summary()
    assert "same (B) against same (A)," in result.summary()


def test_people_who_find_a_better_overrule_the_judge():
    def labelled(marks):
        made = [Made("b" + mark, detail={"first_variant": "a"}, detail_column=1) for mark in marks + "-" * 80]
        return result_of(made, keys=("judge", "human"))

    assert labelled("ab" * 10).gate("better")
    assert "human: A is better" in repr(labelled("a" * 20).gate("better"))
    assert labelled("a" * 20).gate("better", key="judge")


def test_people_overrule_together_and_under_rules_for_each_comparator(tmp_path):
    def labelled(people, each):
        result = result_of([Made("bb", orders=("second", "first"))] * 40, keys=("judge", "short"), store_dir=tmp_path)
        for person in range(people):
            rows = ({"task_id": f"t{person * each + n}", "first_variant": "a", "preferred": "1"} for n in range(each))
            (tmp_path / "sheet.jsonl").write_text("\n".join(map(json.dumps, rows)))
            result = add_labels(result, tmp_path / "sheet.jsonl", key=f"p{person}")
        return result

    for result, words in ((labelled(4, 4), "The 4 people who labelled 'judge'"), (labelled(1, 16), "p0: A is better")):
        assert words in repr(result.gate("better"))
        assert words in repr(result.gate({"judge": "better", "short": "not-worse"}))
        assert result.gate("better", key="judge")


def test_the_latest_outcome_is_saved_and_holds_only_for_that_result(tmp_path):
    result = result_of("b" * 8, inputs=lacking(92))
    result.gate("better", allow_missing=True)
    gate = result.gate("not-worse", margin=0.1)
    loaded = load_result(result.save(tmp_path))
    assert loaded.last_gate == gate and loaded.to_dict()["gate"] == {
        "rule": "not-worse",
        "margin": 0.1,
        "keys": ["judge"],
        "allow_missing": False,
        "slices": False,
        "one_comparator": False,
        "passed": False,
        "reasons": list(gate.reasons),
        "checks": [{"key": "judge", "rule": "not-worse", "finding": "undecided", "reason": gate.checks[0].reason}],
    }
    for marks, kept in (("b" * 8, gate), ("b" * 7 + "a", None)):
        fetched = result_of(marks, inputs=lacking(92))
        fetched.keep_gate_of(loaded)
        assert fetched.last_gate == kept


def test_a_cancel_is_said_once():
    result = result_of("b", n_pairs=9, status=Status.CANCELLED, cause="It was cancelled.")
    assert result.gate("better").reasons[0] == "The run was cancelled with 1 of 9 pairs reached."


@pytest.mark.parametrize(
    ("rules", "findings"),
    [
        ({"help": "better", "tone": "not-worse"}, ["passed", "passed"]),
        ({"help": "not-worse", "tone": "better"}, ["passed", "equivalent"]),
        ({"help": "better", "*": "not-worse"}, ["passed", "passed", "worse"]),
        ("help=better, tone=not-worse", ["passed", "passed"]),
        ("not-worse\nspeed=better", ["passed", "passed", "worse"]),
    ],
)
def test_each_comparator_can_have_its_own_rule(rules, findings, tmp_path):
    result = result_of(["bta"] * 60, keys=("help", "tone", "speed"))
    gate = result.gate(rules)
    assert [check.finding for check in gate.checks] == findings and gate.passed == (set(findings) == {"passed"})
    assert "better on " in gate.terms and "no more than 5 points worse on " in gate.terms
    assert load_result(result.save(tmp_path)).last_gate == gate


def test_a_slices_regression_fails_the_gate_only_if_asked():
    made = [*[Made("b", tags=("sales",))] * 60, *[Made("a", tags=("billing",))] * 12]
    result = result_of(made)
    assert result.gate("better") and "B is worse on 'billing'" in repr(result.gate("better", slices=True))
    assert result_of(made[:60]).gate("better", slices=True)
    stopped = result_of(made[:60], n_pairs=72, status=Status.STOPPED_EARLY, stop_early=True, stopped_at=60)
    assert "Resume it with --gate-slices" in repr(stopped.gate("better", slices=True))


def test_failures_cannot_hide_a_slices_regression():
    sales, failed = [Made("b", tags=("sales",))] * 60, Made("f", tags=("billing",))
    (check,) = result_of([*sales, *[failed] * 12]).gate("better", slices=True).checks
    assert check.finding == "undecided" and "'billing'" in check.reason
    assert result_of([*sales, *[failed] * 2]).gate("better", slices=True)


@pytest.mark.parametrize(
    ("marks", "rule", "finding", "words"),
    [
        ("a" * 40 + "b" * 10, "not-worse", "worse", "B is worse."),
        ("a" * 40 + "b" * 10, "better", "worse", "B is worse."),
        ("a" * 20 + "b" * 5 + "t" * 150, "not-worse", "worse", "may be worse by less than the margin"),
        ("abt" * 20, "not-worse", "too_few", "If B is as good as A, about 5"),
        ("abt" * 20, "better", "too_few", "B does not lead"),
        ("bbbaat" * 10, "better", "too_few", "--repeat "),
        ("bbb", "not-worse", "too_few", "it takes at least 6"),
        ("abt" * 200 + "f" * 40, "not-worse", "undecided", "`pairwise retry`"),
        ("abtt" * 20 + "f" * 10, "not-worse", "undecided", "`pairwise retry`"),
        ("abtt" * 20 + "f", "not-worse", "too_few", "`pairwise retry`"),
        ("b" * 12 + "f" * 8, "better", "undecided", "`pairwise retry`"),
        ("fff", "better", "undecided", "`pairwise retry`"),
    ],
)
def test_the_gate_tells_a_worse_b_from_too_few_tasks(marks, rule, finding, words):
    (check,) = result_of(marks).gate(rule).checks
    assert check.finding == finding and words in check.reason
    assert check.reason.startswith("Too few tasks to say") == (finding == "too_few")


@pytest.mark.parametrize(("marks", "missing"), [("abt" * 20, 0), ("aabbt" * 9 + "f", 0), ("abt" * 30, 3)])
def test_the_margin_that_is_offered_is_the_least_that_passes(marks, missing):
    result = result_of(marks, inputs=lacking(missing))
    margin = float(re.search(r"A margin of ([\d.]+) would do", repr(result.gate("not-worse")))[1])
    assert result.gate("not-worse", margin=margin) and not result.gate("not-worse", margin=margin - 0.01)


def test_a_margin_is_offered_only_if_the_whole_gate_then_passes():
    uneven = drawn("b" * 30 + "a" * 20, "b" * 4 + "a" * 12)
    margin = float(re.search(r"A margin of ([\d.]+) would do", repr(uneven.gate("not-worse")))[1])
    assert uneven.gate("not-worse", margin=margin) and not uneven.gate("not-worse", margin=margin - 0.01)

    regressed = result_of([*[Made("a", tags=("billing",))] * 16, *"t" * 170])
    assert "A margin of" in repr(regressed.gate("not-worse"))
    assert "A margin of" not in repr(regressed.gate("not-worse", slices=True))

    (check,) = result_of("abt" * 9, n_pairs=900, status=Status.BUDGET_EXHAUSTED).gate("not-worse").checks
    assert check.reason.endswith("it must be above 45.0%. Let the run reach its end first.")


@pytest.mark.parametrize(("missing", "finding"), [(1, "too_few"), (80, "undecided")])
def test_a_gate_that_falls_short_names_the_tasks_that_b_lacks(missing, finding):
    (check,) = result_of("t" * 20, inputs=lacking(missing)).gate("not-worse").checks
    assert check.finding == finding and f"B lacks {missing} task" in check.reason


@pytest.mark.parametrize(("margin", "watched"), [(0.05, False), (0.05, True), (0.01, True)])
def test_a_harmless_change_passes_on_the_number_of_tasks_that_is_advised(margin, watched):
    def gate(tasks):
        return result_of("t" * tasks, stop_early=watched).gate("not-worse", margin=margin)

    advised = int(re.search(r"about (\d+) tasks in all", repr(gate(20)))[1])
    assert gate(advised) and not gate(advised * 2 // 3)


def test_a_retry_is_not_advised_for_tasks_without_a_reference():
    (check,) = result_of([*"abtt" * 20, *[Made("f", kind="missing_data")] * 20]).gate("not-worse").checks
    assert check.finding == "undecided" and "such as a reference" in check.reason and "retry" not in check.reason


def test_repeats_are_not_advised_for_two_files():
    files = Inputs.model_validate({"provenance": {"variants": {side: {"file": f"{side}.csv"} for side in "ab"}}})
    assert "--repeat" not in repr(result_of("bbbaat" * 10, inputs=files).gate("better"))


@pytest.mark.parametrize(
    ("made", "missing", "words"),
    [
        ("abt" * 200, 0, "B and A are equivalent within 5 points"),
        ("ab" * 200 + "b" * 20 + "t" * 100, 0, "B is no more than 5 points worse than A"),
        ("b" * 12 + "t" * 300, 0, "B is better than A, by less than 5 points"),
        ("abt" * 200 + "f" * 30, 0, "Inconclusive"),
        ("abt" * 200, 30, "Inconclusive"),
        ([Made("t", orders=("first", "first"))] * 200, 0, "Inconclusive"),
    ],
)
def test_a_run_with_a_margin_says_in_words_what_lies_within_it(made, missing, words):
    assert f"judge: {words}" in result_of(made, inputs=lacking(missing), question=Question(margin=0.05)).summary()


def test_cases_that_came_in_after_a_stop_cannot_undo_it():
    fair, flip = Made("t", orders=("tie", "tie")), Made("t", orders=("first", "first"))
    stopped = {"status": Status.STOPPED_EARLY, "stop_early": True, "stopped_at": 120}
    assert result_of([*[fair] * 20, *[flip] * 300], n_pairs=999, **stopped).gate("not-worse")
