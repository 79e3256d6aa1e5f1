"""What a task comes with besides its question: passages, answer options, earlier turns, a system prompt.

What both sides were given is in `Task.inputs`. What only one side had, such as the passages that its own retriever
found, is a `SideContext` event in that side's trace.
"""

import json
import re
from typing import Any

from ag2.eval import Task, Trace
from ag2.events import BaseEvent

CONTEXT_NAMES = {
    "system": "system system_prompt system_message",
    "history": "history chat_history conversation_history",
    "context": "context contexts passage passages document documents article background",
    "retrieved": "retrieved retrieved_context retrieved_contexts retrieval_context retrieved_passages "
    "retrieved_documents retrieved_docs retrieved_chunks source_documents",
    "options": "options choices answer_options answer_choices",
}
"""The usual names of each kind of context, in the order in which a reader wants them."""

NAMED_FIELDS = "context_fields"
"""Key in `Task.metadata` of the names of further inputs that the user has declared to be context."""


def _squeezed(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name)).casefold()


_KINDS = {_squeezed(name): kind for kind, names in CONTEXT_NAMES.items() for name in names.split()}


class SideContext(BaseEvent):
    """Context that this side had and the other did not."""

    fields: dict[str, Any]


def context_kind(name: object) -> str | None:
    """Which of `CONTEXT_NAMES` a column or input is, whatever its letter case and punctuation."""
    return _KINDS.get(_squeezed(name))


def task_context(task: Task) -> dict[str, str]:
    """The context that both sides share, as text by name. Empty values are no context."""
    if len(task.inputs) == 1 and "input" in task.inputs:
        return {}
    named = task.metadata.get(NAMED_FIELDS, ())
    return as_texts({name: value for name, value in task.inputs.items() if name in named or context_kind(name)})


def side_context(trace: Trace) -> dict[str, str]:
    return as_texts({name: value for event in trace.events_of(SideContext) for name, value in event.fields.items()})


def as_texts(fields: dict[str, Any]) -> dict[str, str]:
    order = [*CONTEXT_NAMES, None]
    names = sorted(fields, key=lambda name: order.index(context_kind(name)))
    return {str(name): text for name in names if (text := as_text(fields[name])).strip()}


def as_text(value: Any) -> str:
    if value is None or (isinstance(value, list | tuple | dict) and not value):
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
