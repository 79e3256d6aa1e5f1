"""Sub-agents and history compaction call their models past the meter. The agent's stream tells of them."""

from ag2.events import BaseEvent, TaskFailed, ToolErrorEvent, UsageEvent

from ..llm.endpoint import Endpoint
from ..llm.faults import Remedy, diagnose, is_from_provider
from ..llm.middleware import tokens_of
from ..llm.run_meter import RunMeter


class Delegation:
    def __init__(self, own: Endpoint, meter: RunMeter) -> None:
        self.provider_error: BaseException | None = None
        """AG2 hands a sub-agent's error to the agent as a tool's output, and the answer is then worse for it."""
        self._own = own
        self._meter = meter

    async def see(self, event: BaseEvent) -> None:
        if isinstance(event, UsageEvent) and event.kind != "model_call":
            for call in event.parts or [event]:
                same = call.model == self._own.model
                endpoint = self._own if same else Endpoint(call.provider or "", "", call.model or "a sub-agent's model")
                self._meter.count(endpoint, tokens_of(call.usage, endpoint.provider))
        elif isinstance(event, (TaskFailed, ToolErrorEvent)) and is_from_provider(event.error):
            fault = diagnose(event.error)
            if fault is not None and fault.remedy is not Remedy.GIVE_UP:
                self.provider_error = event.error
