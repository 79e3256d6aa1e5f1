"""Collecting one task's spans, whatever OTEL_* variables say about sampling and limits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from ag2.middleware.builtin import TelemetryMiddleware
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from ..model.ids import new_token

_TAG = "pairwise.recording"
_LIMITS = ("attributes", "events", "span_attributes", "event_attributes", "attribute_length", "span_attribute_length")

_recordings: dict[object, list[ReadableSpan]] = {}


@contextmanager
def recording(agent_name: str) -> Iterator[tuple[TelemetryMiddleware, list[ReadableSpan]]]:
    """The middleware for one task, and the list that its spans end up in."""
    token = new_token()
    spans = _recordings[token] = []
    try:
        tags = {_TAG: token}
        yield (
            TelemetryMiddleware(
                tracer_provider=_provider(), agent_name=agent_name, capture_content=True, span_attributes=tags
            ),
            spans,
        )
    finally:
        del _recordings[token]


class _Sorter(SpanProcessor):
    def on_end(self, span: ReadableSpan) -> None:
        _recordings.get((span.attributes or {}).get(_TAG), []).append(span)


@cache
def _provider() -> TracerProvider:
    """One for the process: each registers fork handlers, which are never freed."""
    limits = SpanLimits(**{f"max_{name}": SpanLimits.UNSET for name in _LIMITS})
    disabled = os.environ.pop("OTEL_SDK_DISABLED", None)  # The one setting that has no argument.
    try:
        provider = TracerProvider(ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False, span_limits=limits)
    finally:
        if disabled is not None:
            os.environ["OTEL_SDK_DISABLED"] = disabled
    provider.add_span_processor(_Sorter())
    return provider
