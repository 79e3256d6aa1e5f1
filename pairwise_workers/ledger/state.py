"""The changing part of a run's record, at one moment."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ..model.errors import InputError
from ..model.status import Status
from .batches import Batch, open_batches
from .connection import as_dict
from .layout import FORMAT, RunKeys, run_script
from .spending import counters_in

_READ_STATE = run_script("read_state")


@dataclass(frozen=True, slots=True, kw_only=True)
class RunState:
    format: int
    status: Status
    creator: str
    """Differs between two runs that had the same id one after the other."""
    revision: str
    generation: int
    uploaded: bool
    cause: str | None
    stopping: bool
    closing: bool
    """It sends no more batches, and ends once it has collected those that are out."""
    refused: bool
    decided: int
    failed: int
    traces: int
    skipped: int
    skipped_traces: int
    """The cases and traces that a ranking does not need to find the best."""
    in_flight: int
    resting_seconds: float
    """How long the run will send nothing, because of a rate limit or a backoff."""
    paused_seconds: float
    """How long one of its endpoints will be sent nothing."""
    waits_for: str | None
    """The latest reason for either."""
    redis_is_full: bool
    units_a_second: float
    """Its recent pace, while it runs. 0 if that is not known."""
    duration_ms: int
    stopped_at: int | None
    ended_at: str | None
    counters: dict[str, int]
    """Usage, as `<column>:<counter>`."""
    batches: list[Batch]
    """Those that are out."""
    batch_revision: int
    batch_trouble: str | None
    """Why a batch API cannot be used just now."""


def read_state(run: RunKeys) -> RunState | None:
    flat, now, due, is_full = run.evaluate(_READ_STATE)
    fields = {name: value.decode(errors="replace") for name, value in as_dict(flat).items()}
    if "status" not in fields:
        return None
    if (stored_format := int(fields["format"])) > FORMAT:
        raise InputError(f"Run {run.run_id} was stored by a later release. Upgrade pairwise-workers.")
    status = Status(fields["status"])
    if stored_format == 1:
        usage, leased = run.redis.run(("HGETALL", run.key("usage")), ("ZCARD", run.key("leases")))
        fields |= {f"usage:{name}": amount.decode() for name, amount in as_dict(usage).items()}
        fields |= {"leased": str(leased), "generation": str(int(fields.get("epoch", "0"), 16))}

    def number(name: str) -> int:
        return int(fields.get(name, 0))

    is_running = status is Status.RUNNING
    is_resting = is_running and not any(map(number, ("leased", "queued:fleet", "queued:local")))
    since, before = map(int, fields.get("pace_from", "0 0").split())
    finished = number("decided") + number("failed") + number("traces")
    return RunState(
        format=stored_format,
        status=status,
        creator=fields["creator"],
        revision=fields["revision"],
        generation=number("generation"),
        uploaded="uploaded" in fields or (stored_format == 1 and "epoch" in fields),
        cause=fields.get("cause") or None,
        stopping="stop" in fields and not status.ended,
        closing="closing" in fields and not status.ended,
        refused="refused" in fields,
        decided=number("decided"),
        failed=number("failed"),
        traces=number("traces"),
        skipped=number("skipped"),
        skipped_traces=number("skipped_traces"),
        in_flight=number("leased"),
        resting_seconds=max(0, max(number("hold"), float(due)) - now) / 1000 if is_resting else 0,
        paused_seconds=max(0, number("waits_until") - now) / 1000,
        waits_for=fields.get("waits_for"),
        redis_is_full=bool(is_full),
        units_a_second=1000 * (finished - before) / max(1, now - since) if since and is_running else 0,
        duration_ms=number("duration_ms") + (now - number("resumed_at") if is_running else 0),
        stopped_at=number("stopped_at") if "stopped_at" in fields else None,
        ended_at=iso_time(number("ended_at")) if "ended_at" in fields else None,
        counters=counters_in(fields),
        batches=open_batches(fields) if number("open_batches") else [],
        batch_revision=number("batch_revision"),
        batch_trouble=fields.get("trouble:fleet") or fields.get("trouble:local"),
    )


def iso_time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")
