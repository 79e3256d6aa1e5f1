import pytest
from ag2.eval import Task, scorer
from ag2.eval.scorers import final_answer_matches
from ag2.events import ToolCallEvent, ToolErrorEvent, Usage, UsageEvent

from pairwise_workers import (
    Contains,
    ExactMatch,
    Faster,
    FewerTokens,
    NoErrors,
    Shorter,
    evaluate_pairwise,
    from_scorer,
)
from pairwise_workers.model.outcome import CaseFailed
from tests.support.parts import part
from tests.support.samples import longer_wins, sources, trace, winners

CRASHED = trace(None, exception=RuntimeError("boom"), duration_ms=1)
TOOL_ERROR = trace("fine", events=[ToolErrorEvent.from_call(ToolCallEvent("f"), KeyError())])
PARIS = {"answer": "Paris"}


def using(tokens):
    return trace("x", events=[UsageEvent(Usage(prompt_tokens=tokens, completion_tokens=1))])


@scorer
def raises(outputs):
    raise ValueError("broken scorer")


async def decide(comparator, a, b, reference=None):
    a, b = (trace(side) if isinstance(side, str) else side for side in (a, b))
    return await comparator.compare(task=Task(inputs={}), trace_a=a, trace_b=b, reference_outputs=reference)


@pytest.mark.parametrize(
    ("comparator", "a", "b", "reference", "winner"),
    [
        (ExactMatch(), " paris\n", "It is Paris", PARIS, "a"),
        (ExactMatch(), "Rome", "Oslo", PARIS, "tie"),
        (ExactMatch(), CRASHED, "0", {"count": 0}, "b"),
        (Contains(), "Rome", "It is PARIS.", PARIS, "b"),
        (Contains(), "Lutetia", "Paris", {"answer": ["Paris", "Lutetia"]}, "tie"),
        (Shorter(), "ab", "abc", None, "a"),
        (Shorter(), CRASHED, "a long answer", None, "b"),
        (Faster(), trace("x", duration_ms=9), trace("x", duration_ms=3), None, "b"),
        (Faster(), trace("x", duration_ms=9), CRASHED, None, "a"),
        (FewerTokens(), using(5), using(6), None, "a"),
        (Shorter(), "an answer", "", None, "a"),
        (Shorter(), "an answer", trace("", events=[ToolCallEvent("f")]), None, "b"),
        (Faster(), trace(" \n", duration_ms=1), "x", None, "b"),
        (Faster(), trace(None, duration_ms=1), trace(None), None, "a"),
        (FewerTokens(), using(5), "", None, "a"),
        (NoErrors(), "fine", "", None, "a"),
        (NoErrors(), TOOL_ERROR, "fine", None, "b"),
        (NoErrors(), TOOL_ERROR, CRASHED, None, "tie"),
        (from_scorer(final_answer_matches()), "Rome", '{"answer": "paris"}', PARIS, "b"),
        (from_scorer(lambda outputs: len(outputs["body"]), higher_is_better=False), "a", "bb", None, "a"),
    ],
)
async def test_the_rule_decides(comparator, a, b, reference, winner):
    assert (await decide(comparator, a, b, reference)).winner == winner


@pytest.mark.parametrize(
    ("comparator", "a", "reference", "message"),
    [
        (Contains(), "x", {"answer": " "}, "no reference"),
        (ExactMatch(), trace(None), PARIS, "no readable answer"),
        (Faster(), trace("x", duration_ms=0), None, "no duration"),
        (Faster(), trace(None, duration_ms=1), None, "no readable answer"),
        (NoErrors(), trace(None), None, "no readable answer"),
        (FewerTokens(), "x", None, "no token counts"),
        (from_scorer(raises), "x", None, "broken scorer"),
        (from_scorer(lambda: "a label"), "x", None, "No score"),
    ],
)
async def test_what_cannot_be_measured_is_a_failure(comparator, a, reference, message):
    with pytest.raises(CaseFailed, match=message):
        await decide(comparator, a, using(5), reference)


@pytest.mark.parametrize("comparator", [Contains(), ExactMatch(), Shorter(), from_scorer(final_answer_matches())])
async def test_two_crashes_are_no_tie(comparator):
    with pytest.raises(CaseFailed, match="Both sides crashed"):
        await decide(comparator, CRASHED, CRASHED, PARIS)


@pytest.mark.parametrize("other", ["", CRASHED])
async def test_two_sides_that_gave_nothing_are_no_tie(other):
    with pytest.raises(CaseFailed, match="Neither side answered"):
        await decide(Shorter(), "", other)


async def test_a_scorer_travels_by_ref(fleet):
    scorers = [
        part("answer_length"),
        from_scorer(part("answer_length"), key="brevity", higher_is_better=False),
        "shorter",
    ]
    result = await evaluate_pairwise(*sources(6), comparators=scorers, store_dir=None, settings=fleet.settings)
    assert winners(result, "answer_length") == longer_wins(6)
    assert winners(result, "brevity") == winners(result, "shorter")
    assert fleet.state(result.run_id)["lanes"] == "fff"


@pytest.mark.parametrize("comparator", [ExactMatch(), Contains()])
@pytest.mark.parametrize(
    ("wrong", "right", "reference"),
    [
        ('["Ann"]', '["ann","Bo"]', ["Ann", "Bo"]),
        ("Cy", "Bo", ["Ann", "Bo"]),
        ('{"x": 2, "y": 2}', '{"y": 2, "x": 1}', {"x": 1, "y": 2}),
        ("cafe", "cafe\u0301", "caf\u00e9"),
    ],
)
def test_a_structured_answer_is_compared_with_the_whole_reference(comparator, wrong, right, reference):
    assert comparator.decide(trace(wrong), trace(right), {"answer": reference}).winner == "b"
