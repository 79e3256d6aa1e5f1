"""Stepping through a JSON document of any size, one value at a time.

The standard decoder parses every value. Streaming parsers such as ijson give no line numbers, and refuse the NaN,
the lone surrogates and very large integers that Python programs write.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

LENIENT = json.JSONDecoder(strict=False)

_STRICT = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n]*")
_SPACE_AND_MARKS = re.compile(r"[ \t\r\n\ufeff]*")
_CHUNK = 2**18
_LONGEST_TOKEN = 32  # A number or an escape that is cut by the end of the buffer fails within this distance of it.


class BadJson(ValueError):
    """The text is the cause, without the place."""


def why_not_json(error: ValueError) -> str:
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(0, error.pos - 20) : error.pos + 20].strip()
        return f"not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')}, near {near!r})"
    return "a number has too many digits"


class JsonCursor:
    """Raises `BadJson` where the text is broken; `line` is then the place.

    `lenient` allows control characters in strings, and byte order marks and last commas in what `items` steps through.
    """

    def __init__(self, stream: IO[str], lenient: bool = False) -> None:
        self.line = 1
        self._lenient = lenient
        self._decoder, self._space = (LENIENT, _SPACE_AND_MARKS) if lenient else (_STRICT, _SPACE)
        self._stream = stream
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            space = self._space.match(self._text, self._at)
            if space and (end := space.end()) > self._at:
                self._advance(end)
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN > len(self._text)
                if cut and self._fill():
                    continue
                self._advance(error.pos)
                raise BadJson(why_not_json(error)) from None
            except ValueError as error:
                raise BadJson(why_not_json(error)) from None
            if end + _LONGEST_TOKEN > len(self._text) and self._fill():
                continue
            self._accept(value, end)
            return value

    def items(self) -> Iterator[None]:
        """Stop before each item of the list, or each member of the object, that starts here. The caller reads it."""
        closing = "]" if self._take("[{") == "[" else "}"
        has_more = self.peek() != closing
        while has_more:
            yield
            if has_more := self.peek() != closing:
                self._take(",")
                has_more = not self._lenient or self.peek() != closing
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
            raise BadJson("not valid JSON (the file ends too early)")
        if found not in expected:
            raise BadJson(f"not valid JSON (expected {expected!r}, near {self._text[self._at : self._at + 30]!r})")
        self._at += 1
        return found

    def _accept(self, value: Any, end: int) -> None:
        self._advance(end)

    def _growth(self, length: int) -> int:
        """How much to read for a value that is this long so far. Doubling keeps parsing it again and again linear."""
        return length

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        length = max(0, len(self._text) - self._at - _LONGEST_TOKEN)
        more = self._stream.read(_CHUNK + self._growth(length))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
