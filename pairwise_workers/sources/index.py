"""All the records of a source: their content on disk, and in memory the few facts by which they pair."""

import unicodedata
from array import array
from collections.abc import Awaitable, Callable
from hashlib import blake2b

from ag2.eval import Trace

from .record import ANSWER, Record
from .spool import Spool

Replay = Callable[[Record], Awaitable[Trace]]


def fingerprint(texts: list[str]) -> int:
    """Equal for the same words, however line ends, accents and the space around are encoded. 0 for no text."""
    joined = "\0".join(text.strip() for text in texts).replace("\r\n", "\n")
    if not joined.isascii():
        joined = unicodedata.normalize("NFC", joined).replace("\xa0", " ")
    return int.from_bytes(blake2b(joined.encode(errors="surrogatepass"), digest_size=8).digest()) if joined else 0


class Index:
    """Each list has one entry a record."""

    def __init__(self) -> None:
        self.ids: list[str | None] = []
        self.inputs = array("Q")
        self.prompts = array("Q")
        self.positions = array("Q")
        self.variant_numbers = array("L")
        self.variants: dict[str | None, int] = {}
        self.variant_ranks: dict[str | None, int] = {}
        self.trace_ids: dict[int, str] = {}
        self.tests: dict[int, int] = {}
        self.crashed = bytearray()
        self.empty = bytearray()
        self.replay: Replay | None = None
        self._spool = Spool()

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, record: Record, skipped: int) -> None:
        """`skipped` is the number of broken records so far."""
        row = self._spool.append(tuple(vars(record).values()))
        self.ids.append(record.task_id)
        self.inputs.append(fingerprint(record.questions))
        self.prompts.append(fingerprint([record.prompt]) if record.prompt else 0)
        self.positions.append(row + skipped if record.position is None else record.position)
        variant = self.variants.setdefault(record.variant, len(self.variants))
        self.variant_numbers.append(variant)
        self.variant_ranks.setdefault(record.variant, record.variant_rank)
        if record.trace_id is not None:
            self.trace_ids[row] = record.trace_id
        if record.test is not None:
            self.tests[row] = record.test
        self.crashed.append(record.error is not None)
        kind, answer = record.steps[-1][:2] if record.steps else ("", "")
        self.empty.append(kind == ANSWER and not answer.strip() and record.error is None)

    def record(self, row: int) -> Record:
        return Record(*self._spool.get(row))
