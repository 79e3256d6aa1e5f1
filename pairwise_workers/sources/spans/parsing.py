"""From the JSON forms of a span to AG2's `SpanData`."""

import base64
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from ag2.eval.sources import SpanData

from ..reading import BadRecord
from ..values import as_count, as_text

TASK_ID = "ag2.eval.task_id"
BATCHES = ("resourceSpans", "resource_spans", "batches")
SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")

_HEX = re.compile(r"(?:0x)?([0-9a-fA-F]+)")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_NUMBER = re.compile(r"\d+(\.\d*)?")
_COUNTS = ("gen_ai.usage.", "llm.token_count.", "ag2.usage.total")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Event(NamedTuple):
    """What AG2 reads of a span's event. Its own class for this is not public."""

    name: str
    attributes: dict[str, Any]


class Span(NamedTuple):
    trace_id: str
    data: SpanData


def spans_in(document: dict[str, Any]) -> Iterator[Span]:
    """The spans in an OTLP export, in an object with a list of `spans`, or the one that the document is."""
    if any(key in document for key in BATCHES):
        for batch in _pick(document, *BATCHES) or ():
            resource = _attributes((batch.get("resource") or {}).get("attributes"))
            for scope in _pick(batch, *SCOPES) or ():
                yield from (flat_span(span, resource) for span in scope.get("spans") or ())
    elif "spans" in document:
        task = {} if document.get("task_id") is None else {TASK_ID: document["task_id"]}
        yield from (flat_span({"trace_id": document.get("trace_id"), **span}, task) for span in document["spans"])
    elif not document.keys() & {"resourceLogs", "resourceMetrics"}:  # A collector writes all signals to one file.
        yield flat_span(document)


def flat_span(span: dict[str, Any], inherited: dict[str, Any] | None = None) -> Span:
    context = span.get("context") or {}
    status = _pick(span, "status", "status_code")
    code = _pick(status, "code", "status_code") if isinstance(status, dict) else status
    events: list[Any] = [
        Event(as_text(_pick(event, "name", "event_name") or ""), _attributes(event.get("attributes")))
        for event in _pick(span, "events", "span_events") or ()
    ]
    failed = code == 2 or str(code).upper().endswith("ERROR")
    message = _pick(status, "message", "description") if isinstance(status, dict) else span.get("status_message")
    if failed and message and not any(event.name == "exception" for event in events):
        events.append(Event("exception", {"exception.message": message}))  # Where AG2 looks for the cause.
    attributes = {**(inherited or {}), **_attributes(span.get("attributes"))}
    for key in [key for key in attributes if key.startswith(_COUNTS)]:
        attributes[key] = as_count(attributes[key])  # AG2 adds these up.
    if kind := span.get("span_kind"):  # Phoenix's exports lift it out of the attributes.
        attributes.setdefault("openinference.span.kind", kind)
    data = SpanData(
        name=as_text(span.get("name", "")),
        span_id=_id(_pick(span, "spanId", "span_id") or context.get("span_id")),
        parent_id=_id(_pick(span, "parentSpanId", "parent_span_id", "parent_id")) or None,
        start_ns=_time(_pick(span, "startTimeUnixNano", "start_time_unix_nano", "start_ns"), span.get("start_time")),
        end_ns=_time(_pick(span, "endTimeUnixNano", "end_time_unix_nano", "end_ns"), span.get("end_time")),
        attributes=attributes,
        status="ERROR" if failed else "UNSET",
        events=tuple(events),
    )
    return Span(_id(_pick(span, "traceId", "trace_id") or context.get("trace_id")), data)


def packed(span: SpanData) -> tuple[Any, ...]:
    events = [(event.name, event.attributes) for event in span.events]
    return span.name, span.span_id, span.parent_id, span.start_ns, span.end_ns, span.attributes, span.status, events


def restored(fields: tuple[Any, ...]) -> SpanData:
    values: list[Any] = [*fields[:-1], tuple(Event(*event) for event in fields[-1])]
    return SpanData(*values)


def _pick(source: dict[str, Any], *keys: str) -> Any:
    return next((source[key] for key in keys if source.get(key) is not None), None)


def _id(value: Any) -> str:
    """Hex, whichever way the exporter wrote it. Zeros mean no id."""
    text = "" if value is None else as_text(value)
    if _BASE64.fullmatch(text):
        text = base64.b64decode(text).hex()
    elif digits := _HEX.fullmatch(text):
        text = digits[1].lower()
    return "" if len(text) >= 16 and not text.strip("0") else text


def _time(nanoseconds: Any, unknown_unit: Any) -> int:
    if nanoseconds is not None or unknown_unit is None:
        return int(nanoseconds or 0)
    if isinstance(unknown_unit, str) and not _NUMBER.fullmatch(unknown_unit):
        moment = datetime.fromisoformat(unknown_unit)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    number = int(unknown_unit) if str(unknown_unit).isdecimal() else float(unknown_unit)
    # The unit is the one that puts the time in this era. A small number is no date, and is left alone.
    return int(next((number * scale for scale in (10**9, 10**6, 10**3) if 1e18 <= number * scale < 1e19), number))


def _attributes(attributes: Any) -> dict[str, Any]:
    if isinstance(attributes, list):
        return {as_text(item["key"]): _any_value(item.get("value")) for item in attributes}
    if not isinstance(attributes, dict | None):
        raise BadRecord("a span's attributes are neither an object nor a list")
    return dict(attributes or {})


def _any_value(value: Any) -> Any:
    """OTLP wraps a value in an object whose key is the type, and writes integers as text."""
    if not isinstance(value, dict):
        return value
    if not value:
        return None
    kind, content = next(iter(value.items()))
    if kind.startswith("int"):
        return int(content)
    if kind.startswith("array"):
        return [_any_value(item) for item in content.get("values") or ()]
    return _attributes(content.get("values")) if kind.startswith("kvlist") else content
