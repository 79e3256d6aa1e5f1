"""A result's tasks in SQLite, so that a page reads only those that it shows.

Tasks are numbered in A's order. The tasks that have a facet are kept as a bit for each, so any filters can be combined
and counted exactly, at a cost too small to notice.
"""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from itertools import compress, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..model.frozen import Frozen
from ..model.outcome import Decider, Failure, Judging
from ..model.progress import progress
from ..report.filters import ONLY, Links, facet
from ..report.listing import Choices, ListedTask, Outline, listed_task, tasks_of, theme_names
from ..report.summary import details_html, summary_html
from ..results.result import PairwiseResult
from ..results.rows import Cell, Decided, Row
from .index_folders import new_database, open_database
from .summaries import Version

OUTSIDE = facet("verdict", "outside")

_SCHEMA = """
CREATE TABLE about (json TEXT);
CREATE TABLE tasks (number INTEGER PRIMARY KEY, task_id BLOB, rows TEXT);
-- The lowest bit of the first byte is the task with the number 8 * start.
CREATE TABLE facets (name BLOB, start INTEGER, tasks INTEGER, bits BLOB);
"""
_BLOCK = 8192
"""Tasks that are indexed at a time."""
_MAX_MISSING = 1_000
_MAX_TAGS = 500

_encode = json.JSONEncoder(separators=(",", ":"), default=asdict).encode
"""Of a task's rows. A decided case becomes a list, and a failure an object."""


class About(Frozen):
    """All that a run's pages need besides its tasks."""

    version: Version
    title: str
    label: str | None
    size: int
    """Tasks."""
    text_digest: str
    """Of what a search reads in the result. A gate, a theme or a label leaves it as it is."""
    head: dict[str, Any]
    """The fields of the result that lead to its pairs."""
    outline: Outline
    choices: Choices
    above: str
    below: str
    """HTML."""


class CaseIndex:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.about = About.model_validate(json.loads(db.execute("SELECT json FROM about").fetchone()[0]))

    @classmethod
    def open(cls, path: Path) -> "CaseIndex | None":
        """None if there is none that this release can read."""
        with suppress(sqlite3.Error, ValueError, TypeError):
            return cls(open_database(path))
        return None

    def close(self) -> None:
        self._db.close()

    def number_of(self, task_id: str) -> int | None:
        found = self._db.execute("SELECT number FROM tasks WHERE task_id = ?", (_as_bytes(task_id),)).fetchone()
        return None if found is None else int(found[0])

    def task(self, number: int) -> ListedTask:
        return self._task(*self._db.execute("SELECT rows FROM tasks WHERE number = ?", (number,)).fetchone())

    def tasks(self) -> Iterator[ListedTask]:
        return (self._task(rows) for (rows,) in self._db.execute("SELECT rows FROM tasks ORDER BY number"))

    def having(self, facets: Iterable[str]) -> bytes:
        """A byte for each task: 1 if it has all the facets, and else 0."""
        size = self.about.size
        bits = np.full(-(-size // 8), 255, np.uint8)
        for name in facets:
            own = bytearray(len(bits))
            for start, part in self._db.execute("SELECT start, bits FROM facets WHERE name = ?", (_as_bytes(name),)):
                own[start : start + len(part)] = part
            bits &= np.frombuffer(own, np.uint8)
        return np.unpackbits(bits, count=size, bitorder="little").tobytes()

    def _task(self, rows: str) -> ListedTask:
        return listed_task(list(map(_row, json.loads(rows))), self.about.outline)


def write_case_index(path: Path, result: PairwiseResult, version: Version, links: Links) -> None:
    digest, outline = sha256(), Outline.of(result)
    with progress("Working out the verdicts", None):
        above, below = summary_html(result, links), details_html(result, _MAX_MISSING)
    size = len(result.table) - result.table.repeats
    with new_database(path) as db, progress("Indexing the cases", size) as tell:
        db.executescript(_SCHEMA)
        tasks = tasks_of(result)
        for first in range(0, size, _BLOCK):
            facets = defaultdict[str, int](int)
            for number, task in zip(count(first), islice(tasks, _BLOCK)):
                rows = _encode(task.rows)
                db.execute("INSERT INTO tasks VALUES (?, ?, ?)", (number, _as_bytes(task.task_id), rows))
                digest.update((_encode(without_labels(task, outline).rows) if outline.label_keys else rows).encode())
                themes = (theme.id for row in task.rows for theme in result.themes.at(row.position))
                for name in (*task.facets(themes), *[OUTSIDE] * (not task.inside)):
                    facets[name] |= 1 << (number - first)
            db.executemany("INSERT INTO facets VALUES (?, ?, ?, ?)", (_facet(first, *one) for one in facets.items()))
            tell(first)
        db.executescript("CREATE INDEX by_id ON tasks (task_id); CREATE INDEX by_name ON facets (name, start);")
        document = result.document()
        about = About(
            version=version,
            title=f"{result.variant_b} against {result.variant_a}",
            label=result.label,
            size=size,
            text_digest=digest.hexdigest(),
            head={name: document.get(name) for name in ("run_id", "fingerprint", "ranking")},
            outline=outline,
            choices=_choices(db, result.keys).model_copy(update={"themes": theme_names(result)}),
            above=above,
            below=below,
        )
        db.execute("INSERT INTO about VALUES (?)", (json.dumps(about.model_dump(), default=sorted),))


def without_labels(task: ListedTask, outline: Outline) -> ListedTask:
    """For searching. People's labels have no text, and come too often to index the run again for each."""
    judged = [key not in outline.label_keys for key in outline.keys]
    return task._replace(rows=[row._replace(cells=list(compress(row.cells, judged))) for row in task.rows])


def _facet(first: int, name: str, bits: int) -> tuple[bytes, int, int, bytes]:
    """Without the zeros at either end, a tag that only one task has takes one byte."""
    data = bits.to_bytes(-(-bits.bit_length() // 8), "little")
    short = data.lstrip(b"\0")
    return _as_bytes(name), first // 8 + len(data) - len(short), bits.bit_count(), short


def _choices(db: sqlite3.Connection, keys: Sequence[str]) -> Choices:
    query = "SELECT name, sum(tasks) FROM facets WHERE name BETWEEN ? AND ? GROUP BY name ORDER BY 2 DESC, 1 LIMIT ?"
    found = Counter[str]()
    for kind, most in ((b"tag", _MAX_TAGS), (b"only", len(ONLY) * (len(keys) + 1))):
        rows = db.execute(query, (kind + b"\x1f", kind + b" ", most))
        found.update({name.decode(errors="surrogatepass"): tasks for name, tasks in rows})
    return Choices.among(keys, found)


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _row(values: list[Any]) -> Row:
    task_id, cells, position, tags, *lengths = values
    return Row(task_id, list(map(_cell, cells)), position, tuple(tags), *lengths)


def _cell(values: list[Any] | dict[str, Any] | None) -> Cell:
    if not isinstance(values, list):
        return None if values is None else Failure(**values)
    by, first, picks, drawn = values.pop()
    return Decided._make((*values, Judging(Decider(by), first, tuple(picks), drawn)))
