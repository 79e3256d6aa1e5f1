"""Stepping through a JSON document of any size, one value at a time.

The standard decoder parses every value. Streaming parsers such as ijson give no line numbers, and refuse the NaN and
the lone surrogates that Python programs write into their logs.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from . import limits
from .reading import BadRecord
from .text import BAD_BYTES, has_bad_bytes

_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_CONTAINERS = frozenset({dict, list})
_CHUNK = 2**18
_LONGEST_TOKEN = 32  # A number or an escape that is cut by the end of the buffer fails within this distance of it.


def parse(text: str) -> Any:
    """One complete JSON value, within the limits."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise BadRecord(_cause(error)) from None
    _check(text, value)
    return value


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return limits.TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(0, error.pos - 20) : error.pos + 20].strip()
        return f"not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')}, near {near!r})"
    return "a number has too many digits"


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


class JsonCursor:
    """Raises `BadRecord` where the text is broken; `line` is then the place."""

    def __init__(self, stream: IO[str]) -> None:
        self.line = 1
        self._stream = stream
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN > len(self._text)
                if cut and self._fill():
                    continue
                self._advance(error.pos)
                raise BadRecord(_cause(error)) from None
            except (ValueError, RecursionError) as error:
                raise BadRecord(_cause(error)) from None
            if end + _LONGEST_TOKEN > len(self._text) and self._fill():
                continue
            _check(self._text[self._at : end], value)
            self._advance(end)
            return value

    def items(self) -> Iterator[None]:
        """Stop before each item of the list, or each member of the object, that starts here. The caller reads it."""
        closing = "]" if self._take("[{") == "[" else "}"
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def key(self) -> str:
        if self.peek() != '"':
            self._take('"')
        key: str = self.value()
        self._take(":")
        return key

    def _take(self, expected: str) -> str:
        found = self.peek()
        if not found:
            raise BadRecord("not valid JSON (the file ends too early)")
        if found not in expected:
            raise BadRecord(f"not valid JSON (expected {expected!r}, near {self._text[self._at : self._at + 30]!r})")
        self._at += 1
        return found

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        """Double what is buffered, so that parsing a long value again and again stays linear."""
        pending = len(self._text) - self._at
        if pending > limits.MAX_RECORD + _LONGEST_TOKEN:
            raise BadRecord(limits.TOO_LARGE)
        more = self._stream.read(max(_CHUNK, min(pending, limits.MAX_RECORD + _CHUNK - pending)))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
