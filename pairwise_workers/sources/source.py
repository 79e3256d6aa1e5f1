"""An AG2 `TraceSource` over files that have been read and checked."""

import copy
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import Self, TypeVar

from ag2.eval import Suite, Task, Trace, TraceRef

from ..model.disk_list import DiskList
from ..model.errors import InputError
from .context import Context, named_in
from .first_release import as_then
from .index import Index
from .join import Entry, Join
from .reading import Reading
from .record import Record, to_task, to_trace, with_question_images
from .values import squeezed

T = TypeVar("T")


class FileSource:
    """One variant's traces. `open_source` and `open_pair` make these."""

    def __init__(self, index: Index, rows: range | DiskList[int], reading: Reading, name: str) -> None:
        self.name = name
        """The model that the file names, or else the file."""
        self.path = reading.label
        self.format = " + ".join(reading.formats)
        self.fields = dict(reading.fields)
        """Where the id, the input, the output and so on were found."""
        if reading.context_names:
            self.fields["context"] = " + ".join(reading.context_names.values())
        self.notes = list(reading.notes)
        """What the user must be told about how the files were understood."""
        self.skipped = list(reading.skipped)
        """The broken records that were left out, each with its place and cause."""
        self.keep_thinking = reading.options.keep_thinking

        # `matching` works on these.
        self.index = index
        self.rows = rows
        self.reading = reading
        self.ids = index.ids if len(rows) == len(index) else DiskList(self.own(index.ids))
        """The id on which each of `rows` pairs. It is replaced, and never changed."""
        self.samples: Sequence[int | None] = index.samples
        """For each row of the index, the sample's number if the file gives one."""
        self.paired_by = "id"
        self.same_task: Mapping[str, str] = {}
        """Of a row that holds both answers and repeats an earlier row's task: its id, and that row's."""
        self.as_first_released = False
        """Ids are given as in release 0.1.0, which knew nothing of context or repeats. Its stored runs need that."""
        self.own_prompts = bytearray()
        """1 at each row whose instructions the other side does not share, so that they are no part of the task."""

        self.variant_errors = sum(self.own(index.crashed))
        """How many traces hold an exception in place of, or beside, an answer."""

        self._joined: tuple[object, object, Join] | None = None
        self._named = {squeezed(name) for name in named_in(reading)}
        self.aligned_with: FileSource | None = None
        self.aligned_suite: Suite | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<FileSource {self.name!r}: {len(self)} traces from {self.path}>"

    def copy(self) -> Self:
        """It shares the records, and is paired by itself."""
        twin = copy.copy(self)
        twin.notes, twin.own_prompts, twin.aligned_with = self.notes.copy(), self.own_prompts.copy(), None
        return twin

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    async def list(self) -> AsyncIterator[TraceRef]:
        for row, task_id, name in zip(self.rows, self.ids, self.own(self.index.trace_ids), strict=True):
            yield TraceRef(name if name is not None and self.index.named_rows[name] == row else f"#{row}", task_id)

    async def load(self, ref: TraceRef) -> Trace:
        return await self.trace_of(self.index.record(self._row(ref)))

    async def task(self, ref: TraceRef) -> Task | None:
        """What the file itself says about the task, or None if it says nothing."""
        row = self._row(ref)
        return self.task_of(self.index.record(row), row, ref.task_id or ref.trace_id)

    def context(self, ref: TraceRef) -> Context:
        return self.context_of(self.index.record(self._row(ref)))

    # A run reads by row, and so needs no ref for each trace.

    async def trace_of(self, record: Record) -> Trace:
        if record.recorded is not None and self.index.replay is not None:
            trace = await self.index.replay(record)
        else:
            trace = to_trace(as_then(record, self.reading) if self.as_first_released else record)
        return with_question_images(trace, record) if record.images and not self.as_first_released else trace

    def task_of(self, record: Record, row: int, task_id: str) -> Task | None:
        if self.as_first_released:
            record = as_then(record, self.reading)
        task = to_task(record, task_id, with_prompt=not (self.own_prompts and self.own_prompts[row]))
        return task if task.inputs or task.reference_outputs or task.tags else None

    def context_of(self, record: Record) -> Context:
        return Context(record.context, self.reading.context_names, self._named)

    def own(self, column: DiskList[T]) -> Iterable[T]:
        """This source's entries of a column of the index, which may hold other variants too."""
        return column if len(self.rows) == len(column) else map(column.__getitem__, self.rows)

    def entries(self) -> Iterator[Entry]:
        return zip(self.ids, self.rows, self.own(self.index.inputs), self.own(self.index.prompts), strict=True)

    @property
    def has_samples(self) -> bool:
        """Whether the order of a task's records numbers them. AG2's trace files have random names, and so none."""
        return not self.as_first_released and "ag2" not in self.reading.formats

    def join(self, b: "FileSource") -> Join:
        """With this source as A. It is worked out again only when a side has new ids."""
        joined = self._joined
        if joined is None or joined[0] is not self.ids or joined[1] is not b.ids:
            joined = self._joined = (
                self.ids,
                b.ids,
                Join(
                    self.entries(),
                    b.entries(),
                    numbered=self.has_samples and b.has_samples,
                    samples=(self.samples, b.samples),
                ),
            )
        return joined[2]

    def _row(self, ref: TraceRef) -> int:
        number = ref.trace_id.removeprefix("#")
        numbered = int(number) if number != ref.trace_id and number.isdecimal() else -1
        row = self.index.named_rows.get(ref.trace_id, numbered)
        if not 0 <= row < len(self.index):
            raise InputError(f"{self.path} has no trace {ref.trace_id!r}. Use a ref from this source's list().")
        return row
