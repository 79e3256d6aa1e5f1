"""Putting a submission into Redis and starting it: a new run, or more of one that exists."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ..ledger.ledger import Ledger
from ..ledger.record import Redo, RunRecord, RunState
from ..model.errors import InputError, RunLostError
from ..model.options import RunOptions
from ..model.spec import RunSpec
from ..model.status import Status
from ..submit.submission import Submission
from .cluster import Cluster
from .restore import RANDOM_IDS, Keepsakes
from .status import check_fleet, optional_keys

logger = logging.getLogger(__name__)

T = TypeVar("T")

_BATCH_ITEMS = 500
_BATCH_BYTES = 2 << 20


def launch(cluster: Cluster, submission: Submission, keepsakes: Keepsakes) -> tuple[RunSpec, RunState]:
    """Every step may be repeated, so a controller that was killed, or a second one, just goes through them again."""
    record = RunRecord(cluster.redis, submission.spec.run_id)
    spec = submission.spec.model_copy(update={"api_keys": optional_keys(cluster.redis, submission)})
    created, fingerprint = record.create(spec, submission.inputs, keepsakes.counters)
    if fingerprint != spec.fingerprint:
        raise InputError(
            f"Run {spec.run_id!r} exists with other inputs (pairs, tasks, comparators, variants or model configs). "
            f"Choose another run_id, or remove it with `pairwise delete {spec.run_id}`. {RANDOM_IDS}"
        )
    state = settled_state(cluster, record, spec)
    redo = what_to_redo(state.status, state.failed, spec.options)
    if not created:
        if state.status is not Status.UPLOADING:
            check_resumable(submission)
            submission = submission.going_on_from(record.inputs().provenance)
        stored = record.spec() or spec
        spec = spec.model_copy(update={"created_at": stored.created_at, "label": stored.label})
        if redo is None:
            return stored, state
        if spec != stored:
            record.revise(spec, submission.inputs)
    if redo == "new":
        try:
            check_fleet(record, spec)
        except InputError:
            record.delete()
            raise
    if record.stored_pairs() < spec.pairs and state.status is not Status.RUNNING:
        for pairs in _batches(submission.pairs(), lambda pair: len(pair[2])):
            record.upload(pairs)
    if redo == "new":
        for outcomes in _batches(keepsakes.outcomes, lambda entry: len(entry[1] or b"")):
            record.restore(outcomes)
    start(cluster, record, spec, redo or "new")
    return spec, state


def start(cluster: Cluster, record: RunRecord, spec: RunSpec, redo: Redo) -> None:
    dispatch = record.start(spec, redo)
    if dispatch is None:
        raise RunLostError(
            f"Redis no longer has all the pairs of run {spec.run_id!r}. Submit it again with this run_id."
        )
    cluster.waves.carry_out(spec, dispatch)
    if redo != "new":  # Workers review only live runs, so this one could not be checked before.
        try:
            check_fleet(record, spec)
        except InputError as error:
            cluster.waves.carry_out(spec, Ledger(cluster.redis, spec.run_id).halt(Status.CANCELLED, str(error)))
            raise


def what_to_redo(status: Status, failures: int, options: RunOptions) -> Redo | None:
    """What submitting a run's id again does. None is nothing: the result stands."""
    if status is Status.UPLOADING:
        return "new"
    if status is Status.COMPLETE or (status is Status.STOPPED_EARLY and options.stop_early):
        return "failures" if options.retry_failed and failures else None
    return "all" if status is Status.FAILED or options.retry_failed else "rest"


def warn_of_replay(run_id: str, ended_at: str) -> None:
    when = f"{ended_at[:16].replace('T', ' ')} UTC"
    logger.warning("This is a replay: run %s ended at %s, and nothing is judged or spent now.", run_id, when)


def check_resumable(submission: Submission) -> None:
    if submission.local_reasons and not submission.spec.options.resume:
        raise InputError(
            f"Run {submission.spec.run_id!r} exists, and a live object cannot be compared with the one that it used "
            f"({submission.local_reasons}). If they are the same, pass RunOptions(resume=True). "
            "If not, choose another run_id."
        )


def settled_state(cluster: Cluster, record: RunRecord, spec: RunSpec) -> RunState:
    """The run's state, once it is not in the middle of stopping."""
    while (state := record.state()) is not None:
        if not state.stopping:
            return state
        cluster.waves.sweep(spec)
        time.sleep(0.1)
    raise RunLostError(f"Run {spec.run_id!r} has vanished from Redis. Submit it again with this run_id.")


def _batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
