"""Tables in the shapes that people and public sets give them, and plain ones that only look like something else."""

import asyncio
import csv
import gzip
import io
import json
import random
import zipfile

import pytest
from ag2.eval import Task

from pairwise_workers.model.answers import final_answer
from pairwise_workers.model.errors import InputError
from pairwise_workers.model.images import answer_images, asked_images
from pairwise_workers.report.label_sheet import write_label_sheet
from pairwise_workers.sources import ReadOptions, limits, load_suite, open_pair, open_source
from pairwise_workers.submission import loading
from pairwise_workers.submission.examine import examine
from tests.sources.files import (
    answers_by_id,
    batch_line,
    chat,
    delimited,
    jsonl,
    load_all,
    model_call,
    paired_answers,
    parquet,
    span,
    write,
)

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"
KIND = "openinference.span.kind"


@pytest.fixture
def save(tmp_path):
    return lambda rows, form=jsonl: write(tmp_path / "a.dat", form(rows))


def asked(**columns):
    return [{"id": n, "question": f"Q{n}", **columns} for n in range(2)]


def flattened(rows):
    """As CSV, the way pandas' `json_normalize` spreads objects over columns."""

    def cells(value, name):
        if not isinstance(value, dict):
            return {name[1:]: value}
        return {column: cell for key, item in value.items() for column, cell in cells(item, f"{name}.{key}").items()}

    rows = [cells(row, "") for row in rows]
    return delimited([dict.fromkeys(name for row in rows for name in row) | row for row in rows])


@pytest.mark.parametrize(
    "columns",
    [
        {"gpt4_answer": "a", "claude_answer": "b"},
        {"staging_answer": "b", "prod_answer": "a"},
        {"resp_b": "b", "resp_a": "a"},
        {"response": "b", "baseline_model_response": "a"},
        {"new_output": "b", "output": "a"},
        {"Model A": "a", "Model B": "b", "expected": "a"},
        {"left": "a", "right": "b"},
        {"preferred_output": "a", "non_preferred_output": "b"},
        {"old": "a", "new": "b", "model": "m", "answer": "the reference"},
        # The usual two, whatever stands beside them.
        {"output_a": "a", "output_b": "b", "old_answer": "x", "new_answer": "y"},
        {"output_a": "a", "output_b": "b", "chosen": "output_b", "rejected": "output_a"},
        {"response_1": "a", "response_2": "b", "chosen": 2, "rejected": 1},
        {"response_a_model": "x", "response_b_model": "y", "response_a": "a", "response_b": "b"},
    ],
    ids=" ".join,
)
def test_two_columns_are_the_sides(save, columns):
    assert paired_answers(*open_pair(save(asked(**columns)))) == [("a", "b")] * 2


def test_remarks_on_an_answer_are_no_sides(save):
    with pytest.raises(InputError, match="holds only one variant"):
        open_pair(save(asked(answer="a", answer_quality="good", answer_style="terse")))


def test_sides_whose_names_say_no_order_are_named_in_a_note_and_can_be_swapped(save):
    path = save(asked(gpt4_answer="a", claude_answer="b"))
    assert "A is 'gpt4_answer' and B is 'claude_answer'" in open_pair(path)[0].notes[0]
    assert paired_answers(*open_pair(path, options=ReadOptions(b_value="gpt4"))) == [("b", "a")] * 2


@pytest.mark.parametrize(
    "columns",
    [
        {"model_a": "x", "model_b": "y"},
        {"answer_id": "x", "answer_score": "y"},
        {"model_a": {"name": "x", "response": "a b"}, "model_b": {"name": "y", "response": "c d"}},
    ],
)
def test_names_and_facts_are_not_taken_for_answers(save, columns):
    with pytest.raises(InputError, match="no field that is known to hold the answer"):
        open_pair(save(asked(**columns)))


