"""A worker's health, as a small file that it rewrites and a probe reads. The probe needs neither Redis nor AG2."""

import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path

PATIENCE_SECONDS = 120.0
"""A worker stands still while it imports a run's refs, and some agents take a minute to import."""


@dataclass(frozen=True, kw_only=True)
class Health:
    written_at: float
    busy: int
    slots: int
    stalled_seconds: float
    """Not counting time spent waiting for Redis: a restart would not bring that back."""
    waiting_for: str | None

    def write(self, path: Path) -> None:
        draft = path.with_name(path.name + ".new")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(path)


def judge_health(path: Path, patience: float) -> tuple[bool, str]:
    """Whether the worker is to be left running, and why."""
    try:
        health = Health(**json.loads(path.read_text()))
    except (OSError, ValueError, TypeError):
        return False, f"No worker has written {path}. It is still starting, or lacks PAIRWISE_HEALTH_FILE."
    held = f"{health.busy} of {health.slots} slots are taken."
    if (silence := time.time() - health.written_at) > patience:
        return False, f"The worker has been silent for {silence:.0f} s. Restart it."
    if health.stalled_seconds > patience:
        return False, f"The worker has made no progress for {health.stalled_seconds:.0f} s. {held} Restart it."
    return True, f"Healthy, and waiting: {health.waiting_for}." if health.waiting_for else f"Healthy. {held}"
