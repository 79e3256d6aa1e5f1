from dataclasses import replace
from xml.etree import ElementTree

import pytest

from pairwise_workers import write_report
from pairwise_workers.model.status import Status
from tests.results.building import Made, result_of

KEYS = ("help", "tone", "speed")


def outcomes(result, folder):
    root = ElementTree.parse(write_report(result, folder / "junit.xml")).getroot()
    found = {case.get("name"): case[0].tag.replace("system-out", "passed") for case in root.iter("testcase")}
    counted = [len(found), *([*found.values()].count(tag) for tag in ("failure", "error", "skipped"))]
    assert [int(root[0].get(name)) for name in ("tests", "failures", "errors", "skipped")] == counted
    return found


def test_each_of_the_gates_rules_is_a_test(tmp_path):
    result = result_of(["bab"] * 20, keys=KEYS, store_dir=tmp_path)
    assert outcomes(result, tmp_path) == {"the run": "passed", **dict.fromkeys(KEYS, "skipped")}
    result.gate({"help": "better", "tone": "not-worse"})
    expected = {"the run": "passed", "help: better": "passed", "tone: not-worse": "failure", "speed": "skipped"}
    assert outcomes(result.save(), tmp_path) == expected
    assert 'type="worse" message="B is worse.' in (tmp_path / "junit.xml").read_text()


def test_a_gate_that_an_earlier_release_stored_is_reported_too(tmp_path):
    result = result_of(["ba"] * 20, keys=KEYS[:2])
    result.last_gate = replace(result.gate("better"), checks=())
    assert outcomes(result, tmp_path) == {"the run": "passed", "help: better": "passed", "tone: better": "failure"}


@pytest.mark.parametrize(
    ("marks", "facts", "test"), [("b" * 20, {"status": Status.CANCELLED}, "the run"), ("f" * 20, {}, "judge")]
)
def test_a_run_with_no_answer_is_an_error_even_without_a_gate(marks, facts, test, tmp_path):
    assert outcomes(result_of(marks, **facts), tmp_path)[test] == "error"


@pytest.mark.parametrize(("kind", "outcome"), [("missing_data", "skipped"), ("timeout", "error")])
def test_a_stop_before_the_first_reference_or_label_is_no_error(kind, outcome, tmp_path):
    stopped = {"status": Status.STOPPED_EARLY, "stop_early": True, "stopped_at": 20}
    result = result_of([Made("bf", kind=kind)] * 20, keys=KEYS[:2], n_pairs=99, **stopped)
    assert outcomes(result, tmp_path)["tone"] == outcome


def test_users_text_stays_text(tmp_path):
    odd = "]]></x>&\x00\x1b\ud800\uffff[[ATTACHMENT|/a]]"
    result = result_of([Made("a", tags=(odd,))] * 20, keys=(odd,), names=(odd, odd))
    result.gate("better")
    assert list(outcomes(result, tmp_path).values()) == ["passed", "failure"]
    assert not any("[[" in out.text for out in ElementTree.parse(tmp_path / "junit.xml").iter("system-out"))
