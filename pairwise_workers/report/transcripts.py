"""What the case browser shows of a pair: the question and its context, and each side's answer and tool calls."""

import json
from collections.abc import Sequence
from typing import Any

from ag2.eval import Trace
from ag2.events import BaseEvent, DataInput, TextInput, ToolCallEvent, ToolErrorEvent, ToolResultEvent

from ..model.answers import answers, events_by_turn, questions
from ..model.codec import Pair
from ..model.context import side_context, task_context
from ..model.images import RASTER_URL, Turns, answer_images, described, embedded_type, question_images
from ..model.text import printable

MAX_TEXT = 20_000
MAX_TOOL_TEXT = 2_000
MAX_TOOL_CALLS = 50
MAX_IMAGES = 20
MAX_IMAGE_BYTES = 1_500_000
MAX_GALLERY_BYTES = 6_000_000


class Gallery:
    """The images that a page embeds, each once. SVG can hold scripts and a URL would be loaded, so neither is."""

    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        self.size = 0

    def shown(self, turns: Turns) -> list[list[tuple[str, int | None]]]:
        """For each image of each turn: its description, and its place in the gallery if it has one."""
        return [[(clip(described(image)), self._place(image)) for image in turn[:MAX_IMAGES]] for turn in turns]

    def _place(self, image: str) -> int | None:
        fits = len(image) <= min(MAX_IMAGE_BYTES, MAX_GALLERY_BYTES - self.size)
        is_new = fits and image not in self.places
        if is_new and (found := RASTER_URL.fullmatch(image)) and found[1] == embedded_type(image):
            self.places[image] = len(self.places)
            self.size += len(image)
        return self.places.get(image)


def clip(text: str, limit: int = MAX_TEXT) -> str:
    rest = f"\n[... {len(text) - limit:,} more characters]" if len(text) > limit else ""
    return printable(text[:limit].replace("\r\n", "\n")) + rest


def as_text(value: object) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError):  # Keys that JSON has no form for.
        return str(value)


def transcript(pair: Pair, gallery: Gallery) -> dict[str, Any]:
    task = pair.known_task
    asked = questions(task, *(trace for trace in (pair.a, pair.b) if trace is not None))
    if not asked and task.inputs:
        asked = [as_text(task.inputs)]
    reference = task.reference_outputs
    images, given_a, given_b = question_images(task, pair.a, pair.b)
    return {
        "questions": [clip(question) for question in asked],
        "images": gallery.shown(images),
        "context": _context(task_context(task)),
        "reference": clip("\n".join(f"{k}: {as_text(v)}" for k, v in reference.items())) if reference else None,
        "a": _side(pair.a) | _images(pair.a, given_a, gallery),
        "b": _side(pair.b) | _images(pair.b, given_b, gallery),
    }


def _images(trace: Trace | None, given: Turns, gallery: Gallery) -> dict[str, Any]:
    return {"given": gallery.shown(given), "images": gallery.shown([] if trace is None else answer_images(trace))}


def _context(texts: dict[str, str]) -> list[list[str]]:
    return [[clip(name), clip(text)] for name, text in texts.items()]


def _side(trace: Trace | None) -> dict[str, Any]:
    if trace is None:
        return {"context": [], "answers": [], "tools": [], "error": "There is no trace."}
    error = trace.exception
    return {
        "context": _context(side_context(trace)),
        "answers": [clip(answer) for answer in answers(trace)],
        "tools": [_tool_calls(events) for events in events_by_turn(trace)],
        "error": None if error is None else clip(f"Crashed with {type(error).__name__}: {error}", MAX_TOOL_TEXT),
    }


def _tool_calls(events: Sequence[BaseEvent]) -> dict[str, Any]:
    """Those of one turn. Some frameworks number their calls anew in each."""
    calls = [event for event in events if isinstance(event, ToolCallEvent)]
    results = {event.parent_id: event for event in events if isinstance(event, ToolResultEvent)}
    shown = [_tool_call(call, results.get(call.id)) for call in calls[:MAX_TOOL_CALLS]]
    return {"calls": shown, "more": len(calls) - len(shown)}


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
