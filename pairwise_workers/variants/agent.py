"""An AG2 agent as a variant: run on one task, to the same trace that AG2's runner would record.

`ag2.eval.run_agent` is not used: it takes no middleware, hides the provider's error, keeps every task's spans
until the process ends, and lets OTEL_* variables empty the trace. This uses the public parts that it is made of.
"""

import inspect
from collections.abc import Sequence
from types import TracebackType
from typing import Any

from ag2 import Agent, AgentReply, Context, MemoryStream, Middleware
from ag2.config import ModelConfig
from ag2.eval import Task, Trace, readable_spans_to_trace
from ag2.events import BaseEvent, ModelResponse, UsageEvent
from ag2.middleware import AgentTurn, BaseMiddleware
from opentelemetry import context as otel_context

from ..llm.endpoint import endpoint_of, missing_key
from ..llm.history import history_of, inputs_of, system_texts
from ..llm.interruptions import Refused
from ..llm.middleware import Metered
from ..llm.run_meter import RunMeter
from ..model.component import Metering, PlannedCall
from ..model.context import as_text
from ..model.conversation import Message, message
from ..model.errors import InputError
from ..model.provenance import VariantInfo
from ..model.secrets import remember_secret
from .blame import give_up, outside_cause
from .delegation import Delegation
from .inner_agents import hearing_inner_agents
from .playing import play
from .recording import recording
from .script import script_of
from .variant import Variant, info_of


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
                f"{name} is not a variant: {type(source).__name__} is neither an AG2 agent nor a function. Wrap it in "
                "a function that takes the question and returns the answer."
            )
        else:
            signature = inspect.signature(source)
            self._takes_config = "config" in signature.parameters and "config" not in self._kwargs
            try:
                signature.bind(**self._kwargs, **({"config": None} if self._takes_config else {}))
            except TypeError as error:
                raise InputError(
                    f"The factory {name} cannot be called: {error}. Pass its arguments in ref(). If it is a function "
                    "that answers, make the question its first parameter."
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
        prompt = "\n\n".join(self._agent.system_prompt) if self._agent else ""
        return info_of(self.model_configs(given), prompt, self.template)

    def planned_calls(self, task: Task, config: ModelConfig | None, answer_length: int) -> list[PlannedCall]:
        own, prompt = (self._agent.config, self._agent.system_prompt) if self._agent else (None, ())
        lengths = script_of(task, self.template).lengths(answer_length)
        return [PlannedCall(config or own, sum(map(len, prompt)) + length) for length in lengths]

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
        script = script_of(task, self.template)
        # As in AG2, an input that is no text reaches the agent as it is, where nothing has been added to it.
        given = task.inputs.get("input")
        is_data = not isinstance(given, str | None) and script.turns == [message("user", as_text(given))]
        return await play(script, _Conversation(agent, config, meter, given if is_data else None).take_turn, meter)


class _Conversation:
    """One task's turns. The agent keeps its own history, tool calls and all."""

    def __init__(self, agent: Agent[Any], config: ModelConfig, meter: RunMeter, data: Any) -> None:
        self._agent = agent
        self._config = config
        self._meter = meter
        self._data = data
        self._endpoint = endpoint_of(config)
        self._delegation = Delegation(self._endpoint, meter)
        self._last: AgentReply[Any, Any] | None = None

    async def take_turn(self, messages: list[Message], question: str) -> Trace:
        otel_context.attach(otel_context.Context())  # Out from under the caller's span, for this asyncio task only.
        crash = None
        frames: dict[int, TracebackType | None] = {}
        with recording(self._agent.name) as (telemetry, spans), hearing_inner_agents(self._delegation):
            middleware: list[Any] = [
                telemetry,
                Middleware(_KeepsFrames, frames=frames),
                Middleware(Metered, meter=self._meter, endpoint=self._endpoint),
            ]
            try:
                self._last = await self._ask(messages, middleware)
            except Exception as error:
                crash = error.with_traceback(frames.get(id(error), error.__traceback__))
        if crash is not None and self._meter.interruption is not None:
            raise self._meter.interruption
        if (cause := (crash and outside_cause(crash)) or self._delegation.outside_error) is not None:
            give_up(cause)
        recorded = readable_spans_to_trace(spans, duration_ms=0)
        return Trace(events=recorded.events, exception=recorded.exception or crash, duration_ms=0)

    async def _ask(self, messages: list[Message], middleware: list[Any]) -> AgentReply[Any, Any]:
        asked = inputs_of(messages[-1]) if self._data is None else [self._data]
        if self._last is not None:
            return await self._last.ask(*asked, middleware=middleware)
        stream = MemoryStream(self._delegation)
        stream.where(UsageEvent).subscribe(self._delegation.count)
        await stream.history.replace(history_of(messages[:-1]))
        if system := system_texts(messages):
            middleware = [Middleware(_AddsPrompt, texts=system), *middleware]
        config = self._meter.clients.prepare(self._config)
        return await self._agent.ask(*asked, stream=stream, middleware=middleware, config=config)


class _AddsPrompt(BaseMiddleware):
    """Puts the task's system messages after the agent's own prompt, which `ask(prompt=)` would replace."""

    def __init__(self, event: BaseEvent, context: Context, *, texts: list[str]) -> None:
        super().__init__(event, context)
        self._texts = texts

    async def on_turn(self, call_next: AgentTurn, event: BaseEvent, context: Context) -> ModelResponse:
        context.prompt.extend(self._texts)
        return await call_next(event, context)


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
