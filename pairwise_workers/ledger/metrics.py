"""The fleet in numbers: what it has ever done, and what is left. This reads no spec, so any release's runs count."""

from dataclasses import dataclass

from ..model.outcome import Mark
from ..model.status import Status
from .connection import Connection, as_dict
from .fleet import Fleet, RunReview, WorkerCard
from .layout import RunKeys

_TO_DO, _TO_REDO = Mark.TO_DO.encode(), Mark.TO_REDO.encode()


def totals(redis: Connection) -> dict[str, int]:
    """Counters that only grow. `settle.lua` and `charge.lua` keep them."""
    flat = redis.call("HGETALL", f"{redis.namespace}:totals")
    return {name: int(amount) for name, amount in as_dict(flat).items()}


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """What one live run has left."""

    run_id: str
    status: Status
    cases: int = 0
    traces: int = 0
    slots_wanted: int = 0
    """How many slots of worker processes it could use."""


def backlogs(redis: Connection, cards: list[WorkerCard]) -> list[Backlog]:
    live = (RunKeys(redis, run_id) for run_id in Fleet(redis).live_runs())
    return [backlog for run in live if (backlog := _backlog(run, cards)) is not None]


def _backlog(run: RunKeys, cards: list[WorkerCard]) -> Backlog | None:
    flat, marks = run.redis.run(("HGETALL", run.key("state")), ("GET", run.key("marks")))
    state = as_dict(flat)
    if state.get("status") == b"uploading":
        return Backlog(run_id=run.run_id, status=Status.UPLOADING)
    if state.get("status") != b"running" or marks is None:
        return None
    lanes, variants, stopping = state["lanes"].decode(), int(state["variants"]), "stop" in state
    open_marks = () if stopping else (_TO_REDO,) if "fallback" in state else (_TO_DO, _TO_REDO)
    left = [sum(map(marks[column :: len(lanes)].count, open_marks)) for column in range(len(lanes))]
    fleet = sum(count for count, lane in zip(left, lanes, strict=True) if lane == "f")
    served = {lane for card in cards for lane in _review(card, run).lanes}
    lacks_controller = sum(left) > fleet and "local" not in served
    workers = [card for card in cards if not card.in_controller]
    if "f" not in lanes or lacks_controller:
        wanted = 0
    elif workers and all(_review(card, run).refusal for card in workers):
        wanted = 1  # More of the same would refuse it too. One stays, to say why.
    elif "batch" in state and not int(state.get("open_waves", 0)):
        wanted = 1  # It waits for a provider, and one worker watches its batches.
    else:
        wanted = max(1, min(fleet, int(state["cap"]) or fleet))  # With no case left, its last wave must still close.
    waiting = lacks_controller or (fleet > 0 and "fleet" not in served)
    return Backlog(
        run_id=run.run_id,
        status=Status.WAITING_FOR_WORKERS if waiting else Status.RUNNING,
        cases=sum(left[variants:]),
        traces=sum(left[:variants]),
        slots_wanted=wanted,
    )


def _review(card: WorkerCard, run: RunKeys) -> RunReview:
    return card.runs.get(run.run_id) or RunReview(revision="")
