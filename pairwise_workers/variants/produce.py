"""Running a variant on one task, to the same trace that AG2's runner would record.

`ag2.eval.run_agent` is not used: it takes no middleware, hides the provider's error, keeps every task's spans
until the process ends, and lets OTEL_* variables empty the trace. This uses the public parts that it is made of.
"""

import os
import time
from typing import Any

from ag2 import Agent, MemoryStream, Middleware
from ag2.config import ModelConfig
from ag2.eval import Task, Trace, readable_spans_to_trace
from ag2.events import TaskFailed, ToolErrorEvent, UsageEvent
from ag2.middleware.builtin import TelemetryMiddleware
from opentelemetry import context as otel_context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from ..llm.endpoint import endpoint_of, missing_key
from ..llm.faults import Remedy, diagnose
from ..llm.interruptions import Refused
from ..llm.middleware import Metered
from ..llm.run_meter import RunMeter
from ..model.errors import InputError
from ..model.secrets import remember_secret
from .delegation import Delegation
from .variant import Variant

_NO_LIMITS = SpanLimits(
    max_attributes=SpanLimits.UNSET,
    max_events=SpanLimits.UNSET,
    max_span_attributes=SpanLimits.UNSET,
    max_event_attributes=SpanLimits.UNSET,
    max_attribute_length=SpanLimits.UNSET,
    max_span_attribute_length=SpanLimits.UNSET,
)


async def produce(variant: Variant, task: Task, config: ModelConfig | None, meter: RunMeter) -> Trace:
    """A crash of the variant is part of its trace. Trouble with its factory or provider is raised: it is no loss."""
    try:
        agent, config = await variant.build(config)
    except InputError as error:
        raise Refused(str(error)) from error
    if config is None:
        raise Refused(
            f"{variant.name} has no model for task {task.task_id!r}. Give the agent a config, or pass model_config."
        )
    if problem := missing_key(config):
        raise Refused(problem)
    remember_secret(getattr(config, "api_key", None))
    return await _ask(agent, task, config, meter)


async def _ask(agent: Agent[Any], task: Task, config: ModelConfig, meter: RunMeter) -> Trace:
    recorder, stream, delegation = _Recorder(), MemoryStream(), Delegation(endpoint_of(config), meter)
    stream.where(UsageEvent | TaskFailed | ToolErrorEvent).subscribe(delegation.see)
    middleware = [
        TelemetryMiddleware(tracer_provider=recorder.provider, agent_name=agent.name, capture_content=True),
        Middleware(Metered, meter=meter, endpoint=endpoint_of(config)),
    ]
    config = meter.clients.prepare(config)
    otel_context.attach(otel_context.Context())  # Out from under the caller's span, for this asyncio task only.
    crash = None
    started = time.perf_counter()
    try:
        await agent.ask(task.inputs["input"], stream=stream, middleware=middleware, config=config)
    except Exception as error:
        _raise_if_not_its_fault(error, meter)
        crash = error
    if delegation.provider_error is not None:
        raise delegation.provider_error
    # Waiting for quota is the run's doing. It must not make one variant look slower than the other.
    duration_ms = max(1, int((time.perf_counter() - started - meter.seconds_waited) * 1000))
    recorded = readable_spans_to_trace(recorder.spans, duration_ms=duration_ms)
    return Trace(events=recorded.events, exception=recorded.exception or crash, duration_ms=duration_ms)


def _raise_if_not_its_fault(error: Exception, meter: RunMeter) -> None:
    if meter.interruption is not None:
        raise meter.interruption
    fault = diagnose(error)
    if fault is not None and fault.remedy is not Remedy.GIVE_UP:
        raise error


class _Recorder(SpanProcessor):
    """Keeps one task's spans, whatever the environment says about sampling and limits."""

    def __init__(self) -> None:
        self.spans: list[ReadableSpan] = []
        disabled = os.environ.pop("OTEL_SDK_DISABLED", None)  # The one setting that has no argument.
        try:
            self.provider = TracerProvider(
                ALWAYS_ON, Resource.get_empty(), shutdown_on_exit=False, span_limits=_NO_LIMITS
            )
        finally:
            if disabled is not None:
                os.environ["OTEL_SDK_DISABLED"] = disabled
        self.provider.add_span_processor(self)

    def on_end(self, span: ReadableSpan) -> None:
        self.spans.append(span)
