"""The two columns of a row that holds both variants, and the other columns that belong to each of them."""

from functools import cache
from itertools import product
from typing import NamedTuple

from ..model.errors import InputError
from .columns import ANSWER_NAMES, Columns, every_name
from .reading import listing
from .values import plain, squeezed

A_WORDS = ("baseline", "base", "control", "before", "old", "previous", "prev", "original", "current", "production")
B_WORDS = ("candidate", "treatment", "after", "new", "updated", "revised", "proposed", "challenger", "current")
_PLACES = (("a", "b"), ("1", "2"), ("0", "1"), ("first", "second"), ("left", "right"), ("x", "y"))
"""Words that only say where an answer stands in its row."""
_WORDS = (*_PLACES, ("v1", "v2"), *((a, b) for a, b in product(A_WORDS, B_WORDS) if a != b))
_ALONE = (
    *product(("baseline", "control", "before", "old"), ("candidate", "treatment", "after", "new")),
    *(("v1", "v2"), ("a", "b")),
)
"""Words that are a column's whole name."""
_THIRD = {"b": "c", "2": "3"}

_SURE_STEMS = (every_name(ANSWER_NAMES, "output", "messages") - {"choices"}) | {"responses", "answers", "pred"}
_WEAK_STEMS = every_name(ANSWER_NAMES, "last_resort") | {"summary", "translation"}
_NOUNS = ("", "model", "variant", "agent", "system", "assistant", "version", "prompt")
_OWN_ROLES = ("variant", "error", "duration", "usage", "input_tokens", "output_tokens", "tool_calls")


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
    words = sorted({word for pair in _WORDS for word in pair})
    stems = sorted(_SURE_STEMS | _WEAK_STEMS, key=lambda stem: (-len(stem), stem))
    joined = {name: (stem, word) for stem in stems for word in words for name in spellings(stem, word)}
    return joined | {word: ("", word) for pair in _ALONE for word in pair}


@cache
def answer_column_names() -> frozenset[str]:
    return frozenset(answer_columns())


def two_columns(columns: Columns) -> list[tuple[Side, Side]]:
    """The pairs of columns that are the likeliest to hold the answers."""
    found = {parts: name for name in reversed(columns.seen) if (parts := answer_columns().get(squeezed(name)))}
    has_own_answer = "variant" in columns.roles and squeezed(columns.roles.get("output", "answer")) != "answer"
    ranked: dict[int, list[tuple[Side, Side]]] = {}
    for stem in sorted({stem for stem, _ in found}):
        for a, b in _WORDS if stem else _ALONE:
            if (stem, a) not in found or (stem, b) not in found:
                continue
            is_of_three = b in _THIRD and columns.column(stem + _THIRD[b]) is not None
            is_usual = stem in _SURE_STEMS and (a, b) in _PLACES[:2] and not is_of_three
            if (has_own_answer and not is_usual) or (is_of_three and not stem):
                continue  # Such as the options of a multiple-choice question.
            rank = 0 if stem in _SURE_STEMS else 3 if stem else 1 + (a == "a")
            ranked.setdefault(rank, []).append((Side(found[stem, a], a), Side(found[stem, b], b)))
    return ranked[min(ranked)] if ranked else []


def take_side(columns: Columns, side: int) -> None:
    """Where a row holds both variants, read the columns of one."""
    reading, options = columns.reading, columns.reading.options
    if options.a_field and options.b_field:
        pair = _named_sides(options.a_field, options.b_field)
    elif (
        options.output_field
        or (options.variant_field and "variant" in columns.roles)
        or not (pairs := two_columns(columns))
    ):
        return
    elif len(pairs) > 1:
        first, second = (listing(own.column for own in pair) for pair in pairs[:2])
        raise InputError(
            f"{columns.label}: {first} or {second} could be the answers. Name them with --a-field and --b-field."
        )
    else:
        pair = pairs[0]
    reading.two_columns = True
    reading.side_words = _with_synonyms(pair[0].word, pair[1].word)
    reading.sides_are_places = any({pair[0].word, pair[1].word} == set(words) for words in _PLACES)
    columns.named["output"] = pair[side].column
    columns.other_answer = columns.column(pair[1 - side].column) or pair[1 - side].column
    for role in _OWN_ROLES:  # A column that is not marked for a side cannot be said to be this side's.
        marked = product((stem for group in columns.usual[role] for stem in group), reading.side_words[side])
        columns.expect(role, [[name for stem, word in marked for name in spellings(stem, word)]])
    columns.expect("variant", [*columns.usual["variant"], [f"model{word}name" for word in reading.side_words[side]]])
    if options.variant_field and "variant" not in columns.roles:  # `engine` for `engine_a` and `engine_b`.
        names = (name for word in reading.side_words[side] for name in spellings(squeezed(options.variant_field), word))
        columns.named["variant"] = next(filter(None, map(columns.column, names)), options.variant_field)
    columns.resolve()
    columns.require("output", f"--{'ab'[side]}-field")


def _named_sides(a: str, b: str) -> tuple[Side, Side]:
    """A side's word is what its column's name has and the other's lacks."""

    def side(own: str, other: str) -> Side:
        if known := answer_columns().get(squeezed(own)):
            return Side(own, known[1])
        return Side(own, "".join(word for word in plain(own).split("_") if word not in plain(other).split("_")))

    return side(a, b), side(b, a)


def _with_synonyms(a: str, b: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """People mix their words: `model_a` beside `answer_1`, or `context_b` beside `candidate`."""
    usual = ("a", "1", "baseline"), ("b", "2", "candidate")
    if (b, a) in _WORDS:  # The user has named them the other way round.
        return _with_synonyms(b, a)[::-1]
    if (a, b) not in _WORDS or (a, b) == ("0", "1"):
        return (a,) if a else (), (b,) if b else ()
    return tuple(dict.fromkeys((a, *usual[0]))), tuple(dict.fromkeys((b, *usual[1])))
