"""Running a variant on one task, to the same trace that AG2's runner would record.

`ag2.eval.run_agent` is not used: it takes no middleware, hides the provider's error, keeps every task's spans
until the process ends, and lets OTEL_* variables empty the trace. This uses the public parts that it is made of.
"""

import time
from types import TracebackType
from typing import Any, NoReturn

from ag2 import Agent, Context, MemoryStream, Middleware
from ag2.config import ModelConfig
from ag2.eval import Task, Trace, readable_spans_to_trace
from ag2.events import BaseEvent, ModelResponse, UsageEvent
from ag2.middleware import AgentTurn, BaseMiddleware
from opentelemetry import context as otel_context

from ..llm.endpoint import endpoint_of, missing_key
from ..llm.faults import Remedy, diagnose, http_status
from ..llm.interruptions import Refused
from ..llm.middleware import Metered
from ..llm.run_meter import RunMeter
from ..model.errors import InputError
from ..model.outcome import CaseFailed, FailureKind
from ..model.secrets import describe, remember_secret
from .blame import outside_cause
from .delegation import Delegation
from .recording import recording
from .variant import Variant


async def produce(variant: Variant, task: Task, config: ModelConfig | None, meter: RunMeter) -> Trace:
    """A crash of the variant is part of its trace. Trouble with its set-up or provider is raised: it is no loss."""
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
    delegation = Delegation(endpoint, meter)
    stream = MemoryStream(delegation)
    stream.where(UsageEvent).subscribe(delegation.count)
    config = meter.clients.prepare(config)
    otel_context.attach(otel_context.Context())  # Out from under the caller's span, for this asyncio task only.
    crash = None
    frames: dict[int, TracebackType | None] = {}
    with recording(agent.name) as (telemetry, spans):
        middleware: list[Any] = [
            telemetry,
            Middleware(_KeepsFrames, frames=frames),
            Middleware(Metered, meter=meter, endpoint=endpoint),
        ]
        started = time.perf_counter()
        try:
            await agent.ask(task.inputs["input"], stream=stream, middleware=middleware, config=config)
        except Exception as error:
            crash = error.with_traceback(frames.get(id(error), error.__traceback__))
    if crash is not None and meter.interruption is not None:
        raise meter.interruption
    if (cause := (crash and outside_cause(crash)) or delegation.outside_error) is not None:
        _give_up(cause)
    # Waiting for quota is the run's doing. It must not make one variant look slower than the other.
    duration_ms = max(1, int((time.perf_counter() - started - meter.seconds_waited) * 1000))
    recorded = readable_spans_to_trace(spans, duration_ms=duration_ms)
    return Trace(events=recorded.events, exception=recorded.exception or crash, duration_ms=duration_ms)


class _KeepsFrames(BaseMiddleware):
    """An error loses its frames on its way out of `ask`, and they tell whether a model's client raised it."""

    def __init__(self, event: BaseEvent, context: Context, *, frames: dict[int, TracebackType | None]) -> None:
        super().__init__(event, context)
        self._frames = frames

    async def on_turn(self, call_next: AgentTurn, event: BaseEvent, context: Context) -> ModelResponse:
        try:
            return await call_next(event, context)
        except Exception as error:
            self._frames[id(error)] = error.__traceback__
            raise


def _give_up(cause: BaseException) -> NoReturn:
    fault = diagnose(cause)
    if fault is not None and fault.remedy is not Remedy.GIVE_UP:
        raise cause  # The slot starts the task again, or ends the run.
    what = "Its set-up is at fault" if http_status(cause) is None else "One of its calls was refused"
    raise CaseFailed(FailureKind.PROVIDER_ERROR, f"{what}: {describe(cause)}") from cause
