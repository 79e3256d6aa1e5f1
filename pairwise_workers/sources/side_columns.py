"""Which two columns of a row hold the answers of A and B."""

import re
from collections import defaultdict
from functools import cache
from itertools import product
from typing import NamedTuple

from .columns import ANSWER_NAMES, Columns, every_name
from .values import plain, squeezed, unpacked

A_WORDS = (
    *("baseline", "base", "control", "before", "old", "previous", "prev", "original", "current", "production"),
    *("prod", "legacy", "champion"),
)
B_WORDS = (
    *("candidate", "treatment", "after", "new", "updated", "revised", "proposed", "challenger", "current"),
    *("experiment", "finetuned"),
)
USUAL_WORDS = ("a", "1", "baseline"), ("b", "2", "candidate")
"""People mix their words: `model_a` beside `answer_1`, or `context_b` beside `candidate`."""
_USUAL = tuple(zip(*USUAL_WORDS, strict=True))
PLACES = (("a", "b"), ("1", "2"), ("0", "1"), ("first", "second"), ("left", "right"), ("x", "y"))
"""Words that only say where an answer stands in its row."""
SIDE_WORDS = (*PLACES, ("v1", "v2"), *((a, b) for a, b in product(A_WORDS, B_WORDS) if a != b))
_ALONE = (
    *product(("baseline", "control", "before", "old"), ("candidate", "treatment", "after", "new")),
    *(("v1", "v2"), ("a", "b"), ("left", "right")),
)
"""Words that are a column's whole name."""
_THIRD = {"b": "c", "2": "3"}

_SURE_STEMS = (every_name(ANSWER_NAMES, "output", "messages") - {"choices"}) | {"responses", "answers", "pred"}
_WEAK_STEMS = every_name(ANSWER_NAMES, "last_resort") | {"summary", "translation"}
_NOUNS = ("", "model", "variant", "agent", "system", "assistant", "version", "prompt")
_NAMED_FOR_ANSWERS = ("model", "variant", "agent", "assistant", "candidate", "version")
"""`Model A` and `Model B` hold the answers where nothing else does."""
_SHORT_STEMS = frozenset({"ans", "resp", "out", "res"})
_ABOUT_AN_ANSWER = re.compile(
    r"id$|time|ms$|len|token|count|score|rating|type|format|status|code|date|lang|model|cost|note"
)
"""As in `answer_id` and `response_time`."""


class Side(NamedTuple):
    column: str
    word: str
    """What marks this side's columns, squeezed: the `a` of `response_a`."""


def spellings(stem: str, word: str) -> list[str]:
    """A role's word with a side's, squeezed: `answer_a`, `a_answer`, `model_a_answer`, `old_model_answer`."""
    marks = dict.fromkeys(mark for noun in _NOUNS for mark in (noun + word, word + noun))
    return [name for mark in marks for name in (stem + mark, mark + stem)]


@cache
def answer_columns() -> dict[str, tuple[str, str]]:
    """Each squeezed name of one side's answer, with its role's word (if it has one) and its side's."""
    words = sorted({word for pair in SIDE_WORDS for word in pair})
    stems = sorted(_SURE_STEMS | _WEAK_STEMS, key=lambda stem: (-len(stem), stem))
    joined = {name: (stem, word) for stem in stems for word in words for name in spellings(stem, word)}
    return joined | {word: ("", word) for pair in _ALONE for word in pair}


@cache
def answer_column_names() -> frozenset[str]:
    return frozenset(answer_columns())


