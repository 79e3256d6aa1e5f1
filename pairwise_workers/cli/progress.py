"""Progress and log lines, on stderr: a bar on a terminal, and a line now and then elsewhere."""

import logging
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from ..model.settings import Settings
from ..model.status import RunStatus, Status
from ..worker.logs import configure_logging

_LINE_SECONDS = 10
_RATE_SECONDS = 30


class _ConsoleHandler(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(self.format(record), markup=False, highlight=False, emoji=False, soft_wrap=True)


class ProgressDisplay:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._bar = Progress(
            BarColumn(bar_width=20), TextColumn("{task.description}", markup=False), console=console, transient=True
        )
        self._task = self._bar.add_task("")
        self._history: deque[tuple[float, int]] = deque()
        self._line_at = time.monotonic()

    def __call__(self, status: RunStatus) -> None:
        now, finished = time.monotonic(), status.done + status.failed
        if self._history and finished < self._history[-1][1]:
            self._history.clear()
        self._history.append((now, finished))
        while now - self._history[0][0] > _RATE_SECONDS and len(self._history) > 2:
            self._history.popleft()
        then, before = self._history[0]
        text = describe_progress(status, (finished - before) / (now - then) if now > then else 0)
        if self._console.is_terminal:
            self._bar.update(self._task, description=text, completed=finished, total=status.total)
            self._bar.start()
        elif status.status.ended or now - self._line_at > _LINE_SECONDS:
            self._line_at = now
            logging.getLogger(__name__).info("%s", text)

    def stop(self) -> None:
        if self._console.is_terminal:
            self._bar.stop()


def describe_progress(status: RunStatus, rate: float = 0) -> str:
    parts = [f"{status.done:,}/{status.total:,} done", f"{status.failed:,} failed"]
    if status.traces_done < status.traces_total:
        parts.append(f"{status.traces_done:,}/{status.traces_total:,} traces")
    if status.status is Status.WAITING_FOR_WORKERS:
        parts.append("waiting for workers")
    elif rate:
        parts.append(f"{rate:.1f}/s")
        if not status.status.ended:
            parts.append(f"{timedelta(seconds=round((status.total - status.done - status.failed) / rate))} left")
    if status.usage.cost_usd:
        parts.append(f"${status.usage.cost_usd:,.2f}")
    return ", ".join(parts)


@contextmanager
def showing_progress(settings: Settings) -> Iterator[ProgressDisplay]:
    """Meanwhile, what users' code prints goes to stderr too, so that stdout holds the result alone."""
    console = Console(stderr=True)
    configure_logging(settings, _ConsoleHandler(console))
    logging.getLogger("pairwise_workers.worker").setLevel(logging.WARNING)  # The closing table lists the failures.
    display = ProgressDisplay(console)
    try:
        with redirect_stdout(sys.stderr):
            yield display
    finally:
        display.stop()
