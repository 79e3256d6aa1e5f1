"""What a page shows of one task: its question and context, each side's answers and tool calls, and each judgement."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ag2.eval import Trace
from ag2.events import BaseEvent, DataInput, TextInput, ToolCallEvent, ToolErrorEvent, ToolResultEvent

from ..model import context as contexts
from ..model.answers import answers, events_by_turn, questions, shown_reference
from ..model.codec import Pair
from ..model.images import RASTER_URL, answer_images, described, embedded_type, flat, question_images
from ..model.outcome import Failure
from ..results.biases import judge_picks, lean
from ..results.rows import Decided, Row, mark_of
from ..results.wording import count
from .listing import ListedTask, Outline, TaskOutcome
from .prose import MAX_TEXT, Prose, clip, compared, prose, verbatim

T = TypeVar("T")

MAX_SAMPLES = 25
"""Of one task. The others are shown without their texts."""
MAX_TOOL_CALLS = 50
MAX_IMAGES = 20
MAX_IMAGE_BYTES = 1_500_000
MAX_GALLERY_BYTES = 6_000_000
_SAID_IN_HEADINGS = ("order1", "order2", "shown_first")
_OF_A_LABEL = {"preferred", "first_variant"}


class Image(NamedTuple):
    description: str
    url: str | None = None
    place: int | None = None
    """In the gallery of a static report. An image with neither is only described."""


class Gallery:
    """The images that a page embeds. SVG can hold scripts and a URL would be loaded, so neither is."""

    def __init__(self, *, once: bool = False) -> None:
        """With `once`, the page holds each image in one list, and its tasks only refer to them."""
        self.places: dict[str, int] = {}
        self.size = 0
        self._once = once

    def shown(self, images: Sequence[str] | None) -> list[Image]:
        return [self._image(image) for image in (images or ())[:MAX_IMAGES]]

    def _image(self, image: str) -> Image:
        fits = len(image) <= min(MAX_IMAGE_BYTES, MAX_GALLERY_BYTES - self.size)
        is_new = fits and image not in self.places
        if is_new and (found := RASTER_URL.fullmatch(image)) and found[1] == embedded_type(image):
            self.places[image] = len(self.places)
            self.size += len(image)
        place, description = self.places.get(image), clip(described(image))
        return Image(description, None, place) if self._once or place is None else Image(description, image)


class ToolCall(NamedTuple):
    call: str
    result: str | None
    failed: bool

    @property
    def name(self) -> str:
        return self.call.partition("(")[0]


class Question(NamedTuple):
    text: Prose
    images: list[Image]


class Answer(NamedTuple):
    """One side's part of a turn. Nothing in it tells which side."""

    text: Prose | None
    characters: int
    images: list[Image]
    tool_calls: list[ToolCall]
    more_tool_calls: int
    context: dict[str, Prose]
    given: list[Image]
    """What this side was asked about, if the other was asked about something else."""
    error: str | None


class Turn(NamedTuple):
    question: Question | None
    reference: Prose | None
    answers: tuple[Answer, Answer] | None
    """A's and B's. None for a turn of a conversation that neither was asked to answer."""
    is_same: bool = False


class Transcript(NamedTuple):
    context: dict[str, Prose]
    turns: list[Turn]


class Reason(NamedTuple):
    heading: str
    text: Prose
    chose: str = ""
    """The mark of one order of a judge, or of a failure."""


class Judgement(NamedTuple):
    outcome: TaskOutcome
    reasons: list[Reason]
    detail: str = ""
    traceback: str = ""


class SampleView(NamedTuple):
    inside: bool
    transcript: Transcript | None
    judgements: list[Judgement]


class TaskView(NamedTuple):
    task: ListedTask
    outline: Outline
    samples: list[SampleView]


