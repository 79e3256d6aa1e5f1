"""Finding a run's outcomes, in Redis while their wave is there and in the storage after that."""

from collections.abc import Collection, Iterable
from functools import lru_cache

from ..ledger.record import RunRecord
from ..model.outcome import Outcome
from ..model.spec import Unit, Wave
from .base import Storage

_CACHED_WAVES = 4


class Outcomes:
    def __init__(self, record: RunRecord, storage: Storage) -> None:
        self._record = record
        self.storage = storage
        self._by_unit = lru_cache(_CACHED_WAVES)(self._read_by_unit)
        self._ended_before = lru_cache(1)(lambda generation: record.ended_waves())

    def earlier(self, unit: Unit, generation: int) -> Outcome | None:
        """The unit's outcome from before this generation."""
        return self._latest(unit, self._ended_before(generation))

    def current(self, units: Collection[Unit]) -> dict[Unit, Outcome]:
        """The latest outcome of each unit that has one."""
        waves = [wave for wave in self._record.open_waves() if any(map(wave.has, units))]
        in_redis = (Outcome.from_bytes(data) for wave in waves for data in self._record.outcomes_in(wave).values())
        found, ended = {outcome.unit: outcome for outcome in in_redis}, self._record.ended_waves()
        return {unit: outcome for unit in units if (outcome := found.get(unit) or self._latest(unit, ended))}

    def before(self, position: int) -> list[Outcome]:
        """The latest outcome of each unit before this position, without its texts and its trace."""
        found = {}
        for wave in sorted({*self._record.open_waves(), *self._record.ended_waves()}):
            for unit, outcome in self._read_by_unit(wave).items() if wave.start < position else ():
                if unit.position < position:
                    found[unit] = outcome._replace(text=None, swapped_reasoning=None, traceback=None, trace=None)
        return list(found.values())

    def _latest(self, unit: Unit, waves: Iterable[Wave]) -> Outcome | None:
        found = (self._by_unit(wave).get(unit) for wave in sorted((w for w in waves if w.has(unit)), reverse=True))
        return next(filter(None, found), None)

    def _read_by_unit(self, wave: Wave) -> dict[Unit, Outcome]:
        stored = list(self._record.outcomes_in(wave).values()) or self.storage.read_wave(wave)
        return {outcome.unit: outcome for outcome in map(Outcome.from_bytes, stored)}
