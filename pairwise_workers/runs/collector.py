"""Collecting a run's outcomes in its file, from Redis while their wave is open and from the storage after that."""

import time
from collections.abc import Collection, Iterable
from functools import cached_property

from ..ledger.batches import Journal
from ..ledger.format_1 import Format1Run
from ..ledger.record import RunRecord
from ..ledger.state import RunState
from ..model.errors import StorageError
from ..model.outcome import Mark, Outcome
from ..model.spec import RunSpec, Wave
from ..storage.base import Storage, trace_digest
from ..storage.opening import open_storage
from ..storage.run_file import RunFile, trace_name
from .restore import IMPORTED

_JOURNAL_SECONDS = 60  # If Redis loses the run, the provider's batches since the last copy have to be searched.
_WAVES_AT_ONCE = 8
_TRACE_BYTES_AT_ONCE = 4 * 2**20


class Collector:
    """For one upload of a run. After a `StorageError` it goes on where it was."""

    def __init__(self, record: RunRecord, spec: RunSpec, file: RunFile, *, with_traces: bool) -> None:
        self.lacks_traces = False
        """Some that the variants produced had been freed."""
        self._record = record
        self._spec = spec
        self._file = file
        self._with_traces = with_traces
        self._open: dict[Wave, dict[bytes, int]] = {}
        """A hash of each outcome that has been collected from an open wave."""
        self._moves_held_waves = spec.storage.kind != "redis"
        """A stop leaves the open waves in Redis, since it must work while the storage is away."""
        self._waves_read = 0
        self._log_cursor = "0-0"
        self._counters: dict[str, int] | None = None
        self._copied: object = None

    @cached_property
    def storage(self) -> Storage:
        return open_storage(self._record.redis, self._spec)

    def collect(self, state: RunState, found: list[Outcome]) -> bool:
        """Add some more outcomes to the file, and to `found` without their traces. True if that was all for now."""
        if state.batch_revision:
            self._copy_journal(state)
        elif state.counters != self._counters:
            if state.counters != self._file.get("counters"):
                self._file.set({"counters": state.counters})
            self._counters = state.counters
        if state.format == 1:
            before = self._log_cursor
            cursor, outcomes = Format1Run(self._record.redis, self._record.run_id).read_log(self._spec, before)
            found += self._keep(IMPORTED, outcomes)
            self._log_cursor = cursor
            return cursor == before
        # The open waves first: one that closes in between is then read twice, and not never.
        for wave in [] if state.status.ended else self._record.open_waves():
            known = self._open.setdefault(wave, {})
            fresh = self._record.outcomes_in(wave, known)
            found += self._keep(wave.generation, map(Outcome.from_bytes, fresh.values()))
            known.update((name, hash(data)) for name, data in fresh.items())
        ended = self._record.ended_waves(self._waves_read, _WAVES_AT_ONCE)
        for wave in ended:
            outcomes = self._read_ended(wave, set(self._open.get(wave, {}).values()))
            found += outcomes if wave.generation == state.generation else self._still_standing(outcomes)
            self._open.pop(wave, None)
            self._waves_read += 1
        return len(ended) < _WAVES_AT_ONCE

    def _copy_journal(self, state: RunState) -> None:
        """Together with the bill as it stood then, so that a run rebuilt from the file counts each batch once."""
        seen = state.batch_revision, state.status, state.counters, time.monotonic() // _JOURNAL_SECONDS
        if seen != self._copied and state.uploaded:
            journal, counters = Journal(self._record.redis, self._record.run_id).copy()
            if journal["revision"] >= state.batch_revision:  # Otherwise Redis has just lost the run.
                self._file.set({"batches": journal, "counters": counters})
                self._copied = seen

    def collect_all(self, state: RunState) -> None:
        while not self.collect(state, []):
            continue

    def _read_ended(self, wave: Wave, known: Collection[int]) -> list[Outcome]:
        held = list(self._record.outcomes_in(wave).values())
        fresh = (Outcome.from_bytes(data) for data in held or self.storage.read_wave(wave) if hash(data) not in known)
        is_in_the_file = self._spec.storage.kind == "file" and not held
        outcomes = list(fresh) if is_in_the_file else self._keep(wave.generation, fresh)
        if held and self._moves_held_waves:
            try:
                self.storage.write_wave(wave, held)
                self._record.drop_held(wave)
            except StorageError:  # The next reader will try.
                self._moves_held_waves = False
        return outcomes

    def _still_standing(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Without the failures that a retry has taken up."""
        if all(outcome.mark is not Mark.FAILED for outcome in outcomes):
            return outcomes
        marks = self._record.marks(self._spec)
        return [outcome for outcome in outcomes if outcome.mark is marks[outcome.unit]]

    def _keep(self, generation: int, outcomes: Iterable[Outcome]) -> list[Outcome]:
        kept, batch, size = [], [], 0
        for outcome in outcomes:
            if outcome.mark is Mark.PRODUCED:
                trace = self._trace_of(outcome)
                batch.append(outcome._replace(trace=trace))
                kept.append(outcome._replace(trace=None))
                size += len(trace or b"")
            else:
                batch.append(outcome)
                kept.append(outcome)
            if size > _TRACE_BYTES_AT_ONCE:
                self._file.add_outcomes(generation, batch)
                batch, size = [], 0
        if batch:
            self._file.add_outcomes(generation, batch)
        return kept

    def _trace_of(self, outcome: Outcome) -> bytes | None:
        trace = self.storage.trace_of(outcome) if self._with_traces else None
        if trace is not None or not isinstance(outcome.trace, str) or not self._with_traces:
            return trace
        own = self._file.read_trace(trace_name(outcome))
        if own is not None and outcome.trace.endswith(trace_digest(own)):
            return own
        self._file.drop_trace(outcome)  # One that is there is an earlier run's, and the judge never saw it.
        self.lacks_traces = True
        return None
