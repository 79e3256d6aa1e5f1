"""What a worker records of a comparator's outcome or error."""

import json
from decimal import Decimal

import pytest
from ag2.config import OpenAIConfig
from ag2.eval import PairwiseOutcome, scorer
from ag2.events import ToolCallEvent, ToolErrorEvent

from pairwise_workers import evaluate_pairwise, from_scorer, open_source, pairwise_judge, run_pairwise
from pairwise_workers.comparators.free import Shorter
from pairwise_workers.model.codec import decode_trace, encode_trace
from pairwise_workers.model.outcome import Outcome, PairFacts
from tests.support.parts import part
from tests.support.provider import Error
from tests.support.samples import source, sources, trace

AWKWARD = 'pä"ss\\word'


class Calling:
    key = "mine"

    def __init__(self, function):
        self.function = function

    async def compare(self, *, task, **traces):
        return self.function(task.task_id)


@pytest.fixture
def compare(fleet):
    return lambda count, *comparators: evaluate_pairwise(
        *sources(count), comparators=comparators, store_dir=None, settings=fleet.settings
    )


@pytest.fixture
def secrets(monkeypatch):
    for name, value in {"DB_PASSWORD": "12345678", "MAIL_PASSWORD": AWKWARD, "TEST_PASSWORD": "exception"}.items():
        monkeypatch.setenv(name, value)


async def test_a_failure_dressed_as_a_tie_is_recorded_as_a_failure(compare):
    outcomes = {
        "t0": PairwiseOutcome("tie", "The grader is down.", {"error": True}),
        "t1": PairwiseOutcome("tie", detail={"missing": True}),
        "t2": PairwiseOutcome("tie", "judge returned no verdict"),
        "t3": PairwiseOutcome("tie", detail={"error": False}),
        "t4": PairwiseOutcome("a", detail={"error": True}),
    }
    result = await compare(5, Calling(outcomes.get))
    assert [failure.kind for failure in result.failures] == ["error", "missing_data", "no_verdict"]
    assert result.tally("mine") == (1, 0, 1) and "The grader is down." in result.failures[0].message


@pytest.mark.parametrize(("keep", "winner", "length"), [(False, "b", 2), (True, "a", 21)])
async def test_the_choice_to_keep_thinking_reaches_every_built_in_and_the_lengths(
    fleet, tmp_path, keep, winner, length
):
    class Wrapping:
        key = "wrapping"
        compare = Shorter().compare

    (tmp_path / "b.jsonl").write_text(json.dumps({"id": "t", "output": "<think>Hmm.</think>42"}))
    b = open_source(tmp_path / "b.jsonl", keep_thinking=keep)
    result = await evaluate_pairwise(
        source({"t": "It is 42."}), b, comparators=["shorter", Wrapping()], store_dir=None, settings=fleet.settings
    )
    assert [case.winner for case in result.cases] == [winner] * 2 and result.pairs[0].length_b == length


async def test_secrets_leave_a_details_texts_and_keys_and_its_numbers_stay(compare, secrets):
    detail = {"score": 0.123456789, "login": ["12345678", AWKWARD], AWKWARD: 1, "error": KeyError(AWKWARD)}
    result = await compare(1, Calling(lambda _: PairwiseOutcome("a", json.dumps(AWKWARD), detail)))
    assert result.cases[0].detail == {"score": 0.123456789, "login": ["***", "***"], "***": 1, "error": "'***'"}
    assert result.cases[0].reasoning == '"***"'


def test_secrets_leave_a_traces_errors_and_it_stays_readable(secrets):
    error = ValueError(Decimal("0.123456789"), {AWKWARD: "12345678"})
    stored = encode_trace(trace("Hi", events=[ToolErrorEvent.from_call(ToolCallEvent("login"), error)]))
    event = decode_trace(stored).events[0]
    assert event.error.args == (Decimal("0.123456789"), {"***": "***"})
    assert "word" not in event.result.parts[0].content


def test_only_a_secret_in_a_text_keeps_a_judge_off_the_workers(secrets):
    numbered, worded = (OpenAIConfig("m", **settings) for settings in ({"seed": 123456789}, {"stop": [AWKWARD]}))
    assert pairwise_judge(numbered, criterion="Better?", key="k").local_reason is None
    assert "secret" in pairwise_judge(worded, criterion="Better?", key="k").local_reason


@pytest.mark.parametrize(
    ("stored", "read"),
    [
        ('{"a": 0.***9, "b": [***, 2], "c": "x \\" ***"}', {"a": "0.***9", "b": ["***", 2], "c": 'x " ***'}),
        ('{"a": "\\u***"}', {"unreadable": '{"a": "\\u***"}'}),
        (None, {}),
    ],
)
def test_a_detail_that_the_first_release_spoilt_can_be_read(stored, read):
    assert Outcome((0, 0), "a", PairFacts(0, "t"), detail=stored).read_detail() == read


def look_up(task_id):
    local = "a local " + "variable"
    try:
        {"api_key": "sk-written-in-the-source"}[AWKWARD]
    except KeyError as error:
        raise ValueError(f"No grade for {task_id}, {len(local)}.") from error


async def test_a_failure_keeps_the_users_frames_and_their_causes_without_secrets(compare, secrets):
    text = (await compare(1, Calling(look_up))).failures[0].traceback
    assert "KeyError: '***'" in text and "in compare" in text and text.endswith("ValueError: No grade for t0, 16.")
    assert all(__file__ in line for line in text.splitlines() if "File " in line)
    assert "sk-written" not in text and "a local variable" not in text


async def test_a_traceback_is_bounded(compare):
    def nested(task_id, depth=60):
        try:
            return nested(task_id, depth - 1) if depth else 1 / 0
        except Exception as error:
            raise ValueError("x" * 5000) from error

    text = (await compare(1, Calling(nested))).failures[0].traceback
    assert len(text) <= 6000 and "ZeroDivisionError" in text


async def test_scorers_and_factories_have_tracebacks_and_failures_from_elsewhere_have_none(compare, fleet, provider):
    @scorer
    def ratio(outputs):
        return 1 / 0

    provider.script = lambda call: Error(400)
    others = [provider.judge(), part("Longer", trouble={"*": "none"})]
    scored, *rest = (await compare(1, from_scorer(ratio), *others)).failures
    assert "in ratio" in scored.traceback and [failure.traceback for failure in rest] == [None] * 2

    variants = {"variant_a": part("terse"), "variant_b": part("unbuildable", url="")}
    result = await run_pairwise("Hi", **variants, comparators=["shorter"], settings=fleet.settings)
    assert "in unbuildable" in result.failures[0].traceback.splitlines()[1]
