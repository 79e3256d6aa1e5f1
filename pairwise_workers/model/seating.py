"""A row of a ranking: one sample of a task, with each trace once, and where each meeting finds its pair among them.

Two files can word one task differently, and what a judge is shown of a trace can depend on the other side. So a row
may hold several versions of its task, and more traces than there are variants.
"""

from typing import NamedTuple

from .codec import DamagedDataError, EncodedPair
from .packing import pack, unpack_small
from .secrets import describe
from .spec import RunSpec

FORMAT = 1


class Seat(NamedTuple):
    order: int
    """The pair's place in A's order."""
    task: int
    a: int | None
    b: int | None
    """Places among the row's traces. Those that the run produces come first, by their column."""


class Seating(NamedTuple):
    """It stands in the place of the task in the row's `EncodedPair`."""

    tasks: list[bytes]
    seats: dict[int, Seat]
    """By the number of the meeting. One whose two variants do not both have this task is left out."""
    asked: tuple[int, bytes] | None
    """Which task the variants are asked, and a digest of it."""

    def to_bytes(self) -> bytes:
        return pack([FORMAT, self.tasks, list(self.seats.items()), self.asked])

    @classmethod
    def from_bytes(cls, data: bytes) -> "Seating":
        try:
            version, tasks, seats, asked = unpack_small(data)
            if version != FORMAT:
                raise ValueError(f"it has format {version}, and this release reads {FORMAT}. Upgrade pairwise-workers.")
            return cls(tasks, {number: Seat(*seat) for number, seat in seats}, asked and tuple(asked))
        except Exception as error:
            raise DamagedDataError(f"A stored row of a ranking cannot be read: {describe(error)}") from error

    def columns(self, spec: RunSpec) -> list[int]:
        """Those that have a unit in this row."""
        cases = [column for number in self.seats for column in spec.columns_of(number)]
        return [*sorted({variant for case in cases for variant in spec.variants_for(case)}), *cases]

    def pair(self, row: EncodedPair, meeting: int | None) -> EncodedPair:
        """With None, the task as the variants get it."""
        if meeting is None and self.asked is not None:
            return row._replace(task=self.tasks[self.asked[0]], traces=[None, None])
        if meeting is None or (seat := self.seats.get(meeting)) is None:
            raise DamagedDataError("A stored row of a ranking lacks one of its pairs.")
        traces = [
            None if place is None or place >= len(row.traces) else row.traces[place] for place in (seat.a, seat.b)
        ]
        return row._replace(order=seat.order, task=self.tasks[seat.task], traces=traces)


def pair_for(spec: RunSpec, row: EncodedPair, column: int) -> EncodedPair:
    """What a unit of this column works on, in a run of either kind."""
    if spec.ranking is None:
        return row
    return Seating.from_bytes(row.task).pair(row, spec.meeting_of(column) if spec.is_case(column) else None)
