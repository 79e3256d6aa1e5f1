"""Which columns hold lists and objects as text, and so are read as those.

A tool that wraps its cells wraps them all, so a column must have one shape throughout. A model that is asked for JSON
writes such text too, and there the text is the answer. That shows in a shape that we do not know, or in one that only
some answers have. A reference of that shape then stays text as well, so that the two can still be equal.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..model.context import context_kind
from .chat import is_messages, reply_messages
from .columns import ANSWER_NAMES, TASK_NAMES, Columns, every_name
from .image_columns import is_image_column
from .reading import BadRecord
from .values import MISSING, PRINTED_NULLS, is_null, looks_packed, squeezed, unpacked

_MESSAGES, _TEXTS, _NUMBERS, _OBJECT, _OTHER, _PLAIN = "messages", "texts", "numbers", "object", "other", "plain"
_WRAPPED = "wrapped in "

_ANSWER_KEYS = every_name(ANSWER_NAMES, "output", "last_resort") - {"choices"}
_REFERENCE_KEYS = _ANSWER_KEYS | every_name(TASK_NAMES, "reference")
_QUESTION_KEYS = every_name(TASK_NAMES, "input", "instruction", "messages") - {"request", "body"}
_ABOUT_THE_CALL = every_name(ANSWER_NAMES, "usage", "duration", "input_tokens", "output_tokens").union(
    ("model", "intermediatesteps", "finishreason", "usagemetadata", "responsemetadata")
)
_PASSAGES = ("context", "retrieved")
_TURN_COLUMNS = ("turns", "prompt", "prompts", "question", "questions")
_SOME = 0.25
"""Of a side's answers. One stray list among plain answers does not show that lists were asked for."""


def question_key(inputs: Mapping[str, Any]) -> str | None:
    """Where in this object the question is. None if the whole object is the question."""
    keys = [key for key in _without_blanks(inputs, _QUESTION_KEYS) if not context_kind(key)]
    if len(keys) > 1 and len(texts := [key for key in keys if not is_image_column(str(key), inputs[key])]) == 1:
        return texts[0] if isinstance(inputs[texts[0]], str | list) else None
    if key := next((key for key in ("messages", "turns", "input") if key in keys), None):
        return key
    if is_messages(inputs.get("contents")):  # A request to Gemini.
        return "contents"
    return keys[0] if len(keys) == 1 and squeezed(str(keys[0])) in _QUESTION_KEYS else None


def wrapper_of(answer: Any, column: str, question: Any = MISSING) -> tuple[dict[str, Any], str] | None:
    """The object around an answer, and the answer's key. `question` is the row's cell, where that is known."""
    if isinstance(answer, list) and len(answer) == 1 and isinstance(answer[0], dict) and "generated_text" in answer[0]:
        answer = answer[0]  # As the pipelines of Transformers return it.
    if not isinstance(answer, dict):
        return None
    if answer.keys() >= {"model", "response", "done"}:  # Ollama's.
        return answer, "response"
    keys = [key for key in answer if squeezed(str(key)) not in _ABOUT_THE_CALL and context_kind(key) not in _PASSAGES]
    if len(keys) > 1 and (squeezed(column) == "outputs" or question is MISSING or _repeats_question(answer, question)):
        keys = [key for key in keys if squeezed(str(key)) not in _QUESTION_KEYS and not context_kind(key)]
    keys = _without_blanks({key: answer[key] for key in keys}, _ANSWER_KEYS | {"error"})
    if len(keys) != 1:
        return None
    # Tools that call the column `outputs` always put an object there, with keys of the user's choosing.
    is_named = squeezed(column) == "outputs" and len(answer) == 1 and isinstance(answer[keys[0]], str)
    return (answer, keys[0]) if is_named or squeezed(str(keys[0])) in _ANSWER_KEYS else None


