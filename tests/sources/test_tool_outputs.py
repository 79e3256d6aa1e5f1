"""OpenAI batch output, Inspect logs and promptfoo output, beyond what the published samples show."""

import json

import pytest

from pairwise_workers.model.answers import final_answer
from pairwise_workers.model.errors import InputError
from pairwise_workers.sources import ReadOptions, open_pair, open_source
from pairwise_workers.sources.archive import ZipFile
from tests.sources.files import (
    SAMPLES,
    answers_by_id,
    batch_line,
    inspect_log,
    inspect_sample,
    jsonl,
    load_all,
    paired_answers,
    promptfoo_output,
    promptfoo_result,
    write,
)

ZSTANDARD = 93


def errors(source):
    return [loaded.trace.exception and str(loaded.trace.exception) for loaded in load_all(source)]


def test_failed_batch_rows_are_variant_errors(tmp_path):
    expired = {"custom_id": "1", "response": None, "error": {"message": "expired"}}
    refused = {"custom_id": "2", "response": {"status_code": 400, "body": {"error": {"message": "too long"}}}}
    source = open_source(
        write(tmp_path / "a.jsonl", jsonl([expired, refused, batch_line("3", "x", 500), batch_line("4", "x")]))
    )
    assert errors(source) == ["expired", "too long", "HTTP 500", None]
    assert (source.format, source.variant_errors) == ("openai-batch", 3)


def test_a_batch_row_with_no_text_is_reported(tmp_path):
    with pytest.raises(InputError, match="line 2: the response has no readable answer"):
        open_source(write(tmp_path / "a.jsonl", jsonl([batch_line("1", "x"), batch_line("2", None)])))


def test_one_epoch_of_an_inspect_log_is_read(tmp_path):
    path = write(
        tmp_path / "a.json", json.dumps(inspect_log(inspect_sample(1, "first"), inspect_sample(1, "second", 2)))
    )
    assert [len(open_source(path)), answers_by_id(open_source(path))] == [1, {"1": "first"}]
    assert "only epoch 1 is read" in open_source(path).notes[0]
    assert answers_by_id(open_source(path, epoch=2)) == {"1": "second"}


def test_all_epochs_of_an_inspect_log_are_samples_of_their_task():
    loaded = load_all(open_source(SAMPLES / "inspect-epochs.eval", epoch="all"))
    assert [task_id for task_id, _, _ in loaded] == ["q0", "q1"] * 3
    assert {trace.tokens.input for _, trace, _ in loaded} == {9010}  # 9,000 of them were read from the cache.
    with pytest.raises(InputError, match="a number from 1, or 'all'"):
        open_source(SAMPLES / "inspect-epochs.eval", epoch=0)


def epochs(side, numbers):
    return inspect_log(*(inspect_sample(1, f"{side}{number}", number) for number in numbers))


def repeats(side, numbers):
    return promptfoo_output(*(promptfoo_result(number + 8, 0, "cat", f"{side}{number}") for number in numbers))


def repetitions(side, numbers):
    return [{"id": 1, "input": "Q", "output": f"{side}{number}", "repetition": number} for number in numbers]


@pytest.mark.parametrize("output", [epochs, repeats, repetitions])
def test_samples_meet_by_their_numbers_and_a_lost_one_shifts_nothing(tmp_path, output):
    paths = [
        write(tmp_path / f"{side}.json", json.dumps(output(side, numbers)))
        for side, numbers in (("a", [3, 1, 4, 2]), ("b", [4, 1, 3]))
    ]
    a, b = open_pair(*paths, ReadOptions(epoch="all"))
    of_a, of_b = ([final_answer(loaded.trace) for loaded in load_all(source)] for source in (a, b))
    joined = a.join(b)
    assert [(of_a[match.row_a], of_b[match.row_b]) for match in joined] == [("a3", "b3"), ("a1", "b1"), ("a4", "b4")]
    assert [of_a[row] for row, _ in joined.left_over[0]] == ["a2"]


def test_an_unfinished_zstandard_inspect_archive_with_attachments_and_an_error(tmp_path):
    stored = inspect_sample(1, "attachment://k", attachments={"k": "long"}, choices=["yes", "no"], total_time=1.5)
    failed = inspect_sample(2, None, output={}, error={"message": "sandbox died"})
    with ZipFile(tmp_path / "a.eval", "w", ZSTANDARD) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": {"task": "t", "model": "m"}}))
        for sample in (stored, failed):
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
    source = open_source(tmp_path / "a.eval")
    assert (answers_by_id(source), errors(source)) == ({"1": "long", "2": None}, [None, "sandbox died"])
    _, trace, task = load_all(source)[0]
    assert (task.inputs["input"], trace.duration_ms) == ("Q1\n\nA) yes\nB) no", 1500)
    assert "samples may be missing" in source.notes[0]


def test_a_named_field_overrides_the_formats_own(tmp_path):
    log = inspect_log(inspect_sample(1, "x", metadata={"case": "k"}))
    assert answers_by_id(open_source(write(tmp_path / "a.json", json.dumps(log)), id_field="metadata.case")) == {
        "k": "x"
    }


def test_promptfoos_columns_are_the_variants_and_a_failed_assertion_is_no_error(tmp_path):
    output = promptfoo_output(
        promptfoo_result(0, 1, "cat", None, error="API error"),
        promptfoo_result(0, 0, "cat", "a pet", error="Expected output to contain 'animal'"),
    )
    a, b = open_pair(write(tmp_path / "out.json", json.dumps(output)))
    assert (a.name, errors(a), errors(b)) == ("provider-0: Define {{word}}", [None], ["API error"])
    assert load_all(a)[0].task.inputs == {"input": "Define cat"}


def test_two_promptfoo_runs_that_number_their_tests_differently_pair_by_variables(tmp_path):
    def run(name, words):
        results = [promptfoo_result(test, 0, word, f"{name} {word}") for test, word in enumerate(words)]
        return write(tmp_path / f"{name}.jsonl", jsonl(results))

    sources = open_pair(run("old", ["cat", "dog"]), run("new", ["ant", "cat", "dog"]))
    assert paired_answers(*sources) == [("old cat", "new cat"), ("old dog", "new dog")]
