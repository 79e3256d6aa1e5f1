"""Putting a run into Redis and starting it: a new one, or more of one that exists."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from ..ledger.batches import Journal
from ..ledger.format_1 import Format1Run
from ..ledger.ledger import Ledger
from ..ledger.record import Redo, RunRecord
from ..ledger.state import RunState
from ..model.errors import InputError, NoRoomError, RunLostError, StorageError, StorageUnreachableError
from ..model.options import RunOptions
from ..model.provenance import Provenance
from ..model.spec import Inputs, RunSpec
from ..model.status import Status
from ..results.settled import stop_stands
from ..storage.base import Storage
from ..storage.opening import choose_storage, open_storage
from ..storage.run_file import RunFile
from .cluster import Cluster
from .code_changes import continued
from .collector import Collector
from .files import WHAT_DIFFERS, publish, published_file, saved_result
from .status import check_fleet, status_of
from .upload import NO_ROOM_CURE, check_fits, download, upload

logger = logging.getLogger(__name__)

NEEDS_EVERY_MEETING = "To find the best, any two variants must be able to meet: with no baseline, and on shared tasks."

_WAIT_FOR_A_WORKER, _WAIT_FOR_THE_PROVIDER = 5.0, 60.0  # Seconds, in which to begin cancelling a run's batches.


@dataclass(frozen=True, kw_only=True)
class LoadedRun:
    """All that it takes to put a run into Redis, also a second time."""

    spec: RunSpec
    inputs: Inputs
    file: RunFile
    """It has the pairs, and any outcomes so far."""
    store_dir: Path | None
    local_reasons: str
    """What stays in the controller, and why."""

    def going_on_from(self, before: Provenance) -> Self:
        """For a run that exists. Refuses live objects that nobody has vouched for, and code that has changed."""
        if self.local_reasons and not self.spec.options.resume:
            raise InputError(
                f"Run {self.spec.run_id!r} exists, and a live object cannot be compared with the one that it used "
                f"({self.local_reasons}). If they are the same, pass RunOptions(resume=True). "
                "If not, choose another run_id."
            )
        provenance = continued(self.spec, before, self.inputs.provenance)
        return replace(self, inputs=self.inputs.model_copy(update={"provenance": provenance}))

    def vouched_for(self) -> Self:
        """For launching it again from the same process, whose live objects are the same by definition."""
        options = self.spec.options.model_copy(update={"resume": True})
        return replace(self, spec=self.spec.model_copy(update={"options": options}))


class Launched(NamedTuple):
    run: LoadedRun
    """With the spec that Redis has."""
    state: RunState
    """From before the start."""
    replayed: bool


def what_to_redo(status: Status, failures: int, *, stop_is_void: bool, rest: bool, retry: bool) -> Redo | None:
    """What going on with a run comes to, if its `rest` is asked for, or a `retry` of its failures, or both.

    None is nothing: the result stands. A run that ended as failed always gets both.
    """
    if status is Status.UPLOADING:
        return "new"
    if status is Status.FAILED:
        return "all"
    is_settled = status.has_answer and not stop_is_void
    if is_settled or not rest:
        return "failures" if retry and failures else None
    return "all" if retry else "rest"


def stop_is_void(state: RunState, stored: RunSpec, options: RunOptions, store_dir: Path | None) -> bool:
    """Whether the run stopped early, and that is not enough for these options. Its saved result can show that it is."""
    if (
        state.stopped_at is None and not stored.finds_best
    ):  # Even with every task read, the best depends on the question.
        return False
    saved = None if stored.ranking else saved_result(store_dir, stored.run_id)
    if saved is not None and saved.facts.stopped_at == state.stopped_at:
        return not stop_stands(saved, options)
    return not options.stop_early or options.question != stored.options.question


def launch(cluster: Cluster, run: LoadedRun) -> Launched:
    """Every step may be repeated, so a controller that was killed, or a second one, just goes through them again."""
    record, options = RunRecord(cluster.redis, run.spec.run_id), run.spec.options
    before = record.state()
    if before is None or not before.uploaded:
        run = _create(cluster, record, run)
    state, stored = settled_state(cluster, record, run.spec), record.spec() or run.spec
    _check_fingerprint(run.spec, stored.fingerprint)
    redo: Redo | None = "new"
    if before is not None and before.status is not Status.UPLOADING:
        run = run.going_on_from(record.inputs().provenance) if before.uploaded else run
        is_void = stop_is_void(state, stored, options, run.store_dir)
        redo = what_to_redo(state.status, state.failed, stop_is_void=is_void, rest=True, retry=options.retry_failed)
    if redo is None:
        return Launched(replace(run, spec=stored), state, replayed=True)
    kept = {"created_at": stored.created_at, "label": stored.label, "storage": stored.storage}
    return Launched(go_on(cluster, replace(run, spec=run.spec.model_copy(update=kept)), redo), state, replayed=False)


def go_on(cluster: Cluster, run: LoadedRun, redo: Redo) -> LoadedRun:
    """Start a run that is uploaded, with this spec. The file needs its pairs only if the run is of format 1."""
    record, spec = RunRecord(cluster.redis, run.spec.run_id), run.spec
    before = settled_state(cluster, record, spec)
    _check_batch_option(record, spec, before)
    check_ranking(spec)
    if spec.options.stop_early:
        spec.options.question.check_keys(spec.keys)
    if redo != "new" and (stored := record.spec()) and (stored.was_watched or stored.options.stop_early):
        run = replace(run, spec=(spec := spec.model_copy(update={"was_watched": True})))
    _check_question(record, spec, before)
    if redo == "failures" and spec.finds_best and before.status.has_answer:
        redo = "all"  # With other outcomes, other variants may have to meet, and on fewer tasks or more.
    if before.format == 1:
        run = _upgrade(cluster, record, run)
        spec = run.spec
    elif spec != record.spec() or (before.status.ended and redo != "new"):  # Workers then look at it afresh.
        record.revise(spec, run.inputs)
    run.file.set({"provenance": run.inputs.provenance.model_dump()})
    if spec.options.batch:
        run.file.set({"batches": Journal(cluster.redis, spec.run_id).copy_for_a_start(run.file.get("batches"))})
    if (dispatch := record.start(spec, redo)) is None:
        raise RunLostError(f"Redis no longer has all of run {spec.run_id!r}. Submit it again with this run_id.")
    cluster.waves.carry_out(spec, dispatch)
    cluster.waves.plan(spec, dispatch.generation)
    # Workers review only live runs, so this one could not be checked before. One that was running goes on waiting.
    if redo != "new" and (before.status.ended or before.format == 1):
        try:
            check_fleet(record, spec)
        except InputError as error:
            Ledger(cluster.redis, spec.run_id).halt(dispatch.generation, Status.CANCELLED, str(error))
            raise
    return run


def check_ranking(spec: RunSpec) -> None:
    """The options that it is submitted or resumed with."""
    if spec.ranking is None:
        return
    if spec.options.gate:
        raise InputError("A ranking has no gate. Apply one to the result of two of its variants.")
    if spec.finds_best and len(spec.meetings) < math.comb(len(spec.names), 2):
        raise InputError(NEEDS_EVERY_MEETING)
    if spec.finds_best and not spec.ranking.has_like_samples:
        raise InputError(
            "To find the best, every task needs the same number of answers, and some have more than others. Remove "
            "the repeats, or rank in full."
        )


def _check_batch_option(record: RunRecord, spec: RunSpec, state: RunState) -> None:
    if state.batches and not spec.options.batch:
        raise InputError(
            f"Run {spec.run_id!r} has batches at a provider, whose calls would be paid for twice. Go on with --batch "
            f"(batch=True in RunOptions), or first stop them with `pairwise cancel {spec.run_id}`."
        )
    if state.status is Status.RUNNING and spec.options.batch != (record.spec() or spec).options.batch:
        raise InputError(f"Run {spec.run_id!r} is running, so --batch cannot change. Cancel it first.")


def _check_question(record: RunRecord, spec: RunSpec, state: RunState) -> None:
    """A worker could be stopping the run for the old question at this very moment."""
    stored = (record.spec() or spec).options
    if spec.ranking and state.status is Status.RUNNING and stored.stop_early != spec.options.stop_early:
        raise InputError(f"Ranking {spec.run_id!r} is running, so --best cannot change. Cancel it first.")
    is_watched = state.status is Status.RUNNING and state.format > 1 and stored.stop_early
    if is_watched and stored.question != spec.options.question:
        raise InputError(
            f"Run {spec.run_id!r} is running and may stop early, so its gate and margin cannot change. Cancel it first."
        )


def _create(cluster: Cluster, record: RunRecord, run: LoadedRun) -> LoadedRun:
    """Of two controllers that upload at once, the slower takes its upload back."""
    if (left := record.state()) is not None and left.format == 1:
        record.delete()  # An upload that never ended.
    cluster.note_run(run.spec.run_id)
    spec, storage = _new_storage(cluster, run, check_room=left is None)
    created, is_used = False, False
    try:
        created, fingerprint = record.create(spec, run.inputs)
        _check_fingerprint(spec, fingerprint)
        if not created:
            record.revise(spec, run.inputs, uploaded=False)
        check_fleet(record, spec)
        run = _with_file_in_place(cluster, replace(run, spec=spec))
        upload(record, spec, run.inputs, run.file, storage)
        is_used = (record.spec() or spec).storage == spec.storage
    except InputError as error:
        if created or isinstance(error, NoRoomError):
            record.delete()
        raise NoRoomError(f"{error} {NO_ROOM_CURE}") if isinstance(error, NoRoomError) else error from None
    except BaseException:
        is_used = True  # It may be. If not, it expires.
        raise
    finally:
        if not is_used:
            with suppress(StorageError):
                storage.delete()
    return run


def _upgrade(cluster: Cluster, record: RunRecord, run: LoadedRun) -> LoadedRun:
    """Stop a run of format 1, and store it anew with all its outcomes. Until the last step, it stays as it was."""
    stop(cluster, record, run.spec, "It is being moved to a later release.")
    state = settled_state(cluster, record, run.spec)
    if state.format == 1:
        collector = Collector(record, run.spec, run.file, with_traces=True)
        collector.collect_all(state)
        download(record, run.spec, state.format, collector.storage, run.file)
        spec, storage = _new_storage(cluster, run, check_room=True)
        run = _with_file_in_place(cluster, replace(run, spec=spec))
        if not run.file.last_generation():  # Another process has put its own file there meanwhile.
            Collector(record, spec, run.file, with_traces=True).collect_all(state)
        upload(record, spec, run.inputs, run.file, storage, record.marks(spec))
    return replace(run, spec=record.spec() or run.spec)


def _new_storage(cluster: Cluster, run: LoadedRun, *, check_room: bool) -> tuple[RunSpec, Storage]:
    size = run.file.stored_bytes()
    spec = run.spec.model_copy(update={"storage": choose_storage(cluster.settings, run.spec, size)})
    if check_room:
        check_fits(cluster.redis, spec, size)
    storage = open_storage(cluster.redis, spec)
    try:
        storage.begin_upload()
    except StorageError as error:
        cure = "Check PAIRWISE_STORAGE_URL and the credentials, with `pairwise doctor`."
        raise StorageUnreachableError(f"{error} {cure}") from None
    return spec, storage


def _with_file_in_place(cluster: Cluster, run: LoadedRun) -> LoadedRun:
    """An embedded run's workers read its file."""
    return run if cluster.folder is None else replace(run, file=publish(run.file, cluster.folder, run.spec))