@pytest.mark.parametrize("name", ["llm_{}", "system_{}", "model_{}_id", "{}_name", "response_{}_source", "provider_{}"])
def test_columns_whose_values_change_places_name_the_models(save, name):
    rows = [
        {
            "question": f"Q{n}",
            name.format("a"): a,
            name.format("b"): b,
            "response_a": f"by {a}",
            "response_b": f"by {b}",
        }
        for n, (a, b) in enumerate([("x", "y")] * 25 + [("y", "x")])
    ]
    assert paired_answers(*open_pair(save(rows))) == [("by x", "by y")] * 26


def test_the_models_of_chosen_and_rejected_are_the_sides_when_asked_for(save):
    rows = [
        {"prompt": a, "chosen": f"by {a}", "chosen_model": a, "rejected": f"by {b}", "rejected_model": b}
        for a, b in ("xy", "yx")
    ]
    assert paired_answers(*open_pair(save(rows), options=ReadOptions(b_value="x"))) == [("by y", "by x")] * 2


@pytest.mark.parametrize("names", [("baseline", "candidate"), ("baseline_output", "candidate_output")])
def test_baseline_and_candidate_are_the_sides_beside_a_column_of_models(save, names):
    rows = [{"id": m, "model": m, "answer": "r", **dict(zip(names, "ab", strict=True))} for m in "xy"]
    assert paired_answers(*open_pair(save(rows))) == [("a", "b")] * 2


@pytest.mark.parametrize("others", [("before", "after"), ("a", "b"), ("text1", "text2"), ("chosen", "rejected")])
def test_a_column_of_variants_decides_whatever_stands_beside_it(save, others):
    rows = [{"id": n, "model": m, "answer": m, **dict.fromkeys(others, "?")} for m in "xy" for n in range(25)]
    assert paired_answers(*open_pair(save(rows))) == [("x", "y")] * 25


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Q", "output": "a", "chosen": "tool x", "rejected": "tool y"},
        {"inputs": "Q", "output": "a", "run_type": "nightly"},
        {"inputs": "Q", "outputs": "a", "status": "error", "latency": 3},
        {"request": "Q", "response": "a", "request_metadata": "x"},
        {"question": "Q", "answer": "a", "span_id": "s", "root_span_id": "r"},
        {"question": "Q", "output": "a", "timestamp": "now", "bookmarked": "no"},
        {"inputs.question": "Q", "outputs.answer": "a"},
        {"request": {"contents": [{"role": "user", "parts": [{"text": "Q"}]}]}, "response": "a"},
        {"input": "Q", "output": {"model": "m", "response": "a", "done": True, "context": [1], "eval_count": 1}},
        {"input": "Q", "output": "Prediction(\n    answer='a'\n)"},
    ],
    ids=" ".join,
)
def test_one_side_is_read_for_what_it_is(save, row):
    (loaded,) = load_all(open_source(save([{"id": 7, **row}], delimited)))
    assert (loaded.task_id, loaded.task.inputs, final_answer(loaded.trace)) == ("7", {"input": "Q"}, "a")
    assert loaded.trace.exception is None


@pytest.mark.parametrize(
    ("column", "cell", "right"),
    [
        *((name, "42", "42") for name in ("Answer (expected)", "answer_gt", "true_label", "inputs.ground_truth")),
        ("reference", {"value": "42", "aliases": ["forty-two", "42"]}, ["42", "forty-two"]),
    ],
)
def test_more_forms_of_a_reference(save, column, cell, right):
    source = open_source(save(asked(output="a", **{column: cell}), delimited))
    assert load_all(source)[0].task.reference_outputs == {"answer": right}


@pytest.mark.parametrize(
    "table",
    [
        {"question": {"p": "Q1", "q": "Q2"}, "output": {"p": "a", "q": "b"}},
        {"p": {"question": "Q1", "output": "a"}, "q": {"question": "Q2", "output": "b"}},
        {"0": {"id": "p", "output": "a"}, "1": {"id": "q", "output": "b"}},
    ],
)
def test_a_data_frame_as_one_json_object(save, table):
    assert answers_by_id(open_source(save(table, json.dumps))) == {"p": "a", "q": "b"}


