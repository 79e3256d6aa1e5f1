"""Answers that exist, as a side of a run over a suite."""

from collections.abc import AsyncIterator
from dataclasses import replace

from ag2.eval import Task, TraceRef, TraceSource

from ..model.codec import Pair
from ..model.errors import InputError
from ..model.spec import Inputs, Sides
from ..model.text import sample
from ..sources import FileSource, FileSuite, ReadOptions, align
from ..sources.index import Index
from ..sources.matching import assign_ids, differing_tasks
from ..sources.reading import Reading
from ..sources.stored_run import StoredSource, add_task, record_of
from ..sources.values import numbered_id
from .loading import list_pairs, with_answer


class Reused:
    """Which of a source's traces answer which of a suite's tasks. They pair as two files do."""

    def __init__(self, source: TraceSource, side: int) -> None:
        self.source = source
        self.side = side
        self.notes: list[str] = []
        self._rows: dict[str, list[int]] = {}
        self._refs: list[TraceRef] = []

    async def match(self, suite: FileSuite, tasks: list[Task], repeats: int) -> None:
        source, asked = self.source, _as_source(suite, tasks, self.source)
        if isinstance(source, FileSource):
            align(source, asked)
            self.notes += source.notes
        pairing = await list_pairs(source, asked)
        self._refs = pairing.refs[0]
        stale, edited = _stale_rows(source, asked), dict[str, None]()
        for _, row, place in pairing.pairs:
            if row in stale:
                edited[tasks[place].task_id] = None
            else:
                self._rows.setdefault(tasks[place].task_id, []).append(row)
        name = source.path if isinstance(source, FileSource) else f"The source of {'AB'[self.side]}"
        if edited:
            self.notes.append(
                f"{name}: {len(edited)} task(s) had another question or context in that run, so its answers to them "
                f"are left out: {sample(list(edited))}. To use them all the same, pass --pair-by id."
            )
        if edited and not self._rows:
            raise InputError(self.notes[-1])
        if not self._rows:
            raise InputError(
                f"{name} answers none of the suite's tasks. It has {sample(pairing.unmatched.a)}, and the suite "
                f"{sample(pairing.unmatched.b)}. If their ids differ and their questions do not, use --pair-by input."
            )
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

    def answers(self, task: Task) -> bool:
        return task.task_id in self._rows

    async def added_to(self, pairs: AsyncIterator[Pair]) -> AsyncIterator[Pair]:
        async for pair in pairs:
            rows = self._rows[pair.task.task_id]
            yield await with_answer(pair, self.side, self.source, rows[pair.sample % len(rows)], self._refs)


async def reuse(
    sources: dict[int, TraceSource], suite: FileSuite, tasks: list[Task], inputs: Inputs
) -> tuple[list[Reused], list[Task], Inputs]:
    """Keeps the tasks that every source answers. One that a side lacks is unmatched, as between two files."""
    reused = [Reused(source, side) for side, source in sources.items()]
    for each in reused:
        await each.match(suite, tasks, inputs.repeats)
    kept, only = list[Task](), (list[str](), list[str]())
    for task in tasks:
        lacking = [each.side for each in reused if not each.answers(task)]
        if len(lacking) == 1:
            only[1 - lacking[0]].append(task.task_id)
        elif not lacking:
            kept.append(task)
    changes = {
        "unmatched": Sides[list[str]](a=only[0], b=only[1]),
        "notes": [*inputs.notes, *(note for each in reused for note in each.notes)],
        "skipped": [*inputs.skipped, *(line for each in reused for line in getattr(each.source, "skipped", ()))],
    }
    return reused, kept, inputs.model_copy(update=changes)


def _stale_rows(source: TraceSource, asked: FileSource) -> set[int]:
    """A stored run knows exactly what it asked. Its answer would be judged by a question that it never saw."""
    if not isinstance(source, StoredSource) or source.reading.options.pair_by in ("id", "position"):
        return set()
    return {match.row_a for match in differing_tasks(source, asked)}


def _as_source(suite: FileSuite, tasks: list[Task], other: TraceSource) -> FileSource:
    pair_by = other.reading.options.pair_by if isinstance(other, FileSource) else None
    reading, index = Reading(suite.reading.label, ReadOptions(pair_by=pair_by)), Index()
    reading.ids_are_positions = all(task.task_id == numbered_id(place) for place, task in enumerate(tasks))
    # Ids that were only made up for the suite say nothing about a file that has its own.
    by_question = reading.ids_are_positions and isinstance(other, FileSource) and any(other.index.inputs)
    if by_question and isinstance(other, FileSource):
        by_question = {task.task_id for task in tasks}.isdisjoint(other.ids)
    for task in tasks:
        task_id = None if by_question else task.task_id
        add_task(index, reading, replace(record_of(task), task_id=task_id))
    source = FileSource(index, range(len(index)), reading, suite.name)
    assign_ids(source)
    return source
