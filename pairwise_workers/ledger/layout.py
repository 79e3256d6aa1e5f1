"""Names and shapes that Python shares with the scripts. `lua/run.lua` has the whole key schema."""

import json
from typing import Any

from ..model.spec import Lane, RunSpec
from .connection import Command, Connection, Script

FORMAT = 1

# A wave's chord holds about 200 bytes for each member in Redis, and its callback reads them all.
_WAVE_UNITS = 256
# Early stopping is decided when a wave closes, so a wave is what a run may pay for after it is certain.
_WATCHED_WAVE_PAIRS = 16


def wave_size(spec: RunSpec) -> int:
    """Units in a wave: whole pairs."""
    return spec.width * (_WATCHED_WAVE_PAIRS if spec.options.stop_early else max(1, _WAVE_UNITS // spec.width))


def celery_prefix(namespace: str) -> str:
    return f"{namespace}:celery:"


def queue_name(run_id: str, lane: Lane, *, first: bool = False) -> str:
    """Each run has its own queues. The `first` one carries callbacks and re-sent units, past the waiting cases."""
    return f"{run_id}:{lane}:first" if first else f"{run_id}:{lane}"


def event_json(spec: RunSpec, kind: str, /, **fields: Any) -> str:
    """An event as it goes out on `<namespace>:<run_id>:events`."""
    return json.dumps({"type": kind, "run_id": spec.run_id, "label": spec.label, **fields})


class RunKeys:
    """Base of the classes that work on one run."""

    def __init__(self, redis: Connection, run_id: str) -> None:
        self.redis = redis
        self.run_id = run_id

    def key(self, name: str) -> str:
        return f"{self.redis.namespace}:run:{self.run_id}:{name}"

    def command(self, script: Script, *arguments: Any) -> Command:
        return script(self.redis.namespace, self.run_id, *arguments)

    def evaluate(self, script: Script, *arguments: Any) -> Any:
        return self.redis.run(self.command(script, *arguments))[0]
