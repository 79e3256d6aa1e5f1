"""`<run_id>.pairs`, the run's file: its tasks, traces and outcomes in SQLite. It is also an embedded run's storage.

It uses a rollback journal and not a write-ahead log, so it stands alone whenever nobody is writing, and works in a
read-only folder. Nothing else in the process may open it: closing any descriptor of a file drops SQLite's locks.
"""

import os
import shutil
import socket
import sqlite3
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from ..model.codec import DamagedDataError, EncodedPair
from ..model.errors import InputError, SaveError
from ..model.outcome import Mark, Outcome
from ..model.packing import compressor, pack, unpack
from ..model.seating import Seating
from ..model.spec import RunSpec, Wave
from .base import Storage

FORMAT = 2

_SCHEMA = f"""
PRAGMA user_version = {FORMAT};
CREATE TABLE meta (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID;
-- One sample of a task. `id` is its place in A's order, and `position` in the shuffled one. A ranking's are equal.
CREATE TABLE tasks (id INTEGER PRIMARY KEY, position INTEGER, task_id TEXT, sample INTEGER, data BLOB);
-- `generation` is 0 for a trace that the sources had.
CREATE TABLE traces (task INTEGER, variant INTEGER, generation INTEGER, data BLOB, UNIQUE (task, variant));
-- `column` counts the variants, if the run produces their traces, and then the comparators.
CREATE TABLE outcomes (
    position INTEGER, "column" INTEGER, task INTEGER, generation INTEGER, mark TEXT, data BLOB,
    UNIQUE (position, "column")
);
"""
_SIDES = 2
_PAGE = 256
_LOCK_SECONDS = 120


class NotARunFileError(DamagedDataError):
    """It is no SQLite file. Format 1 was not."""


def run_file_path(store_dir: Path, run_id: str) -> Path:
    return store_dir / f"{run_id}.pairs"


def as_stored(task_id: str) -> str:
    """SQLite takes no lone surrogate."""
    return task_id.encode(errors="backslashreplace").decode()


def set_aside_path(store_dir: Path, ranking_id: str, fingerprint: str) -> Path:
    """Where a ranking's file goes when its variants change. The results of its meetings still need it."""
    return run_file_path(store_dir, f"{ranking_id}.{fingerprint[-12:]}")


def trace_name(outcome: Outcome) -> str:
    return f"{outcome.pair.order}-{outcome.side}"


