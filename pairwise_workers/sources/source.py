"""An AG2 `TraceSource` over files that have been read and checked."""

import builtins
from collections.abc import AsyncIterator, Sequence

from ag2.eval import Suite, Task, Trace, TraceRef

from ..model.errors import InputError
from .context import Context, named_in
from .index import Index
from .reading import Reading
from .record import Record, to_task, to_trace
from .values import squeezed


class FileSource:
    """One variant's traces. `open_source` and `open_pair` make these."""

    def __init__(self, index: Index, rows: Sequence[int], reading: Reading, name: str) -> None:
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

        self.variant_errors = sum(index.crashed[row] for row in rows)
        """How many traces hold an exception in place of, or beside, an answer."""

        # `matching` works on these.
        self.index = index
        self.rows = rows
        self.reading = reading
        self.ids: builtins.list[str | None] = [index.ids[row] for row in rows]
        """The id on which each of `rows` pairs."""
        self.paired_by = "id"
        self.same_task: dict[str, str] = {}
        """Of a row that holds both answers and repeats an earlier row's task: its id, and that row's."""
        self.as_first_released = False
        """Ids are given as in release 0.1.0, which knew nothing of context or repeats. Its stored runs need that."""
        self.own_prompts: set[int] = set()
        """Rows whose instructions the other side does not share, so that they are no part of the task."""

        self._named_rows = {name: row for row, name in index.trace_ids.items()}
        self._last: tuple[int, Record] | None = None
        self._named = {squeezed(name) for name in named_in(reading)}
        self.aligned_with: FileSource | None = None
        self.aligned_suite: Suite | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<FileSource {self.name!r}: {len(self)} traces from {self.path}>"

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    async def list(self) -> AsyncIterator[TraceRef]:
        for row, task_id in zip(self.rows, self.ids, strict=True):
            name = self.index.trace_ids.get(row)
            yield TraceRef(name if name is not None and self._named_rows[name] == row else f"#{row}", task_id)

    async def load(self, ref: TraceRef) -> Trace:
        _, record = self._record(ref)
        if record.recorded is not None and self.index.replay is not None:
            return await self.index.replay(record)
        return to_trace(record)

    async def task(self, ref: TraceRef) -> Task | None:
        """What the file itself says about the task, or None if it says nothing."""
        row, record = self._record(ref)
        task = to_task(record, ref.task_id or ref.trace_id, with_prompt=row not in self.own_prompts)
        return task if task.inputs or task.reference_outputs or task.tags else None

    def context(self, ref: TraceRef) -> Context:
        return Context(self._record(ref)[1].context, self.reading.context_names, self._named)

    def _record(self, ref: TraceRef) -> tuple[int, Record]:
        number = ref.trace_id.removeprefix("#")
        row = self._named_rows.get(ref.trace_id, int(number) if number != ref.trace_id and number.isdecimal() else -1)
        if not 0 <= row < len(self.index):
            raise InputError(f"{self.path} has no trace {ref.trace_id!r}. Use a ref from this source's list().")
        last = self._last
        if last is None or last[0] != row:
            last = self._last = row, self.index.record(row)
        return last
