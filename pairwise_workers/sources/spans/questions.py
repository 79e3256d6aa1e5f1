"""What a trace says about its task."""

from collections.abc import Sequence
from typing import Any

from ag2.eval.sources import SpanData

from ..record import Record
from ..values import alternatives, as_text, first_of, unpacked
from .conventions import span_type
from .messages import chat_of


def outermost_first(spans: Sequence[SpanData]) -> list[SpanData]:
    ids = {span.span_id for span in spans}
    return sorted(spans, key=lambda span: (span.parent_id in ids, span.start_ns))


def attribute(spans: Sequence[SpanData], field: str) -> Any:
    """The attribute that the user named, from the outermost span that has it."""
    paths = alternatives(field)
    return next((v for span in outermost_first(spans) if (v := first_of(span.attributes, paths)) is not None), None)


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
