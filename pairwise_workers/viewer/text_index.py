"""Which tasks have which words and phrases. It keeps no copy of the texts themselves.

It is given the words as `report.filters` cuts them, so a search finds the same tasks here as in a static report.

Tasks are indexed in *blocks*. For each word, a block has the tasks that use it, and its *places* among the block's
words. The places are sorted by the *group* of the word that follows, so a phrase reads only a few of those of "the".
SQLite's FTS5 reads them all, which makes a rare phrase of common words take ten times as long as other pages.
"""

import json
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import count, pairwise
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..model.progress import progress
from ..report.filters import Term, words
from .index_folders import new_database, open_database

_SCHEMA = """
PRAGMA page_size = 16384;
CREATE TABLE about (version TEXT, size INTEGER, commonest TEXT);
-- A block goes by the number of its first task. `starts` has the place of each task's first word, and then the end.
CREATE TABLE blocks (block INTEGER PRIMARY KEY, starts BLOB);
-- The tasks that have a word: either their `numbers` within the block, or `bits`, whichever is shorter.
CREATE TABLE tasks (block INTEGER, word TEXT, numbers BLOB, bits BLOB);
CREATE INDEX tasks_by_word ON tasks (block, word);
-- An entry is the next word's group, and then the place. A row has a word's entries from `first` to `last`.
CREATE TABLE places (block INTEGER, word_group INTEGER, word TEXT, first INTEGER, last INTEGER, entries BLOB);
CREATE INDEX places_by_word ON places (block, word_group, word, last, first);
"""
_PLACE_BITS = 24
_LAST_PLACE = 2**_PLACE_BITS - 1
_GROUPS = range(2 ** (32 - _PLACE_BITS))
_OWN_GROUPS = 128
"""So many of the first block's commonest words have a group each. All other words share the rest."""
_ROW_ENTRIES = 1_000
"""Four such rows fit one page of the file."""
_WORDS_AT_A_TIME = 64
_FEW_PLACES = 32
"""Up to so many places of a phrase, it pays to read only the groups of its prefix that follow one of them."""

# A block is made in memory, and ends at the first of these limits.
_BLOCK_TASKS = 2**16
_BLOCK_PLACES = 2**21
_BLOCK_WORDS = 2**18
_TASK_PLACES = 2**23
"""Words of one task that are indexed. With more, a place might not fit its bits."""

_END = ""
"""Follows each task's last word, so that no phrase runs on into the next task."""
_PREFIX = "word BETWEEN ?2 AND ?2 || char(0x10FFFF)"

Marks = NDArray[np.bool_]
"""One for each task of a block."""
Entries = NDArray[np.uint32]
Places = NDArray[np.int32]


class _Step(NamedTuple):
    """One look at the places of a phrase's words."""

    offset: int
    word: str
    next_groups: range


class TextIndex:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.version, size, commonest = db.execute("SELECT version, size, commonest FROM about").fetchone()
        self._own_groups = dict(zip(json.loads(commonest), count()))
        firsts = [first for (first,) in db.execute("SELECT block FROM blocks ORDER BY block")]
        self._blocks = [range(*ends) for ends in pairwise([*firsts, size])]

    @classmethod
    def open(cls, path: Path) -> "TextIndex | None":
        with suppress(sqlite3.Error, ValueError, TypeError):
            return cls(open_database(path))
        return None

    def close(self) -> None:
        self._db.close()

    def search(self, terms: Sequence[Term], allowed: bytes) -> "TextSearch":
        """For the tasks that have every term, among those whose byte in `allowed` is 1."""
        return TextSearch(self._db, self._blocks, self._own_groups, terms, allowed)


