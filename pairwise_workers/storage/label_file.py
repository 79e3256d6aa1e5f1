"""`<run_id>.labels`: every label that people gave, in SQLite. Rows are only ever added, so nothing is overwritten.

Like the run's file it uses a rollback journal, and stands alone whenever nobody is writing.
"""

import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError

from ..model.errors import InputError, SaveError
from ..model.labels import Label, latest

FORMAT = 1

_SCHEMA = (
    "CREATE TABLE meta (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID",
    "CREATE TABLE labels (person TEXT NOT NULL, criterion TEXT, task_id TEXT NOT NULL, pair TEXT NOT NULL, "
    "choice TEXT NOT NULL, first TEXT NOT NULL, source TEXT NOT NULL, at INTEGER NOT NULL)",
    "CREATE UNIQUE INDEX labels_once ON labels (person, task_id, pair, at, ifnull(criterion, ''))",
    f"PRAGMA user_version = {FORMAT}",
)
_COLUMNS = "person, criterion, task_id, pair, choice, first, source, at"
_INSERT = f"INSERT OR IGNORE INTO labels VALUES ({'CAST(? AS TEXT), ' * 7}?)"
_LOCK_SECONDS = 30

_LABELS = TypeAdapter(list[Label])


def label_file_path(result_path: Path) -> Path:
    return result_path.with_suffix(".labels")


def read_label_file(path: Path, person: str | None = None) -> tuple[Label, ...]:
    """The labels that count, withdrawals included. Empty if there is no file."""
    if not path.exists():
        return ()
    with _connected(path, "rw") as db:  # A reader may have to roll back what a killed writer left.
        return LabelFile(db, path).labels(person) if _version(db, path) else ()


@contextmanager
def changing_label_file(path: Path) -> Iterator["LabelFile"]:
    """Nobody else writes meanwhile. What was added is on disk when the block ends. The file is made if need be."""
    with suppress(OSError):  # Opening the file then says what is wrong.
        path.parent.mkdir(parents=True, exist_ok=True)
    with _connected(path, "rwc") as db:
        db.execute("BEGIN IMMEDIATE")
        if not _version(db, path):
            for statement in _SCHEMA:
                db.execute(statement)
            db.execute("INSERT INTO meta VALUES ('salt', ?)", [secrets.token_bytes(16)])
        yield LabelFile(db, path)
        db.execute("COMMIT")


class LabelFile:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db, self._path = db, path

    @property
    def salt(self) -> bytes:
        """The order of the tasks, and of each pair's sides, is drawn from it."""
        return bytes(self._db.execute("SELECT value FROM meta WHERE name = 'salt'").fetchone()[0])

    def labels(self, person: str | None = None) -> tuple[Label, ...]:
        whose, values = ("", []) if person is None else ("WHERE person = CAST(? AS TEXT)", [_stored(person)])
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM labels {whose} ORDER BY rowid", values).fetchall()
        try:
            return latest(_LABELS.validate_python(rows))
        except ValidationError as error:
            raise InputError(f"{self._path} cannot be read: a row of it is not a label.") from error

    def add(self, labels: Iterable[Label]) -> None:
        """A label that the file has already is not added again."""
        self._db.executemany(_INSERT, ((*map(_stored, label[:7]), label.at) for label in labels))


def _stored(text: str | None) -> bytes | None:
    """sqlite3 refuses text with a lone surrogate, which a task's id may have."""
    return None if text is None else text.encode(errors="surrogatepass")


def _version(db: sqlite3.Connection, path: Path) -> int:
    """0 for a file that is still empty."""
    version, tables = db.execute("SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version").fetchone()
    if version > FORMAT:
        raise InputError(f"{path} was written by a later release. Upgrade pairwise-workers.")
    if not version and tables:
        raise InputError(f"{path} is not a file of labels. Move it away.")
    return int(version)


@contextmanager
def _connected(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    uri = f"file:{quote(os.fsencode(path))}?mode={mode}"
    try:
        with closing(sqlite3.connect(uri, timeout=_LOCK_SECONDS, isolation_level=None, uri=True)) as db:
            db.text_factory = lambda data: data.decode(errors="surrogatepass")
            db.execute("PRAGMA trusted_schema = OFF")
            yield db
    except sqlite3.OperationalError as error:
        raise SaveError(f"Cannot use {path}: {error}.") from error
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read: {error}. Restore it from a copy, or move it away.") from error
