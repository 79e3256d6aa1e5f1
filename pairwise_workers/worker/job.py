"""A unit while this process holds its lease."""

import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import Any

from ..ledger.ledger import Lease
from ..llm.interruptions import Postponed
from ..llm.run_meter import RunMeter

# An answer on its way has been paid for, so an unwanted job gets this long to collect and cache it.
_LAST_CALL_SECONDS = 10.0


class Job:
    """One slot's thread waits on `result`. Whichever comes first settles it: the work, its deadline, or a recall."""

    def __init__(self, run_id: str, lease: Lease) -> None:
        self.run_id = run_id
        self.lease = lease
        self.result: Future[Any] = Future()
        self.meter: RunMeter | None = None
        self.timeout: float | None = None
        self.elapsed = 0.0
        """Time on its own clock, which stands still while it waits for quota or another job blocks the loop."""
        self.cancel_work: Callable[[], object] | None = None
        self.isolated = False
        """Another process runs it, and knows better when to end it."""
        self._recalled_at: float | None = None
        self._ended_at: float | None = None
        self.result.add_done_callback(self._note_end)

    def _note_end(self, result: object) -> None:
        self._ended_at = time.monotonic()

    @property
    def overdue(self) -> float:
        """How long its slot has been taken since the work ended. Recording the outcome takes a millisecond."""
        return 0 if self._ended_at is None else time.monotonic() - self._ended_at

    def finish(self, value: Any) -> None:
        try:
            self.result.set_result(value)
        except InvalidStateError:
            return

    def fail(self, error: BaseException) -> None:
        try:
            self.result.set_exception(error)
        except InvalidStateError:
            return

    def abort(self, reason: Exception) -> None:
        """Free the slot now, and cancel the work. Work that ignores this can make no further model call."""
        if self.result.done():
            return
        self.fail(reason)
        if self.meter is not None:
            self.meter.closed = True
        if self.cancel_work is not None:
            self.cancel_work()

    def recall(self) -> None:
        """The job is no longer wanted. Call this again until it has ended."""
        self._recalled_at = self._recalled_at or time.monotonic()
        in_call = self.isolated or (self.meter is not None and self.meter.calling + self.meter.asking > 0)
        if not in_call or time.monotonic() - self._recalled_at > _LAST_CALL_SECONDS:
            self.abort(Postponed())

    @property
    def is_waiting(self) -> bool:
        return self.meter is not None and self.meter.waiting > 0 and self.meter.calling == 0
