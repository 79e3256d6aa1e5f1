"""What the ledger asks its caller to tell Celery."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..model.spec import RunSpec, Unit, Wave
from .layout import number_of, unit_of


class Send(NamedTuple):
    number: int
    """What the unit's message carries."""
    unit: Unit
    wave: Wave
    index: int  # type: ignore[assignment]
    """Its place in the wave's chord."""
    first: bool
    """It was lost, so it jumps the queue."""


@dataclass(frozen=True, slots=True)
class Dispatch:
    """The ledger already counts these as done. If the caller dies first, the reconciler makes up for it."""

    generation: int
    wave_pairs: int
    opened: list[tuple[Wave, int]]
    """Waves, each with its size, that need a chord."""
    numbers: list[list[int]]
    overdue: list[Wave]
    """Waves whose chord callback will not come, for the caller to close."""

    @classmethod
    def read(cls, reply: list[Any]) -> "Dispatch":
        generation, wave_pairs, opened, sends, overdue = reply
        opened = [(Wave.parse(name), size) for name, size in opened]
        return cls(int(generation or 0), wave_pairs, opened, sends, list(map(Wave.parse, overdue)))

    def sends(self, spec: RunSpec) -> list[Send]:
        found = []
        for number, first in self.numbers:
            unit = unit_of(number, spec)
            wave = Wave(self.generation, unit.position - unit.position % self.wave_pairs, self.wave_pairs)
            found.append(Send(number, unit, wave, number - number_of(Unit(wave.start, 0), spec), bool(first)))
        return found