class TextSearch:
    def __init__(
        self, db: sqlite3.Connection, blocks: list[range], groups: dict[str, int], terms: Sequence[Term], allowed: bytes
    ) -> None:
        self.blocks = blocks
        """The numbers of each block's tasks."""
        self._db, self._own_groups, self._allowed = db, groups, np.frombuffer(allowed, bool)
        single = {term for term in terms if len(term.words) == 1}
        self._words = [term.words[0] for term in single if not term.is_prefix]
        self._prefixes = [term.words[0] for term in single if term.is_prefix]
        self._phrases = {term: list(_steps(term, groups)) for term in terms if term not in single}

    def matches(self, block: range) -> NDArray[np.intp]:
        """The cheapest checks come first, and each looks only at the tasks that are left."""
        left = self._allowed[block.start : block.stop].copy()
        if self._words:
            self._keep_with_words(block.start, left)
        for phrase in self._phrases:
            if left.any():
                left &= self._have_phrase(phrase, block.start, left)
        for prefix in self._prefixes:
            if left.any():
                left &= self._have_prefix(prefix, block.start, left)
        return left.nonzero()[0] + block.start

    def _keep_with_words(self, block: int, left: Marks) -> None:
        query = f"SELECT numbers, bits FROM tasks WHERE block = ? AND word IN ({', '.join('?' * len(self._words))})"
        rows = self._db.execute(query, (block, *self._words)).fetchall()
        if len(rows) < len(self._words):
            left[:] = False
            return
        for numbers, bits in rows:
            left &= _unpacked(numbers, bits, len(left))

    def _have_prefix(self, prefix: str, block: int, asked: Marks) -> Marks:
        """For each of the block's tasks. Only the answers for those that are `asked` can be relied on."""
        has, query = np.zeros(len(asked), bool), f"SELECT numbers, bits FROM tasks WHERE block = ?1 AND {_PREFIX}"
        with closing(self._db.execute(query, (block, prefix))) as rows:
            # Stopping once all are known to have it spares most of a short prefix's words.
            while (asked & ~has).any() and (some := rows.fetchmany(_WORDS_AT_A_TIME)):
                has |= _unpacked(b"".join([numbers for numbers, _ in some]), b"", len(has))
                for bits in (bits for _, bits in some if bits):
                    has |= _unpacked(b"", bits, len(has))
        return has

    def _have_phrase(self, phrase: Term, block: int, asked: Marks) -> Marks:
        (data,) = self._db.execute("SELECT starts FROM blocks WHERE block = ?", (block,)).fetchone()
        has, starts, marks = np.zeros(len(asked), bool), np.frombuffer(data, np.int32), asked.tobytes()
        low, high, found = int(starts[marks.find(1)]), int(starts[marks.rfind(1) + 1]), None
        read: dict[tuple[str, range], Places] = {}  # A phrase may repeat itself.
        for step in self._phrases[phrase]:
            if (key := (step.word, step.next_groups)) not in read:
                read[key] = self._places(block, step, low, high + len(phrase.words))
            places = read[key] - step.offset
            if found is not None:
                places = _in_both(found, places)
            if not len(places):
                return has
            low, high, found = max(low, int(places[0])), int(places[-1]), places
        if phrase.is_prefix:
            *whole, prefix = phrase.words
            places = self._before_prefix(block, whole[-1], places + len(whole) - 1, prefix)
        has[starts.searchsorted(places, "right") - 1] = True
        return has

    def _places(self, block: int, step: _Step, low: int, high: int) -> Places:
        """In order. All from `low` to `high`, and perhaps others."""
        low += step.next_groups[0] << _PLACE_BITS
        high = min(high, _LAST_PLACE) + (step.next_groups[-1] << _PLACE_BITS)
        entries = self._entries(block, step.word, low, high)
        if len(step.next_groups) > 1:
            return np.sort(_places_of(entries))
        start, stop = entries.searchsorted(np.uint32(low)), entries.searchsorted(np.uint32(high), "right")
        return _places_of(entries[start:stop])

    def _before_prefix(self, block: int, word: str, places: Places, prefix: str) -> Places:
        """Those of the word's `places` that the prefix follows."""
        groups: Iterable[int] = _GROUPS
        if len(places) <= _FEW_PLACES:
            entries = self._entries(block, word, 0, 2**32 - 1)
            groups = entries[np.isin(_places_of(entries), places, kind="sort")] >> _PLACE_BITS
        following = self._read(f"word_group IN ({', '.join(map(str, groups))}) AND {_PREFIX}", block, prefix)
        return _in_both(places, np.sort(_places_of(following)) - 1)

    def _entries(self, block: int, word: str, low: int, high: int) -> Entries:
        """In order. All from `low` to `high`, and perhaps others."""
        where = "word_group = ? AND word = ? AND last >= ? AND first <= ?"
        return self._read(where, block, _group(word, self._own_groups), word, low, high)

    def _read(self, where: str, block: int, *values: int | str) -> Entries:
        rows = self._db.execute(f"SELECT entries FROM places WHERE block = ? AND {where}", (block, *values)).fetchall()
        return np.frombuffer(b"".join([part for (part,) in rows]), np.uint32)


def _places_of(entries: Entries) -> Places:
    places: Places = entries.view(np.int32) & _LAST_PLACE
    return places


def _in_both(first: Places, second: Places) -> Places:
    """Each is in order, with no repeats. A stable sort then only merges them, which `np.intersect1d` does not use."""
    merged = np.concatenate((first, second))
    merged.sort(kind="stable")
    return merged[1:].compress(merged[1:] == merged[:-1])


def _group(word: str, own_groups: dict[str, int]) -> int:
    shared = _GROUPS[_OWN_GROUPS:]
    return own_groups[word] if word in own_groups else shared[crc32(word.encode()) % len(shared)]


