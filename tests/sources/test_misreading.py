"""The cautions about input that was read without an error, and yet looks wrong."""

import json

import pytest

from pairwise_workers import Contains, ExactMatch, Shorter, evaluate_pairwise
from pairwise_workers.sources import load_suite, open_pair
from pairwise_workers.submission.checks import PairChecks
from pairwise_workers.submission.examine import examine
from pairwise_workers.submission.loading import list_pairs, pairs_from_sources, pairs_from_suite
from tests.sources.files import DATA, jsonl, needs_data, write


def misread(notes):
    return [note.partition("may be misread: ")[2] for note in notes if "may be misread" in note]


async def checked(a, b=None, suite=None):
    tasks = suite and load_suite(suite)
    return misread((await examine(*open_pair(a, b, suite=tasks), tasks, [], False))["notes"])


@pytest.fixture
def both(tmp_path):
    def save(change, count=4):
        rows = ({"id": n, "question": f"q{n}", "old": f"{n}", "new": f"It is {n}."} | change(n) for n in range(count))
        return write(tmp_path / "both.jsonl", jsonl(rows))

    return save


def envelope(n):
    return {"data": {"reply": f"{n}"}, "status": "ok"}


@pytest.mark.parametrize(
    ("change", "caution"),
    [
        (lambda n: {"new": envelope(n)}, "every answer of B is JSON of one shape, an object with 'data', 'status'."),
        (lambda n: {"old": repr([envelope(n)])}, "every answer of A is JSON of one shape, a list of objects with"),
        (lambda n: {"old": [f"{n}"]}, "every answer of A is JSON of one shape, a list of one item"),
        (lambda n: {"new": envelope(n) if n else "Timeout"}, "nearly every answer of B"),
        (lambda n: {"question": "default"}, "every task has the same question, 'default'"),
        (lambda n: {"question": ""}, "every question in 'question' is empty"),
        (lambda n: {"reference": f"#### {n}"}, "neither side ever matches the reference, such as '#### 0' against '0'"),
        (lambda n: {"reference": "t"}, "neither side ever matches the reference"),
    ],
)
async def test_check_says_what_looks_misread(both, change, caution):
    (found,) = await checked(both(change, 12))
    assert found.startswith(caution)


@pytest.mark.parametrize(
    "change",
    [
        lambda n: {},
        lambda n: {"new": envelope(n) if n % 2 else "Plain."},
        lambda n: {"new": {f"key {n}": 1}},
        lambda n: {"new": json.dumps({"City": n}), "reference": json.dumps({"City": 3})},
        lambda n: {"question": "Summarise.", "passage": f"p{n}"},
        lambda n: {"question": "Summarise.", "context_a": f"p{n}", "context_b": f"r{n}"},
        lambda n: {"question": "Describe.", "image_url": f"https://example.com/{n}.png"},
        lambda n: {"question": "Tell a joke.", "id": 1},
        lambda n: {"reference": "3"},
        lambda n: {"reference": "A model answer, which a judge is to go by and nobody repeats."},
    ],
)
async def test_ordinary_input_gets_no_caution(both, change):
    assert await checked(both(change)) == []


async def test_plain_answers_after_many_of_one_shape_are_seen(both):
    assert await checked(both(lambda n: {"new": envelope(n)} if n < 150 else {}, 1500)) == []


@pytest.mark.parametrize(("comparator", "cautions"), [(ExactMatch(), 1), (Contains(), 0), (Shorter(), 0)])
async def test_a_run_matches_references_by_its_own_rules(both, comparator, cautions):
    a, b = open_pair(both(lambda n: {"old": "No idea.", "reference": f"{n}"}))
    checks = PairChecks([comparator])
    async for pair in pairs_from_sources(a, b, await list_pairs(a, b), {}):
        checks.see(pair)
    assert len(misread(checks.conclude())) == cautions


@pytest.mark.parametrize(("question", "caution"), [("Hello", "the same question"), (" ", "an empty question")])
async def test_before_answers_exist_the_questions_are_checked(question, caution):
    checks = PairChecks([ExactMatch()])
    async for pair in pairs_from_suite(list(load_suite([{"input": question, "answer": "x"}] * 3)), None):
        checks.see(pair)
    (found,) = misread(checks.conclude())
    assert caution in found


async def test_the_caution_is_logged_at_the_start_and_kept_in_the_result(both, caplog, fleet):
    a, b = open_pair(both(lambda n: {"new": envelope(n)}))
    result = await evaluate_pairwise(a, b, comparators=[Shorter()], store_dir=None, settings=fleet.settings)
    assert len(misread(caplog.messages)) == 1
    assert misread(result.facts.inputs.notes) == misread(caplog.messages)
    assert "every answer of B is JSON of one shape" in result.summary()


@needs_data
@pytest.mark.parametrize(
    "names",
    [
        ("llmbar/Natural/dataset.json",),
        ("mt_bench/model_answer/gpt-3.5-turbo.jsonl", "mt_bench/model_answer/Qwen__Qwen2-7B-Instruct.jsonl"),
        (
            *("mt_bench/model_answer/gpt-3.5-turbo.jsonl", "mt_bench/model_answer/Qwen__Qwen2-7B-Instruct.jsonl"),
            "mt_bench/question.jsonl",
        ),
        ("arena_hard/model_answer/gpt-4-0314.jsonl", "arena_hard/model_answer/gpt-3.5-turbo-0125.jsonl"),
    ],
)
async def test_published_data_gets_no_caution(names):
    assert await checked(*(DATA / name for name in names)) == []
