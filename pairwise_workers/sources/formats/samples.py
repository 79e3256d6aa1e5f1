"""Several samples of one task, which tools write in the order in which they finished."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from ...model.disk_list import DiskList
from ...model.disk_sort import Item, grouped, sorted_on_disk
from ..reading import Reading, listing

T = TypeVar("T")

Sample = tuple[tuple[str, str], int, T]
"""The task and the variant, the sample's number, and the sample."""


def in_sample_order(samples: Iterable[Sample[T]], reading: Reading, counted_as: str | None = None) -> Iterator[T]:
    """Each task's samples change places until their numbers rise. Nothing else moves.

    `counted_as` is the tool's word for numbers that count from 1, so that a gap among them shows.
    """
    stored: DiskList[T] = DiskList(batch=1)  # Samples may be large, and are read out of order.
    gaps: DiskList[str] = DiskList()

    def numbered() -> Iterator[Item]:
        for place, (key, number, sample) in enumerate(samples):
            stored.append(sample)
            yield key, number, place

    def moves() -> Iterator[Item]:
        for (task, _), group in grouped(numbered()):
            members = [member[1:] for member in group]
            if max(members)[0] > len({number for number, _ in members}):
                gaps.append(task)
            yield from ((to, at) for (_, to), (_, at) in zip(members, sorted(members), strict=True))

    yield from (stored[place] for _, place in sorted_on_disk(moves()))
    if counted_as and gaps:
        reading.note(
            f"{len(gaps)} tasks lack an earlier {counted_as} ({listing(gaps, 3)}), "
            f"so their later ones may meet another {counted_as} of the other side."
        )
