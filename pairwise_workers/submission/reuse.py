"""Answers that exist, as one side of a run whose other side is yet to be produced."""

from collections.abc import AsyncIterator
from dataclasses import replace

from ag2.eval import Task, TraceRef, TraceSource

from ..model.codec import Pair
from ..model.context import task_context
from ..model.errors import InputError
from ..model.spec import Inputs, Sides
from ..model.text import sample
from ..sources import FileSource, FileSuite, align
from ..sources.index import Index
from ..sources.matching import assign_ids
from ..sources.reading import Reading
from ..sources.stored_run import record_of
from ..sources.values import numbered_id
from .loading import list_pairs, with_answer


class Reused:
    """Which of a source's traces answer which of a suite's tasks. They pair as two files do."""

    def __init__(self, source: TraceSource, side: int) -> None:
        self.source = source
        self.side = side
        self.lacking: list[str] = []
        """The tasks that it has no answer for."""
        self.notes: list[str] = []
        self._rows: dict[str, list[int]] = {}
        self._refs: list[TraceRef] = []

    async def match(self, suite: FileSuite, tasks: list[Task], repeats: int) -> list[Task]:
        """Returns the tasks that it has answers for."""
        source, asked = self.source, _as_source(suite, tasks, self.source)
        if isinstance(source, FileSource):
            align(source, asked)
            self.notes += source.notes
        pairing = await list_pairs(source, asked)
        self._refs = pairing.refs[0]
        for _, row, place in pairing.pairs:
            self._rows.setdefault(tasks[place].task_id, []).append(row)
        name = source.path if isinstance(source, FileSource) else f"The source of {'AB'[self.side]}"
        if not self._rows:
            raise InputError(
                f"{name} answers none of the suite's tasks. It has {sample(pairing.unmatched.a)}, and the suite "
                f"{sample(pairing.unmatched.b)}. If their ids differ and their questions do not, use --pair-by input."
            )
        self.lacking = [task.task_id for task in tasks if task.task_id not in self._rows]
        if unasked := pairing.unmatched.a:
            self.notes.append(
                f"{name}: {len(unasked)} task(s) are not in the suite, and are left out: {sample(unasked)}."
            )
        if few := [task_id for task_id, rows in self._rows.items() if len(rows) < repeats]:
            self.notes.append(
                f"{name}: {len(few)} task(s) have fewer than {repeats} answers, which are used again: {sample(few)}."
            )
        if many := [task_id for task_id, rows in self._rows.items() if len(rows) > repeats]:
            self.notes.append(
                f"{name}: {len(many)} task(s) have more than {repeats} answer(s), and the rest are left out: "
                f"{sample(many)}. --repeat would use them."
            )
        return [task for task in tasks if task.task_id in self._rows]

    def noted_in(self, inputs: Inputs) -> Inputs:
        """A task that it lacks is one that only the other side has, as between two files."""
        only = {"a": [], "b": [], "ba"[self.side]: self.lacking}
        skipped = [*inputs.skipped, *getattr(self.source, "skipped", ())]
        changes = {"unmatched": Sides[list[str]](**only), "notes": inputs.notes + self.notes, "skipped": skipped}
        return inputs.model_copy(update=changes)

    async def added_to(self, pairs: AsyncIterator[Pair]) -> AsyncIterator[Pair]:
        async for pair in pairs:
            rows = self._rows[pair.task.task_id]
            yield await with_answer(pair, self.side, self.source, rows[pair.sample % len(rows)], self._refs)


def _as_source(suite: FileSuite, tasks: list[Task], other: TraceSource) -> FileSource:
    reading, index = Reading(suite.reading.label, suite.reading.options), Index()
    reading.context_names = dict(suite.reading.context_names)
    reading.ids_are_positions = all(task.task_id == numbered_id(place) for place, task in enumerate(tasks))
    # Ids that were only made up for the suite say nothing about a file that has its own.
    by_question = reading.ids_are_positions and isinstance(other, FileSource) and any(other.index.inputs)
    if by_question and isinstance(other, FileSource):
        by_question = {task.task_id for task in tasks}.isdisjoint(other.ids)
    for task in tasks:
        task_id = None if by_question else task.task_id
        index.add(replace(record_of(task), task_id=task_id, context=dict(task_context(task))), 0)
    source = FileSource(index, range(len(index)), reading, suite.name)
    assign_ids(source)
    return source
