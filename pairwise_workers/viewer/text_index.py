"""Which tasks have which words, in SQLite's FTS5. It keeps no copy of the texts themselves.

It is given the words as `report.filters` cuts them, so a search finds the same tasks here as in a static report.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from ..model.progress import progress
from ..report.filters import Term, words
from .index_folders import new_database, open_database

_SCHEMA = """
CREATE TABLE about (version TEXT);
CREATE VIRTUAL TABLE texts USING fts5(words, content = '', columnsize = 0, tokenize = 'ascii');
"""


class TextIndex:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.version: str = db.execute("SELECT version FROM about").fetchone()[0]

    @classmethod
    def open(cls, path: Path) -> "TextIndex | None":
        with suppress(sqlite3.Error, TypeError):
            return cls(open_database(path))
        return None

    def close(self) -> None:
        self._db.close()

    def matches(self, terms: Sequence[Term], start: int, *, backwards: bool = False) -> Iterator[int]:
        """The numbers of the tasks that have every term, from `start` on. It reads no further than it is asked to."""
        wanted = " AND ".join(f'"{" ".join(term.words)}"{" *" * term.is_prefix}' for term in terms)
        order = "rowid <= ? ORDER BY rowid DESC" if backwards else "rowid >= ? ORDER BY rowid"
        with closing(
            self._db.execute(f"SELECT rowid FROM texts WHERE texts MATCH ? AND {order}", (wanted, start))
        ) as rows:
            for (number,) in rows:
                yield number


def write_text_index(path: Path, texts: Iterable[str], size: int, version: str) -> None:
    """`texts` has one for each of `size` tasks."""
    with new_database(path) as db, progress("Indexing the texts for the first search", size) as tell:
        db.executescript(_SCHEMA)
        for number, text in enumerate(texts):
            db.execute("INSERT INTO texts (rowid, words) VALUES (?, ?)", (number, " ".join(words(text))))
            if number % 100 == 0:
                tell(number)
        db.execute("INSERT INTO texts (texts) VALUES ('optimize')")
        db.execute("INSERT INTO about VALUES (?)", (version,))
