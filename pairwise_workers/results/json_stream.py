"""Reading a JSON object whose longest lists do not fit in memory.

The standard decoder parses every item. Streaming parsers such as ijson refuse or alter what a comparator's detail may
hold: NaN, lone surrogates and very large integers.
"""

import json
import re
from collections.abc import Iterator, Mapping
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any

from .disk_list import DiskList

Shape = Mapping[str, "Shape | type[list[Any]]"]
"""The members of an object that may be long: `list` for a list, or the shape of an object within."""

_decode = json.JSONDecoder().raw_decode
_skip_space = re.compile(r"[ \t\r\n]*").match
_CHUNK = 2**18
_LONGEST_TOKEN = 32  # A number or an escape that the buffer's end cuts in two fails, or ends, this close to it.


def read_json(path: Path, shape: Shape) -> Any:
    """What `json.loads` gives, with a `DiskList` for each list that `shape` names. Bad JSON is a ValueError."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.peek(4))
        reader = _Reader(TextIOWrapper(file, encoding, "surrogatepass", newline=""))
        document = reader.read(shape)
        if reader.next_character():
            raise reader.broken("Extra data")
        return document


class _Reader:
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._text = ""
        self._at = 0
        self._lines_dropped = 0
        self._characters_dropped = 0

    def read(self, shape: "Shape | type[list[Any]] | None") -> Any:
        opening = self.next_character()
        if opening == "[" and shape is list:
            return DiskList(self._value() for _ in self._entries("]"))
        if opening != "{" or not isinstance(shape, Mapping):
            return self._value()
        names = (self._name() for _ in self._entries("}"))
        return {name: self.read(shape.get(name)) for name in names}

    def next_character(self) -> str:
        """Move past white space. It is "" at the end of the file."""
        while True:
            self._at = _skip_space(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def broken(self, what: str) -> ValueError:
        line = self._lines_dropped + self._text.count("\n", 0, self._at) + 1
        return ValueError(f"{what}: line {line} (char {self._characters_dropped + self._at})")

    def _entries(self, closing: str) -> Iterator[None]:
        """Pause at the start of each entry, for the caller to read it."""
        self._at += 1
        if self.next_character() != closing:
            yield
            while (found := self.next_character()) != closing:
                if found != ",":
                    raise self.broken("Expecting ',' delimiter")
                self._at += 1
                self.next_character()
                yield
        self._at += 1

    def _name(self) -> str:
        if self.next_character() != '"':
            raise self.broken("Expecting a name in double quotes")
        name: str = self._value()
        if self.next_character() != ":":
            raise self.broken("Expecting ':' delimiter")
        self._at += 1
        return name

    def _value(self) -> Any:
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or len(self._text) - error.pos < _LONGEST_TOKEN
                if not (may_be_cut and self._read_more()):
                    self._at = error.pos
                    raise self.broken(error.msg) from None
            else:
                if len(self._text) - end >= _LONGEST_TOKEN or not self._read_more():
                    self._at = end
                    return value

    def _read_more(self) -> bool:
        """At least as much again as is unread, so that a long value is parsed only a few times."""
        if more := self._stream.read(max(_CHUNK, len(self._text) - self._at)):
            self._lines_dropped += self._text.count("\n", 0, self._at)
            self._characters_dropped += self._at
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
