"""An AG2 agent as a variant: run on one task, to the same trace that AG2's runner would record.

`ag2.eval.run_agent` is not used: it takes no middleware, hides the provider's error, keeps every task's spans
until the process ends, and lets OTEL_* variables empty the trace. This uses the public parts that it is made of.
"""

import inspect
import time
from collections.abc import Sequence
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
from ..model.component import Metering, PlannedCall
from ..model.errors import InputError
from ..model.outcome import CaseFailed, FailureKind
from ..model.provenance import VariantInfo
from ..model.secrets import describe, redact, remember_secret
from ..model.text import shorten
from .blame import outside_cause
from .delegation import Delegation
from .inner_agents import hearing_inner_agents
from .recording import recording
from .variant import Variant

_LONGEST_PROMPT = 20_000


class AgentVariant(Variant):
    """An agent, or a factory that makes one for each task."""

    metering = Metering.METERED

    def __init__(self, source: Any, name: str, kwargs: dict[str, Any] | None = None) -> None:
        self.name = name
        self._kwargs = kwargs or {}
        self._agent: Agent[Any] | None = source if isinstance(source, Agent) else None
        """None for a factory."""
        self._factory = source
        self.knows_its_models = self._agent is not None
        self._takes_config = False
        if self._agent is not None:
            if self._kwargs:
                raise InputError(f"{name} is an Agent, so it takes no arguments. Name a factory to pass some.")
        elif not callable(source):
            raise InputError(
                f"{name} is not a variant. Pass an ag2.Agent, a function that makes one, or a ref to either."
            )
        else:
            signature = inspect.signature(source)
            self._takes_config = "config" in signature.parameters and "config" not in self._kwargs
            try:
                signature.bind(**self._kwargs, **({"config": None} if self._takes_config else {}))
            except TypeError as error:
                raise InputError(
                    f"The factory {name} cannot be called: {error}. Pass its arguments in ref()."
                ) from None

    async def _build(self, config: ModelConfig | None) -> tuple[Agent[Any], ModelConfig | None]:
        """The agent for one task, and the config that it is to use."""
        if self._agent is not None:
            return self._agent, config or self._agent.config
        handed_over = self._takes_config and config is not None
        agent = self._factory(**self._kwargs, **({"config": config} if handed_over else {}))
        if inspect.isawaitable(agent):
            agent = await agent
        if not isinstance(agent, Agent):
            raise InputError(f"The factory {self.name} returned a {type(agent).__name__}, not an ag2.Agent.")
        return agent, (agent.config or config) if handed_over else (config or agent.config)

    @property
    def needs_config(self) -> bool:
        if self._agent is not None:
            return self._agent.config is None
        return (
            self._takes_config
            and inspect.signature(self._factory).parameters["config"].default is inspect.Parameter.empty
        )

    def model_configs(self, given: Sequence[ModelConfig]) -> list[ModelConfig]:
        """A factory's own is not known until a worker calls it."""
        return list(given) or ([self._agent.config] if self._agent and self._agent.config else [])

    def info(self, given: Sequence[ModelConfig]) -> VariantInfo:
        endpoints = map(endpoint_of, self.model_configs(given))
        models = sorted({f"{e.provider}/{e.model}" if e.provider != e.model else e.model for e in endpoints})
        prompt = "\n\n".join(self._agent.system_prompt) if self._agent else ""
        return VariantInfo(
            model=shorten(redact(", ".join(models)), 300) or None,
            prompt=shorten(redact(prompt), _LONGEST_PROMPT) or None,
        )

    def planned_calls(self, task: Task, config: ModelConfig | None) -> list[PlannedCall]:
        own = self._agent.config if self._agent else None
        return [PlannedCall(config or own, len(str(task.inputs["input"])))]

    async def produce(self, task: Task, config: ModelConfig | None, meter: RunMeter) -> Trace:
        try:
            agent, config = await self._build(config)
        except InputError as error:
            raise Refused(str(error)) from error
        if config is None:
            raise Refused(
                f"{self.name} has no model for task {task.task_id!r}. Give the agent a config, or pass model_config."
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
    with recording(agent.name) as (telemetry, spans), hearing_inner_agents(delegation):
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
