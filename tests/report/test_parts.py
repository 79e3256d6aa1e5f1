"""What the parts that the report and the viewer share say, read without a browser."""

import re

import pytest
from ag2.eval import Task
from ag2.events import ToolCallEvent, ToolErrorEvent

from pairwise_workers.model.codec import Pair
from pairwise_workers.model.spec import Inputs
from pairwise_workers.report.filters import Links
from pairwise_workers.report.summary import summary_html
from pairwise_workers.report.task_view import transcript
from pairwise_workers.report.templates import macros
from tests.results.building import Made, result_of
from tests.support.samples import trace
from tests.support.viewer import plain


@pytest.mark.parametrize(
    ("reference", "shown"),
    [
        ({"answer": "5pi", "turns": ["Area is 3", "5pi"]}, ["Area is 3", "5pi"]),
        ({"answer": "", "turns": ["Area is 3", ""]}, ["Area is 3", None]),
        ({"answer": "5pi"}, [None, "5pi"]),
        ({"answer": "5pi", "turns": ["a", "b"]}, [None, 'answer: 5pi\nturns: ["a", "b"]']),
        ({"turns": 2}, [None, "turns: 2"]),
    ],
)
def test_each_turn_has_its_own_reference(reference, shown):
    task = Task(task_id="t", inputs={"turns": ["Area?", "Circle?"]}, reference_outputs=reference)
    turns = transcript(Pair(index=0, task=task, a=trace("One."), b=trace("Two."))).turns
    assert [turn.reference and plain(turn.reference.raw) for turn in turns] == [text and plain(text) for text in shown]


def test_folded_tool_calls_are_named_and_a_failure_among_them_shows():
    calls = [ToolCallEvent(name) for name in ("search", "search", "fetch", "fetch")]
    events = [*calls, ToolErrorEvent.from_call(calls[-1], OSError("gone"))]
    pair = Pair(index=0, task=Task(task_id="t", inputs={}), a=trace("One.", events=events), b=trace("Two."))
    html = macros("task.html").answer(transcript(pair).turns[0].answers[0], "A", "a")
    assert plain(re.search("<summary>.*?</summary>", html, re.S)[0]) == "4 tool calls: search, fetch with a failure"


def test_notes_on_the_inputs_are_folded_below_what_matters():
    result = result_of("ba", inputs=Inputs(notes=("a.csv: not used: 'x'.", "b.csv: not used: 'x'.")))
    above, _, folded = summary_html(result, Links()).partition('<details class="notes">')
    assert "not used" not in above and plain(folded).startswith("2 notes on the inputs a.csv: not used")


@pytest.mark.parametrize(("tags", "is_shown"), [(("all",), False), ((), True)])
def test_a_tag_that_every_task_has_is_no_slice(tags, is_shown):
    result = result_of([Made("b", tags=("all",)), Made("a", tags=tags)])
    assert ("1 slice" in summary_html(result, Links())) == is_shown