def task_view(
    task: ListedTask,
    pairs: Mapping[int, Pair],
    outline: Outline,
    gallery: Gallery | None = None,
    limit: int = MAX_TEXT,
) -> TaskView:
    """`pairs` is by position, and may lack any. A text is cut at `limit` characters."""
    gallery, samples = gallery or Gallery(), []
    for number, row in enumerate(task.rows):
        pair = pairs.get(row.position) if number < MAX_SAMPLES else None
        judgements = [_judgement(cell, limit) for cell in row.cells if cell is not None]
        shown = None if pair is None else transcript(pair, gallery, limit)
        samples.append(SampleView(outline.is_inside(row), shown, judgements))
    return TaskView(task, outline, samples)


def transcript(pair: Pair, gallery: Gallery | None = None, limit: int = MAX_TEXT) -> Transcript:
    """Questions and answers are lined up from the end: a side with one answer gave it to the last question."""
    task, traces, gallery = pair.known_task, (pair.a, pair.b), gallery or Gallery()
    asked, said = _questions(pair), [[] if trace is None else answers(trace) for trace in traces]
    images, *given = question_images(task, *traces)
    if len(images) != len(asked):
        images = [flat(images)]
    events = [[] if trace is None else events_by_turn(trace) for trace in traces]
    drawn = [[] if trace is None else answer_images(trace) for trace in traces]

    def answer(side: int, back: int, text: Prose) -> Answer:
        trace, own, is_last = traces[side], _from_end(said[side], back), back == 1
        calls = _tool_calls(_from_end(events[side], back) or ())
        return Answer(
            text=text if own else None,
            characters=len(own or ""),
            images=gallery.shown(_from_end(drawn[side], back)),
            tool_calls=[_clipped(call, limit // 10) for call in calls[:MAX_TOOL_CALLS]],
            more_tool_calls=len(calls[MAX_TOOL_CALLS:]),
            context=_context(contexts.side_context(trace), limit) if is_last and trace is not None else {},
            given=gallery.shown(flat(given[side])) if is_last else [],
            error=clip(error, limit // 10) if is_last and (error := _error(trace)) else None,
        )

    turns, references = [], reference_texts(pair)
    for back in range(max(1, len(asked), *map(len, said)), 0, -1):
        text, pictures = _from_end(asked, back) or "", gallery.shown(_from_end(images, back))
        question = Question(verbatim(text, limit), pictures) if text or pictures else None
        of_a, of_b = (_from_end(own, back) or "" for own in said)
        a, b = compared(of_a, of_b, limit)
        both = (answer(0, back, a), answer(1, back, b)) if back == 1 or of_a or of_b else None
        reference = verbatim(right, limit) if (right := _from_end(references, back)) else None
        turns.append(Turn(question, reference, both, bool(of_a) and of_a == of_b))
    return Transcript(_context(contexts.task_context(task), limit), turns)


def searchable(task: ListedTask, pairs: Mapping[int, Pair], limit: int = MAX_TEXT) -> str:
    """The text in which a search looks for its terms. A task's id and tags come last, since its row shows them."""
    texts = (text for row in task.rows for text in _texts(row, pairs.get(row.position)))
    return "\n".join(dict.fromkeys(clip(text, limit) for text in (*texts, task.task_id, *task.tags) if text))


def _texts(row: Row, pair: Pair | None) -> Iterator[str | None]:
    if pair is not None:
        yield from _questions(pair)
        yield from contexts.task_context(pair.known_task).values()
        yield from reference_texts(pair)
        for trace in (pair.a, pair.b):
            if trace is not None:
                yield from answers(trace)
                yield from contexts.side_context(trace).values()
                yield from (text for turn in events_by_turn(trace) for call in _tool_calls(turn) for text in call[:2])
                yield _error(trace)
    for cell in row.cells:
        if isinstance(cell, Failure):
            yield from (cell.kind, cell.message, cell.traceback)
        elif cell is not None:
            yield from (_as_text(reason) for reason in (cell.reasoning, cell.swapped_reasoning) if reason)


def _judgement(cell: Decided | Failure, limit: int) -> Judgement:
    mark = mark_of(cell)
    if isinstance(cell, Failure):
        reason = Reason(f"{cell.kind}, after {count(cell.attempts, 'attempt')}", verbatim(cell.message, limit), mark)
        outcome = TaskOutcome(cell.key, mark, mark, False, (cell.kind,))
        return Judgement(outcome, [reason], traceback=clip(cell.traceback or "", limit))
    reasons = [Reason("", prose(_as_text(cell.reasoning), limit))] if cell.reasoning else []
    if picks := judge_picks(cell.judging):
        showings = ("BA", "AB") if cell.judging and cell.judging.first == "b" else ("AB", "BA")
        reasons = [
            _reason_in_order(pick, shown, prose(_as_text(text or "The reasoning was not recorded."), limit))
            for pick, shown, text in zip(picks, showings, (cell.reasoning, cell.swapped_reasoning), strict=False)
        ]
    told = _SAID_IN_HEADINGS if picks else ()
    detail = ", ".join(f"{name}: {_as_text(value)}" for name, value in cell.detail.items() if name not in told)
    if cell.detail.keys() == _OF_A_LABEL:
        detail = f"A person's label, with {_as_text(cell.detail['first_variant']).upper()} shown first"
    return Judgement(
        TaskOutcome(cell.key, mark, mark, bool(lean(cell.judging)), ()), reasons, clip(detail, limit // 10)
    )


def _reason_in_order(pick: str, shown: str, text: Prose) -> Reason:
    choice = shown[0] if pick == "first" else shown[1] if pick == "second" else "a tie"
    return Reason(f"With {shown[0]} shown first, it chose {choice}", text, "t" if pick == "tie" else choice.lower())


def _from_end(items: Sequence[T], back: int) -> T | None:
    return items[-back] if back <= len(items) else None


def _questions(pair: Pair) -> list[str]:
    task = pair.known_task
    asked = questions(task, *(trace for trace in (pair.a, pair.b) if trace is not None))
    return asked or ([_as_text(task.inputs)] if task.inputs else [])


def reference_texts(pair: Pair) -> list[str]:
    """One for each turn, as MT-Bench has them, or else one for the last."""
    reference = shown_reference(pair.known_task)
    if isinstance(reference, Mapping) and list(reference) == ["answer"]:
        reference = reference["answer"]
    if not isinstance(reference, Mapping):
        return [] if reference is None else [_as_text(reference)]
    turns = reference.get("turns")
    has_each = isinstance(turns, list | tuple) and 0 < len(turns) == len(_questions(pair))
    if has_each and reference == {"answer": reference["turns"][-1], "turns": turns}:
        return ["" if turn is None else _as_text(turn) for turn in reference["turns"]]
    return ["\n".join(f"{name}: {_as_text(value)}" for name, value in reference.items())]


def _context(texts: dict[str, str], limit: int) -> dict[str, Prose]:
    return {clip(name): verbatim(text, limit) for name, text in texts.items()}


def _error(trace: Trace | None) -> str | None:
    if trace is None:
        return "There is no trace."
    return None if trace.exception is None else f"Crashed with {type(trace.exception).__name__}: {trace.exception}"


def _tool_calls(events: Sequence[BaseEvent]) -> list[ToolCall]:
    """Those of one turn. Some frameworks number their calls anew in each."""
    results = {event.parent_id: event for event in events if isinstance(event, ToolResultEvent)}
    calls = ((event, results.get(event.id)) for event in events if isinstance(event, ToolCallEvent))
    return [
        ToolCall(f"{call.name}({call.arguments})", _returned(result), isinstance(result, ToolErrorEvent))
        for call, result in calls
    ]


def _clipped(tool: ToolCall, limit: int) -> ToolCall:
    return ToolCall(clip(tool.call, limit), tool.result and clip(tool.result, limit), tool.failed)


def _returned(result: ToolResultEvent | None) -> str | None:
    if result is None:
        return None
    if isinstance(result, ToolErrorEvent):
        return f"{type(result.error).__name__}: {result.error}"
    return "\n".join(map(_part, getattr(result.result, "parts", [result.result])))


def _part(part: object) -> str:
    if isinstance(part, TextInput):
        return part.content
    return _as_text(part.data if isinstance(part, DataInput) else part)


def _as_text(value: object) -> str:
    try:
        return contexts.as_text(value) or str(value)
    except (TypeError, ValueError):  # Keys that JSON has no form for.
        return str(value)
