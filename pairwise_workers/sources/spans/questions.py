"""What a trace says about its task."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from ag2.eval.sources import SpanData

from ...model.context import context_kind
from ..context_columns import add_context, is_empty, read_named
from ..reading import Reading
from ..record import USER, Record
from ..values import MISSING, alternatives, as_text, first_of
from .conventions import span_type
from .payloads import asked_in, input_of
from .tree import AFTER, BEFORE, SpanTree, is_wrapper, kind_of

_MOST_CALLS = 3  # An agent's later calls repeat the earlier ones, at ever greater length.
_SHORTEST = 4  # A shorter argument, such as "en", occurs in a prompt by chance.
_DOCUMENT = re.compile(r"retrieval\.documents\.(\d{1,9})\.document\.content")


def outermost_first(spans: Sequence[SpanData]) -> list[SpanData]:
    ids = {span.span_id for span in spans}
    return sorted(spans, key=lambda span: (span.parent_id in ids, span.start_ns))


def attribute(spans: Sequence[SpanData], field: str) -> Any:
    """The attribute that the user named, from the outermost span that has it."""
    paths = alternatives(field)
    return next((v for span in outermost_first(spans) if (v := first_of(span.attributes, paths)) is not None), None)


def read_context(spans: Sequence[SpanData], record: Record, reading: Reading, document: Any = None) -> None:
    """What OpenInference's retriever spans found, and the named attributes or fields of the trace's `document`."""
    passages = []
    for span in sorted((span for span in spans if span_type(span) == "retriever"), key=lambda span: span.start_ns):
        numbered = sorted((int(found[1]), key) for key in span.attributes if (found := _DOCUMENT.fullmatch(key)))
        passages += [as_text(span.attributes[key]) for _, key in numbered]
    if passages:
        add_context(record, "retrieved_documents", list(dict.fromkeys(passages)), reading)

    def find(path: str) -> Any:
        return next(
            (value for value in (attribute(spans, path), first_of(document, [path])) if value is not None), MISSING
        )

    read_named(record, reading, find)


class _Asked(NamedTuple):
    question: Record
    span: SpanData
    arguments: dict[str, Any]
    """What the agent was called with besides."""

    @property
    def text(self) -> str:
        return self.question.questions[0].strip()


def read_question(tree: SpanTree, record: Record, reading: Reading) -> None:
    if field := reading.options.input_field:
        value = attribute(tree.spans, field)
        record.questions = [] if value is None else [as_text(value)]
        return
    if (asked := _Search(tree).within(None)) is None:
        return
    found = asked.question
    record.questions, record.prompt, record.images = found.questions, found.prompt, found.images
    if kind_of(asked.span) == "llm":
        _drop_helpers_instructions(tree, asked, record, reading)
    else:
        _add_what_the_model_was_given(tree, asked, record, reading)


class _Search:
    def __init__(self, tree: SpanTree) -> None:
        self._tree = tree
        self._found: dict[int, _Asked | None] = {}

    def within(self, span: SpanData | None) -> _Asked | None:
        """The question of the first step, unless that is a planner or the like, or wraps it in words of its own."""
        tree = self._tree
        if len(steps := tree.steps(span)) < 2:
            return self._first(steps)
        working = tree.working(span)
        own = (step for step in working if not tree.is_helper(step, BEFORE))
        if (asked := self._first(chain(own, working, steps))) is None:
            return None
        answering = islice((step for step in reversed(working) if not tree.is_helper(step, AFTER)), 1)
        for other in (self._first(answering), self._first(steps)):
            if other is not None and other.text != asked.text and other.text in asked.text:
                asked = other
        return asked

    def _first(self, steps: Iterable[SpanData]) -> _Asked | None:
        for step in steps:
            if id(step) not in self._found:
                self._found[id(step)] = self._of(step)
            if (asked := self._found[id(step)]) is not None:
                return asked
        return None

    def _of(self, span: SpanData) -> _Asked | None:
        """A wrapper has the question as it was asked. A model call has it with whatever the variant retrieved."""
        recorded = self._tree.input_chat(span)
        stated = asked_in(input_of(span)) if is_wrapper(span) or not recorded.steps else None
        chat, arguments = stated or (recorded, {})
        question = chat.ask(Record())
        return _Asked(question, span, arguments) if any(map(str.strip, question.questions)) else self.within(span)


def _drop_helpers_instructions(tree: SpanTree, asked: _Asked, record: Record, reading: Reading) -> None:
    """A router's system message is no part of the task. That of the call which answered may be."""
    calls = list(tree.calls(None))
    answering = (call for call in reversed(calls) if not tree.is_helper(call, AFTER))
    if len(calls) < 2 or (call := next(answering, None)) is None:
        return
    last = tree.input_chat(call)
    if last.system != tree.input_chat(asked.span).system:
        record.prompt = None
    if not any(step[0] == USER and step[1].strip() in asked.text for step in last.steps):
        reading.note(
            "in some traces no span states the question, and the model calls differ in theirs. It is taken from the "
            "first; if that is wrong, name its attribute with --input-field."
        )


def _add_what_the_model_was_given(tree: SpanTree, asked: _Asked, record: Record, reading: Reading) -> None:
    """Of the other arguments, those that reach a model are the task's. Images are often recorded only there."""
    chats = [tree.input_chat(call) for call in islice(tree.calls(asked.span), _MOST_CALLS)]
    said = [step for chat in chats for step in chat.steps if step[0] == USER]
    for name, value in asked.arguments.items():
        is_sent = isinstance(value, str) and len(value) >= _SHORTEST and any(value in step[1] for step in said)
        if (is_sent or context_kind(name)) and not is_empty(value):
            add_context(record, str(name), value, reading)
    if not record.images and (images := next((step[2:] for step in said if asked.text in step[1]), None)):
        record.images = [list(images)]
