"""What the ledger asks its caller to tell Celery."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Send(NamedTuple):
    unit: int
    task_id: str
    first: bool
    """It was lost, so it jumps the queue."""


@dataclass(frozen=True, slots=True)
class Dispatch:
    """The ledger already counts these as done. If the caller dies first, the reconciler makes up for it."""

    generation: str
    wave_size: int
    opened: list[tuple[int, int]]
    """Waves, each with its size, that need a chord."""
    sends: list[Send]
    overdue: list[int]
    """Waves whose chord callback will not come, for the caller to close."""

    @classmethod
    def read(cls, reply: list[Any]) -> "Dispatch":
        generation, wave_size, opened, sends, overdue = reply
        return cls(
            generation.decode(),
            wave_size,
            [(wave, size) for wave, size in opened],
            [Send(unit, task_id.decode(errors="replace"), bool(first)) for unit, task_id, first in sends],
            [int(wave) for wave in overdue],
        )


NOTHING = Dispatch("", 1, [], [], [])
