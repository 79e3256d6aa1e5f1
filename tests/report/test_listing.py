"""The list of tasks that the report and the viewer share."""

from collections import Counter

import pytest
from hypothesis import given, settings, strategies as st

from pairwise_workers import add_labels
from pairwise_workers.model.spec import Inputs
from pairwise_workers.report.filters import Filters, excerpt, parse_search
from pairwise_workers.report.listing import tasks_of
from tests.results.building import Made, result_of
from tests.results.test_labels import filled, made


def counted(result, **filters):
    wanted = {*Filters(**filters).facets()}
    return Counter(task.inside for task in tasks_of(result) if wanted <= task.facets())[True]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.text("abtf-", min_size=2, max_size=2), min_size=6, max_size=18), st.integers(1, 3), st.integers(0, 6)
)
def test_the_tasks_inside_the_verdict_add_up_to_it(marks, repeats, stop):
    marks = marks[: len(marks) // repeats * repeats]
    pairs = [Made(mark, f"t{n // repeats}", ("odd",) * (n // repeats % 2)) for n, mark in enumerate(marks)]
    stopped = {"stopped_at": min(stop * repeats, len(pairs)), "status": "stopped_early"} if stop else {}
    result = result_of(pairs, keys=("x", "y"), inputs=Inputs(repeats=repeats), **stopped)
    for key, verdict in result.verdicts.items():
        for tag, part in [("", verdict), *((part.tag, part) for part in verdict.slices)]:
            found = [counted(result, comparator=key, tag=tag, outcome=name) for name in ("b", "tie", "a", "failed")]
            assert found == [part.wins, part.ties, part.losses, part.failed]


def test_peoples_labels_count_only_under_their_own_key(tmp_path):
    result = result_of(made(8, mark="a"), store_dir=tmp_path)
    labelled = add_labels(result, filled(result, tmp_path / "sheet.jsonl"))
    assert (counted(labelled, outcome="b"), counted(labelled, outcome="b", comparator="human")) == (0, 8)
    assert counted(labelled, only="disagreements") == 8


@pytest.mark.parametrize(
    ("search", "expected"),
    [("moon", "The Moon pulls."), ("needle", "…" + "word " * 8 + "needle" + " x" * 80 + "…"), ("sun", "")],
)
def test_an_excerpt_begins_at_a_word_and_keeps_to_its_line(search, expected):
    text = "Why?\nThe Moon pulls.\n" + "word " * 20 + "needle" + " x" * 100
    assert excerpt(text, parse_search(Filters(q=search), lambda _: False, ())) == expected
