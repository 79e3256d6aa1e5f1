"""Links that let one person label one run, and see nothing else.

A link is a random token, so it says nothing about its run. Only its hash is kept, as the name of a small file: a
store folder that is shared or archived gives no link away.
"""

import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from ..model.documents import read_document
from ..model.errors import InputError, SaveError
from ..model.frozen import Frozen
from ..results.files import write_json

LINK_PREFIX = "/label/"

_ID = re.compile(r"[0-9a-f]{64}")


class Link(Frozen):
    format_version: int = 1
    id: str
    """Names the link to its owner. It is not the token."""
    run_id: str
    person: str
    criterion: str | None = None
    """The key of the only comparator whose criterion they are asked."""
    is_sent: bool = False
    """To someone else. It works only while the other pages have a login, or its holder could read the verdicts."""
    created_at: str


class Links:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def create(self, run_id: str, person: str, criterion: str | None = None, *, is_sent: bool = False) -> str:
        """The path of a new link, such as `/label/TOKEN/`. It cannot be looked up later."""
        token, now = secrets.token_urlsafe(24), datetime.now(UTC).isoformat()
        link = Link(id=_id(token), run_id=run_id, person=person, criterion=criterion, is_sent=is_sent, created_at=now)
        write_json(self._folder / f"{link.id}.json", link.model_dump())
        return f"{LINK_PREFIX}{token}/"

    def find(self, token: str) -> Link | None:
        return self._read(self._folder / f"{_id(token)}.json")

    def of_run(self, run_id: str) -> list[Link]:
        """Oldest first."""
        found = filter(None, map(self._read, self._folder.glob("*.json")))
        return sorted((link for link in found if link.run_id == run_id), key=lambda link: link.created_at)

    def revoke(self, link_id: str) -> None:
        try:
            if _ID.fullmatch(link_id):
                (self._folder / f"{link_id}.json").unlink(missing_ok=True)
        except OSError as error:
            raise SaveError(f"Cannot withdraw the link in {self._folder}: {error.strerror}.") from error

    def _read(self, path: Path) -> Link | None:
        with suppress(InputError):
            return read_document(path, Link, missing="", wrong="")
        return None


def _id(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()
