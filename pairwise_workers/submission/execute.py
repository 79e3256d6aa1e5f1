"""A submission's way from start to result, as the public functions and the command line take it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext
from dataclasses import replace
from operator import eq
from pathlib import Path
from typing import Any, cast

from ag2.context import ConversationContext
from ag2.stream import Stream

from ..embedded.dashboard import dashboard
from ..ledger.record import RunRecord
from ..llm.endpoint import endpoint_of
from ..model.errors import InputError, RunRefusedError
from ..model.options import RunOptions
from ..model.provenance import Provenance
from ..model.settings import Settings
from ..model.spec import FINGERPRINT_PREFIX
from ..model.status import Status
from ..model.threads import in_thread
from ..results.ranking import Ranking
from ..results.result import PairwiseResult
from ..results.settled import stop_stands
from ..runs.cluster import Cluster
from ..runs.events import replay
from ..runs.files import ask_again, check_same_inputs, published_file, saved_result
from ..runs.follower import Identity
from ..runs.handle import OnStatus, Run
from ..runs.launch import find_to_go_on, launch, warn_of_replay, what_to_redo
from ..runs.local_workers import CONTROLLER_SLOTS, LocalWorkers
from ..runs.order import UNSEEDED, shuffled
from ..runs.restore import take_over
from ..runs.saved_run import SavedRun
from ..runs.status import optional_keys
from ..worker.plan import check_keys, configs_in
from .earlier_rankings import make_way_for_a_run, match_earlier_ranking
from .prepare import R, Submission

logger = logging.getLogger(__name__)


@asynccontextmanager
async def open_cluster(settings: Settings, store_dir: Path | None, run_id: str) -> AsyncIterator[Cluster]:
    cluster = await in_thread(Cluster, settings, store_dir, run_id)
    try:
        yield cluster
    finally:
        await in_thread(cluster.close)


async def execute(
    submission: Submission[R],
    settings: Settings,
    stream: Stream | None = None,
    on_status: OnStatus | None = None,
    *,
    flower: bool = False,
) -> R:
    check_own_keys(submission, settings)
    async with (
        open_cluster(settings, submission.store_dir, submission.spec.run_id) as cluster,
        dashboard(cluster.settings) if flower else nullcontext(),
    ):
        with closing(submission.file):
            submission, saved = await _match_earlier(cluster, submission)
            with closing(submission.file):
                return cast(R, await _see_through(cluster, submission, saved, stream, on_status))


async def _see_through(
    cluster: Cluster,
    submission: Submission,
    saved: PairwiseResult | None,
    stream: Stream | None,
    on_status: OnStatus | None,
) -> PairwiseResult | Ranking:
    if saved is not None and saved.replayed:
        if stream is not None:
            for event in replay(saved):
                await ConversationContext(stream=stream).send(event)
        return saved
    local = LocalWorkers(cluster, submission.spec.run_id, submission.live)
    try:
        run = await in_thread(_begin, local, submission, saved, asyncio.get_running_loop())
        run.stream = stream
        result: PairwiseResult | Ranking = await run.result(on_status=on_status)
        refused = result.status is Status.FAILED and await run.was_refused()
    except asyncio.CancelledError:
        logger.warning("%s", how_to_go_on(submission, embedded=cluster.embedded))
        if submission.spec.options.batch and (cluster.embedded or submission.local_reasons):
            logger.warning("The provider goes on with any batch that was sent, and bills it.")
        raise
    finally:
        await local.close()
    if refused:
        cut_short = next((each for each in run.results if each.status is Status.FAILED), run.results[0])
        raise RunRefusedError(
            f"{result.cause} Mend that, and use the run id {submission.given_id} to go on.", cut_short
        )
    _report(submission.given_id, result, run.results)
    return result


async def detach(submission: Submission[R], settings: Settings, stream: Stream | None = None) -> Run[R]:
    """Hand the run to the fleet, which needs no controller to finish it."""
    if settings.redis_url is None:
        raise InputError(
            "A detached run needs a fleet, because an embedded one ends with its controller. Set PAIRWISE_REDIS_URL "
            "and start `pairwise worker`."
        )
    if submission.local_reasons:
        raise InputError(
            f"A detached run cannot have parts that stay in the controller. The {submission.local_reasons}."
        )
    cluster = await in_thread(Cluster, settings, submission.store_dir, submission.spec.run_id)
    try:
        submission, saved = await _match_earlier(cluster, submission)
        local = LocalWorkers(cluster, submission.spec.run_id)
        loop = asyncio.get_running_loop()

        def begin(options: RunOptions) -> Run:
            spec = submission.spec.model_copy(update={"options": options})
            return _begin(local, replace(submission, spec=spec), saved, loop)

        if saved is not None and saved.replayed:
            run: Run[Any] = await in_thread(SavedRun, local, submission, saved, begin)
        else:
            run = await in_thread(begin, submission.spec.options)
    except BaseException:
        cluster.close()
        submission.file.close()
        raise
    run.stream = stream
    return run


def how_to_go_on(submission: Submission, *, embedded: bool) -> str:
    run_id = submission.given_id
    if submission.local_reasons:
        return f"Run {run_id} is interrupted. To go on, run it again with this run_id and RunOptions(resume=True)."
    if not embedded:
        return (
            f"If run {run_id} was still uploading, submit it again with --run-id {run_id}. Otherwise it goes on "
            f"by itself: follow it with `pairwise watch {run_id}`, or stop it with `pairwise cancel {run_id}`."
        )
    if submission.store_dir is None:
        return f"Run {run_id} is interrupted. It had no store_dir, so nothing of it is kept."
    return f"Run {run_id} is interrupted, and what is done is kept. To go on, run it again with --run-id {run_id}."


def check_own_keys(submission: Submission, settings: Settings) -> None:
    """Workers of a fleet check their own."""
    here = submission.components if settings.redis_url is None else submission.live.components.values()
    check_keys(here, submission.model_config)


async def _match_earlier(cluster: Cluster, submission: Submission) -> tuple[Submission, PairwiseResult | None]:
    """The submission as it goes on from any earlier run of its id, and that run's file if Redis no longer has it."""
    if submission.spec.ranking is not None:
        return await match_earlier_ranking(cluster, submission), None
    await make_way_for_a_run(cluster, submission.spec.run_id, submission.store_dir)
    found = await in_thread(find_to_go_on, cluster, submission.spec.run_id)
    saved = await in_thread(saved_result, submission.store_dir, submission.spec.run_id)
    fingerprint = found[1].fingerprint if found else saved.facts.fingerprint if saved else None
    if fingerprint and not fingerprint.startswith(FINGERPRINT_PREFIX) and submission.as_first_release is not None:
        submission.file.close()
        submission = await submission.as_first_release([submission.spec.run_id])
        if submission.spec.fingerprint != fingerprint:
            submission.file.close()
            raise InputError(
                f"Run {submission.spec.run_id!r} exists with other inputs. Release 0.1 made it, and it is not a "
                "result of these inputs: either they have changed since, or that release misread them (as it did "
                "images, some tool calls and some traces). Its result still opens. Choose another run_id."
            )
    submission = replace(submission, as_first_release=None)
    if saved is not None:
        check_same_inputs(saved, submission.spec.fingerprint)
    submission = await in_thread(_in_earlier_order, cluster, submission, saved)
    return await in_thread(_go_on_from_files, submission, saved, in_redis=bool(found and found[0].uploaded))


