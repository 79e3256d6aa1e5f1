"""Sets of chosen and rejected answers: plain texts, conversations, and the transcripts of Anthropic's hh-rlhf."""

import re
from itertools import takewhile
from typing import Any

from ..chat import is_message, is_messages
from ..columns import ANSWER_NAMES, every_name
from ..side_columns import answer_columns
from ..values import squeezed
from .export_row import Row
from .exports import Export

_SIDES = {"a": "chosen", "b": "rejected"}
_OPENAI_NAMES = {"chosen": "preferred_output", "rejected": "non_preferred_output"}
_ANSWER_NAMES = every_name(ANSWER_NAMES, "output") - {"choices"}
_VARIANT_NAMES = every_name(ANSWER_NAMES, "variant")
_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_OPEN_TURN = {"role": "assistant", "content": ""}
_STARTS_WITH_HUMAN = re.compile(r"\s*Human:")


def _columns(side: str) -> tuple[str, ...]:
    joined = (
        name for stem in ("response", "text", "answer", "output") for name in (f"{side}_{stem}", f"{stem}_{side}")
    )
    return side, *joined, _OPENAI_NAMES[side]


def _recognises(row: Row) -> bool:
    return all(row.has_any(*_columns(side)) for side in _SIDES.values())


def _has_own_answers(row: Row) -> bool:
    """Beside a table's own answers, `chosen` and `rejected` are votes on them, or anything else."""
    options, names = row.reading.options, set(map(squeezed, row.own))
    is_one_side = row.reading.side is None or options.variant_field or not names.isdisjoint(_VARIANT_NAMES)
    has_two = sum(name in answer_columns() for name in names) > 1
    has_own = has_two or (is_one_side and not names.isdisjoint(_ANSWER_NAMES))
    return bool(options.output_field or options.a_field or has_own)


def _side_name(row: Row, side: str) -> Any:
    """The row's models are the sides only where the user asks for one of them."""
    options = row.reading.options
    values = [value.casefold() for value in (options.a_value, options.b_value) if value and not value.startswith("#")]
    if values and all(value not in _SIDES.values() for value in values):
        return row.get(f"{side}_model", f"model_{side}") or side
    return side


def _convert(row: Row) -> bool:
    if not row.in_suite and _has_own_answers(row):
        row.keep_other_columns()
        return True
    found = {side: row.find(*_columns(name)) for side, name in _SIDES.items()}
    answers = {side: _conversation(row.structure(value)) or value for side, (_, value) in found.items()}
    if (prompt := _conversation(row.get("prompt"))) and not row.in_suite:
        row.put("input", prompt[:-1] if prompt[-1] == _OPEN_TURN else prompt, "prompt")
    if not row.in_suite:
        for side, name in _SIDES.items():
            row.put(f"output_{side}", answers[side], found[side][0])
            row.put(f"model_{side}", _side_name(row, name), "the columns' names")
        if row.reading.options.a_value is row.reading.options.b_value is None:
            row.reading.note("'chosen' is A and 'rejected' is B, unless --a-value and --b-value say otherwise.")
    elif not row.has("prompt") and all(map(is_messages, answers.values())):
        shared = takewhile(lambda both: both[0] == both[1], zip(answers["a"][:-1], answers["b"], strict=False))
        row.put("messages", [message for message, _ in shared] or None, found["a"][0])
    # `messages` repeats the chosen conversation, for training on it. A model's name changes from row to row.
    repeats = ["messages"] if row.get("messages") == answers["a"] and not row.in_suite else []
    about_sides = [name for name in row.own if any(side in name.casefold() for side in _SIDES.values())]
    row.keep_other_columns(*repeats, *about_sides)
    return True


def _conversation(value: Any) -> list[Any] | None:
    if is_message(value):
        return [value]
    if not isinstance(value, str) or not _STARTS_WITH_HUMAN.match(value) or "\n\nAssistant:" not in value:
        return value if is_messages(value) else None
    parts = _SPEAKER.split(value)[1:]
    messages: list[dict[str, str]] = []
    for speaker, text in zip(parts[::2], parts[1::2], strict=True):
        if messages and messages[-1]["role"] == speaker.lower():  # The model itself wrote "Assistant:".
            messages[-1]["content"] += f"\n\n{speaker}: {text}"
        else:
            messages.append({"role": speaker.lower(), "content": text})
    return messages


EXPORT = Export("preferences", _recognises, _convert, ("data",), is_platform=False)