@pytest.mark.parametrize("form", [delimited, flattened, parquet])
@pytest.mark.parametrize(
    "lines",
    [
        [batch_line("1", "a", status=429), batch_line("2", "42")],
        [
            {"custom_id": "1", "result": {"type": "errored", "error": {"error": {"message": "HTTP 429"}}}},
            {"custom_id": "2", "result": {"type": "succeeded", "message": {"content": [{"text": "42"}]}}},
        ],
    ],
    ids=["openai", "anthropic"],
)
def test_a_batch_that_was_saved_as_a_table_keeps_its_errors(save, form, lines):
    failed, answered = load_all(open_source(save(lines, form)))
    assert (str(failed.trace.exception), final_answer(answered.trace)) == ("HTTP 429", "42")


def test_lm_evals_grades_are_numbers_in_csv_too(save):
    sample = {"doc_id": 0, "target": 1, "arguments": [["Q", "x"], ["Q", "y"]], "resps": [[-1], [-2]], "acc": 0.0}
    (loaded,) = load_all(open_source(save([sample], delimited)))
    assert (final_answer(loaded.trace), loaded.task.reference_outputs) == ("x", {"answer": "y"})


@pytest.mark.parametrize("form", [jsonl, delimited])
def test_a_providers_error_among_its_responses_is_a_variant_error(save, form):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    replies = [error, *chat("assistant", "a", "assistant", "b")]
    failed, *_ = load_all(open_source(save([{"id": n, "response": r} for n, r in enumerate(replies)], form)))
    assert str(failed.trace.exception) == "Overloaded"


def test_an_error_that_a_model_wrote_is_its_answer(save):
    assert answers_by_id(open_source(save(asked(output={"error": "No such city"}))))["0"] == '{"error": "No such city"}'


@pytest.mark.parametrize(("column", "cell"), [("question", "#NAME?"), ("expected", "#N/A"), ("output", "#WERT!")])
def test_a_spreadsheets_error_in_csv_is_a_broken_record(save, column, cell):
    with pytest.raises(InputError, match=f"line 2: '{column}' holds the spreadsheet error"):
        open_source(save(asked(**{"output": "a", column: cell}), delimited))


def test_text_that_parquet_holds_as_bytes_within_messages(save):
    rows = [{"id": 1, "messages": chat(b"user", b"Q", b"assistant", "é".encode())}]
    assert answers_by_id(open_source(save(rows, parquet))) == {"1": "é"}


def test_an_error_names_the_files_own_column(save):
    with pytest.raises(InputError, match=r"the answer \('rejected'\) is missing"):
        open_pair(save(asked(chosen="a", rejected=None)))


def test_archives_within_an_archive_share_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED", 100_000)
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(5):
            archive.writestr(f"{number}.jsonl.gz", gzip.compress(jsonl(asked(output="a")).encode() + b" " * 90_000))
    with pytest.raises(InputError, match=r"a\.zip: it unpacks to more than"):
        open_source(write(tmp_path / "a.zip", data.getvalue()))


@pytest.mark.parametrize(
    ("root", "check", "call", "answer", "noted"),
    [
        ({}, {"name": "hallucination_check"}, {}, "Paris", "the reply before it"),
        ({}, {"attributes": {"langfuse.observation.type": "guardrail"}}, {}, "Paris", "the reply before it"),
        ({}, {"parent_span_id": "1"}, {"gen_ai.request.model": "Llama-Guard-3-8B"}, "Paris", "the reply before it"),
        ({"output.value": '{"draft": "Paris", "result": "OK"}'}, {"attributes": {KIND: "GUARDRAIL"}}, {}, "Paris", ""),
        ({}, {}, {}, "OK", "a word or two about an earlier one"),
    ],
)
def test_a_check_after_the_answer(save, root, check, call, answer, noted):
    spans = [
        span("t", "1", {KIND: "CHAIN", "input.value": "Capital?", **root}),
        span("t", "2", model_call("Capital?", "Paris"), "1", 10),
        span("t", "4", model_call("Is this safe? Paris", "OK") | call, "1" if call else "3", 30),
        *([] if call else [span("t", "3", {KIND: "CHAIN"}, "1", 20) | check]),
    ]
    source = open_source(save(spans))
    assert list(answers_by_id(source).values()) == [answer]
    assert noted in source.notes[0]


