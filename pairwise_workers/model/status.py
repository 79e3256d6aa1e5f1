"""Where a run stands."""

from enum import StrEnum

from .frozen import Frozen
from .usage import Usage


class Status(StrEnum):
    UPLOADING = "uploading"
    """The controller is still storing the pairs. Nothing has been paid for."""
    WAITING_FOR_WORKERS = "waiting_for_workers"
    """No live worker can take some of the work."""
    RUNNING = "running"
    COMPLETE = "complete"
    """Every case has an outcome. Some may be failures."""
    STOPPED_EARLY = "stopped_early"
    """`stop_early` found the run's question settled."""
    BUDGET_EXHAUSTED = "budget_exhausted"
    CANCELLED = "cancelled"
    FAILED = "failed"
    """A provider refused the run, or nearly every case was failing."""

    @property
    def has_answer(self) -> bool:
        return self in (Status.COMPLETE, Status.STOPPED_EARLY)

    @property
    def is_cut_short(self) -> bool:
        return self in (Status.FAILED, Status.CANCELLED, Status.BUDGET_EXHAUSTED)

    @property
    def ended(self) -> bool:
        return self not in (Status.UPLOADING, Status.WAITING_FOR_WORKERS, Status.RUNNING)


class BatchStatus(Frozen):
    """A batch that is waiting at a provider."""

    id: str | None
    """The provider's. None while the batch is being sent, or looked for after a crash."""
    model: str
    state: str
    """The provider's own word, such as `in_progress`, or else `sending` or `searching`."""
    requests: int
    finished: int
    """How many of them the provider has reported as done."""
    since: str

    def __str__(self) -> str:
        progress = f", {self.finished:,} of {self.requests:,} requests done" if self.requests else ""
        since = self.since[:16].replace("T", " ")
        return f"{self.id or 'A batch'} for {self.model}: {self.state}{progress}, since {since} UTC"


class RunStatus(Frozen):
    """A run's progress at one moment."""

    run_id: str
    label: str | None
    created_at: str
    status: Status
    cause: str | None
    """Why the run is waiting, or was cut short."""
    total: int
    """Cases: pairs times comparators."""
    done: int
    """Cases decided."""
    failed: int
    in_flight: int
    traces_total: int
    """Traces that the variants must produce. 0 where the sources had them."""
    traces_done: int
    workers: int
    """Live workers that serve this run."""
    usage: Usage
    waiting: str | None = None
    """How long the run waits for a provider and why, such as "0:01:58 for the rate limit of gpt-4o"."""
    batches: list[BatchStatus] = []
    variants: list[str] = []
    """The names, if the run is a ranking."""
