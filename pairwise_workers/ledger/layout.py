"""Names and shapes that Python shares with the scripts. `lua/run.lua` has the whole key schema.

A unit's number counts through the run's grid row by row. Only this package knows that.
"""

import json
from typing import Any

from ..model.spec import Lane, RunSpec, Unit
from .connection import Command, Connection, Script, lua

FORMAT = 2

# A wave's chord holds about 200 bytes for each member in Redis, and its callback reads them all.
_WAVE_UNITS = 256
# Produced traces wait in Redis for their wave to close.
_PRODUCING_WAVE_PAIRS = 64
# Early stopping is decided when a wave closes, so a wave is what a run may pay for after it is certain.
_WATCHED_WAVE_PAIRS = 16
FIRST_BATCH_TASKS = 32
PLANNED_WAVE_TASKS = 4
"""A ranking that looks for the best plans so many tasks at a time."""
# A script reads all the marks of a wave, also where a ranking has few units among them.
_WAVE_MARKS = 2**18


def wave_pairs(spec: RunSpec) -> int:
    if spec.options.stop_early:
        return PLANNED_WAVE_TASKS * spec.repeats if spec.ranking else _WATCHED_WAVE_PAIRS
    most = min(_WAVE_MARKS // spec.width, _PRODUCING_WAVE_PAIRS if spec.variants else _WAVE_UNITS)
    return max(1, min(_WAVE_UNITS // units_a_row(spec), most))


def units_a_row(spec: RunSpec) -> int:
    """On average, rounded up."""
    return -(-(spec.cases + spec.traces) // spec.pairs) if spec.pairs else spec.width


def first_horizon(spec: RunSpec) -> int:
    """How many pairs a batch run takes through to their verdicts before it looks at the others.

    A batch is paid for as a whole. So a run that may stop early begins small, and so does one whose variants could
    use up its budget before anything is judged.
    """
    options = spec.options
    has_budget = options.max_cost is not None or options.max_tokens is not None
    if options.stop_early:
        return FIRST_BATCH_TASKS * spec.repeats  # Its test counts tasks.
    return FIRST_BATCH_TASKS if has_budget and spec.variants else spec.pairs


def unit_of(number: int, spec: RunSpec) -> Unit:
    return Unit(*divmod(number, spec.width))


def number_of(unit: Unit, spec: RunSpec) -> int:
    return unit.position * spec.width + unit.column


def celery_prefix(namespace: str) -> str:
    return f"{namespace}:celery:"


def queue_name(run_id: str, lane: Lane, *, first: bool = False) -> str:
    """Each run has its own queues. The `first` one carries callbacks and re-sent units, past the waiting cases."""
    return f"{run_id}:{lane}:first" if first else f"{run_id}:{lane}"


def event_json(spec: RunSpec, kind: str, /, **fields: Any) -> str:
    """An event as it goes out on `<namespace>:<run_id>:events`."""
    return json.dumps({"type": kind, "run_id": spec.run_id, "label": spec.label, **fields})


def run_script(*names: str) -> Script:
    """The last file is the script, which `run.lua` and the others precede. Its changes to the state are saved."""
    *shared, body = map(lua, ("run", *names))
    return Script(source=b"\n".join([*shared, b"local reply = (function()", body, b"end)() save() return reply"]))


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
