"""Finding the JSON in a model's reply, and telling it from the model's drafts.

Any tag that may mark a draft counts here, since a draft that is taken for the reply is worse than asking again.
`thinking.py` is stricter, since it cuts text out of a user's answers.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning|scratchpad)\s*+"
_OPENS = rf"<{_TAG}>|\[THINK\]|◁think▷|<\|channel\|?>(?:analysis|thought)|<\|(?:begin_of_thought|start_thinking)\|>"
_CLOSES = (
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|channel\|>final|assistantfinal|<channel\|>"
    r"|<\|(?:end_of_thought|end_thinking)\|>|\[BEGIN FINAL RESPONSE\]"
)
# A tag between single backticks is only spoken of. One that follows a draft's code fence is not.
_THINKING = re.compile(
    rf"(?P<opens>(?:^|(?<=[.!?]))[ \t]*+(?:{_OPENS}))|(?<!`)(?:{_CLOSES})|(?:{_CLOSES})(?!`(?!`))", re.I | re.M
)
_OBJECT_START = re.compile(r'\{\s*"')

Stretch = tuple[int, int]
"""A start and an end in the reply."""


def objects(
    text: str, decoder: json.JSONDecoder, is_wanted: Callable[[dict[str, Any]], bool] = lambda fields: True
) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """The outermost of the valid objects that are wanted, each after its start and its end."""
    end = 0
    for start in _OBJECT_START.finditer(text):
        if start.start() < end:
            continue
        try:
            fields, stop = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if is_wanted(fields):
            end = stop
            yield start.start(), end, fields


def drafts(reply: str, in_json: Sequence[Stretch]) -> list[Stretch]:
    """A chat template may write the opening tag itself, and a reply may never close one."""
    opened: int | None = None
    stretches = []
    for tag in _THINKING.finditer(reply):
        if any(start < tag.start() < end for start, end in in_json):
            continue  # The model speaks of such a tag.
        if not tag["opens"]:
            stretches.append((opened or 0, tag.end()))
            opened = None
        elif opened is None:
            opened = tag.start()
    if opened is not None:
        stretches.append((opened, len(reply)))
    return stretches


def is_within(place: int, stretches: Sequence[Stretch]) -> bool:
    return any(start <= place < end for start, end in stretches)
