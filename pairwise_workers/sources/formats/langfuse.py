"""Langfuse: the exports and API listings of traces, observations and experiment items, and dataset items as suites."""

from contextlib import suppress
from typing import Any

from ..json_limits import parse
from ..reading import BadRecord
from ..values import as_text, lookup, unpacked
from .export_row import Row
from .exports import Export, Span

_ITEM_RUN = "experiment-item-run"  # The root that the SDK puts around an experiment's task and its evaluators.
_ITEM_TASK = "experiment-item-task"
_JUDGES = "langfuse-llm-as-a-judge"  # The environment of the traces of Langfuse's own evaluators.


def _is_dataset_item(row: Row) -> bool:
    return row.has("datasetId", "expectedOutput") and not row.has("output")


def _recognises(row: Row) -> bool:
    is_trace = row.has("id", "timestamp") and row.has_any("bookmarked", "htmlPath")
    is_observation = row.has("traceId") and (
        row.has_any("parentObservationId", "experimentItemId") or row.has("id", "type", "level", "startTime")
    )
    return is_trace or is_observation or (row.in_suite and _is_dataset_item(row))


def _decoded(value: Any) -> Any:
    """Inputs and outputs are stored as JSON text, which some CSV exports encode once more."""
    for _ in range(2):
        if isinstance(value, str) and value.startswith('"'):
            with suppress(BadRecord):
                value = parse(value)
    return unpacked(value)


def _question(row: Row) -> Any:
    value = _decoded(row.find("input")[1])
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:  # As `@observe` records a call.
        named = {f"argument {number}": given for number, given in enumerate(value["args"], 1)} | value["kwargs"]
        return {"input": value["args"][0], **value["kwargs"]} if len(value["args"]) == 1 else named
    return value


def _in_metadata(row: Row, key: str) -> Any:
    return _decoded(lookup(_decoded(row.get("metadata")), key))


def _item(row: Row) -> Any:
    found = row.get("experimentItemId", "datasetItemId") or _in_metadata(row, "dataset_item_id")
    return found if isinstance(found, str | int) else None


def _experiment(row: Row) -> Any:
    found = row.get("experimentName") or _in_metadata(row, "experiment_run_name")
    return found if isinstance(found, str) else None


def _is_root(row: Row) -> bool:
    if row.get("type") in ("EVALUATOR", "GUARDRAIL"):
        return False
    return not row.get("parentObservationId") or as_text(row.get("isRootObservation")).casefold() == "true"


def _span(row: Row) -> Span | None:
    trace = as_text(row.get("traceId", "id"))
    if row.get("name") == _ITEM_TASK:
        return Span(trace, False, {"task": row.own | {"output": None}})
    return Span(trace, True, {"root": row.get("id")}) if _is_root(row) else None


def _convert(row: Row) -> bool:
    if _is_dataset_item(row):
        row.take("task_id", "id")
    elif not _is_root(row) or row.get("environment") == _JUDGES:
        return False
    if len({span["root"] for span in row.spans if "root" in span}) > 1:
        raise BadRecord("its trace has several observations at the top, so export the traces instead")
    # The root of a failed task has no input and no item, and the root's time includes the evaluators'.
    task = next(
        (Row(span["task"], {}, row.reading, has_cells=row.has_cells) for span in row.spans if "task" in span), row
    )
    row.put("task_id", _item(task), "dataset_item_id" if _item(task) else None)
    row.put("variant", _experiment(task), "experiment_run_name" if _experiment(task) else None)
    row.put_question(_question(task), "input")
    row.put_reference(_decoded(row.get("expectedOutput")), row.find("expectedOutput")[0])
    output = _decoded(row.get("output"))
    row.take_error(otherwise=_failure(row, output))
    row.put_answer(output, "output")
    row.take_context("metadata", "experimentItemMetadata")
    if not row.in_suite:
        _take_costs(row, task)
    return as_text(row.get("status")) != "ARCHIVED"


def _failure(row: Row, output: Any) -> str | None:
    """A trace has no field for an error. Its level is that of its worst step, from which it may have recovered."""
    if row.has("traceId") and row.get("level") == "ERROR":
        return as_text(row.get("statusMessage") or output or "the observation's level is ERROR")
    if row.get("name") == _ITEM_RUN and isinstance(output, str) and output.startswith("Error: "):
        return output
    # Where the level shows that nothing failed, the output was only not recorded, which makes a broken record.
    is_failed = output is None and row.has_any("input", "output") and row.get("level") in (None, "ERROR")
    return "the trace has no output" if is_failed else None


def _take_costs(row: Row, task: Row) -> None:
    if task.get("name") != _ITEM_RUN:
        task.take_time_between("startTime", "endTime")
        row.put("duration_ms", task.usual.get("duration_ms"), task.origins.get("duration_ms"))
    # Only a trace has the sum over its model calls.
    row.take("input_tokens", "usage.promptTokens")
    row.take("output_tokens", "usage.completionTokens")


EXPORT = Export("langfuse", _recognises, _convert, ("data", "traces", "items"), _span)
