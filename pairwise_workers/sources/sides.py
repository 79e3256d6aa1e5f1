"""Reading one side of a row that holds both: its answer, and the other columns that belong to it."""

from itertools import product

from ..model.errors import InputError
from .columns import Columns
from .reading import listing
from .side_columns import PLACES, SIDE_WORDS, USUAL_WORDS, Side, answer_columns, guessed_sides, spellings, two_columns
from .values import plain, squeezed

_MODEL_WORDS = ("model", "llm", "engine", "provider", "bot", "generator")
_MAYBE_MODEL_WORDS = ("system", "source", "name", "version", "prompt")
_LONGEST_NAME = 80
_OWN_ROLES = ("variant", "error", "duration", "usage", "input_tokens", "output_tokens", "tool_calls")


def take_side(columns: Columns, side: int) -> None:
    """Where a row holds both variants, read the columns of one."""
    reading, options = columns.reading, columns.reading.options
    if options.a_field and options.b_field:
        pair = _named_sides(options.a_field, options.b_field)
    elif (
        options.output_field
        or (options.variant_field and "variant" in columns.roles)
        or not (pairs := two_columns(columns) or guessed_sides(columns))
    ):
        return
    elif len(pairs) > 1:
        first, second = (listing(own.column for own in pair) for pair in pairs[:2])
        raise InputError(
            f"{columns.label}: {first} or {second} could be the answers. Name them with --a-field and --b-field."
        )
    else:
        pair = pairs[0]
        if (pair[0].word, pair[1].word) not in SIDE_WORDS and options.a_value is options.b_value is None:
            reading.note(f"A is {pair[0].column!r} and B is {pair[1].column!r}. To swap them, use --b-value.")
    reading.two_columns = True
    reading.side_words = _with_synonyms(pair[0].word, pair[1].word)
    reading.sides_are_places = any({pair[0].word, pair[1].word} == set(words) for words in PLACES)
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
    if "variant" not in columns.roles and not options.variant_field and (models := _changing_places(columns, pair)):
        columns.named["variant"] = models[side]
        columns.resolve()
    columns.require("output", f"--{'ab'[side]}-field")


def _changing_places(columns: Columns, pair: tuple[Side, Side]) -> list[str] | None:
    """Two columns such as `llm_a` and `llm_b` name the models if a name stands now in one, and now in the other."""

    def column(noun: str, side: Side) -> str | None:
        marks = filter(None, (side.word, side.column))
        forms = product(marks, ("", "name", "id"))
        names = (n for m, end in forms for n in (noun + m + end, noun + end + m, m + noun + end))
        return next((name for name in map(columns.column, names) if name and name != side.column), None)

    for noun in (*_MODEL_WORDS, *_MAYBE_MODEL_WORDS):
        if len(names := list(filter(None, (column(noun, side) for side in pair)))) < 2:
            continue
        left, right = set(), set()
        for row in columns.every_row():
            a, b = (str(row.get(name) or "") for name in names)
            if a and b and a != b:
                left.add(a)
                right.add(b)
            if max(len(a), len(b)) > _LONGEST_NAME or (noun in _MAYBE_MODEL_WORDS and len(left | right) > 2):
                break
        else:
            if left & right:
                return names
    return None


def _named_sides(a: str, b: str) -> tuple[Side, Side]:
    """A side's word is what its column's name has and the other's lacks."""

    def side(own: str, other: str) -> Side:
        if known := answer_columns().get(squeezed(own)):
            return Side(own, known[1])
        return Side(own, "".join(word for word in plain(own).split("_") if word not in plain(other).split("_")))

    return side(a, b), side(b, a)


def _with_synonyms(a: str, b: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if (b, a) in SIDE_WORDS:  # The user has named them the other way round.
        return _with_synonyms(b, a)[::-1]
    if (a, b) not in SIDE_WORDS or (a, b) == ("0", "1"):
        return (a,) if a else (), (b,) if b else ()
    return tuple(dict.fromkeys((a, *USUAL_WORDS[0]))), tuple(dict.fromkeys((b, *USUAL_WORDS[1])))
