"""Sets of chosen and rejected answers: plain texts, conversations, and the transcripts of Anthropic's hh-rlhf."""

import re
from itertools import takewhile
from typing import Any

from ..chat import is_message, is_messages
from .export_row import Row
from .exports import Export

_SIDES = {"a": "chosen", "b": "rejected"}
_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_OPEN_TURN = {"role": "assistant", "content": ""}
_STARTS_WITH_HUMAN = re.compile(r"\s*Human:")


def _columns(side: str) -> tuple[str, ...]:
    return side, *(name for stem in ("response", "text", "answer") for name in (f"{side}_{stem}", f"{stem}_{side}"))


def _recognises(row: Row) -> bool:
    """Not a table that has answers of its own, beside which these columns are votes."""
    values = [row.find(*_columns(side))[1] for side in _SIDES.values()]
    are_votes = all(str(value).casefold() in ("true", "false", "0", "1", "a", "b", "yes", "no") for value in values)
    has_others = row.has_any("output", "response", "output_a", "response_a", "answer_a")
    return all(row.has_any(*_columns(side)) for side in _SIDES.values()) and not (are_votes and has_others)


def _convert(row: Row) -> bool:
    options = row.reading.options
    if not row.in_suite and (options.output_field or options.a_field):
        row.keep_other_columns()
        return True
    found = {side: row.find(*_columns(name)) for side, name in _SIDES.items()}
    answers = {side: _conversation(row.structure(value)) or value for side, (_, value) in found.items()}
    if (prompt := _conversation(row.get("prompt"))) and not row.in_suite:
        row.put("input", prompt[:-1] if prompt[-1] == _OPEN_TURN else prompt, "prompt")
    if not row.in_suite:
        for side, name in _SIDES.items():
            row.put(f"output_{side}", answers[side], found[side][0])
            row.put(f"model_{side}", name, "the columns' names")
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


EXPORT = Export("preferences", _recognises, _convert, ("data",), has_generated_ids=False)