def two_columns(columns: Columns) -> list[tuple[Side, Side]]:
    """The pairs of columns that are the likeliest to hold the answers."""
    longest_first = sorted(columns.seen, key=len)[::-1]  # `response_a`, not `response_a_model`.
    found = {parts: name for name in longest_first if (parts := answer_columns().get(squeezed(name)))}
    ranked: dict[int, list[tuple[Side, Side]]] = {}
    for stem in sorted({stem for stem, _ in found}):
        for a, b in SIDE_WORDS if stem else _ALONE:
            if (stem, a) not in found or (stem, b) not in found:
                continue
            is_of_three = b in _THIRD and columns.column(stem + _THIRD[b]) is not None
            is_usual = (stem in _SURE_STEMS or (a, stem) == ("baseline", "")) and (a, b) in _USUAL and not is_of_three
            if (is_of_three and not stem) or (not is_usual and _has_a_row_for_each_variant(columns)):
                continue  # Such as the options of a multiple-choice question.
            rank = -is_usual if stem in _SURE_STEMS else 3 if stem else 1 + ((a, b) in PLACES)
            ranked.setdefault(rank, []).append((Side(found[stem, a], a), Side(found[stem, b], b)))
    return ranked[min(ranked)] if ranked else []


def _has_a_row_for_each_variant(columns: Columns) -> bool:
    """Then columns such as `before` and `after` are something else. But `answer` alone may be the reference."""
    if "variant" not in columns.roles or not columns.roles.keys() & {"output", "messages"}:
        return False
    if squeezed(columns.roles.get("output", "answer")) != "answer":
        return True
    first = columns.sampled("variant")[0]
    return any(columns.get(row, "variant") != first for row in columns.every_row())


def guessed_sides(columns: Columns) -> list[tuple[Side, Side]]:
    """For a file that would otherwise be refused: two columns such as `gpt_answer` and `my_answer`."""
    if _has_a_row_for_each_variant(columns):
        return []
    output = columns.roles.get("output", "")
    if output and ((beside := _beside_the_answer(columns, output)) or squeezed(output) != "answer"):
        return beside
    by_stem: dict[str, list[Side]] = defaultdict(list)
    for name in (name for name in columns.seen if name not in columns.roles.values()):
        words = plain(name).split("_")
        for stem, rest in {words[-1]: words[:-1], words[0]: words[1:]}.items():
            word = "".join(rest)
            is_named = stem in _NAMED_FOR_ANSWERS and any(word in pair for pair in PLACES[:2])
            is_fact = stem != words[-1] and (output or _ABOUT_AN_ANSWER.search(word))
            is_drawn = stem == "image" and word in ("a", "b") and not output
            is_answer = is_drawn or (stem in _SURE_STEMS | _SHORT_STEMS and not is_fact)
            if word and (is_answer or (is_named and _are_answers(columns, name))):
                by_stem[stem].append(Side(name, word))
    if len(by_stem) > 1:  # Beside any answers, `model_a` is a model's name.
        by_stem = {stem: sides for stem, sides in by_stem.items() if stem not in _NAMED_FOR_ANSWERS}
    pairs = [sides for sides in by_stem.values() if len(sides) == 2]
    return [(a, b) for a, b in (sorted(pair, key=_order) for pair in pairs)]


def _are_answers(columns: Columns, name: str) -> bool:
    """A file of votes has the names of models there, which are short and have no reference."""
    texts = [text for _, row in columns.sample if isinstance(text := unpacked(row.get(name)), str)]
    return bool(texts) and ("reference" in columns.roles or any(len(text.split()) > 4 for text in texts))


def _order(side: Side) -> int:
    is_b = side.word in B_WORDS or any(side.word == b for _, b in PLACES[:2])
    return is_b - (side.word in A_WORDS)


def _beside_the_answer(columns: Columns, output: str) -> list[tuple[Side, Side]]:
    """`response` with `baseline_response`, or with `new_response`."""
    parts = {name: answer_columns().get(squeezed(name), ("", "")) for name in columns.seen}
    marked = [Side(name, word) for name, (stem, word) in parts.items() if stem == squeezed(output)]
    if len(marked) != 1 or marked[0].word not in (*A_WORDS, *B_WORDS) or not _order(marked[0]):
        return []
    a, b = sorted([marked[0], Side(output, "")], key=_order)
    return [(a, b)]