def _repeats_question(answer: dict[str, Any], question: Any) -> bool:
    """A chain returns its inputs beside its answer. A model that is asked to write a quiz gives another question."""
    asked = list(inputs.values()) if isinstance(inputs := unpacked(question), dict) else [inputs]
    return any(squeezed(str(key)) in _QUESTION_KEYS and value in asked for key, value in answer.items())


def _without_blanks(value: Mapping[str, Any], names: frozenset[str]) -> list[str]:
    """Its keys. Parquet gives each object every key that any has, so one of these names with null says nothing."""
    return [key for key in value if value[key] is not None or squeezed(str(key)) not in names] or list(value)


def listed_turns(answer: Any) -> list[Any] | None:
    """The turns of the first choice, as MT-Bench and the first Arena-Hard list them."""
    is_listed = isinstance(answer, list) and answer and isinstance(answer[0], dict) and "turns" in answer[0]
    return list(answer[0]["turns"]) if is_listed and isinstance(answer[0]["turns"], list) else None


def is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) or is_null(item) for item in value)


def _list_shape(value: Any) -> str:
    if not isinstance(value, list):
        return _OBJECT if isinstance(value, dict) else _PLAIN
    if any(isinstance(item, list | dict) for item in value):
        return _OTHER
    return _TEXTS if len(value) < 2 or is_texts(value) or any(isinstance(item, str) for item in value) else _NUMBERS


def _question_shape(value: Any, column: str) -> str:
    if isinstance(value, dict) and question_key(value):
        return _WRAPPED
    if is_messages(value):
        return _MESSAGES
    shape = _list_shape(value)
    if shape != _TEXTS or squeezed(column) == "turns" or any(" " in str(item) for item in value):
        return shape
    are_words = len(value) > 1 and all(str(item).isascii() and str(item).isalpha() for item in value)
    return _OTHER if are_words or squeezed(column) not in _TURN_COLUMNS else shape  # To work on, and no conversation.


def _answer_shape(value: Any, column: str, question: Any) -> str:
    if wrapper := wrapper_of(value, column, question):
        return _WRAPPED + wrapper[1]
    return _MESSAGES if reply_messages(value) or listed_turns(value) is not None else _list_shape(value)


def _reference_shape(value: Any, column: str) -> str:
    if reply_messages(value):
        return _MESSAGES
    if not isinstance(value, dict):
        return _list_shape(value)
    is_ours = squeezed(column) in ("referenceoutputs", "outputs")
    if len(value) == 1 and (is_ours or squeezed(next(iter(value))) in _REFERENCE_KEYS):
        return f"{_WRAPPED}{next(iter(value))}"
    return _OBJECT if is_ours or value.keys() & {"answer", "answer_start", "aliases"} else _OTHER


class _Tally:
    """The shapes of one column's cells. Empty ones have none."""

    def __init__(self, role: str, column: str) -> None:
        self.shapes: Counter[str] = Counter()
        self.as_text = 0
        """How many of the lists and objects were text."""
        self.longest = 0
        """The length of the longest list."""
        self.role, self.column = role, column

    def see(self, row: dict[str, Any], columns: Columns) -> None:
        cell = columns.get(row, self.role)
        if is_null(cell) or cell == "" or cell in PRINTED_NULLS:
            return
        value = unpacked(cell)
        self.as_text += value is not cell
        self.longest = max(self.longest, len(value) if isinstance(value, list) else 0)
        if self.role == "output":
            self.shapes[_answer_shape(value, self.column, columns.get(row, "input"))] += 1
        else:
            self.shapes[(_question_shape if self.role == "input" else _reference_shape)(value, self.column)] += 1

    def share(self, *starts: str) -> float:
        alike = sum(count for shape, count in self.shapes.items() if shape.startswith(starts))
        return alike / (self.shapes.total() or 1)