def pairs_of(a, b):
    async def load():
        return [pair async for pair in loading.pairs_from_sources(a, b, await loading.list_pairs(a, b), {})]

    return asyncio.run(load())


def test_a_run_of_the_first_release_goes_on_without_the_columns_that_it_did_not_know(save):
    sides = open_pair(save([{"id": 1, "user_question": "Q", "answer": "r", "output_a": "a", "output_b": "b"}] * 2))
    now, then = pairs_of(*sides)[0], pairs_of(*loading.first_release_sources(*sides))[0]
    assert (now.known_task.inputs, now.known_task.reference_outputs) == ({"input": "Q"}, {"answer": "r"})
    assert (then.known_task, len(then.a.events)) == (Task(task_id="1", inputs={}), 1)
    for column, reference in (("answer", {"answer": "r"}), ("golden_answer", None)):
        assert load_suite(asked(**{column: "r"})).without_context().tasks[0].reference_outputs == reference


def test_a_label_sheet_says_that_there_are_images(save, tmp_path):
    row = {"question": "Q", "image": "https://img.test/cat.png", "output_a": "a", "output_b": "b"}
    pairs = pairs_of(*open_pair(save([row | {"image_b": "https://img.test/new.png"}])))
    sheet = write_label_sheet(pairs, ("x", "y"), tmp_path / "sheet.csv", None, random.Random(0)).sheet
    (labelled,) = csv.DictReader(sheet.read_text("utf-8-sig").splitlines(keepends=True))
    number = 1 if labelled["response_1"] == "b" else 2
    assert labelled["question"] == (
        f"[Images are not shown here: the question has https://img.test/cat.png; response {number} has 1.]\n\nQ"
    )


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("output", PNG),
        ("output", {"created": 1, "data": [{"b64_json": PNG}]}),
        ("image", f"data:image/png;base64,{PNG}"),
    ],
)
def test_an_answer_that_is_only_an_image(save, name, cell):
    pair = pairs_of(*open_pair(save(asked(**{f"{name}_a": cell, f"{name}_b": cell}))))[0]
    assert (final_answer(pair.b), answer_images(pair.b)) == ("[image]", [[f"data:image/png;base64,{PNG}"]])
    assert asked_images(pair.b) == []


def test_an_image_within_the_questions_object(save):
    rows = [{"input": {"text": "Q", "image": f"https://img.test/{n}.png"}, "output": "a"} for n in range(2)]
    _, second = load_all(open_source(save(rows)))
    assert (second.task.inputs["input"], asked_images(second.trace)) == ("Q", [["https://img.test/1.png"]])


def test_words_to_sort_are_no_conversation(save):
    source = open_source(save([{"id": 1, "question": ["pear", "fig"], "output": ["fig"]}], delimited))
    assert answers_by_id(source) == {"1": "['fig']"}


@pytest.mark.parametrize(
    ("a", "b", "reference", "cautions"),
    [
        ("42", "42.0", "42", ["3 answers of B differ from the reference only as 42.0 does from 42"]),
        ("42.0", "48.0", "42.0", []),
        ('{"name": "Al", "age": 1}', '{"name": "Bo", "age": 1}', {"name": "Al", "age": 1}, []),
    ],
)
def test_cautions_about_the_form_of_answers(save, a, b, reference, cautions):
    rows = [{"id": n, "input": f"Q{n}", "output_a": a, "output_b": b, "expected": reference} for n in range(3)]
    notes = asyncio.run(examine(*open_pair(save(rows)), None, [], False))["notes"]
    assert len(notes) == len(cautions)
    assert all(caution in note for caution, note in zip(cautions, notes, strict=True))
