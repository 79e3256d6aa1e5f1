"""Python values to msgpack's types and back: events, exceptions, dates, sets and the rest.

Scalars and dicts with text keys stand for themselves. Everything else is a list that starts with a tag.
Objects are rebuilt from their fields, without running their constructors, and only as `classes` allows.
"""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Any, cast
from uuid import UUID

from ag2.events import BaseEvent, ToolErrorEvent
from pydantic import BaseModel

from . import classes
from .packing import pack
from .secrets import redact

_SCALARS = frozenset({str, bool, float, bytes, type(None)})
_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "uuid": (UUID, str, UUID),
    "decimal": (Decimal, str, Decimal),
    "complex": (complex, repr, complex),
    "path": (PurePath, str, Path),
}
_INCIDENTAL = frozenset({"created_at", "id", "parent_id"})
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Encoder:
    """Encodes values. Events' timestamps and ids go to `incidentals`, since each load of a file invents new ones."""

    _verbatim = _SCALARS

    def __init__(self) -> None:
        self.incidentals: list[Any] = []

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind in self._verbatim:
            return value
        if kind is int:
            return value if -(2**63) <= value < 2**64 else ["int", hex(value)]
        if kind is list or kind is tuple:  # The commonest come first, since asking for a Mapping is slow.
            return [kind.__name__, *map(self.encode, value)]
        if kind is not dict and isinstance(value, BaseEvent):
            return self._event(value)
        if kind is dict or isinstance(value, Mapping):
            if all(type(key) is str for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return ["dict", *(self.encode(item) for item in value.items())]
        if isinstance(value, list | tuple):
            return ["list" if isinstance(value, list) else "tuple", *map(self.encode, value)]
        if dataclasses.is_dataclass(value) and not isinstance(value, type | BaseException):
            return self._object(kind, ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value)))
        return self._rare(value)

    def _rare(self, value: Any) -> Any:
        if isinstance(value, BaseException):
            return self._exception(value)
        if isinstance(value, Enum):
            return ["enum", classes.name_of(type(value)), Encoder().encode(value.value)]
        if isinstance(value, BaseModel):
            return self._object(type(value), value)
        if isinstance(value, SimpleNamespace):
            return self._object(type(value), vars(value).items())
        if isinstance(value, set | frozenset):
            return ["set" if isinstance(value, set) else "frozenset", *sorted(map(self.encode, value), key=pack)]
        if isinstance(value, timedelta):
            return ["timedelta", value.days, value.seconds, value.microseconds]
        if isinstance(value, bytearray):
            return ["bytearray", bytes(value)]
        for tag, (kind, to_text, _) in _AS_TEXT.items():
            if isinstance(value, kind):
                return [tag, to_text(value)]
        for scalar in (int, float, bytes):
            if isinstance(value, scalar):
                return self.encode(cast(Any, scalar)(value))
        if hasattr(value, "__array__") and hasattr(value, "tolist"):
            return self.encode(value.tolist())
        return self.encode("".join(value)) if isinstance(value, str) else redact(_ADDRESS.sub("", str(value)))

    def _object(self, kind: type, fields: Iterable[tuple[str, Any]]) -> list[Any]:
        encoded = {name: item if type(item) in self._verbatim else self.encode(item) for name, item in fields}
        return ["object", classes.name_of(kind), classes.known_base(kind), encoded]

    def _event(self, event: BaseEvent) -> list[Any]:
        aside, own = {}, []
        for field in vars(event).items():
            if field[0] in _INCIDENTAL and type(field[1]) in _SCALARS:
                aside[field[0]] = field[1]
            else:
                own.append(field)
        self.incidentals.append(aside)
        # A tool error's result is its traceback, which quotes the message.
        encoder = _RedactingEncoder(self) if isinstance(event, ToolErrorEvent) else self
        return ["event", *encoder._object(type(event), own)[1:]]

    def _exception(self, error: BaseException) -> list[Any]:
        kind = type(error)
        arguments = error.__reduce__()[1] if kind.__module__ == "builtins" else error.args
        # Other attributes hold requests and clients, and with them API keys.
        attributes = {name: item for name, item in vars(error).items() if type(item) in (*_SCALARS, int)}
        attributes.pop("_text", None)
        return [
            "exception",
            classes.name_of(kind),
            classes.known_base(kind),
            _RedactingEncoder(self).encode(list(arguments)),
            _RedactingEncoder(self).encode(attributes),
            redact(str(error)),
        ]


