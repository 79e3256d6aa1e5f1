"""Keeping API keys and passwords out of Redis, logs and results."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus

from .text import shorten

SECRET_NAME = re.compile(r"(^|_)(api_?key|access_key|secret|token|password|passwd|credentials?)(_key|_id)?$", re.I)
_SURE_NAME = (
    r"((api|access|secret|subscription|private).?key|(api|access|auth|bearer|session).?token|secret|password|passwd)$"
    r"|(credentials?|authorization)$"
)
_LIKELY_NAME = rf"{_SURE_NAME}|authorization|cookie|(^|_)(key|token|auth|sig|signature)$"
_URL_LOGIN = re.compile(r"(?<=://)([^/\s:@]*):[^/\s]*@")
_MIN_LENGTH = 8  # Shorter values ("none", "EMPTY") are placeholders, and would match ordinary words.
_MAX_MESSAGE = 2000

_secrets: set[str] = set()
_names: tuple[int, list[str]] = (-1, [])


def names_a_secret(name: str, *, in_model_call: bool = False) -> bool:
    """Of a header or a body's field. In a call to a model there are also stop tokens, and keys of a prompt's cache."""
    pattern, name = _SURE_NAME if in_model_call else _LIKELY_NAME, name.replace("-", "_")
    # A capital begins a word in "myToken", but not in "passWord".
    return any(re.search(pattern, spelt.lower()) for spelt in (name, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)))


def named_texts(data: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in plain data, after the name of the field that holds it."""
    if isinstance(data, str):
        yield name, data
    elif isinstance(data, Mapping | list | tuple):
        for key, item in data.items() if isinstance(data, Mapping) else ((name, item) for item in data):
            yield from named_texts(item, str(key))


def secrets_in_query(url: str) -> list[str]:
    """As they are written there. `code` is the key of an Azure function."""
    fields = (field.partition("=") for field in url.partition("#")[0].partition("?")[2].split("&"))
    return [value for name, _, value in fields if value and (name.lower() == "code" or names_a_secret(name))]


def remember_secret(value: object) -> None:
    """Have `redact` hide a secret that did not come from the environment."""
    if isinstance(value, str) and len(value) >= _MIN_LENGTH:
        _secrets.add(value)


def remember_spellings(secret: str) -> None:
    """For one in a URL, a header or a body. A server may echo it decoded, or without its "Bearer"."""
    for spelling in (secret, unquote_plus(secret), secret.rpartition(" ")[2]):
        remember_secret(spelling)


def redact(text: str, *, urls: bool = True) -> str:
    """Hide every secret that this process knows of, and the password of any URL. For data, use `redact_strings`."""
    for secret in _known():
        if secret in text:
            text = text.replace(secret, "***")
    return _URL_LOGIN.sub(r"\1:***@", text) if urls else text


def redact_strings(data: Any, *, urls: bool = True) -> Any:
    """Redact the texts and keys of plain data. Once it is serialised, a secret of digits would match its numbers."""
    if isinstance(data, dict):
        return {redact_strings(key, urls=urls): redact_strings(item, urls=urls) for key, item in data.items()}
    if type(data) in (list, tuple):
        return type(data)(redact_strings(item, urls=urls) for item in data)
    return redact(data, urls=urls) if isinstance(data, str) else data


def _known() -> list[str]:
    """The environment is searched again when it changes size, since searching it is slow."""
    global _names
    if _names[0] != len(os.environ):
        _names = len(os.environ), [name for name in os.environ if SECRET_NAME.search(name)]
    return _spellings(frozenset({*_secrets, *(os.environ.get(name, "") for name in _names[1])}))


@lru_cache(maxsize=1)
def _spellings(values: frozenset[str]) -> list[str]:
    """Longest first. Messages quote JSON and reprs, in which a secret's quotes and backslashes are escaped."""
    found = set()
    for value in values:
        if len(value) >= _MIN_LENGTH:
            quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
            found |= {value, *(text[1:-1] for text in quoted)}
    return sorted(found, key=len, reverse=True)


def describe(error: BaseException) -> str:
    """An exception as one message that is safe to store."""
    text = str(error)
    return shorten(redact(f"{type(error).__name__}: {text}" if text else type(error).__name__), _MAX_MESSAGE)
