"""Keeping API keys and passwords out of Redis, logs and results."""

import os
import re

from .text import shorten

SECRET_NAME = re.compile(r"(^|_)(api_?key|access_key|secret|token|password|passwd|credentials?)(_key|_id)?$", re.I)
_URL_LOGIN = re.compile(r"(?<=://)([^/\s:@]*):[^/\s]*@")
_MIN_LENGTH = 8  # Shorter values ("none", "EMPTY") are placeholders, and would match ordinary words.
_MAX_MESSAGE = 2000

_secrets: set[str] = set()


def remember_secret(value: object) -> None:
    """Have `redact` hide a secret that did not come from the environment."""
    if isinstance(value, str) and len(value) >= _MIN_LENGTH:
        _secrets.add(value)


def redact(text: str) -> str:
    """Hide every secret that this process knows of, and the password of any URL."""
    from_environment = [os.environ[name] for name in os.environ if SECRET_NAME.search(name)]
    for secret in sorted({*_secrets, *from_environment}, key=len, reverse=True):
        if len(secret) >= _MIN_LENGTH:
            text = text.replace(secret, "***")
    return _URL_LOGIN.sub(r"\1:***@", text)


def describe(error: BaseException) -> str:
    """An exception as one message that is safe to store."""
    text = str(error)
    return shorten(redact(f"{type(error).__name__}: {text}" if text else type(error).__name__), _MAX_MESSAGE)
