"""What the case browser shows of a pair: the question and its context, and each side's answer and tool calls."""

import json
from typing import Any

from ag2.eval import Trace
from ag2.events import DataInput, TextInput, ToolCallEvent, ToolErrorEvent, ToolResultEvent

from ..model.answers import answers, questions
from ..model.codec import Pair
from ..model.context import side_context, task_context
from ..model.text import printable

MAX_TEXT = 20_000
MAX_TOOL_TEXT = 2_000
MAX_TOOL_CALLS = 50


def clip(text: str, limit: int = MAX_TEXT) -> str:
    rest = f"\n[... {len(text) - limit:,} more characters]" if len(text) > limit else ""
    return printable(text[:limit].replace("\r\n", "\n")) + rest


def as_text(value: object) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError):  # Keys that JSON has no form for.
        return str(value)


def transcript(pair: Pair) -> dict[str, Any]:
    task = pair.known_task
    asked = questions(task, *(trace for trace in (pair.a, pair.b) if trace is not None))
    if not asked and task.inputs:
        asked = [as_text(task.inputs)]
    reference = task.reference_outputs
    return {
        "questions": [clip(question) for question in asked],
        "context": _context(task_context(task)),
        "reference": clip("\n".join(f"{k}: {as_text(v)}" for k, v in reference.items())) if reference else None,
        "a": _side(pair.a),
        "b": _side(pair.b),
    }


def _context(texts: dict[str, str]) -> list[list[str]]:
    return [[clip(name), clip(text)] for name, text in texts.items()]


def _side(trace: Trace | None) -> dict[str, Any]:
    if trace is None:
        return {"context": [], "answers": [], "tools": [], "moreTools": 0, "error": "There is no trace."}
    calls = trace.events_of(ToolCallEvent)
    results = {result.parent_id: result for result in trace.events_of(ToolResultEvent)}
    error = trace.exception
    return {
        "context": _context(side_context(trace)),
        "answers": [clip(answer) for answer in answers(trace)],
        "tools": [_tool_call(call, results.get(call.id)) for call in calls[:MAX_TOOL_CALLS]],
        "moreTools": max(0, len(calls) - MAX_TOOL_CALLS),
        "error": None if error is None else clip(f"Crashed with {type(error).__name__}: {error}", MAX_TOOL_TEXT),
    }


def _tool_call(call: ToolCallEvent, result: ToolResultEvent | None) -> dict[str, Any]:
    return {
        "call": clip(f"{call.name}({call.arguments})", MAX_TOOL_TEXT),
        "result": None if result is None else clip(_returned(result), MAX_TOOL_TEXT),
        "failed": isinstance(result, ToolErrorEvent),
    }


def _returned(result: ToolResultEvent) -> str:
    if isinstance(result, ToolErrorEvent):
        return f"{type(result.error).__name__}: {result.error}"
    return "\n".join(map(_part, getattr(result.result, "parts", [result.result])))


def _part(part: object) -> str:
    if isinstance(part, TextInput):
        return part.content
    return as_text(part.data if isinstance(part, DataInput) else part)
