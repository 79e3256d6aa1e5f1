"""OpenTelemetry spans: OTLP as JSON or JSON Lines, and flat lists. A trace may be spread over lines and files."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from ag2.eval import Trace
from ag2.eval.sources import SpanData
from ag2.events import ModelResponse

from ...model.answers import final_answer
from ...model.disk_list import DiskList, Records
from ...model.disk_sort import grouped, sorted_on_disk
from ...model.errors import InputError
from ...model.scratch import Scratch
from .. import limits
from ..json_values import json_values
from ..reading import BadRecord, Reading
from ..record import ANSWER, Record, Step
from ..spans.answers import read_answer
from ..spans.conventions import answered, trace_of
from ..spans.parsing import BATCHES, SCOPES, TASK_ID, packed, restored, spans_in
from ..spans.questions import attribute, read_context, read_question
from ..spans.tree import SpanTree, kind_of
from ..text import DataFile
from ..values import alternatives, as_id, as_text, first_of

ENVELOPE = (*BATCHES, *SCOPES, "spans")

_NO_ANSWER = (
    "it has no readable answer (was message content recorded? A reply within a guardrail or a tool does not count. "
    "To take the answer from an attribute, use --output-field)"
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
    folders: list[tuple[int, Path]] = []
    for file in files:
        if not folders or folders[-1][1] != file.path.parent:
            folders.append((len(places), file.path.parent))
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
        reading.folder = folders[bisect_right(folders, rows[0], key=itemgetter(0)) - 1][1]
        where = f"{place}, trace {trace_id[:64]}"
        if sum(map(stored.size, rows)) > limits.MAX_RECORD:
            reading.bad(where, limits.TOO_LARGE)
            continue
        for task_id, spans in (reading.attempt(where, _by_task, [stored[row] for row in rows]) or {}).items():
            if idle := _why_idle(spans, has_id=task_id is not None, others_have_ids=has_ids):
                reading.note(f"{idle} are passed over.")
            elif record := reading.attempt(where, _record, spans, reading):
                record.task_id, record.trace_id = task_id, trace_id
                yield record


def _traces(places: Iterable[tuple[str, int, str]]) -> Iterator[tuple[int, str, str, list[int]]]:
    """Each trace's first row, its id, where it begins, and the rows of all its spans."""
    for trace_id, spans in grouped(places):
        _, first, where = next(spans)
        yield first, trace_id, where, [first, *(row for _, row, _ in spans)]


async def replay(record: Record) -> Trace:
    fields, gave_nothing = record.recorded
    trace = answered(trace_of([restored(span) for span in fields]), record)
    if gave_nothing and final_answer(trace) is not None:  # That was a guardrail's reply, or a planner's.
        return Trace(events=[*trace.events, ModelResponse()], exception=trace.exception, duration_ms=trace.duration_ms)
    return trace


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


def _why_idle(spans: list[SpanData], *, has_id: bool, others_have_ids: bool) -> str | None:
    """Which kind of trace this is, if it is no answer to any task."""
    if others_have_ids and not has_id and not any(map(kind_of, spans)):
        return "traces with no task id and no model call"
    if all(span.attributes.get("gen_ai.operation.name") == "create_agent" for span in spans):
        return "traces that only create an agent"
    kinds = {kind_of(root) for root in SpanTree(spans).roots}
    if kinds == {"evaluator"} or (kinds == {"guardrail"} and not has_id):
        return "traces of an evaluator or a guardrail alone"
    return None


def _record(spans: list[SpanData], reading: Reading) -> Record:
    options = reading.options
    record, tree = Record(), SpanTree(spans)
    read_question(tree, record, reading)
    read_context(spans, record, reading)
    if options.input_field and not record.questions:
        reading.note(f"some traces have no attribute {options.input_field!r}, so their question is unknown.")
    if options.variant_field:
        record.variant = as_id(attribute(spans, options.variant_field))
    own = tree.without_evaluators()
    trace = trace_of(own)
    record.error = None if trace.exception is None else str(trace.exception)
    said: Step | None
    if options.output_field:
        stated = attribute(spans, options.output_field)
        said = None if stated is None else (as_text(stated),)
    else:
        said = read_answer(tree, final_answer(trace), reading, crashed=record.error is not None)
    if said is None and record.error is None:
        record.error = _error_within(tree, None)
        if record.error is None:
            raise BadRecord(_NO_ANSWER)
    if said and (options.output_field or said != (final_answer(trace),)):
        record.steps = [(ANSWER, *said)]
    record.recorded = [packed(span) for span in own], said is None
    return record


def _error_within(tree: SpanTree, span: SpanData | None) -> str | None:
    """An application may catch its agent's exception, and leave the root span unmarked."""
    for step in tree.working(span)[-1:]:
        if step.status == "ERROR":
            messages = (event.attributes.get("exception.message") for event in step.events)
            return as_text(next(filter(None, messages), f"the span {step.name!r} failed"))
        return _error_within(tree, step)
    return None
