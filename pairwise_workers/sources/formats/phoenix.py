"""Arize Phoenix: an experiment's CSV and JSON, the runs that the client returns, and datasets as suites."""

from ..values import unpacked
from .export_row import Row
from .exports import Export

_EXAMPLE_ID = "RGF0YXNldEV4YW1wbGU6"  # "DatasetExample:" in base64.


def _is_example(row: Row) -> bool:
    has_id = str(row.get("node_id", "example_id", "id")).startswith(_EXAMPLE_ID)
    return has_id and not row.has("repetition_number")


def _is_span(row: Row) -> bool:
    """Only the data frame. Spans in JSON have their attributes together, and are read as OpenTelemetry's."""
    return bool(row.has("span_kind") and row.spread("attributes"))


def _recognises(row: Row) -> bool:
    is_run = row.has("repetition_number", "output", "start_time") and row.has_any("example_id", "dataset_example_id")
    return is_run or _is_span(row) or (row.in_suite and _is_example(row))


def _convert(row: Row) -> bool:
    if _is_span(row):
        return _convert_span(row)
    # An example may have its user's id too, but experiments know it by Phoenix's.
    row.take("task_id", "node_id", "example_id", "dataset_example_id", *(["id"] if _is_example(row) else []))
    if row.has("input"):
        row.take_question("input")
    elif _is_example(row):  # Older exports of a dataset.
        row.put_question(row.spread("input", "_"), "input_*")
        row.put_reference(row.spread("output", "_"), "output_*")
    row.take_reference("output" if _is_example(row) else "reference_output")
    row.take_error("error")
    row.take_answer("output", always_wrapped=row.answers_like("output", "reference_output"))
    row.take_context("metadata")
    row.take_duration("latency_ms", unit_ms=1)
    if "duration_ms" not in row.usual:
        row.take_time_between("start_time", "end_time")
    row.take("input_tokens", "prompt_token_count")
    row.take("output_tokens", "completion_token_count")
    row.take("repetition", "repetition_number")
    return True


def _convert_span(row: Row) -> bool:
    if row.get("parent_id") or row.get("span_kind") in ("EVALUATOR", "GUARDRAIL"):
        return False
    failure = (row.get("status_message") or "the span's status is ERROR") if row.get("status_code") == "ERROR" else None
    row.put_question(unpacked(row.get("attributes.input.value")), "attributes.input.value")
    row.take_error(otherwise=failure)
    row.put_answer(unpacked(row.get("attributes.output.value")), "attributes.output.value")
    row.take_time_between("start_time", "end_time")
    return True


EXPORT = Export("phoenix", _recognises, _convert, ("task_runs", "examples", "data"))
