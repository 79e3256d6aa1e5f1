"""Going on from whatever a ranking's id has paid for before: with these variants or others, in this release or in 0.1.

Release 0.1 made an ordinary run for each meeting.
"""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..ledger.record import run_ids
from ..model.errors import InputError
from ..model.provenance import Provenance
from ..model.spec import FINGERPRINT_PREFIX, RunSpec
from ..model.status import Status
from ..model.threads import in_thread
from ..results.ranking import SECOND_ID
from ..runs.carry_over import Results, carry_over, files_set_aside
from ..runs.cluster import Cluster
from ..runs.files import WHAT_DIFFERS, ranking_in, saved_result, set_aside
from ..runs.handle import Run
from ..runs.launch import find, find_to_go_on, warn_of_replay
from ..sources.stored_run import find_stored
from ..storage.run_file import RunFile, run_file_path
from .prepare import Submission


async def match_earlier_ranking(cluster: Cluster, submission: Submission) -> Submission:
    """Nothing is changed until the meetings that exist are known to have these inputs."""
    run_id = await in_thread(_free_id, cluster, submission)
    found = await in_thread(find_to_go_on, cluster, run_id)
    own_runs, known = await in_thread(_earlier_meetings, cluster, submission, found and found[1])
    first_released = {name for name, fingerprint in known if not fingerprint.startswith(FINGERPRINT_PREFIX)}
    if first_released and submission.as_first_release is not None:
        submission.file.close()
        submission = await submission.as_first_release(first_released)
    spec = submission.spec.model_copy(update={"run_id": run_id})
    submission = replace(submission, spec=spec, as_first_release=None)
    _check_meetings(spec, known)
    is_stored = found is not None and found[1].fingerprint == spec.fingerprint
    folder = submission.store_dir
    with nullcontext(folder) if folder else TemporaryDirectory(prefix="pairwise-") as name:
        for earlier in [*own_runs, *([run_id] if found and not is_stored else [])]:
            await retire(cluster, earlier, Path(name))
        return await in_thread(
            _go_on_from_files, submission, Path(name), is_stored and bool(found and found[0].uploaded)
        )


async def make_way_for_a_run(cluster: Cluster, run_id: str, store_dir: Path | None) -> None:
    """A run and a ranking may have one id. The ranking then goes on under its second."""
    found = await in_thread(find, cluster, run_id)
    if store_dir is not None and found is not None and found[1].ranking is not None:
        await retire(cluster, run_id, store_dir)


async def retire(cluster: Cluster, run_id: str, folder: Path) -> None:
    """Save a run in the folder, and take it out of Redis."""
    if (found := await in_thread(find, cluster, run_id)) is None:
        return
    state, spec = found
    if state.batches or (spec.ranking is not None and state.status is Status.RUNNING):
        raise InputError(
            f"Ranking {run_id!r} is still under way, with other variants. Wait for it, or stop it with "
            f"`pairwise cancel {run_id}`. What it has done is kept."
        )
    await (await in_thread(Run[object].find, cluster, run_id, folder)).move_to_files()


def _free_id(cluster: Cluster, submission: Submission) -> str:
    first, folder = submission.spec.run_id, submission.store_dir
    second, found = first + SECOND_ID, find(cluster, first)
    is_taken = (found is not None and found[1].ranking is None) or find(cluster, second) is not None
    if folder is not None:
        file = run_file_path(folder, first)
        is_taken |= (folder / f"{first}.json").exists() or (file.exists() and ranking_in(file) is None)
        is_taken |= run_file_path(folder, second).exists()
    return second if is_taken else first


def _earlier_meetings(
    cluster: Cluster, submission: Submission, stored: RunSpec | None
) -> tuple[list[str], set[tuple[str, str]]]:
    """The meetings that Redis has as runs of their own, and the id and fingerprint of each that exists anywhere."""
    ids, folder = {meeting.run_id for meeting in submission.spec.meetings}, submission.store_dir
    own_runs = [found[1] for run_id in run_ids(cluster.redis) if run_id in ids and (found := find(cluster, run_id))]
    known = {(run.run_id, run.fingerprint) for run in own_runs}
    known |= {(each.run_id, each.fingerprint) for each in (stored.meetings if stored else ()) if each.run_id in ids}
    for run_id in ids if folder else ():
        if (path := Path(folder or "", f"{run_id}.json")).exists():
            known.add(
                (run_id, str(saved and saved.head.get("fingerprint")) if (saved := find_stored(str(path))) else "")
            )
    return [run.run_id for run in own_runs], known


def _check_meetings(spec: RunSpec, known: set[tuple[str, str]]) -> None:
    own = {meeting.run_id: meeting for meeting in spec.meetings}
    for run_id, fingerprint in sorted(known):
        if (meeting := own[run_id]).fingerprint != fingerprint:
            raise InputError(
                f"Ranking {spec.run_id.removesuffix(SECOND_ID)!r} has compared {spec.names[meeting.a]} and "
                f"{spec.names[meeting.b]} before ({run_id}), with other inputs: answers, tasks, comparators or model "
                f"configs. Choose another run_id, or give a variant that has changed a new name. {WHAT_DIFFERS}"
            )


def _go_on_from_files(submission: Submission, folder: Path, in_redis: bool) -> Submission:
    spec = submission.spec
    set_aside(folder, spec)
    submission = submission.with_own_file()
    if in_redis:
        return submission
    saved = ((number, saved_result(folder, meeting.run_id)) for number, meeting in enumerate(spec.meetings))
    results = {number: result for number, result in saved if result is not None}
    carry_over(submission.file, spec, folder, results)
    if not submission.file.last_generation():
        return submission
    files = [submission.file, *(RunFile(path) for path, _ in files_set_aside(folder, spec))]
    before = [Provenance.model_validate(file.get("provenance") or {}) for file in files if not file.is_draft]
    submission = submission.going_on_from(_together([*before, *(r.facts.inputs.provenance for r in results.values())]))
    has_failed = any(result.status is Status.FAILED for result in results.values())
    changes: dict[str, object] = {
        "was_watched": any(result.facts.stop_early for result in results.values()),
        "options": spec.options.model_copy(update={"retry_failed": spec.options.retry_failed or has_failed}),
    }
    if _is_replay(spec, results):
        warn_of_replay(spec.run_id, max(result.facts.ended_at or result.created_at for result in results.values()))
        changes["created_at"] = max(result.created_at for result in results.values())
    return replace(submission, spec=spec.model_copy(update=changes))


def _together(provenances: list[Provenance]) -> Provenance:
    """Only the refs and their digests are looked at, so the keys need only differ."""
    comparators = [info for each in provenances for info in each.comparators.values()]
    variants = [info for each in provenances for info in each.variants.values()]
    return Provenance(
        comparators={str(number): info for number, info in enumerate(comparators)},
        variants={str(number): info for number, info in enumerate(variants)},
        code_may_differ=any(each.code_may_differ for each in provenances),
    )


def _is_replay(spec: RunSpec, results: Results) -> bool:
    options = spec.options
    return len(results) == len(spec.meetings) and all(
        not (options.retry_failed and result.n_failures)
        and (
            result.status is Status.COMPLETE
            or (result.status is Status.STOPPED_EARLY and spec.finds_best and result.facts.question == options.question)
        )
        for result in results.values()
    )
