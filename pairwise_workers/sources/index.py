"""All the records of a source, and the few facts by which they pair, in a temporary file.

Every format then has the same cheap random access, compressed or not, and a file that changes after it was checked
cannot change the run.
"""

import copy
import unicodedata
from collections.abc import Awaitable, Callable
from functools import cached_property
from hashlib import blake2b

from ag2.eval import Trace

from ..model.disk_list import DiskList, Records
from ..model.disk_sort import Table
from ..model.images import Turns, flat, image_kind
from ..model.scratch import Scratch
from .record import ANSWER, Record

Replay = Callable[[Record], Awaitable[Trace]]


def fingerprint(texts: list[str]) -> int:
    """Equal for the same words, however line ends, accents and the space around are encoded. 0 for no text."""
    joined = "\0".join(map(str.strip, texts)).replace("\r\n", "\n")
    if not joined.isascii():
        joined = unicodedata.normalize("NFC", joined).replace("\xa0", " ")
    return int.from_bytes(blake2b(joined.encode(errors="surrogatepass"), digest_size=8).digest()) if joined else 0


def question_fingerprint(questions: list[str], images: Turns) -> int:
    """The same words about another image are another question."""
    return fingerprint([*questions, *flat(images)] if images else questions)


class Index:
    """Each column has one entry a record."""

    def __init__(self) -> None:
        scratch = Scratch()
        self.ids: DiskList[str | None] = DiskList((), scratch)
        self.inputs: DiskList[int] = DiskList((), scratch)
        self.prompts: DiskList[int] = DiskList((), scratch)
        self.positions: DiskList[int] = DiskList((), scratch)
        self.variant_numbers: DiskList[int] = DiskList((), scratch)
        self.trace_ids: DiskList[str | None] = DiskList((), scratch)
        self.tests: DiskList[int | None] = DiskList((), scratch)
        self.samples: DiskList[int | None] = DiskList((), scratch)
        self.crashed: DiskList[bool] = DiskList((), scratch)
        self.empty: DiskList[bool] = DiskList((), scratch)
        self.variants: dict[str | None, int] = {}
        self.variant_ranks: dict[str | None, int] = {}
        self.has_tests = False
        self.image_kinds: set[str] = set()
        """The ways in which the images that count in `inputs` are given."""
        self.replay: Replay | None = None
        self._records = Records(scratch)

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, record: Record, skipped: int) -> None:
        """`skipped` is the number of broken records so far."""
        row = self._records.append(tuple(vars(record).values()))
        self.ids.append(record.task_id)
        self.inputs.append(question_fingerprint(record.questions, record.images))
        if record.images:
            self.image_kinds.update(map(image_kind, flat(record.images)))
        self.prompts.append(fingerprint([record.prompt]) if record.prompt else 0)
        self.positions.append(row + skipped if record.position is None else record.position)
        if record.variant not in self.variants:
            self.variants[record.variant] = len(self.variants)
            self.variant_ranks[record.variant] = record.variant_rank
        self.variant_numbers.append(self.variants[record.variant])
        self.trace_ids.append(record.trace_id)
        self.tests.append(record.test)
        self.samples.append(record.sample)
        self.has_tests |= record.test is not None
        self.crashed.append(record.error is not None)
        kind, answer = record.steps[-1][:2] if record.steps else ("", "")
        self.empty.append(kind == ANSWER and (not answer or answer.isspace()) and record.error is None)

    def record(self, row: int) -> Record:
        return Record(*self._records[row])

    def by_text_alone(self) -> "Index":
        """The same records, with questions that are equal whatever their images."""
        if not self.image_kinds:
            return self
        index = copy.copy(self)
        index.inputs = DiskList(fingerprint(self.record(row).questions) for row in range(len(self)))
        index.image_kinds = set()
        return index

    @cached_property
    def named_rows(self) -> Table[int]:
        """The last row of each trace id that the files give."""
        return Table((name, row) for row, name in enumerate(self.trace_ids) if name is not None)
