"""What a trace says about its task."""

import re
from collections.abc import Sequence
from typing import Any

from ag2.eval.sources import SpanData

from ..context_columns import add_context, read_named
from ..reading import Reading
from ..record import Record
from ..values import MISSING, alternatives, as_text, first_of, unpacked
from .conventions import span_type
from .messages import chat_of

_DOCUMENT = re.compile(r"retrieval\.documents\.(\d{1,9})\.document\.content")


def outermost_first(spans: Sequence[SpanData]) -> list[SpanData]:
    ids = {span.span_id for span in spans}
    return sorted(spans, key=lambda span: (span.parent_id in ids, span.start_ns))


def attribute(spans: Sequence[SpanData], field: str) -> Any:
    """The attribute that the user named, from the outermost span that has it."""
    paths = alternatives(field)
    return next((v for span in outermost_first(spans) if (v := first_of(span.attributes, paths)) is not None), None)


def read_context(spans: Sequence[SpanData], record: Record, reading: Reading, document: Any = None) -> None:
    """What OpenInference's retriever spans found, and the named attributes or fields of the trace's `document`."""
    passages = []
    for span in sorted((span for span in spans if span_type(span) == "retriever"), key=lambda span: span.start_ns):
        numbered = sorted((int(found[1]), key) for key in span.attributes if (found := _DOCUMENT.fullmatch(key)))
        passages += [as_text(span.attributes[key]) for _, key in numbered]
    if passages:
        add_context(record, "retrieved_documents", list(dict.fromkeys(passages)), reading)

    def find(path: str) -> Any:
        return next(
            (value for value in (attribute(spans, path), first_of(document, [path])) if value is not None), MISSING
        )

    read_named(record, reading, find)


def read_question(spans: Sequence[SpanData], record: Record, field: str | None) -> None:
    if field:
        asked = attribute(spans, field)
        record.questions = [] if asked is None else [as_text(asked)]
        return
    for span in outermost_first(spans):
        # The root has the question as it was asked. A model call has it with whatever the variant retrieved.
        asked = unpacked(span.attributes.get("input.value")) if span_type(span) in ("agent", "chain") else None
        if isinstance(asked, dict) and len(asked) == 1:
            (asked,) = asked.values()
        if isinstance(asked, str) and asked:
            record.questions = [asked]
        else:
            chat_of(span, "input").ask(record)
        if record.questions:
            return
