"""Signs that a file of an unknown kind was read wrongly, though no record of it was broken.

Each sign needs all or nearly all pairs, so on ordinary data each check is over after the first few.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..comparators.free import AgainstReference, accepted_answers
from ..model.answers import compared_final_answer, questions
from ..model.codec import Pair
from ..model.component import Component, PairCheck
from ..model.context import side_context
from ..model.images import asked_images
from ..model.text import MISREAD, shorten
from ..sources.reading import listing
from ..sources.values import as_text, unpacked, without_point_zero

_FEWEST = 3
"""Fewer pairs show no pattern."""
_NEARLY_ALL = 0.9
_PARSED = 100
"""Of this many answers each is parsed, and later one in this many."""
_SHORT_WORDS = 5
"""A longer reference is a model answer for a judge, which nobody expects to find word for word."""


def misreading_checks(components: Sequence[Component] = ()) -> list[PairCheck]:
    rules = [component for component in components if isinstance(component, AgainstReference)]
    return [_SameQuestion(), _Envelopes("a"), _Envelopes("b"), _ReferenceNeverMet(rules), _PointZero(rules)]


def _references(pair: Pair) -> list[str]:
    """A user's own comparator may go with references of any type."""
    given = pair.known_task.reference_outputs
    return accepted_answers(given) if isinstance(given, dict) else []


class _SameQuestion(PairCheck):
    def __init__(self) -> None:
        self._first: tuple[Any, ...] | None = None
        self._ids: set[str] = set()
        self._differs = False

    def see(self, pair: Pair) -> None:
        if self._differs:
            return
        task, traces = pair.known_task, [trace for trace in (pair.a, pair.b) if trace is not None]
        if not (asked := [text.strip() for text in questions(task, *traces)]):
            return  # Many files of answers have no questions. A judge says so itself.
        rest = {name: value for name, value in task.inputs.items() if name != "input"}
        own = [found for trace in traces for found in (side_context(trace), asked_images(trace)) if found]
        whole = asked, repr(rest), own
        self._first = self._first or whole
        self._differs = whole != self._first
        if len(self._ids) < _FEWEST:
            self._ids.add(task.task_id)

    def conclude(self) -> list[str]:
        if self._differs or self._first is None or len(self._ids) < _FEWEST:
            return []
        question = " ".join(self._first[0]).strip()
        what = f"has the same question, {shorten(question, 80)!r}" if question else "has an empty question"
        return [
            f"{MISREAD} every task {what}. Name the question with --input-field or --suite-input-field, "
            "or what tells the tasks apart with --context-field."
        ]


class _Envelopes(PairCheck):
    def __init__(self, side: str) -> None:
        self._side = side
        self._shapes: Counter[str | None] = Counter()
        self._seen = 0
        self._is_over = False

    def see(self, pair: Pair) -> None:
        if self._is_over or (trace := getattr(pair, self._side)) is None:
            return
        self._seen += 1
        if (self._seen > _PARSED and self._seen % _PARSED) or not (answer := compared_final_answer(trace)):
            return
        shape = _shape(answer)
        self._shapes[shape] += 1
        whole = pair.known_task.reference_outputs
        wanted = [
            *_references(pair),
            *([as_text(whole).casefold()] if isinstance(whole, dict) and whole.keys() != {"answer"} else []),
        ]
        is_meant = shape is not None and any(_shape(text) == shape.casefold() for text in wanted)
        self._is_over = is_meant or (self._shapes.total() >= _PARSED and self._usual_shape() is None)

    def _usual_shape(self) -> str | None:
        shape, count = next(iter(self._shapes.most_common(1)), (None, 0))
        return shape if count >= max(_FEWEST, _NEARLY_ALL * self._shapes.total()) else None

    def conclude(self) -> list[str]:
        if self._is_over or (shape := self._usual_shape()) is None:
            return []
        how_many = "every" if len(self._shapes) == 1 else "nearly every"
        return [
            f"{MISREAD} {how_many} answer of {self._side.upper()} is JSON of one shape, {shape}. "
            "If the answer is one part of it, give that part's path with --output-field, or --a-field and --b-field."
        ]


def _shape(answer: str) -> str | None:
    value = unpacked(answer.strip())
    if isinstance(value, dict) and value:
        return f"an object with {listing(sorted(value), 6)}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f"a list of objects with {listing(sorted(value[0]), 6)}"
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str | list):
        return "a list of one item"
    return None


class _ReferenceNeverMet(PairCheck):
    """By the run's own rules of matching. Without any, a short reference should at least occur in some answer."""

    def __init__(self, rules: list[AgainstReference]) -> None:
        self._rules = rules
        self._missed = self._long = 0
        self._example = ""
        self._is_over = False

    def see(self, pair: Pair) -> None:
        if self._is_over or not (references := _references(pair)):
            return
        given = [text for trace in (pair.a, pair.b) if trace is not None and (text := compared_final_answer(trace))]
        if not given:
            return
        answers = [text.strip().casefold() for text in given]
        self._is_over = any(self._matches(answer, pair, references) for answer in answers)
        self._missed += 1
        self._long += not self._rules and not any(map(_is_checkable, references))
        self._is_over |= self._missed >= _PARSED and self._are_for_a_judge
        self._example = self._example or f"{shorten(references[0], 60)!r} against {shorten(given[0], 60)!r}"

    @property
    def _are_for_a_judge(self) -> bool:
        return self._long * 2 >= self._missed

    def _matches(self, answer: str, pair: Pair, references: list[str]) -> bool:
        if self._rules:
            return any(rule.accepts(answer, pair.known_task.reference_outputs) for rule in self._rules)
        # A reference such as "b" or "1" is inside nearly any text, so it must stand as a word.
        return any(
            not reference.isascii() or re.search(rf"(?<![a-z\d]){re.escape(reference)}(?![a-z\d])", answer)
            for reference in references
            if reference in answer
        )

    def conclude(self) -> list[str]:
        if self._is_over or self._missed < _FEWEST or self._are_for_a_judge:
            return []
        return [
            f"{MISREAD} neither side ever matches the reference, such as {self._example}. "
            "Check --reference-field and --output-field, and that both are written in the same way."
        ]


class _PointZero(PairCheck):
    """pandas writes 42 as 42.0 in a column with a gap, so one failed task can cost a side all its matches."""

    def __init__(self, rules: list[AgainstReference]) -> None:
        self._rules = rules
        self._seen = 0
        self._spoilt: Counter[str] = Counter()
        self._sound: set[str] = set()

    def see(self, pair: Pair) -> None:
        if len(self._sound) == 2 or (self._seen >= _PARSED and not self._spoilt):
            return
        self._seen += 1
        references, given = _references(pair), pair.known_task.reference_outputs
        for side, trace in (("A", pair.a), ("B", pair.b)):
            if trace is None or not references or not (answer := (compared_final_answer(trace) or "").strip()):
                continue
            if answer in references or (self._rules and all(rule.accepts(answer, given) for rule in self._rules)):
                self._sound.add(side)
            elif without_point_zero(answer) in map(without_point_zero, references):
                self._spoilt[side] += 1

    def conclude(self) -> list[str]:
        return [
            f"{MISREAD} {count} answers of {side} differ from the reference only as 42.0 does from 42. A data frame "
            "does that to whole numbers in a column with a gap: save the column as text."
            for side, count in self._spoilt.items()
            if count >= _FEWEST and side not in self._sound
        ]


def _is_checkable(reference: str) -> bool:
    """Text in Chinese or Japanese has no spaces, so its length counts too."""
    return len(reference) <= 8 * _SHORT_WORDS and len(reference.split()) <= _SHORT_WORDS
