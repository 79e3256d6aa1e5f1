"""Braintrust: the spans of an experiment or a log, the result of `Eval`, and dataset rows as suites."""

from typing import Any

from ..values import as_count, as_text
from .export_row import Row
from .exports import Export, Span

_TOKENS = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}


def _recognises(row: Row) -> bool:
    is_span = row.has("span_id", "root_span_id") or row.has("_xact_id") or row.has("span_attributes", "scores")
    return (is_span and not row.has("attributes")) or row.has("input", "output", "scores", "exc_info")


def _parent(row: Row) -> Any:
    parents = row.get("span_parents")
    return parents[0] if isinstance(parents, list) and parents else None


def _is_root(row: Row) -> bool:
    if row.has("span_parents"):
        return not row.get("span_parents")
    if row.has("is_root"):
        return as_text(row.get("is_root")).casefold() == "true"
    return bool(row.get("span_id") == row.get("root_span_id") or row.get("span_attributes.type") == "eval")


def _span(row: Row) -> Span | None:
    trace = row.get("root_span_id", "id")
    return Span(as_text(trace), _is_root(row), _facts(row), row.get("experiment_id")) if trace else None


def _facts(row: Row) -> dict[str, Any]:
    facts = {"id": row.get("span_id"), "parent": _parent(row), "type": row.get("span_attributes.type")}
    metrics = row.get("metrics") or {}
    return facts | {name: metrics.get(name) for name in ("start", "end", *_TOKENS.values())}


def _convert(row: Row) -> bool:
    if not _is_root(row):
        return False
    # A span's own `id` is new in every experiment.
    if row.has("dataset_id") and not row.has("experiment_id"):
        row.take("task_id", "id")
    elif row.get("origin.object_type") == "dataset":
        row.take("task_id", "origin.id")
    else:
        row.take("task_id", "dataset_record_id")
    row.take_question("input")
    row.take_reference("expected")
    row.take_error("error")
    row.take_answer("output", always_wrapped=row.answers_like("output", "expected"))
    row.take_context("metadata")  # The column `context` says which line of code logged the span.
    row.take("tags", "tags")
    row.take_experiment("experiment_id")
    if row.get("root_span_id") and not row.in_suite:
        _take_costs(row, row.spans)
    return True


def _take_costs(row: Row, spans: list[dict[str, Any]]) -> None:
    """An experiment's root span covers the scorers too, whose time and tokens are not the variant's."""
    top: dict[str, Any] | None = _facts(row)
    if top and top["type"] == "eval":
        top = next((span for span in spans if span["parent"] == row.get("span_id") and span["type"] == "task"), None)
    if top is None:
        return
    if top["start"] and top["end"]:
        row.put("duration_ms", (float(top["end"]) - float(top["start"])) * 1000, "metrics")
    for column, metric in _TOKENS.items():
        counts = [count for span in _counted(top, spans, metric) if (count := as_count(span[metric])) is not None]
        row.put(column, sum(counts), "metrics" if counts else None)


def _counted(top: dict[str, Any], spans: list[dict[str, Any]], metric: str) -> list[dict[str, Any]]:
    """The outermost spans that have this count, since it may be the sum of those below."""
    if top[metric] is not None:
        return [top]
    below = [span for span in spans if span["parent"] == top["id"] and span["id"] != top["id"]]
    return [found for span in below for found in _counted(span, spans, metric)]


EXPORT = Export("braintrust", _recognises, _convert, ("events", "results", "data"), _span)
