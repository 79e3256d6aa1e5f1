"""Lists and objects as Python, numpy and pandas print them into a cell. Nothing is evaluated.

`ast.literal_eval` will not do: numpy prints `['a' 'b']`, which Python reads as the one text "ab".
"""

import codecs
import math
import re
from typing import Any

from . import limits
from .json_limits import check_count
from .reading import BadRecord

PRINTED_OBJECT = re.compile(r"""[A-Z]\w+\((?:\n +)?\w+=|array\(\[|content=['"]|\(['"]""")
"""The start of a tuple of texts, or of a library's object such as `AIMessage(content='Hi')`."""

_TOKEN = re.compile(
    r"""\s*+(?:
        (?P<text>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")
      | (?P<number>[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)(?![\w.+-])
      | (?P<name>-?[A-Za-z_][\w.]*+|<NA>)(?P<after>[(=]?)
      | (?P<mark>[][{}(),:])
      | (?P<end>\Z)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"""\\(?:[\\'"abfnrtv]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})""")
_CONSTANTS = {
    **dict.fromkeys(("None", "nan", "NaT", "<NA>")),
    **dict.fromkeys(("True", "np.True_"), True),
    **dict.fromkeys(("False", "np.False_"), False),
    "inf": math.inf,
    "-inf": -math.inf,
}
_CLASS = re.compile(r"[A-Z]\w+|array|(np|numpy|datetime)\.[\w.]+")
_MESSAGE_CLASS = re.compile(r"(Human|AI|System|Tool)Message(Chunk)?")
_NOT_PRINTED = "not a list or an object as Python prints it"


def parse_printed(text: str) -> Any:
    """Tuples, sets of texts and arrays become lists, and an object of a class becomes a dict of its arguments."""
    check_count(text)
    parser = _Parser(text)
    try:
        if not text.startswith("content="):
            value = parser.value(0)
            parser.take("end")
            return value
        # `str()` of a LangChain message has its arguments and no class.
        _, fields = parser.arguments("end", 0)
    except ValueError:  # A number with too many digits.
        raise BadRecord(_NOT_PRINTED) from None
    if not fields.keys() & {"additional_kwargs", "response_metadata"}:
        raise BadRecord(_NOT_PRINTED)
    return {"role": "assistant", **fields}


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._end = 0
        self._advance()

    def _advance(self) -> None:
        """`_kind` becomes a mark itself, or else text, number, name, name( or name= or end."""
        token = _TOKEN.match(self._text, self._end)
        if token is None:
            raise BadRecord(_NOT_PRINTED)
        group = token.lastgroup or ""
        self._word: str = token["name"] or token[group]
        self._kind: str = token["mark"] or (f"name{token['after']}" if token["name"] else group)
        self._end = token.end()

    def _skip(self, kind: str) -> bool:
        if found := self._kind == kind:
            self._advance()
        return found

    def take(self, kind: str) -> None:
        if not self._skip(kind):
            raise BadRecord(_NOT_PRINTED)

    def value(self, depth: int) -> Any:
        kind, word = self._kind, self._word
        self._advance()
        if kind == "text":
            return _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), word[1:-1])
        if kind == "number":
            return int(word) if word.lstrip("+-").isdecimal() else float(word)
        if kind == "name" and word in _CONSTANTS:
            return _CONSTANTS[word]
        if depth > limits.MAX_NESTING:
            raise BadRecord(limits.TOO_DEEP)
        if kind in ("[", "("):
            return self._items("]" if kind == "[" else ")", depth + 1)
        if kind == "{":
            return self._members(depth + 1)
        if kind == "name(" and _CLASS.fullmatch(word):
            listed, named = self.arguments(")", depth + 1)
            if message := _MESSAGE_CLASS.fullmatch(word):
                return {"role": message[1].lower(), **named}
            return listed[0] if len(listed) == 1 else listed or named
        raise BadRecord(_NOT_PRINTED)

    def _items(self, closing: str, depth: int) -> list[Any]:
        items = []
        while not self._skip(closing):
            items.append(self.value(depth))
            self._skip(",")
        return items

    def _members(self, depth: int) -> dict[str, Any] | list[Any]:
        members: dict[str, Any] = {}
        while not self._skip("}"):
            key = self.value(depth)
            if not members and isinstance(key, str) and (self._skip(",") or self._kind == "}"):
                return [key, *self._items("}", depth)]
            self.take(":")
            members[str(key)] = self.value(depth)
            self._skip(",")
        return members

    def arguments(self, closing: str, depth: int) -> tuple[list[Any], dict[str, Any]]:
        listed, named = [], {}
        while not self._skip(closing):
            name = self._word
            if not self._skip("name="):
                listed.append(self.value(depth))
            elif name not in ("dtype", "tzinfo") or not self._skip("name"):
                named[name] = self.value(depth)
            self._skip(",")
        return listed, named