def _steps(term: Term, own_groups: dict[str, int]) -> Iterator[_Step]:
    """Together they check every whole word of a phrase. A step also checks a next word that has a group of its own."""
    steps, whole = [], term.words[:-1] if term.is_prefix else term.words
    for offset, word in enumerate(whole):
        if offset == len(whole) - 1:  # Any word may follow.
            step, checked = _Step(offset, word, _GROUPS), {offset}
        else:
            group = _group(whole[offset + 1], own_groups)
            step = _Step(offset, word, range(group, group + 1))
            checked = {offset, offset + 1} if group < _OWN_GROUPS else {offset}
        # The nth commonest word is about n times rarer than the first.
        steps.append(((1 + own_groups.get(word, len(_GROUPS))) * (1 + step.next_groups[0]), step, checked))
    steps.sort(key=itemgetter(0), reverse=True)
    unchecked = set(range(len(whole)))
    for at_least in (2, 1):
        for _, step, checked in steps:
            if len(checked & unchecked) >= at_least:
                unchecked -= checked
                yield step


class _Block:
    """One that is being made."""

    def __init__(self, first_task: int) -> None:
        self._first_task = first_task
        self._numbers = defaultdict[str, int](count().__next__)
        self._text = array("i")
        self._starts = array("i", [0])

    @property
    def is_full(self) -> bool:
        return (
            len(self._starts) > _BLOCK_TASKS or len(self._text) >= _BLOCK_PLACES or len(self._numbers) >= _BLOCK_WORDS
        )

    def add(self, text: str) -> None:
        self._text.extend(map(self._numbers.__getitem__, (*words(text)[:_TASK_PLACES], _END)))
        self._starts.append(len(self._text))

    def commonest(self) -> list[str]:
        known = list(self._numbers)
        return [known[number] for number in np.argsort(-np.bincount(self._text), kind="stable")[:_OWN_GROUPS]]

    def write(self, db: sqlite3.Connection, own_groups: dict[str, int]) -> None:
        block, text, lengths = self._first_task, np.asarray(self._text), np.diff(self._starts)
        db.execute("INSERT INTO blocks VALUES (?, ?)", (block, self._starts.tobytes()))
        known = sorted(self._numbers)  # Rows are written in the order in which a prefix reads them.
        tasks = self._by_word(np.repeat(np.arange(len(lengths), dtype=np.uint16), lengths), known)
        db.executemany(
            "INSERT INTO tasks VALUES (?, ?, ?, ?)", ((block, word, *_packed(own, len(lengths))) for word, own in tasks)
        )

        groups = {word: _group(word, own_groups) for word in self._numbers}
        entries = np.arange(len(text), dtype=np.uint32)
        entries[:-1] |= (np.array(list(groups.values()), np.uint32) << _PLACE_BITS)[text[1:]]
        rows = (
            (block, groups[word], word, int(part[0]), int(part[-1]), part.tobytes())
            for word, own in self._by_word(entries, sorted(known, key=groups.__getitem__))
            for part in (own[at : at + _ROW_ENTRIES] for at in range(0, len(own), _ROW_ENTRIES))
        )
        db.executemany("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _by_word(
        self, values: NDArray[np.unsignedinteger], order: Iterable[str]
    ) -> Iterator[tuple[str, NDArray[np.unsignedinteger]]]:
        """Each word of `order`, with the values at its places, in order. It sorts `values` in place."""
        keys = np.array(self._text, np.uint64)
        keys <<= 32
        keys |= values
        keys.sort()
        ends = keys.searchsorted(np.arange(len(self._numbers) + 1, dtype=np.uint64) << 32).tolist()
        np.copyto(values, keys, casting="unsafe")
        return ((word, values[ends[self._numbers[word]] : ends[self._numbers[word] + 1]]) for word in order)


def _packed(numbers: NDArray[np.unsignedinteger], size: int) -> tuple[bytes, bytes]:
    """A word's `numbers` and `bits`. A task comes once for each time that it has the word."""
    if numbers.nbytes < size / 8:
        return numbers.tobytes(), b""
    return b"", np.packbits(np.bincount(numbers, minlength=size)).tobytes()


def _unpacked(numbers: bytes, bits: bytes, size: int) -> Marks:
    if bits:
        return np.unpackbits(np.frombuffer(bits, np.uint8), count=size).view(bool)
    has = np.zeros(size, bool)
    has.put(np.frombuffer(numbers, np.uint16), True)
    return has


def _blocks(texts: Iterable[str], size: int) -> Iterator[_Block]:
    block = _Block(0)
    with progress("Indexing the texts for the first search", size) as tell:
        for done, text in enumerate(texts, 1):
            block.add(text)
            if block.is_full or done == size:
                yield block
                block = _Block(done)
            if done % 100 == 0:
                tell(done)


def write_text_index(path: Path, texts: Iterable[str], size: int, version: str) -> None:
    """`texts` has one for each of `size` tasks."""
    with new_database(path) as db:
        db.executescript(_SCHEMA)
        own_groups: dict[str, int] = {}
        for block in _blocks(texts, size):
            own_groups = own_groups or dict(zip(block.commonest(), count()))
            block.write(db, own_groups)
        db.execute("INSERT INTO about VALUES (?, ?, ?)", (version, size, json.dumps(list(own_groups))))
