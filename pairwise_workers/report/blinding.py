"""What someone who labels may see of an answer: nothing that tells, from one task to the next, whose it is."""

from ag2.eval import Trace
from ag2.events import BaseEvent, ModelMessage, ModelResponse

from ..model.context import SideContext, context_kind
from ..model.thinking import without_thinking
from ..results.data import ResultData


def hides_thinking(result: ResultData) -> bool:
    """People see `<think>` text only if the judge did."""
    return any(result.facts.thinking.values())


def blinded(trace: Trace, hide_thinking: bool) -> Trace:
    """Without the side's own system prompt, and without the cause of a crash, which can name a model or a module."""
    events = (_blinded(event, hide_thinking) for event in trace.events)
    return Trace(events=events, exception=trace.exception and Exception("the cause is hidden."), duration_ms=0)


def _blinded(event: BaseEvent, hide_thinking: bool) -> BaseEvent:
    if isinstance(event, SideContext):
        return SideContext(fields={name: text for name, text in event.fields.items() if context_kind(name) != "system"})
    if hide_thinking and isinstance(event, ModelResponse) and event.content is not None:
        return ModelResponse(ModelMessage(without_thinking(event.content), metadata=event.metadata), files=event.files)
    return event