class _RedactingEncoder(Encoder):
    """Hides secrets in texts as it meets them. Afterwards, they could not be told from tags, names and numbers."""

    _verbatim = _SCALARS - {str}

    def __init__(self, outer: Encoder) -> None:
        self.incidentals = outer.incidentals

    def encode(self, value: Any) -> Any:
        if type(value) is str:
            return redact(value)
        if isinstance(value, PurePath):
            return ["path", redact(str(value))]
        encoded = super().encode(value)
        return {redact(key): item for key, item in encoded.items()} if type(encoded) is dict else encoded


class Decoder:
    """The inverse of `Encoder`. Values must be decoded in the order in which they were encoded."""

    def __init__(self, incidentals: Iterable[Any]) -> None:
        self._incidentals = iter(incidentals)

    def decode(self, data: Any) -> Any:
        if type(data) is dict:
            return {key: item if type(item) in _SCALARS else self.decode(item) for key, item in data.items()}
        if type(data) is not list:
            return data
        tag, *rest = data
        if tag == "event":
            aside = next(self._incidentals)
            return _event(rest[0], rest[1], self.decode(rest[2]) | aside)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(self.decode, rest))
        if tag == "object":
            return _object(rest[0], rest[1], self.decode(rest[2]))
        return self._rare(tag, rest)

    def _rare(self, tag: str, rest: list[Any]) -> Any:
        match tag:
            case "exception":
                return _exception(rest[0], rest[1], self.decode(rest[2]), self.decode(rest[3]), rest[4])
            case "dict":
                return dict(map(self.decode, rest))
            case "enum":
                kind, value = classes.find(rest[0]), self.decode(rest[1])
                return kind(value) if kind is not None and issubclass(kind, Enum) else value
            case "int":
                return int(rest[0], 16)
            case "timedelta":
                return timedelta(*rest)
            case "bytearray":
                return bytearray(bytes.__bytes__(rest[0]))
        return _AS_TEXT[tag][2](rest[0])


def _class(name: str, base: str, family: type) -> Any:
    kind = classes.find(name)
    if kind is not None and issubclass(kind, family):
        return kind
    parent = classes.find(base)
    return classes.stand_in(name, parent if parent is not None and issubclass(parent, family) else family)


def _event(name: str, base: str, fields: dict[str, Any]) -> Any:
    event = object.__new__(_class(name, base, BaseEvent))
    event.__dict__.update(fields)
    return event


def _object(name: str, base: str, fields: dict[str, Any]) -> Any:
    kind = classes.find(name) or classes.find(base)
    if kind is not None and issubclass(kind, BaseModel):
        return kind.model_construct(**fields)
    if kind is None or not dataclasses.is_dataclass(kind):
        return (SimpleNamespace if kind is SimpleNamespace else classes.stand_in(name, SimpleNamespace))(**fields)
    instance = object.__new__(kind)
    for field in dataclasses.fields(kind):
        object.__setattr__(instance, field.name, fields.get(field.name))
    return instance


def _exception(name: str, base: str, arguments: list[Any], attributes: dict[str, Any], text: str) -> Any:
    kind = _class(name, base, BaseException)
    if "_stands_for" not in vars(kind):
        with suppress(Exception):
            error = kind(*arguments) if kind.__module__ == "builtins" else _blank(kind, arguments)
            error.__dict__.update(attributes)
            if type(error) is kind and str(error) == text:
                return error
        kind = classes.stand_in(name, kind)
    error = _blank(kind, arguments)
    error.__dict__.update(attributes, _text=text)
    return error


def _blank(kind: Any, arguments: list[Any]) -> Any:
    builtin = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error = builtin.__new__(kind, *arguments) if issubclass(kind, BaseExceptionGroup) else builtin.__new__(kind)
    error.args = tuple(arguments)
    return error
