"""Where the viewer keeps what it works out from a result. All of it can be deleted at any time.

Each result has a folder of its name, in the store's `.pairwise-view/index`. If the store cannot be written, that is in
the user's cache folder, or else in a temporary one.
"""

import atexit
import fcntl
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from ..model.errors import SaveError

OWN_FOLDER = ".pairwise-view"
SUMMARY, CASES, TEXT = "summary.json", "cases.sqlite", "text.sqlite"

_STORE_NOTE = ".store"


class IndexFolders:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._names: list[str] | None = None

    @cached_property
    def root(self) -> Path:
        """Only its owner can enter it, since it has the words of every answer."""
        with suppress(OSError):
            return _prepared(self._store / OWN_FOLDER / "index", ".gitignore", b"*\n")
        with suppress(OSError, RuntimeError):
            place = os.fsencode(self._store.resolve())
            return _prepared(_cache_folder() / sha256(place).hexdigest()[:16], _STORE_NOTE, place)
        root = Path(tempfile.mkdtemp(prefix="pairwise-view-"))
        atexit.register(shutil.rmtree, root, ignore_errors=True)
        return root

    def drop_unused(self, names: list[str]) -> None:
        """The indexes of results that are gone, here and in the cache folder, whenever the store's `names` change."""
        if names == self._names:
            return
        self._names = names
        _drop_unused(self._store / OWN_FOLDER / "index", self._store)
        with suppress(OSError, RuntimeError):
            for note in _cache_folder().glob(f"*/{_STORE_NOTE}"):
                _drop_unused(note.parent, Path(os.fsdecode(note.read_bytes())))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """No other thread or viewer writes this file of an index meanwhile."""
    try:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with open(f"{path}.lock", "wb") as lock:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except SaveError:
        raise
    except (OSError, sqlite3.OperationalError) as error:
        raise SaveError(f"The viewer cannot write its index in {path.parent}: {error}.") from error


@contextmanager
def new_database(path: Path) -> Iterator[sqlite3.Connection]:
    """It takes the place of `path` once it is whole, and never changes after that. Call it within `writing`."""
    draft = path.with_name(f"{path.name}.draft")
    draft.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(draft)) as db:
            db.execute("PRAGMA journal_mode = OFF")
            yield db
            db.commit()
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def open_database(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"file:{quote(os.fsencode(path))}?mode=ro&immutable=1", uri=True)


def stamp_of(path: Path) -> str:
    """Differs whenever the file does. Empty if there is none."""
    with suppress(OSError):
        found = path.stat()
        return f"{found.st_ino}-{found.st_size}-{found.st_mtime_ns}-{found.st_mode}"
    return ""


@cache
def program_stamp() -> str:
    """Of this package's files. An index holds verdicts and their wording, which any upgrade may change."""
    files = (path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".html"))
    digest = sha256()
    for path in sorted(files):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pairwise-workers" / "view"


def _prepared(root: Path, name: str, content: bytes) -> Path:
    root.parent.mkdir(parents=True, exist_ok=True)
    root.mkdir(mode=0o700, exist_ok=True)
    (root / name).write_bytes(content)
    return root


def _drop_unused(root: Path, store: Path) -> None:
    """Only files of the index's own names go, wherever a symbolic link may lead."""
    with suppress(OSError):
        for folder in root.iterdir():
            if folder.is_dir() and not (store / f"{folder.name}.json").exists():
                for file in folder.iterdir():
                    if file.name.startswith((SUMMARY, CASES, TEXT)):
                        file.unlink(missing_ok=True)
                with suppress(OSError):
                    folder.rmdir()