def find_structure(columns: Columns) -> None:
    """Set `columns.packed` and `columns.has_turns`, before the first row is read."""
    question, answer, reference = _tallies(columns)
    reading = columns.reading
    columns.has_turns = squeezed(question.column) == "turns" or _are_turns(question, answer)
    if columns.has_turns and squeezed(question.column) != "turns":
        reading.note(f"{question.column!r} holds lists, which are read as the turns of a conversation.")
    if columns.has_turns or question.share(_WRAPPED, _MESSAGES) == 1 or question.share(_MESSAGES) > 1 / 2:
        columns.packed.add("input")

    listed = (_TEXTS, _NUMBERS) if columns.has_turns else ()
    # What only a tool writes is no model's own text, so a few other cells among it, such as an error, change nothing.
    by_a_tool = (_MESSAGES, *listed, *([_WRAPPED] if squeezed(answer.column) == "outputs" else []))
    if answer.share(*by_a_tool) > 1 / 2 or _is_throughout(answer, columns, _WRAPPED, _MESSAGES):
        columns.packed.add("output")
    else:  # Wrappers that are no text are opened one by one.
        kept = (_TEXTS, _NUMBERS, _OBJECT, *([_WRAPPED] if answer.as_text else []))
        reading.meant.update(s for s in answer.shapes if s.startswith(kept) and answer.share(s) >= _SOME)
    if _is_throughout(reference, columns, _WRAPPED, _MESSAGES, _TEXTS, _OBJECT, *listed):
        columns.packed.add("reference")
        if reference.longest > 1 and not answer.column and not columns.has_turns and reference.share(_TEXTS):
            reading.note(f"{reference.column!r} holds lists. Each item is taken for an answer that is right by itself.")


def _are_turns(question: _Tally, answer: _Tally) -> bool:
    if min(question.share(_TEXTS), answer.share(_TEXTS, _NUMBERS)) > 1 / 2:
        return True
    is_alone = not answer.shapes or (question.longest == 1 and answer.share(_TEXTS, _NUMBERS) == 0)
    return is_alone and question.share(_TEXTS) == 1 and squeezed(question.column) in _TURN_COLUMNS


def _is_throughout(tally: _Tally, columns: Columns, *starts: str) -> bool:
    reading, share = columns.reading, tally.share(*starts)
    if not tally.as_text or not reading.meant.isdisjoint(tally.shapes):
        return False
    if share == 1:
        reading.opened.update(tally.shapes)
    elif share >= _SOME:
        reading.note(f"only some cells of {tally.column!r} are JSON of one kind, so all of them are read as text.")
    return share == 1


def _tallies(columns: Columns) -> list[_Tally]:
    """From the first rows; and from all, for a column that is to be unpacked only if they are all alike."""
    tallies = {role: _Tally(role, columns.roles.get(role, "")) for role in ("input", "output", "reference")}
    unsure = []
    for role, tally in tallies.items():
        for _, row in columns.sample:
            tally.see(row, columns)
        is_candidate = tally.as_text and tally.share(_WRAPPED, _MESSAGES, _TEXTS, _NUMBERS, _OBJECT) == 1
        is_late = role == "reference" and tally.column and not tally.shapes  # Many tasks have no reference.
        if is_late or (is_candidate and tally.share(_MESSAGES) < 1):
            unsure.append(role)
    if unsure and columns.rescan:
        tallies |= {role: _Tally(role, tallies[role].column) for role in unsure}
        for row in columns.rescan():
            for role in unsure:
                tallies[role].see(row, columns)
            if all(tallies[role].share(_PLAIN) > 1 - _SOME for role in unsure):
                break
    return list(tallies.values())


def refuse_if_cut_short(text: str, column: str) -> None:
    """For a cell that stayed text in a column of lists or objects."""
    if looks_packed(text) and text.lstrip("[ \t\n").startswith(("{", '"', "'")):
        raise BadRecord(f"the JSON in {column} is broken or cut short (a spreadsheet cuts at 32,767 characters)")
