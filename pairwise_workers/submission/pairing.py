"""Pairing two sources' traces by task id."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from ag2.eval import TraceRef, TraceSource

from ..model.disk_list import DiskList
from ..model.disk_sort import look_up
from ..model.ids import id_text
from ..model.spec import Sides
from ..model.text import sample
from ..sources import FileSource
from ..sources.join import Entry, Join


@dataclass(frozen=True, slots=True)
class Pairing:
    pairs: DiskList[tuple[str, int, int]]
    """The task id and the row of each side's trace, in A's order."""
    refs: tuple[list[TraceRef], list[TraceRef]]
    """Each side's refs, by row. A `FileSource` needs none."""
    unmatched: Sides[list[str]]
    repeated: Sides[list[str]]
    without_id: Sides[int]
    numbered: bool
    left_over: Sides[list[str]]
    """The id of each sample that has no counterpart."""

    def notes(self) -> list[str]:
        return [
            f"{len(ids)} sample(s) of {side.upper()} have no counterpart, and are left out: "
            f"{sample(list(dict.fromkeys(ids)))}."
            for side in "ab"
            if (ids := self.left_over[side])
        ]

    def __len__(self) -> int:
        return len(self.pairs)

    def warnings(self) -> list[str]:
        if not self.pairs:
            return [
                f"No pairs: the sources share no task id. A has {sample(self.unmatched.a)}; B has "
                f"{sample(self.unmatched.b)}. Traces with no id: {self.without_id.a} in A, {self.without_id.b} in B."
            ]
        found = self.notes()
        of_b = (
            "they meet A's in order, or where A has only one, the last is used" if self.numbered else "the last is used"
        )
        for side, other, rule in (("a", "B", "each is paired"), ("b", "A", of_b)):
            name = side.upper()
            if ids := self.unmatched[side]:
                found.append(f"{len(ids)} task(s) of {name} are not in {other}, and are left out: {sample(ids)}.")
            if ids := self.repeated[side]:
                found.append(f"{len(ids)} task(s) have several traces in {name}, and {rule}: {sample(ids)}.")
            if count := self.without_id[side]:
                found.append(f"{count} trace(s) of {name} have no task id, and are left out.")
        return found


async def pair_sources(source_a: TraceSource, source_b: TraceSource) -> Pairing:
    """`Join` has the rule for a task with several traces."""
    refs_a, refs_b = await _refs(source_a), await _refs(source_b)
    if isinstance(source_a, FileSource) and isinstance(source_b, FileSource):
        join, same = source_a.join(source_b), source_a.same_task if source_a.aligned_with is source_b else {}
    else:
        join, same = Join(_entries(source_a, refs_a), _entries(source_b, refs_b), numbered=False), {}
    pairs = DiskList((match.task_id, match.row_a, match.row_b) for match in join)
    merged: list[tuple[int, str]] = []
    if same:
        tasks = set(same.values())
        merged = [(row, task_id) for task_id, row, _ in pairs if task_id in tasks]
        earlier = look_up((task_id for task_id, _, _ in pairs), same.items())
        pairs = DiskList((first or own, a, b) for first, (own, a, b) in zip(earlier, pairs, strict=True))
    return Pairing(
        pairs=pairs,
        refs=(refs_a, refs_b),
        unmatched=Sides[list[str]](a=_by_row(join.unmatched[0]), b=_by_row(join.unmatched[1])),
        repeated=Sides[list[str]](a=_by_row(chain(join.repeated[0], merged)), b=_by_row(join.repeated[1])),
        without_id=Sides[int](a=join.without_id[0], b=join.without_id[1]),
        numbered=join.numbered and not {i for _, i in join.repeated[0]}.isdisjoint(i for _, i in join.repeated[1]),
        left_over=Sides[list[str]](a=[i for _, i in join.left_over[0]], b=[i for _, i in join.left_over[1]]),
    )


async def _refs(source: TraceSource) -> list[TraceRef]:
    return [] if isinstance(source, FileSource) else [ref async for ref in source.list()]


def _entries(source: TraceSource, refs: list[TraceRef]) -> Iterator[Entry]:
    if isinstance(source, FileSource):
        return source.entries()
    return ((None if ref.task_id is None else id_text(ref.task_id), row, 0, 0) for row, ref in enumerate(refs))


def _by_row(ids: Iterable[tuple[int, str]]) -> list[str]:
    return list(dict.fromkeys(task_id for _, task_id in sorted(ids)))
