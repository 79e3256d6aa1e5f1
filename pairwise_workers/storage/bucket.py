"""The folder or S3 bucket that a storage URL names. Credentials come from this process's own environment."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..model.errors import StorageError
from ..model.ids import new_token
from ..model.secrets import redact
from ..model.text import shorten

# Callers wait out an outage themselves, and say so. These few tries only cover a hiccup.
_RETRIES = {"max_retries": 2, "retry_timeout": timedelta(seconds=5)}
_TIMEOUTS = {"connect_timeout": "3s", "read_timeout": "20s", "timeout": "300s"}


class MissingObjectError(StorageError):
    """The storage answered, and does not have it. A folder that is not mounted looks the same."""


class Bucket:
    def __init__(self, url: str) -> None:
        self.url = url
        parts = urlsplit(url)
        self.folder = Path(unquote(parts.path)) if parts.scheme == "file" else None

    @cached_property
    def _store(self) -> Any:
        from obstore import store  # Late, since most runs never need it.

        if self.folder is not None:
            return store.LocalStore(self.folder, automatic_cleanup=True)
        endpoints = (os.environ.get(name, "") for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
        client: Any = _TIMEOUTS | {"allow_http": any(url.startswith("http://") for url in endpoints)}
        retries: Any = _RETRIES
        return store.S3Store.from_url(self.url, client_options=client, retry_config=retries)

    def create(self) -> None:
        if self.folder is not None:
            with self._errors("created"):
                self.folder.mkdir(parents=True, exist_ok=True)

    def put(self, name: str, data: bytes) -> None:
        with self._errors("written"):
            self._store.put(name, data, use_multipart=False)
            if self.folder is not None:  # Redis forgets an outcome once it is here.
                for path in (self.folder / name, (self.folder / name).parent):
                    _sync(path)

    def get(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        """A range may reach past the end."""
        with self._errors("read"):
            if length is None:
                return bytes(self._store.get(name).bytes())
            return bytes(self._store.get_range(name, start=start, length=length))

    def folders(self, prefix: str) -> list[str]:
        with self._errors("listed"):
            return list(self._store.list_with_delimiter(prefix)["common_prefixes"])

    def objects(self, prefix: str) -> Iterator[tuple[str, float]]:
        """Each name, with the time at which it was written."""
        with self._errors("listed"):
            for page in self._store.list(prefix, chunk_size=1000):
                yield from ((found["path"], found["last_modified"].timestamp()) for found in page)

    def delete(self, names: list[str]) -> None:
        with suppress(MissingObjectError), self._errors("cleared"):
            self._store.delete(names)

    def probe(self, prefix: str) -> None:
        """Write, read and delete a small object."""
        name = f"{prefix}/probe-{new_token()}"
        self.put(name, b"probe")
        self.get(name)
        self.delete([name])

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            kind = MissingObjectError if isinstance(error, FileNotFoundError) else StorageError
            raise kind(f"The storage at {self.url} cannot be {verb}: {_cause(error)}.") from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _cause(error: Exception) -> str:
    """obstore's message goes on with a dump of Rust structures, which alone names a refused connection."""
    summary, _, dump = str(error).partition("Debug source:")
    code = re.search(r"<Code>(\w+)</Code>", summary) or re.search(r'message: "([^"]+)"', dump)
    return shorten(redact(code[1] if code else " ".join(summary.split())), 300).rstrip(".")
