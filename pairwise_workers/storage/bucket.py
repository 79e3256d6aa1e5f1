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
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
# Each is a whole way to log in: a key, a Kubernetes service account, an ECS task's role, an EKS pod's identity.
_LOGINS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_CURES = {
    "NoSuchBucket": "Create the bucket, or correct PAIRWISE_STORAGE_URL",
    "InvalidAccessKeyId": "Check AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL",
    "SignatureDoesNotMatch": "Check AWS_SECRET_ACCESS_KEY",
    "AccessDenied": "Check that the bucket exists, and that this login may read, write, list and delete in it",
    "PermanentRedirect": "Set AWS_REGION to the bucket's region",
    "AuthorizationHeaderMalformed": "Set AWS_REGION to the bucket's region",
    "Connection refused": "Check that the server at AWS_ENDPOINT_URL is running",
    "No such file or directory": "Check that the folder exists and is mounted on this machine",
}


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
        _check_login()
        client: Any = _TIMEOUTS | {"allow_http": _endpoint().startswith("http://")}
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
        """The bytes that a slice would give: a range may reach past the end."""
        with self._errors("read"):
            if length == 0:
                return b""
            span = (start, start + length) if length else {"offset": start}
            try:
                return bytes(self._store.get(name, options={"range": span} if start or length else {}).bytes())
            except Exception as error:
                if re.search(r"\b(InvalidRange|StartTooLarge)\b", str(error)):
                    return b""
                raise

    def folders(self, prefix: str) -> list[str]:
        with self._errors("listed"):
            return list(self._store.list_with_delimiter(prefix)["common_prefixes"])

    def objects(self, prefix: str) -> Iterator[tuple[str, float]]:
        """Each name, with the time at which it was written."""
        with self._errors("listed"):
            for page in self._store.list(prefix, chunk_size=1000):
                yield from ((found["path"], found["last_modified"].timestamp()) for found in page)

    def delete(self, names: list[str]) -> None:
        """A name that is not there is no error."""
        # A folder stops at the first name that is missing, so there each goes alone.
        for batch in [names] if self.folder is None else names:
            with suppress(MissingObjectError), self._errors("cleared"):
                self._store.delete(batch)

    def probe(self, prefix: str) -> None:
        """Write, read, list and delete a small object."""
        folder = f"{prefix}/probe-{new_token()}"
        name = f"{folder}/probe"
        self.put(name, b"probe")
        try:
            if self.get(name) != b"probe" or name not in dict(self.objects(folder)):
                raise StorageError(f"The storage at {self.url} does not give back what was just written to it.")
        finally:
            self.delete([name])

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            cause = _cause(error)
            missing = isinstance(error, FileNotFoundError) and cause != "NoSuchBucket"
            cure = f" {_CURES[cause]}." if cause in _CURES else ""
            kind = MissingObjectError if missing else StorageError
            raise kind(f"The storage at {self.url} cannot be {verb}: {cause}.{cure}") from None


def _check_login() -> None:
    """With no login, obstore would ask a cloud's metadata address for one, which elsewhere takes long to fail."""
    if any(all(os.environ.get(name) for name in login) for login in _LOGINS):
        return
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "false":
        raise ValueError(
            "this process has no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or AWS_EC2_METADATA_DISABLED=false to use the role of an EC2 instance"
        )


def _endpoint() -> str:
    """Empty for Amazon's own. obstore panics at the first request if it is no URL."""
    for name in _ENDPOINTS:
        if (url := os.environ.get(name)) is not None:
            if not re.fullmatch(r"https?://[^\s/]+\S*", url):
                raise ValueError(f"{name} is no URL. Write it as https://host:port, or unset it for Amazon S3")
            return url
    return ""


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
