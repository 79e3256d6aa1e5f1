"""Sub-agents, tools and history compaction call their models past the meter. The agent's events tell of them."""

from ag2 import Context
from ag2.events import BaseEvent, TaskFailed, ToolErrorEvent, UsageEvent
from ag2.history import MemoryStorage

from ..llm.endpoint import Endpoint
from ..llm.middleware import tokens_of
from ..llm.run_meter import RunMeter
from .blame import outside_cause


class Delegation(MemoryStorage):
    """The storage of one task's stream. Sub-agents have streams of their own, but at any depth they share this."""

    def __init__(self, own: Endpoint, meter: RunMeter) -> None:
        super().__init__()
        self.outside_error: BaseException | None = None
        """AG2 hands a sub-agent's error to the agent as a tool's output, and the answer is then worse for it."""
        self._own = own
        self._meter = meter

    async def save_event(self, event: BaseEvent, context: Context) -> None:
        self.note(event)
        await super().save_event(event, context)

    def note(self, event: BaseEvent) -> None:
        if self.outside_error is None and isinstance(event, (TaskFailed, ToolErrorEvent)):
            self.outside_error = outside_cause(event.error, in_tool=isinstance(event, ToolErrorEvent))

    async def count(self, event: UsageEvent) -> None:
        """For the agent's own stream only, where AG2 sums up the calls of every level below."""
        if event.kind != "model_call":
            for call in event.parts or [event]:
                same = call.model == self._own.model
                endpoint = self._own if same else Endpoint(call.provider or "", "", call.model or "a sub-agent's model")
                self._meter.count(endpoint, tokens_of(call.usage, endpoint.provider))
