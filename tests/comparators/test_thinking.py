import pytest
from ag2.eval import Task, Trace
from ag2.events import ModelMessage, ModelResponse

from pairwise_workers import Contains, ExactMatch, Faster, Shorter, from_scorer
from pairwise_workers.model.answers import TURN, answers, compared_answers, has_thinking, keeping_thinking
from pairwise_workers.model.outcome import CaseFailed
from tests.support.samples import trace

THOUGHTFUL = trace("<think>Could be 42. No.</think>\n\n48")
BREVITY = from_scorer(lambda outputs: len(outputs.get("body", "")), higher_is_better=False)


async def winner(comparator, a, b):
    task = Task(task_id="t", inputs={})
    return (await comparator.compare(task=task, trace_a=a, trace_b=b, reference_outputs={"answer": "42"})).winner


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("<think>Could be 42.</think>\n\n48", "48"),
        ("\n     <THINKING>\nhm\n</Thinking>48", "48"),
        ("<think>\n\n</think>\n\n48", "48"),
        ("<think>a</think> <think>b</think>48", "48"),
        ("<think>I end with `</think>`, and\n```\nan open fence</think>48", "48"),
        ("Could be 42.\n</think>\n\n48", "48"),
        ("could be 42</think>48", "48"),
        ("could be 42 </think> 48", "48"),
        ("First.\n<think>42</think>\nSecond.", "First.\nSecond."),
        ("48 <think>Or 42? No.</think>", "48"),
        ("48\n<think>Wait, or 42", "48"),
        ("<think>hm</think>Write `<think>` first.", "Write `<think>` first."),
    ],
)
def test_thinking_is_left_out(written, answer):
    side = trace(written)
    assert (compared_answers(side), has_thinking(side), answers(side)) == ([answer], True, [written])


@pytest.mark.parametrize(
    "written",
    [
        " plain \n",
        "",
        "Write `<think>Hm.</think>` first.",
        "Like this:\n```xml\n<think>\nHm.\n</think>\n```\nDone.",
        "Like this:\n\n    <think>Hm.</think>\n",
        "Split on `</think>`.",
        "R1 reasons between <think> and </think> tags.",
        "Use <think> to open. Use </think> to close.",
        "Strip <think>...</think> from it.",
        "The closing tag is </think>.",
        'Split on "</think>" first.',
        "<think> is the tag that opens it.",
        "It opens with <think>",
    ],
)
def test_an_answer_that_only_mentions_the_tags_is_untouched(written):
    assert (compared_answers(trace(written)), has_thinking(trace(written))) == ([written], False)


async def test_every_built_in_leaves_it_out_unless_it_is_kept(provider):
    for comparator, kept in ((Contains(), "b"), (Shorter(), "a"), (BREVITY, "a"), (provider.judge(), "b")):
        assert await winner(comparator, trace("48"), THOUGHTFUL) == "tie"
        assert await winner(comparator, trace("48"), keeping_thinking(THOUGHTFUL)) == kept
    assert await winner(ExactMatch(), trace("48"), trace("<think>48?</think>42")) == "b"
    assert not has_thinking(keeping_thinking(THOUGHTFUL))


@pytest.mark.parametrize("turns", [["<think>Cut off at 42"], ["<think>42</think> "], ["42</think>"], ["Hi", "<think>"]])
@pytest.mark.parametrize("comparator", [Shorter(), Faster(), Contains(), BREVITY])
async def test_nothing_but_thinking_is_no_answer(comparator, turns):
    events = [ModelResponse(ModelMessage(text, metadata={TURN: n})) for n, text in enumerate(turns, start=1)]
    with pytest.raises(CaseFailed, match="B has no answer, only <think> text"):
        await winner(comparator, trace("a long answer"), Trace(events=events, exception=None, duration_ms=1))


async def test_a_side_that_crashed_while_thinking_loses():
    assert await winner(Shorter(), trace("a long answer"), trace("<think>Hm", exception=RuntimeError())) == "a"
