"""Laying out a ranking's rows: the pairs of all its meetings, by task and sample, with each trace once."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..model.answers import questions
from ..model.codec import Content, EncodedPair, Pair
from ..model.digests import sha256
from ..model.packing import pack
from ..model.seating import Seat, Seating
from ..storage.run_file import RunFile

ASKED = -1
"""In the place of a meeting: the task as the variants get it."""

_SCHEMA = """
CREATE TABLE draws (task BLOB PRIMARY KEY, draw BLOB) WITHOUT ROWID;
CREATE TABLE parts (task BLOB, sample INTEGER, digest BLOB, data BLOB, UNIQUE (task, sample, digest));
-- `a` and `b` are the digest of a trace that exists, or the column of the variant that is to make it.
CREATE TABLE seats (task BLOB, sample INTEGER, meeting INTEGER, place INTEGER, about BLOB, a, b);
"""
_ROWS_AT_ONCE = 64
_PAIRS_AT_ONCE, _BYTES_AT_ONCE = 256, 2**22


class Shape(NamedTuple):
    rows: int
    samples: int | None
    """Of each task, if all have the same number."""
    traces: int
    """That the variants are to make."""


class SeatingPlan:
    """The meetings come one after another, so their pairs wait in a scratch file. Close it when done."""

    def __init__(self, folder: Path, variants: int) -> None:
        """`variants` is how many produce their traces."""
        self._variants = variants
        self._scratch = RunFile.draft(folder)
        self._waiting: dict[str, list[tuple[Any, ...]]] = {"draws": [], "parts": [], "seats": []}
        self._bytes = 0
        with self._scratch.transaction() as db:
            for statement in _SCHEMA.split(";"):
                db.execute(statement)

    def close(self) -> None:
        self._scratch.close()

    def add(self, meeting: int, pair: Pair, encoded: EncodedPair, content: Content, made: Sequence[int | None]) -> None:
        """`made` has, for each side, the column of its variant if that produces the trace."""
        row = encoded.task_id.encode(errors="surrogatepass"), encoded.sample
        about = _digest([content.task, content.carried, content.problem, content.config])
        traces = [data and _digest(body) for data, body in zip(encoded.traces, (content.a, content.b), strict=True)]
        parts = zip((about, *traces), (encoded.task, *encoded.traces), strict=True)
        sides = (trace if column is None else column for trace, column in zip(traces, made, strict=True))
        self._waiting["draws"].append((row[0], _draw(pair)))
        self._waiting["parts"] += [(*row, digest, data) for digest, data in parts if data]
        self._waiting["seats"].append((*row, meeting, encoded.order, about, *sides))
        self._bytes += sum(map(len, filter(None, (encoded.task, *encoded.traces))))
        if len(self._waiting["seats"]) >= _PAIRS_AT_ONCE or self._bytes >= _BYTES_AT_ONCE:
            self._flush()

    def write_to(self, file: RunFile) -> Shape:
        """Blocks."""
        self._flush()
        rows, count, traces, samples, last = self._rows(), 0, 0, Counter[int](), None
        while page := list(islice(rows, _ROWS_AT_ONCE)):
            file.add_pairs((row.order, row) for row, _ in page)
            for row, made in page:
                count, traces = count + 1, traces + made
                place = 0 if last is None or last[0] != row.task_id else last[1] + 1
                samples[place], last = samples[place] + 1, (row.task_id, place)
        file.finish_pairs()
        return Shape(count, len(samples) if len(set(samples.values())) == 1 else None, traces)

    def _flush(self) -> None:
        with self._scratch.transaction() as db:
            for table, rows in self._waiting.items():
                if rows:
                    db.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
                    rows.clear()
        self._bytes = 0

    def _rows(self) -> Iterator[tuple[EncodedPair, int]]:
        """Each with the number of traces that are to be made for it."""
        with self._scratch.transaction() as db:
            seats = db.execute("SELECT seats.* FROM seats JOIN draws USING (task) ORDER BY draw, task, sample, meeting")
            groups = ((row, [seat[2:] for seat in group]) for row, group in groupby(seats, lambda seat: seat[:2]))
            for position, (row, group) in enumerate(each for each in groups if each[1][-1][0] != ASKED):
                parts = dict(db.execute("SELECT digest, data FROM parts WHERE task = ? AND sample = ?", row))
                seating, traces = self._seated(group, parts)
                made = {side for *_, a, b in group for side in (a, b) if isinstance(side, int)}
                task_id = row[0].decode(errors="surrogatepass")
                yield EncodedPair(position, task_id, row[1], seating.to_bytes(), traces), len(made)

    def _seated(self, group: list[Any], parts: dict[bytes, bytes]) -> tuple[Seating, list[bytes | None]]:
        tasks, traces, seats, asked = dict[bytes, int](), dict[bytes, int](), {}, None
        for meeting, order, about, *sides in group:
            task = tasks.setdefault(about, len(tasks))
            if meeting == ASKED:
                asked = task, about
            else:
                a, b = (
                    traces.setdefault(side, self._variants + len(traces)) if isinstance(side, bytes) else side
                    for side in sides
                )
                seats[meeting] = Seat(order, task, a, b)
        to_make: list[bytes | None] = [None] * self._variants
        return Seating([parts[digest] for digest in tasks], seats, asked), to_make + [
            parts[digest] for digest in traces
        ]


def _digest(value: Any) -> bytes:
    return sha256(pack(value))[:16]


def _draw(pair: Pair) -> bytes:
    """Tasks are shuffled by their own text, so that one more variant, or more tasks, leave the order as it is."""
    asked: Sequence[str] = ()
    with suppress(Exception):  # A task too odd to read fails its own cases.
        asked = questions(pair.known_task)
    return _digest([pair.task.task_id, *asked])