def _check_fingerprint(spec: RunSpec, stored: str) -> None:
    if stored != spec.fingerprint:
        raise InputError(
            f"Run {spec.run_id!r} exists with other inputs (pairs, tasks, comparators, variants or model configs). "
            f"Choose another run_id, or remove it with `pairwise delete {spec.run_id}`. {WHAT_DIFFERS}"
        )


def find(cluster: Cluster, run_id: str) -> tuple[RunState, RunSpec] | None:
    """The run that Redis has under this id."""
    record = RunRecord(cluster.redis, run_id)
    state, spec = record.state(), record.spec()
    return None if state is None or spec is None else (state, spec)


def find_to_go_on(cluster: Cluster, run_id: str) -> tuple[RunState, RunSpec] | None:
    """For a submission. An embedded run whose file is gone has lost its traces and outcomes, and is begun again."""
    found = find(cluster, run_id)
    if found and found[1].storage.kind == "file" and found[0].uploaded and found[0].status.ended:
        if (file := published_file(cluster.folder, found[1])) is None:
            RunRecord(cluster.redis, run_id).delete()
            return None
        file.close()
    return found


def stop(cluster: Cluster, record: RunRecord, spec: RunSpec, cause: str) -> None:
    """Cancel a run, and wait until it has ended. A batch run first cancels its batches, and collects what they have."""
    if (state := record.state()) is not None and state.format == 1:
        Format1Run(cluster.redis, spec.run_id).halt(Status.CANCELLED, cause)
    else:
        Ledger(cluster.redis, spec.run_id).halt(None, Status.CANCELLED, cause, recall=1)
    if settled_state(cluster, record, spec).closing:
        _wait_for_batches(cluster, record, spec, cause)


