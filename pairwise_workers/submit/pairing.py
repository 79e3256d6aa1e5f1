"""Pairing two sources' traces by task id."""

from collections import Counter
from dataclasses import dataclass

from ag2.eval import TraceRef, TraceSource

from ..model.ids import id_text
from ..model.spec import Sides
from ..model.text import sample
from ..sources import FileSource


@dataclass(frozen=True, slots=True)
class Pairing:
    pairs: list[tuple[str, TraceRef, TraceRef]]
    """The task id and both traces, in A's order."""
    unmatched: Sides[list[str]]
    repeated: Sides[list[str]]
    without_id: Sides[int]

    def __len__(self) -> int:
        return len(self.pairs)

    def warnings(self) -> list[str]:
        if not self.pairs:
            return [
                f"No pairs: the sources share no task id. A has {sample(self.unmatched.a)}; B has "
                f"{sample(self.unmatched.b)}. Traces with no id: {self.without_id.a} in A, {self.without_id.b} in B."
            ]
        found = []
        for side, other, rule in (("a", "B", "each is paired"), ("b", "A", "the last is used")):
            name = side.upper()
            if ids := self.unmatched[side]:
                found.append(f"{len(ids)} task(s) of {name} are not in {other}, and are left out: {sample(ids)}.")
            if ids := self.repeated[side]:
                found.append(f"{len(ids)} task(s) have several traces in {name}, and {rule}: {sample(ids)}.")
            if count := self.without_id[side]:
                found.append(f"{count} trace(s) of {name} have no task id, and are left out.")
        return found


async def pair_sources(source_a: TraceSource, source_b: TraceSource) -> Pairing:
    """Each trace of A that has a task id goes with B's last trace of that id."""
    listed_a, without_a = await _list(source_a)
    listed_b, without_b = await _list(source_b)
    last_b = dict(listed_b)
    count_a = Counter(task_id for task_id, _ in listed_a)
    count_b = Counter(task_id for task_id, _ in listed_b)
    same = source_a.same_task if isinstance(source_a, FileSource) and source_a.aligned_with is source_b else {}
    merged = set(same.values())
    return Pairing(
        pairs=[(same.get(task_id, task_id), ref, last_b[task_id]) for task_id, ref in listed_a if task_id in last_b],
        unmatched=Sides[list[str]](
            a=[task_id for task_id in count_a if task_id not in count_b],
            b=[task_id for task_id in count_b if task_id not in count_a],
        ),
        repeated=Sides[list[str]](
            a=[task_id for task_id, count in count_a.items() if count > 1 or task_id in merged],
            b=[task_id for task_id, count in count_b.items() if count > 1],
        ),
        without_id=Sides[int](a=without_a, b=without_b),
    )


async def _list(source: TraceSource) -> tuple[list[tuple[str, TraceRef]], int]:
    listed, without_id = [], 0
    async for ref in source.list():
        if ref.task_id is None:
            without_id += 1
        else:
            listed.append((id_text(ref.task_id), ref))
    return listed, without_id
