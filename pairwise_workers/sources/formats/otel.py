"""OpenTelemetry spans: OTLP as JSON or JSON Lines, and flat lists. A trace may be spread over lines and files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ag2.eval import Trace
from ag2.eval.sources import SpanData
from ag2.events import ModelMessage, ModelResponse

from ...model.answers import final_answer
from ...model.disk_list import DiskList, Records
from ...model.disk_sort import grouped, sorted_on_disk
from ...model.errors import InputError
from ...model.scratch import Scratch
from .. import limits
from ..json_values import json_values
from ..reading import BadRecord, Reading
from ..record import Record
from ..spans.conventions import span_type, trace_of
from ..spans.messages import reply_text
from ..spans.parsing import BATCHES, SCOPES, TASK_ID, packed, restored, spans_in
from ..spans.questions import attribute, outermost_first, read_context, read_question
from ..text import DataFile
from ..values import alternatives, as_id, as_text, first_of, unpacked

ENVELOPE = (*BATCHES, *SCOPES, "spans")

_NO_ANSWER = (
    "it has no readable answer (was message content recorded? To take the answer from an attribute, use --output-field)"
)


def recognises(file: DataFile, sample: dict[str, Any]) -> bool:
    if sample.keys() & {*BATCHES[:2], "resourceLogs", "resourceMetrics"}:
        return True
    for key in ("batches", "spans"):
        if isinstance(inner := sample.get(key), list) and inner and isinstance(inner[0], dict):
            return bool(inner[0].keys() & set(SCOPES)) or recognises(file, inner[0])
    has_id = sample.keys() & {"span_id", "spanId"} or first_of(sample, ["context.span_id"]) is not None
    return bool(has_id) and "attributes" in sample


def read(files: Iterable[DataFile], reading: Reading) -> Iterator[Record]:
    options = reading.options
    id_paths = alternatives(options.id_field) if options.id_field else [TASK_ID]
    scratch = Scratch()
    stored = Records(scratch)
    places: DiskList[tuple[str, int, str]] = DiskList((), scratch)
    has_ids = False
    for file in files:
        for where, document in json_values(file, reading, ENVELOPE):
            for trace_id, span in reading.attempt(where, _spans, document) or ():
                task_id = first_of(span.attributes, id_paths) if options.id_field else span.attributes.get(TASK_ID)
                has_ids = has_ids or task_id is not None
                places.append((trace_id, stored.append((task_id, packed(span))), where))
    if reading.skipped:
        reading.note("a skipped line may have held spans of a trace that is compared, its last reply included.")
    if places and options.id_field and not has_ids:
        raise InputError(
            f"{reading.label}: no span has the attribute {options.id_field!r} (--id-field). Check its name."
        )
    reading.fields.update({"id": options.id_field or TASK_ID} if has_ids else {})
    reading.fields.update(input=options.input_field or "spans", output=options.output_field or "spans")
    for _, trace_id, place, rows in sorted_on_disk(_traces(places)):
        where = f"{place}, trace {trace_id[:64]}"
        if sum(map(stored.size, rows)) > limits.MAX_RECORD:
            reading.bad(where, limits.TOO_LARGE)
            continue
        for task_id, spans in (reading.attempt(where, _by_task, [stored[row] for row in rows]) or {}).items():
            if has_ids and task_id is None and not any(map(span_type, spans)):
                reading.note("traces with no task id and no model call are passed over.")
            elif record := reading.attempt(where, _record, spans, reading):
                record.task_id, record.trace_id = task_id, trace_id
                yield record


def _traces(places: Iterable[tuple[str, int, str]]) -> Iterator[tuple[int, str, str, list[int]]]:
    """Each trace's first row, its id, where it begins, and the rows of all its spans."""
    for trace_id, spans in grouped(places):
        _, first, where = next(spans)
        yield first, trace_id, where, [first, *(row for _, row, _ in spans)]


async def replay(record: Record) -> Trace:
    fields, answer = record.recorded
    trace = trace_of([restored(span) for span in fields])
    if answer is None:
        return trace
    events = [*trace.events, ModelResponse(ModelMessage(answer))]
    return Trace(events=events, exception=trace.exception, duration_ms=trace.duration_ms)


def _spans(document: Any) -> list[tuple[str, SpanData]]:
    spans = [span for part in (document if isinstance(document, list) else [document]) for span in spans_in(part)]
    if not all(trace_id for trace_id, _ in spans):
        raise BadRecord("a span has no trace id")
    return list(spans)


def _by_task(stored: list[tuple[Any, Any]]) -> dict[str | None, list[SpanData]]:
    """A whole evaluation that ran under one span is one trace. There, a span belongs to the task of its ancestors."""
    spans: dict[str, SpanData] = {}
    own: dict[str, str | None] = {}
    for number, (task_id, fields) in enumerate(stored):
        span = restored(fields)
        key = span.span_id or f"#{number}"  # An exporter that retries sends a span twice.
        spans[key], own[key] = span, as_id(task_id)
    ids = set(own.values()) - {None}
    if len(ids) < 2:
        return {next(iter(ids), None): list(spans.values())}
    tasks: dict[str | None, list[SpanData]] = defaultdict(list)
    for key, span in spans.items():
        for _ in range(limits.MAX_NESTING):
            if own[key] is not None or (parent := spans[key].parent_id) not in spans:
                break
            key = str(parent)
        if own[key] is not None:
            tasks[own[key]].append(span)
    return tasks


def _record(spans: list[SpanData], reading: Reading) -> Record:
    options = reading.options
    record = Record()
    read_question(spans, record, options.input_field)
    read_context(spans, record, reading)
    if options.input_field and not record.questions:
        reading.note(f"some traces have no attribute {options.input_field!r}, so their question is unknown.")
    if options.variant_field:
        record.variant = as_id(attribute(spans, options.variant_field))
    root = outermost_first(spans)[0]
    stated = attribute(spans, options.output_field) if options.output_field else _root_output(root)
    if stated is None and root.status != "ERROR" and not any(map(span_type, spans)):
        raise BadRecord(_NO_ANSWER)
    trace = trace_of(spans)
    replied = None if options.output_field else final_answer(trace)
    if stated is None and not replied and trace.exception is None:
        raise BadRecord(_NO_ANSWER)
    if replied and isinstance(unpacked(stated), str) and stated.strip() != replied.strip():
        reading.note(
            "in some traces the root span's output is not the last model reply. The reply is compared; "
            "for the other, use --output-field output.value."
        )
    record.error = None if trace.exception is None else str(trace.exception)
    record.recorded = [packed(span) for span in spans], None if replied or stated is None else as_text(stated)
    return record


def _root_output(root: SpanData) -> Any:
    """The answer of an agent that did not end in a model's text: a tool gave it, or calls were not recorded."""
    if span_type(root) in ("llm", "tool", "retriever", "embedding", "reranker"):
        return None
    return reply_text(root) or first_of(root.attributes, ("final_result", "output.value"))