def _in_earlier_order(cluster: Cluster, submission: Submission, saved: PairwiseResult | None) -> Submission:
    """A stored run keeps the order that it began with, since its outcomes are known by their position."""
    spec, record, seed = submission.spec, RunRecord(cluster.redis, submission.spec.run_id), submission.inputs.seed
    if (state := record.state()) is not None and state.uploaded:
        seed = record.inputs().seed
    elif saved is not None:
        seed = saved.facts.inputs.seed
    elif (file := published_file(submission.store_dir, spec)) is not None:
        with closing(file):
            seed = seed if all(map(eq, file.positions(), submission.file.positions())) else UNSEEDED
    if seed == submission.inputs.seed:
        return submission
    submission.file.reorder(shuffled(spec.pairs, spec.repeats, seed))
    submission.file.finish_pairs()
    return replace(submission, inputs=submission.inputs.model_copy(update={"seed": seed}))


def _go_on_from_files(
    submission: Submission, saved: PairwiseResult | None, *, in_redis: bool
) -> tuple[Submission, PairwiseResult | None]:
    spec, options = submission.spec, submission.spec.options
    submission = submission.with_own_file()
    file = submission.file
    if in_redis:
        return submission, None
    if saved is not None:
        submission = submission.going_on_from(saved.facts.inputs.provenance)
        submission = replace(submission, spec=spec.model_copy(update={"was_watched": saved.facts.stop_early}))
        is_void = not stop_stands(saved, options)
        saved.replayed = not what_to_redo(
            saved.status, saved.n_failures, stop_is_void=is_void, rest=True, retry=options.retry_failed
        )
        if saved.replayed:
            ask_again(saved, options.question)
            warn_of_replay(saved.run_id, saved.facts.ended_at or saved.created_at)
    elif not file.is_draft and file.last_generation() and not file.get("saved"):  # Its controller was killed.
        submission = submission.going_on_from(Provenance.model_validate(file.get("provenance") or {}))
    return submission, saved


