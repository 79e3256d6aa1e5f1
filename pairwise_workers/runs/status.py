"""Whether the fleet can serve a run: checked at submission, and reported while it runs."""

import logging
import time
from collections.abc import Iterable
from datetime import timedelta

from ..ledger.batches import Batch, Stage
from ..ledger.connection import Connection
from ..ledger.fleet import Fleet, WorkerCard
from ..ledger.record import RunRecord, run_ids
from ..ledger.spending import usage_of
from ..ledger.state import RunState, iso_time
from ..llm.endpoint import Endpoint
from ..model.errors import InputError
from ..model.spec import RunSpec
from ..model.status import BatchStatus, RunStatus, Status
from ..worker.reviews import version_conflict

logger = logging.getLogger(__name__)

_LONGEST_REVIEW = 60.0  # A worker imports the run's refs before it answers.
_WAIT_FOR_OTHERS = 1.5
_REST_WORTH_A_WORD = 2.0


def optional_keys(redis: Connection, endpoints: Iterable[Endpoint]) -> tuple[str, ...]:
    """A server of the user's own may or may not want a key. If some workers have one, only they are to call it."""
    wanted = {name for endpoint in endpoints if endpoint.may_be_keyless for name in endpoint.key_variables}
    return tuple(sorted({name for card in _fleet(redis) for name in card.api_keys} & wanted)) if wanted else ()


def check_fleet(record: RunRecord, spec: RunSpec) -> None:
    """Wait for the live workers to review the run, and refuse it if they all do. With none, it will wait for one."""
    if "fleet" not in spec.lanes or not spec.pairs:
        return
    started, first_yes = time.monotonic(), None
    while (state := record.state()) is not None and not state.status.ended:
        cards = _fleet(record.redis)
        willing = [card for card in cards if "fleet" in _lanes(card, spec, state)]
        refusals = _refusals(cards, spec, state)
        if cards and len(refusals) == len(cards):
            raise InputError(f"No worker can take this run. {_listed(refusals)}")
        now = time.monotonic()
        first_yes = first_yes or (now if willing else None)
        if (
            len(willing) + len(refusals) == len(cards)
            or now - (first_yes or now) > _WAIT_FOR_OTHERS
            or now - started > _LONGEST_REVIEW
        ):
            if refusals:
                logger.warning("%d worker(s) will stay out of this run. %s", len(refusals), _listed(refusals))
            return
        time.sleep(0.05)


def status_of(redis: Connection, spec: RunSpec, state: RunState) -> RunStatus:
    status, cause, workers, waiting = state.status, state.cause, 0, None
    if status is Status.UPLOADING:
        cause = "If its controller has gone, submit it again with this run id."
    elif status is Status.RUNNING:
        cause = cause if state.stopping or state.closing else None
        cards = Fleet(redis).workers()
        # A worker takes a moment to review a new revision, and is not missing meanwhile.
        served = [review.lanes for card in cards if (review := card.runs.get(spec.run_id))]
        workers = sum(map(bool, served))
        unserved = set() if state.stopping else spec.lanes.difference(*served)
        refusals = _refusals(
            [card for card in cards if not card.in_controller or spec.run_id in card.runs], spec, state
        )
        if state.redis_is_full:
            cause = "Redis is out of memory. Raise its maxmemory, or make room with `pairwise cancel` and `delete`."
        elif "fleet" in unserved or (
            unserved and _refusals([card for card in cards if card.in_controller], spec, state)
        ):
            status, cause = Status.WAITING_FOR_WORKERS, _listed(refusals) or "Start one with `pairwise worker`."
        elif unserved:
            status = Status.WAITING_FOR_WORKERS
            cause = "Its live objects need their controller. Run it again with this run_id and resume=True."
        elif state.batch_trouble:
            cause = f"It is waiting to try a batch API again. {state.batch_trouble}"
        elif state.batches:
            cause = f"{cause or ''} It is waiting for {_batches_in_words(state)}.".lstrip()
        elif not state.stopping and (seconds := max(state.resting_seconds, state.paused_seconds)) > _REST_WORTH_A_WORD:
            waiting = f"{timedelta(seconds=round(seconds))} for {state.waits_for or 'the next attempt after an error'}"
            cause = f"It is waiting {waiting}."
    elif state.batches:
        cause = (
            f"{cause or ''} It has left {_batches_in_words(state)}. Collect that with `pairwise resume {spec.run_id}`, "
            f"or stop it with `pairwise cancel {spec.run_id}`."
        ).lstrip()
    return RunStatus(
        run_id=spec.run_id,
        label=spec.label,
        created_at=spec.created_at,
        status=status,
        cause=cause,
        total=spec.cases - state.skipped,
        done=state.decided,
        failed=state.failed,
        in_flight=state.in_flight,
        traces_total=spec.traces - state.skipped_traces,
        traces_done=state.traces,
        workers=workers,
        waiting=waiting,
        usage=usage_of(state.counters, spec),
        batches=list(map(_batch_status, state.batches)),
        variants=list(spec.names) if spec.ranking else [],
    )


def _batches_in_words(state: RunState) -> str:
    count, requests = len(state.batches), sum(batch.requests for batch in state.batches)
    what = f"{count} batch{'es' * (count > 1)}" + (
        f" of {requests:,} request{'s' * (requests > 1)}" if requests else ""
    )
    return f"{what} at the provider, since {iso_time(state.batches[0].since)[:16].replace('T', ' ')} UTC"


def _batch_status(batch: Batch) -> BatchStatus:
    return BatchStatus(
        id=batch.remote_id,
        model=batch.model,
        state=batch.remote_state or ("searching" if batch.until or batch.stage is Stage.SEARCHING else "sending"),
        requests=batch.requests,
        finished=batch.finished,
        since=iso_time(batch.since),
    )


def statuses(redis: Connection) -> list[RunStatus]:
    """Of every run that Redis has, oldest first."""
    records = [RunRecord(redis, run_id) for run_id in run_ids(redis)]
    found = [(record.state(), record.spec()) for record in records]
    return [status_of(redis, spec, state) for state, spec in found if spec and state]


def _fleet(redis: Connection) -> list[WorkerCard]:
    return [card for card in Fleet(redis).workers() if not card.in_controller]


def _lanes(card: WorkerCard, spec: RunSpec, state: RunState) -> list[str]:
    review = card.runs.get(spec.run_id)
    return list(review.lanes) if review and review.revision == state.revision else []


def _refusals(cards: list[WorkerCard], spec: RunSpec, state: RunState) -> list[tuple[str, str]]:
    found = []
    for card in cards:
        review = card.runs.get(spec.run_id)
        own_words = review.refusal if review and review.revision == state.revision else None
        if reason := version_conflict(card.version, spec.version) or own_words:
            found.append((card.name, reason))
    return found


def _listed(refusals: list[tuple[str, str]]) -> str:
    """Each reason once, with a worker that gave it."""
    return " ".join(f"{name}: {reason}" for reason, name in {reason: name for name, reason in refusals}.items())
