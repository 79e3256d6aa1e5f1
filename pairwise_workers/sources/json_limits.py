"""JSON as the sources take it: lenient about its form, and within the limits."""

import re
from itertools import islice
from typing import IO, Any

from ..model.json_cursor import LENIENT, JsonCursor, why_not_json
from . import limits
from .reading import BadRecord
from .text import BAD_BYTES, has_bad_bytes

_CONTAINERS = frozenset({dict, list})
_TEXT_OR_OPENING = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])', re.DOTALL)


def parse(text: str) -> Any:
    """One complete JSON value."""
    check_count(text)
    try:
        value = LENIENT.decode(text)
    except RecursionError:
        raise BadRecord(limits.TOO_DEEP) from None
    except ValueError as error:
        raise BadRecord(why_not_json(error)) from None
    _check(text, value)
    return value


class LimitedCursor(JsonCursor):
    """Raises `BadRecord` for a value that is beyond the limits."""

    def __init__(self, stream: IO[str]) -> None:
        super().__init__(stream, lenient=True)

    def value(self) -> Any:
        try:
            return super().value()
        except RecursionError:
            raise BadRecord(limits.TOO_DEEP) from None

    def _accept(self, value: Any, end: int) -> None:
        check_count(text := self._text[self._at : end])
        _check(text, value)
        self._advance(end)

    def _growth(self, length: int) -> int:
        if length > limits.MAX_RECORD:
            raise BadRecord(limits.TOO_LARGE)
        check_count(self._text[self._at :])
        return min(length, limits.MAX_RECORD - length)


def check_count(text: str) -> None:
    """Before the text is parsed, since that is what would fill the memory."""
    most = limits.MAX_CONTAINERS
    if len(text) > most and text.count("{") + text.count("[") > most:
        openings = (found for found in _TEXT_OR_OPENING.finditer(text) if found[1])
        if next(islice(openings, most, None), None):
            raise BadRecord(limits.TOO_MANY)


def _check(text: str, value: Any) -> None:
    if len(text) > limits.MAX_RECORD:
        raise BadRecord(limits.TOO_LARGE)
    if has_bad_bytes(text):
        raise BadRecord(BAD_BYTES)
    if type(value) is dict and _CONTAINERS.isdisjoint(map(type, value.values())):
        return
    level = [value]
    for _ in range(limits.MAX_NESTING + 1):
        containers = [item.values() if type(item) is dict else item for item in level if type(item) in _CONTAINERS]
        if not containers:
            return
        level = [item for container in containers for item in container]
    raise BadRecord(limits.TOO_DEEP)