def _begin(
    local: LocalWorkers, submission: Submission, saved: PairwiseResult | None, loop: asyncio.AbstractEventLoop
) -> Run[Any]:
    cluster, spec = local.cluster, submission.spec
    local.check_own_code(spec)
    local.start_processes(spec)
    if not spec.ranking and ((state := RunRecord(cluster.redis, spec.run_id).state()) is None or not state.uploaded):
        if saved is not None and saved.facts.ranking is not None:
            raise InputError(f"{spec.run_id} is part of ranking {saved.facts.ranking.ranking_id}. Go on with that.")
        take_over(submission.file, saved, spec)
    travelling = [member.component for member in submission.members if member.local_reason is None]
    keys = optional_keys(cluster.redis, map(endpoint_of, configs_in(travelling, submission.model_config)))
    loaded, state, replayed = launch(cluster, replace(submission, spec=spec.model_copy(update={"api_keys": keys})))
    spec = loaded.spec
    run = Run[Any](local, Identity(cluster, spec, state.creator), submission.store_dir, loaded)
    run.replayed, run.question = replayed, submission.spec.options.question
    if replayed:
        warn_of_replay(spec.run_id, state.ended_at or spec.created_at)
        return run
    local.start_own_worker(spec, loop)
    if submission.local_reasons:
        logger.info("Running in the controller, and not on workers: %s.", submission.local_reasons)
    in_controller = cluster.controller_is_the_fleet or spec.lanes == {"local"}
    cap = spec.concurrency or (CONTROLLER_SLOTS if in_controller else None)
    limit = f"at most {cap} at a time" if cap else "on all the slots of the fleet"
    size = f"{len(spec.names)} variants" if spec.ranking else f"{spec.pairs} pairs"
    logger.info("Run %s: %s, %s%d cases, %s.", spec.run_id, size, "up to " * spec.finds_best, spec.cases, limit)
    return run


def _report(run_id: str, whole: PairwiseResult | Ranking, results: list[PairwiseResult]) -> None:
    """A script that reads only `win_rate` must still hear that it does not rest on every pair."""
    if not whole.status.has_answer:
        logger.warning("Run %s ended as %s. %s", run_id, whole.status, whole.cause or "")
    elif first := next((failure for result in results for failure in result.iter_failures()), None):
        failures = sum(result.n_failures for result in results)
        logger.warning("%d case(s) failed, and are not counted. The first: %s", failures, first.message)
