"""MLflow: the table of an evaluation (`eval_results_table.json`), and data frames of traces."""

from typing import Any

from ..values import as_text, plain, unpacked
from .export_row import Row
from .exports import Export

_UNFINISHED = ("error", "in_progress")
_REFERENCES = ("expected_response", "expected_output", "expected_answer")


def _is_trace(row: Row) -> bool:
    is_traced = row.has_any("assessments", "trace_metadata") or row.has("request_metadata", "spans")
    return row.has("request", "response") and is_traced


def _recognises(row: Row) -> bool:
    is_table = isinstance(row.own, dict) and isinstance(row.outer.get("columns"), list)
    return is_table or _is_trace(row) or (row.in_suite and row.has("inputs", "expectations"))


def _convert(row: Row) -> bool:
    if _is_trace(row):
        _convert_trace(row)
        return True
    # The columns are the user's own, with a few that MLflow adds.
    row.take_question("inputs")
    if not row.has_any("ground_truth", "reference"):
        row.take_reference("targets", "expectations")
    if not row.has("outputs"):
        row.take("output", "predictions")
    row.take_duration("latency", unit_ms=1000)
    row.keep_other_columns("token_count", *(name for name in row.own if "/" in name))
    return True


def _convert_trace(row: Row) -> None:
    """A trace's id is new in every evaluation, so these pair by their request."""
    row.put_question(unpacked(row.get("request")), "request")
    row.put_reference(_expected(row), "assessments")
    state = plain(as_text(row.get("state", "status")))
    row.take_error(otherwise=f"the trace's state is {state!r}" if state.endswith(_UNFINISHED) else None)
    row.take_answer("response")
    row.take("duration_ms", "execution_duration", "execution_time_ms")


def _expected(row: Row) -> Any:
    if (column := row.get(*(f"{name}/value" for name in _REFERENCES))) is not None:
        return column
    assessments = row.get("assessments")
    for assessment in assessments if isinstance(assessments, list) else ():
        if assessment.get("assessment_name") in _REFERENCES and assessment.get("expectation"):
            return assessment["expectation"].get("value")
    return None


EXPORT = Export("mlflow", _recognises, _convert, ("data",), heading="columns", is_platform=False)