def _wait_for_batches(cluster: Cluster, record: RunRecord, spec: RunSpec, cause: str) -> None:
    """With no worker to cancel them, or no answer from the provider, the run ends without them. Its status says so."""
    went_well_at, is_announced = time.monotonic(), False
    while (state := settled_state(cluster, record, spec)).closing:
        is_served = status_of(cluster.redis, spec, state).status is not Status.WAITING_FOR_WORKERS
        if is_served and not state.batch_trouble:
            went_well_at = time.monotonic()
        elif time.monotonic() - went_well_at > (_WAIT_FOR_THE_PROVIDER if is_served else _WAIT_FOR_A_WORKER):
            Ledger(cluster.redis, spec.run_id).halt(None, Status.CANCELLED, cause)
        if state.batches and not is_announced:
            is_announced = True
            logger.info("Cancelling %d batch(es). A provider can take ten minutes over that.", len(state.batches))
        cluster.waves.sweep(spec)
        time.sleep(0.1)


def settled_state(cluster: Cluster, record: RunRecord, spec: RunSpec) -> RunState:
    """The run's state, once it is not in the middle of stopping."""
    while (state := record.state()) is not None:
        if not state.stopping:
            return state
        if state.format == 1:
            Format1Run(cluster.redis, spec.run_id).halt(Status.CANCELLED, "")
        else:
            cluster.waves.sweep(spec)
        time.sleep(0.1)
    raise RunLostError(f"Run {spec.run_id!r} has vanished from Redis. Submit it again with this run_id.")


def warn_of_replay(run_id: str, ended_at: str) -> None:
    when = f"{ended_at[:16].replace('T', ' ')} UTC"
    logger.warning("This is a replay: run %s ended at %s, and nothing is judged or spent now.", run_id, when)
