"""Celery's task events, which workers send themselves so that they agree with the ledger.

Celery's own would call a failed case a success, since its Celery task must return for the chord to go on. They would
also show stale messages, and never end a Celery task that was handed back.
"""

import time
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from ..model.outcome import Mark, Outcome
from ..model.reasons import safe_reason


class Event(StrEnum):
    """Flower shows an event that Celery does not know as a state of that name."""

    RECEIVED = "task-received"
    STARTED = "task-started"
    SUCCEEDED = "task-succeeded"
    FAILED = "task-failed"
    HANDED_BACK = "task-handed_back"
    """The worker gave the unit up: to wait out a provider, or because it or the run is stopping."""
    LOST = "task-lost"
    """Flower's own finding that the worker has gone."""


class Ending(NamedTuple):
    """How a Celery task ended. Plain values, because an isolated process sends it as JSON."""

    event: str | None
    """None if this Celery task did not change the ledger."""
    text: str
    in_chord: bool
    """The unit has its outcome, so its chord must count this Celery task."""

    @classmethod
    def of(cls, outcome: Outcome) -> "Ending":
        if outcome.mark is Mark.FAILED:
            return cls(Event.FAILED, safe_reason(outcome), True)
        return cls(Event.SUCCEEDED, "produced" if outcome.mark is Mark.PRODUCED else outcome.winner, True)

    @property
    def fields(self) -> dict[str, str]:
        """A reason is also the result, so that one column of Flower's list says what came of each row."""
        return {"result": self.text} | ({"exception": self.text} if self.event == Event.FAILED else {})


STALE = Ending(None, "", False)
DONE_ALREADY = Ending(None, "done already", True)
HANDED_BACK = Ending(Event.HANDED_BACK, "", False)


class TaskEvents:
    """Those of one Celery task. It has none until it has started, so a stale message never shows."""

    def __init__(self, send: Callable[..., None], request: Any) -> None:
        self._send = send
        self._uuid = request.id
        self._names = {"name": request.task, "args": request.get("argsrepr"), "kwargs": "{}"}
        self._started_at: float | None = None

    def start(self) -> None:
        self._started_at = time.monotonic()
        self._send(Event.RECEIVED, uuid=self._uuid, **self._names)
        self._send(Event.STARTED, uuid=self._uuid)

    def end(self, ending: Ending) -> None:
        if ending.event is not None and self._started_at is not None:
            # With the names again, for a Flower that started in between.
            runtime = time.monotonic() - self._started_at
            self._send(ending.event, uuid=self._uuid, runtime=runtime, **self._names, **ending.fields)
