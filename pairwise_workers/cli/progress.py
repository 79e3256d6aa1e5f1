"""Progress and log lines, on stderr: a bar on a terminal, and a line now and then elsewhere."""

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import timedelta

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TextColumn

from ..model.logs import configure_logging
from ..model.progress import listener
from ..model.settings import Settings
from ..model.status import RunStatus, Status
from ..model.text import printable

_LINE_SECONDS = 10
_RATE_SECONDS = 30
_BAR_SECONDS = 0.5  # A bar for a shorter step would only flicker.
_TICK_SECONDS = 0.1
_IN_BYTES = ("Reading ", "Scanning ")  # The other steps count pairs.
_LONGEST_STEP = 32  # Characters of a step's name beside a bar, so that the line fits in 80 columns.


class _ConsoleHandler(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(self.format(record), markup=False, highlight=False, emoji=False, soft_wrap=True)


@dataclass
class _Step:
    what: str
    began: float
    done: float = 0
    total: float | None = None

    def describe(self, now: float, longest: int | None = None) -> str:
        what = " ".join(printable(self.what).split())
        if longest and len(what) > longest:
            verb = what.partition(" ")[0]
            what = f"{verb} ...{what[len(verb) + 4 - longest :]}"
        if not self.total:
            return f"{what}: {f'{self.done:,.0f} pairs, ' if self.done else ''}{_clock(now - self.began)} so far"
        if self.what.startswith(_IN_BYTES):
            amount = f"{self.done / self.total:.0%} of {decimal(int(self.total))}"
        else:
            amount = f"{self.done:,.0f}/{self.total:,.0f} pairs"
        left = f", {_clock((now - self.began) * (self.total / self.done - 1))} left" if self.done else ""
        return f"{what}: {amount}{left}"


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))


class ProgressDisplay:
    """Shows a run's status, and under it the step that `model.progress` reports."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._bar = Progress(
            BarColumn(bar_width=20), TextColumn("{task.description}", markup=False), console=console, transient=True
        )
        self._task = self._bar.add_task("", visible=False)
        self._has_status = self._has_ended = False
        self._history: deque[tuple[float, int]] = deque()
        self._line_at = time.monotonic()
        self._steps: dict[str, _Step] = {}
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None
        self._stopped = threading.Event()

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
            with self._lock:
                self._has_status = True
                self._bar.update(self._task, description=text, completed=finished, total=status.total, visible=True)
                self._bar.start()
        elif (status.status.ended and not self._has_ended) or now - self._line_at > _LINE_SECONDS:
            self._line_at, self._has_ended = now, status.status.ended
            logging.getLogger(__name__).info("%s", text)

    def on_step(self, what: str, done: float, total: float | None) -> None:
        """Any thread may call this. A thread of ours draws, so that a step shows even while it reports nothing."""
        with self._lock:
            if total is not None and done >= total:
                self._steps.pop(what, None)
                return
            step = self._steps.setdefault(what, _Step(what, time.monotonic()))
            step.done, step.total = done, total
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name="progress", daemon=True)
                self._watcher.start()

    def stop(self) -> None:
        self._stopped.set()
        if watcher := self._watcher:
            watcher.join()
        if self._console.is_terminal:
            self._bar.stop()

    def _watch(self) -> None:
        """Shows the newest of the steps that have gone on long enough. It ends when there is no step."""
        on_terminal = self._console.is_terminal
        shown, task = None, None
        while not self._stopped.wait(_TICK_SECONDS):
            now, line = time.monotonic(), None
            with self._lock:
                step = next((step for step in reversed(self._steps.values()) if now - step.began > _BAR_SECONDS), None)
                if task is not None and step is not shown:
                    self._bar.remove_task(task)
                    task = None
                shown = step
                if step and on_terminal:
                    task = self._bar.add_task("", total=step.total) if task is None else task
                    self._bar.update(task, description=step.describe(now, _LONGEST_STEP), completed=step.done)
                    self._bar.start()
                elif step and now - self._line_at > _LINE_SECONDS:
                    line, self._line_at = step.describe(now), now
                elif on_terminal and not self._has_status:
                    self._bar.live.stop()
                if not self._steps:
                    self._watcher = None
                    return
            if line:
                logging.getLogger(__name__).info("%s", line)


def describe_progress(status: RunStatus, rate: float = 0) -> str:
    parts = [f"{status.done:,}/{status.total:,} done", f"{status.failed:,} failed"]
    if status.traces_done < status.traces_total:
        parts.append(f"{status.traces_done:,}/{status.traces_total:,} traces")
    if status.status is Status.WAITING_FOR_WORKERS:
        parts.append("waiting for workers")
    elif status.batches:
        parts.append(f"{sum(batch.requests for batch in status.batches):,} requests at the provider")
    elif status.waiting:
        parts.append(f"waiting {printable(status.waiting)}")
    elif rate:
        parts.append(f"{rate:.1f}/s")
        if not status.status.ended:
            parts.append(f"{_clock((status.total - status.done - status.failed) / rate)} left")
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
    token = listener.set(display.on_step)
    with redirect_stdout(sys.stderr):
        try:
            yield display
        finally:
            listener.reset(token)
            display.stop()  # A bar puts back the stdout that it found, so it must stop first.
