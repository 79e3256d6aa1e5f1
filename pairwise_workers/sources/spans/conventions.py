"""What AG2's span conventions lack: the current GenAI conventions, and OpenInference replies that come in parts."""

from collections.abc import Sequence
from dataclasses import replace

from ag2.eval import DEFAULT_CONVENTIONS, AG2GenAIConvention, OpenInferenceConvention, Trace, spans_to_trace
from ag2.eval.sources import SpanConvention, SpanData
from ag2.events import BaseEvent, ModelMessage, ModelResponse

from ...model.images import IMAGES
from ..record import Record
from ..usage import read_usage
from ..values import as_text
from .messages import reply_text

AG2_TYPE = "ag2.span.type"
OPENINFERENCE_KIND = "openinference.span.kind"

_AG2_TYPES = dict.fromkeys(("chat", "completion", "text_completion", "generate_content"), "llm") | {
    "execute_tool": "tool"
}
_USAGE = "gen_ai.usage."
_TOOL_TEXTS = ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result")


class GenAIConvention:
    """AG2's own convention is this one with a type attribute added, and with replies as plain `content`."""

    def to_events(self, span: SpanData) -> list[BaseEvent] | None:
        kind = span_type(span)
        if kind is None or AG2_TYPE in span.attributes or OPENINFERENCE_KIND in span.attributes:
            return None
        texts = {key: as_text(span.attributes[key]) for key in _TOOL_TEXTS if key in span.attributes}
        own = {**span.attributes, **texts, **_counts(span), AG2_TYPE: kind, "gen_ai.output.messages": None}
        typed = replace(span, attributes=own)
        return _with_reply(AG2GenAIConvention(synthesize_usage_from_llm_spans=True).to_events(typed), span)


class OpenInferencePartsConvention:
    def to_events(self, span: SpanData) -> list[BaseEvent] | None:
        return _with_reply(OpenInferenceConvention().to_events(span), span)


class _Placeholder:
    """AG2 warns of an unknown convention on each trace without events, but an agent may crash before its first call."""

    def to_events(self, span: SpanData) -> list[BaseEvent] | None:
        return [ModelResponse()]


def span_type(span: SpanData) -> str | None:
    """The kind of span in any convention: "llm" for a model call, "tool" for a tool call."""
    attributes = span.attributes
    if own := attributes.get(AG2_TYPE) or attributes.get(OPENINFERENCE_KIND):
        return str(own).lower()
    return _AG2_TYPES.get(str(attributes.get("gen_ai.operation.name") or attributes.get("llm.request.type")))


def trace_of(spans: Sequence[SpanData]) -> Trace:
    if not any(span_type(span) in ("llm", "tool", "usage", "human_input") for span in spans):
        outline = spans_to_trace(spans, conventions=[_Placeholder()])
        return Trace(events=(), exception=outline.exception, duration_ms=outline.duration_ms)
    # Beside AG2's own spans, those of an instrumented provider SDK record the same calls a second time.
    is_ag2 = any(span.attributes.get(AG2_TYPE) == "llm" for span in spans)
    conventions: Sequence[SpanConvention] = (OpenInferencePartsConvention(), GenAIConvention(), AG2GenAIConvention())
    return spans_to_trace(spans, conventions=DEFAULT_CONVENTIONS if is_ag2 else conventions)


def answered(trace: Trace, record: Record) -> Trace:
    """The record has an answer only where it is not the last reply, and an error even where the root has none."""
    events = list(trace.events)
    for _, text, *images in record.steps:
        events.append(ModelResponse(ModelMessage(text, metadata={IMAGES: images} if images else {})))
    exception = trace.exception or (None if record.error is None else RuntimeError(record.error))
    return Trace(events=events, exception=exception, duration_ms=trace.duration_ms)


def final_text(spans: Sequence[SpanData]) -> str | None:
    """The reply of the last model call."""
    calls = sorted((span for span in spans if span_type(span) == "llm"), key=lambda span: span.start_ns)
    return reply_text(calls[-1]) if calls else None


def _counts(span: SpanData) -> dict[str, int | None]:
    """Under AG2's names, from those of older conventions too, and with cached input counted once."""
    usage = {key.removeprefix(_USAGE): value for key, value in span.attributes.items() if key.startswith(_USAGE)}
    read_usage(usage, read := Record())
    given = usage.get("input_tokens")
    # The conventions include cached tokens, but some instrumentors pass Anthropic's count on as it is.
    is_whole = given is not None and given * 2 >= (read.input_tokens or 0)
    counts = {"input_tokens": given if is_whole else read.input_tokens, "output_tokens": read.output_tokens}
    if span.attributes.get("gen_ai.provider.name") in ("anthropic", "bedrock"):  # Or they would be added once more.
        counts |= {"cache_read_input_tokens": None, "cache_creation_input_tokens": None}
    return {_USAGE + name: count for name, count in counts.items()}


def _with_reply(events: list[BaseEvent] | None, span: SpanData) -> list[BaseEvent] | None:
    for event in events or ():
        if isinstance(event, ModelResponse) and event.message is None and (text := reply_text(span)) is not None:
            event.message = ModelMessage(text)
    return events
