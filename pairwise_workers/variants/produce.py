"""Running a variant on one task, to the same trace that AG2's runner would record.

`ag2.eval.run_agent` is not used: it takes no middleware, hides the provider's error, keeps every task's spans
until the process ends, and lets OTEL_* variables empty the trace. This uses the public parts that it is made of.
"""

import time
from typing import Any

from ag2 import Agent, MemoryStream, Middleware
from ag2.config import ModelConfig
from ag2.eval import Task, Trace, readable_spans_to_trace
from ag2.events import TaskFailed, ToolErrorEvent, UsageEvent
from opentelemetry import context as otel_context

from ..llm.endpoint import endpoint_of, missing_key
from ..llm.faults import Remedy, diagnose
from ..llm.interruptions import Refused
from ..llm.middleware import Metered
from ..llm.run_meter import RunMeter
from ..model.errors import InputError
from ..model.secrets import remember_secret
from .delegation import Delegation
from .recording import recording
from .variant import Variant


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
    endpoint = endpoint_of(config)
    stream, delegation = MemoryStream(), Delegation(endpoint, meter)
    stream.where(UsageEvent | TaskFailed | ToolErrorEvent).subscribe(delegation.see)
    config = meter.clients.prepare(config)
    otel_context.attach(otel_context.Context())  # Out from under the caller's span, for this asyncio task only.
    crash = None
    with recording(agent.name) as (telemetry, spans):
        middleware: list[Any] = [telemetry, Middleware(Metered, meter=meter, endpoint=endpoint)]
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
    recorded = readable_spans_to_trace(spans, duration_ms=duration_ms)
    return Trace(events=recorded.events, exception=recorded.exception or crash, duration_ms=duration_ms)


def _raise_if_not_its_fault(error: Exception, meter: RunMeter) -> None:
    if meter.interruption is not None:
        raise meter.interruption
    fault = diagnose(error)
    if fault is not None and fault.remedy is not Remedy.GIVE_UP:
        raise error
