import pytest

from pairwise_workers.model.errors import InputError
from pairwise_workers.model.status import Status
from tests.results.building import result_of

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
    ],
)
def test_a_mistyped_gate_is_refused(arguments, words):
    with pytest.raises(InputError, match=words):
        result_of("b" * 20).gate(**arguments)
