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
CREATE TABLE about (version TEXT, size INTEGER);
CREATE VIRTUAL TABLE texts USING fts5(words, content = '', columnsize = 0, tokenize = 'ascii');
"""
_BLOCK = 16_384
"""Tasks whose words are indexed under one mark. FTS5 gathers all the matches of a prefix in memory before it gives the
first, and this way it gathers only one block's."""


class TextIndex:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.version, self._size = db.execute("SELECT version, size FROM about").fetchone()

    @classmethod
    def open(cls, path: Path) -> "TextIndex | None":
        with suppress(sqlite3.Error, TypeError):
            return cls(open_database(path))
        return None

    def close(self) -> None:
        self._db.close()

    def matches(self, terms: Sequence[Term], start: int, *, backwards: bool = False) -> Iterator[int]:
        """The numbers of the tasks that have every term, from `start` on. It reads no further than it is asked to."""
        order = "rowid <= ? ORDER BY rowid DESC" if backwards else "rowid >= ? ORDER BY rowid"
        query, first = f"SELECT rowid FROM texts WHERE texts MATCH ? AND {order}", start // _BLOCK
        for block in range(first, -1, -1) if backwards else range(first, self._size // _BLOCK + 1):
            wanted = " AND ".join(f'"{_marked(term.words, block)}"{" *" * term.is_prefix}' for term in terms)
            with closing(self._db.execute(query, (wanted, start))) as rows:
                for (number,) in rows:
                    yield number


def write_text_index(path: Path, texts: Iterable[str], size: int, version: str) -> None:
    """`texts` has one for each of `size` tasks."""
    with new_database(path) as db, progress("Indexing the texts for the first search", size) as tell:
        db.executescript(_SCHEMA)
        for number, text in enumerate(texts):
            db.execute(
                "INSERT INTO texts (rowid, words) VALUES (?, ?)", (number, _marked(words(text), number // _BLOCK))
            )
            if number % 100 == 0:
                tell(number)
        db.execute("INSERT INTO texts (texts) VALUES ('optimize')")
        db.execute("INSERT INTO about VALUES (?, ?)", (version, size))


def _marked(some: Sequence[str], block: int) -> str:
    return f" {block}x".join(["", *some])