class RunFile(Storage):
    inline_bytes = float("inf")

    def __init__(self, path: Path) -> None:
        """It is opened on first use."""
        self.path = path
        self.is_draft = False
        self._lock = threading.RLock()
        self._is_torn = False
        """A draft has no journal, so after a full disk it looks damaged."""
        self._connection: sqlite3.Connection | None = None
        self._discard: Callable[[], object] = lambda: None

    @classmethod
    def draft(cls, folder: Path) -> "RunFile":
        """A new file under a hidden name. Unless it is published, it goes when it is closed."""
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            _delete_abandoned_drafts(folder)
        file = cls(folder / f"{_draft_prefix()}{os.getpid()}-{uuid4().hex[:8]}")
        file.is_draft = True
        file._discard = weakref.finalize(file, file.path.unlink, missing_ok=True)
        with file._using() as db:
            db.executescript(_SCHEMA)
        return file

    def publish(self, path: Path) -> None:
        """Give a draft its name, in the place of any other file."""
        with self._lock, self._errors():
            self._disconnect()
            with self.path.open("rb") as file:
                os.fsync(file.fileno())
            Path(f"{path}-journal").unlink(missing_ok=True)  # SQLite would play it back into this file.
            shutil.move(self.path, path)
            self.path, self.is_draft = path, False

    def close(self) -> None:
        """Using it again opens it again, unless it was a draft."""
        self._disconnect()
        self._discard()

    def get(self, name: str) -> Any:
        found = self._select("SELECT value FROM meta WHERE name = ?", name)
        return unpack(found[0][0]) if found else None

    def set(self, values: Mapping[str, Any]) -> None:
        with self.transaction() as db:
            db.executemany("REPLACE INTO meta VALUES (?, ?)", [(name, pack(value)) for name, value in values.items()])

    def belong_to(self, spec: RunSpec) -> None:
        """A ranking's file also records what its columns are, for a later ranking with other variants."""
        ranking = {"ranking": spec.model_dump(exclude={"store_dir", "storage"})} if spec.ranking else {}
        self.set({"fingerprint": spec.fingerprint, **ranking})

    def ranking(self) -> RunSpec | None:
        return None if (stored := self.get("ranking")) is None else RunSpec.model_validate(stored)

    def add_pairs(self, pairs: Iterable[tuple[int, EncodedPair]]) -> None:
        """Each with its position. Call `finish_pairs` after the last."""
        tasks, traces, compress = [], [], compressor()
        for position, pair in pairs:
            tasks.append((pair.order, position, as_stored(pair.task_id), pair.sample, compress(pair.task)))
            traces += [(pair.order, variant, compress(data)) for variant, data in enumerate(pair.traces) if data]
        with self.transaction() as db:
            db.executemany("INSERT OR IGNORE INTO tasks VALUES (?, ?, ?, ?, ?)", tasks)
            db.executemany("INSERT OR IGNORE INTO traces VALUES (?, ?, 0, ?)", traces)

    def reorder(self, positions: Sequence[int]) -> None:
        """Give a draft's pairs these positions, in A's order. Call `finish_pairs` afterwards."""
        with self.transaction() as db:
            db.execute("DROP INDEX IF EXISTS tasks_by_position")
            db.executemany("UPDATE tasks SET position = ? WHERE id = ?", ((at, n) for n, at in enumerate(positions)))

    def finish_pairs(self) -> None:
        with self.transaction() as db:
            db.execute("CREATE UNIQUE INDEX IF NOT EXISTS tasks_by_position ON tasks (position)")
            db.execute("CREATE INDEX IF NOT EXISTS tasks_by_id ON tasks (task_id, sample)")
            self.set({"has_pairs": True})

    def pair_at(self, position: int) -> EncodedPair | None:
        """With the traces that the variants produced, as far as there are any."""
        return next(self._pairs(position, 1, "1"), None)

    def positions(self) -> Iterator[int]:
        """Of every pair, in A's order."""
        after = -1
        while rows := self._select("SELECT id, position FROM tasks WHERE id > ? ORDER BY id LIMIT ?", after, _PAGE):
            after = rows[-1][0]
            yield from (position for _, position in rows)

    def seatings(self) -> Iterator[tuple[int, str, int, Seating]]:
        """Of a ranking: the position, task id, sample and seating of each row, by position."""
        query, after = "SELECT position, task_id, sample, data FROM tasks WHERE position > ? ORDER BY 1 LIMIT ?", -1
        while rows := self._select(query, after, _PAGE):
            after = rows[-1][0]
            yield from (
                (position, task_id, sample, Seating.from_bytes(data)) for position, task_id, sample, data in rows
            )

    def read_pair(self, position: int) -> EncodedPair:
        for pair in self.read_pairs(position, 1):
            return pair
        raise DamagedDataError(f"{self.path} lacks some of the run's pairs.")

    def read_pairs(self, start: int, count: int) -> Iterator[EncodedPair]:
        return self._pairs(start, count, "generation = 0")

    def _pairs(self, start: int, count: int, which_traces: str) -> Iterator[EncodedPair]:
        rows = self._select(
            "SELECT id, task_id, sample, tasks.data, variant, traces.data FROM tasks "
            f"LEFT JOIN traces ON task = id AND {which_traces} WHERE position BETWEEN ? AND ? ORDER BY position",
            *(start, start + count - 1),
        )
        for (order, task_id, sample, task), group in groupby(rows, key=lambda row: row[:4]):
            traces = {variant: data for *_, variant, data in group if variant is not None}
            width = max(_SIDES, max(traces, default=0) + 1)
            yield EncodedPair(order, task_id, sample, task, [traces.get(variant) for variant in range(width)])

    def write_pairs(self, start: int, pairs: Sequence[EncodedPair]) -> None:
        self.add_pairs(enumerate(pairs, start))

    def task_ids(self, positions: Sequence[int]) -> list[str]:
        found = dict(self._select(f"SELECT position, task_id FROM tasks WHERE position IN ({_listed(positions)})"))
        return [found.get(position, "") for position in positions]

    def write_trace(self, name: str, trace: bytes) -> None:
        raise NotImplementedError("A trace comes in its outcome, so that only the one that counts is kept.")

    def read_trace(self, name: str) -> bytes | None:
        found = self._select("SELECT data FROM traces WHERE task = ? AND variant = ?", *map(int, name.split("-")))
        return found[0][0] if found else None

    def write_replies(self, name: str, data: bytes) -> None:
        self.set({f"replies:{name}": data})

    def read_replies(self, name: str) -> bytes | None:
        data: bytes | None = self.get(f"replies:{name}")
        return data

    def drop_replies(self) -> None:
        with self.transaction() as db:
            db.execute("DELETE FROM meta WHERE name GLOB 'replies:*'")

    def drop_trace(self, outcome: Outcome) -> None:
        with self.transaction() as db:
            db.execute("DELETE FROM traces WHERE task = ? AND variant = ?", (outcome.pair.order, outcome.side))

    def add_outcomes(self, generation: int, outcomes: Iterable[Outcome]) -> None:
        """They replace those of earlier generations. A trace must be there as bytes, or be in this file already."""
        rows, traces = [], []
        for outcome in outcomes:
            task, (position, column) = outcome.pair.order, outcome.unit
            if isinstance(outcome.trace, bytes):
                traces.append((task, outcome.side, generation, outcome.trace))
            if outcome.mark is Mark.PRODUCED:
                outcome = outcome._replace(trace=trace_name(outcome))
            rows.append((position, column, task, generation, outcome.mark.value, outcome.to_bytes()))
        is_newer = "excluded.generation > generation OR excluded.generation = generation AND excluded.data != data"
        change = "DO UPDATE SET generation = excluded.generation, data = excluded.data"
        with self.transaction() as db:
            db.executemany(
                f"INSERT INTO traces VALUES (?, ?, ?, ?) ON CONFLICT (task, variant) {change} WHERE {is_newer}", traces
            )
            db.executemany(
                f'INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (position, "column") {change}, '
                f"mark = excluded.mark WHERE {is_newer}",
                rows,
            )

    def write_wave(self, wave: Wave, outcomes: Sequence[bytes]) -> None:
        self.add_outcomes(wave.generation, map(Outcome.from_bytes, outcomes))

    def read_wave(self, wave: Wave) -> list[bytes]:
        query = "SELECT data FROM outcomes WHERE position BETWEEN ? AND ? AND generation = ?"
        return [row[0] for row in self._select(query, wave.start, wave.start + wave.pairs - 1, wave.generation)]

    def outcomes_at(self, start: int, count: int) -> list[Outcome]:
        """Of these positions, row by row."""
        query = 'SELECT data FROM outcomes WHERE position BETWEEN ? AND ? ORDER BY position, "column"'
        return [Outcome.from_bytes(row[0]) for row in self._select(query, start, start + count - 1)]

    def cases_in_order(self, spec: RunSpec) -> Iterator[Outcome]:
        """By meeting, then in A's order. They are sorted into a private table, so a slow reader locks nobody out."""
        table, first = f"sorted_{uuid4().hex}", len(spec.variants)
        with self._using() as db:
            db.execute(
                f'CREATE TEMP TABLE {table} AS SELECT data FROM outcomes WHERE "column" >= {first} '
                f'ORDER BY ("column" - {first}) / {len(spec.comparators)}, task, "column"'
            )
        try:
            start = 0
            while rows := self._select(f"SELECT data FROM {table} WHERE rowid > ? LIMIT ?", start, _PAGE):
                start += len(rows)
                yield from (Outcome.from_bytes(row[0]) for row in rows)
        finally:
            with suppress(SaveError), self._using() as db:
                db.execute(f"DROP TABLE IF EXISTS {table}")

    def count(self, *marks: Mark) -> Counter[int]:
        """The outcomes with these marks, by column."""
        query = 'SELECT "column", count(*) FROM outcomes WHERE instr(?, mark) GROUP BY 1'
        return Counter(dict(self._select(query, "".join(marks))))

    def last_generation(self) -> int:
        return int(self._select("SELECT max(generation) FROM outcomes")[0][0] or 0)

    def clear_outcomes(self) -> None:
        with self.transaction() as db:
            db.execute("DELETE FROM outcomes")
            db.execute("DELETE FROM traces WHERE generation > 0")

    def drop_outcomes(self, columns: Iterable[int]) -> None:
        with self.transaction() as db:
            db.execute(f'DELETE FROM outcomes WHERE "column" IN ({_listed(columns)})')

    def stored_bytes(self) -> int:
        """About what its pairs take in another storage."""
        query = "SELECT (SELECT total(length(data) + 2 * length(task_id)) FROM tasks) + total(length(data)) FROM traces"
        return int(self._select(query)[0][0])

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """No other process writes meanwhile. Transactions nest."""
        with self._using() as db:
            if db.in_transaction:
                yield db
                return
            db.execute("BEGIN IMMEDIATE")
            try:
                yield db
                db.execute("COMMIT")
            finally:
                if db.in_transaction:
                    db.execute("ROLLBACK")

    def _select(self, query: str, *values: Any) -> list[Any]:
        with self._using() as db:
            return db.execute(query, values).fetchall()

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._errors():
            self._connection = self._connection or self._connect()
            yield self._connection

    def _connect(self) -> sqlite3.Connection:
        uri = f"file:{quote(os.fsencode(self.path))}?mode={'rwc' if self.is_draft else 'rw'}"
        db = sqlite3.connect(uri, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        # Not at exit: a daemon thread may be using it, and closing it then crashes the process.
        weakref.finalize(self, db.close).atexit = False
        if self.is_draft:  # Nobody else has it, and a crash leaves nothing worth keeping.
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
        elif (stored := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise InputError(f"{self.path} was written by a later release. Upgrade pairwise-workers.")
        elif stored < FORMAT:
            raise DamagedDataError(f"{self.path} cannot be read: it is empty, or is not the file of a run.")
        else:
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA trusted_schema = OFF;")
        return db

    def _disconnect(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            if connection is not None:
                connection.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except SaveError:
            raise
        except (sqlite3.DatabaseError, OSError) as error:
            if self._is_torn or "disk is full" in str(error) or "No space" in str(error):
                self._is_torn = self.is_draft
                raise SaveError(f"The disk is full: {self.path.parent} has no room for the run's file.") from error
            if isinstance(error, sqlite3.OperationalError | OSError):
                raise SaveError(f"Cannot use {self.path}: {error}.") from error
            kind = NotARunFileError if error.sqlite_errorname == "SQLITE_NOTADB" else DamagedDataError
            raise kind(f"{self.path} cannot be read: {error}.") from error


def _listed(numbers: Iterable[int]) -> str:
    return ",".join(str(int(number)) for number in numbers)


def _draft_prefix() -> str:
    return f".pairwise-draft-{socket.gethostname()}-"


def _delete_abandoned_drafts(folder: Path) -> None:
    """Those of this machine's processes that were killed."""
    prefix = _draft_prefix()
    for name in (name for name in os.listdir(folder) if name.startswith(prefix)):
        try:
            os.kill(int(name.removeprefix(prefix).partition("-")[0]), 0)
        except ProcessLookupError:
            with suppress(OSError):
                (folder / name).unlink()
        except (OSError, ValueError):
            continue
