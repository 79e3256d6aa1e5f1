"""Keeping API keys and passwords out of Redis, logs and results."""

import os
import re

from .text import shorten

SECRET_NAME = re.compile(r"(^|_)(api_?key|access_key|secret|token|password|passwd|credentials?)(_key|_id)?$", re.I)
_URL_LOGIN = re.compile(r"(?<=://)([^/\s:@]*):[^/\s]*@")
_MIN_LENGTH = 8  # Shorter values ("none", "EMPTY") are placeholders, and would match ordinary words.
_MAX_MESSAGE = 2000

_secrets: set[str] = set()
_names: tuple[int, list[str]] = (-1, [])


def remember_secret(value: object) -> None:
    """Have `redact` hide a secret that did not come from the environment."""
    if isinstance(value, str) and len(value) >= _MIN_LENGTH:
        _secrets.add(value)


def redact(text: str, *, urls: bool = True) -> str:
    """Hide every secret that this process knows of, and the password of any URL."""
    for secret in _known():
        if secret in text:
            text = text.replace(secret, "***")
    return _URL_LOGIN.sub(r"\1:***@", text) if urls else text


def _known() -> list[str]:
    """Longest first. The environment is searched again when it changes size, since searching it is slow."""
    global _names
    if _names[0] != len(os.environ):
        _names = len(os.environ), [name for name in os.environ if SECRET_NAME.search(name)]
    values = {*_secrets, *(os.environ.get(name, "") for name in _names[1])}
    return sorted((value for value in values if len(value) >= _MIN_LENGTH), key=len, reverse=True)


def describe(error: BaseException) -> str:
    """An exception as one message that is safe to store."""
    text = str(error)
    return shorten(redact(f"{type(error).__name__}: {text}" if text else type(error).__name__), _MAX_MESSAGE)
