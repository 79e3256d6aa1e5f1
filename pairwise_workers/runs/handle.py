"""`Run`: the handle on a run, in the process that submitted it or in any other."""

import asyncio
import logging
import re
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Generic, Self, cast

from ag2.context import ConversationContext
from ag2.eval.events import EvalEvent, PairwiseCompleted
from ag2.stream import Stream
from typing_extensions import TypeVar

from ..ledger.record import Redo, RunRecord
from ..ledger.state import RunState
from ..model.errors import InputError, RunLostError, SaveError, StorageError, UnknownRunError
from ..model.options import RunOptions, changed_by
from ..model.question import Question
from ..model.spec import Inputs, RunSpec
from ..model.status import RunStatus, Status
from ..model.threads import in_thread
from ..model.version import __version__
from ..results.ranking import SECOND_ID
from ..results.result import PairwiseResult
from ..storage.opening import open_storage
from ..storage.run_file import RunFile, run_file_path
from .cluster import Cluster
from .code_changes import all_digests, code_of, continued, with_code
from .events import of_outcome, started
from .files import ask_again, publish, published_file
from .follower import Follower, Identity, Step
from .launch import LoadedRun, find, go_on, settled_state, stop, stop_is_void, warn_of_replay, what_to_redo
from .local_workers import LocalWorkers
from .saving import Fetched
from .status import status_of

logger = logging.getLogger(__name__)

R = TypeVar("R", default=PairwiseResult)
OnStatus = Callable[[RunStatus], object]

_MEETING_ID = re.compile(r"(.+)(?:\.[A-Za-z0-9-]*){2}\.[0-9a-f]{6}")
_IN_BATCHES = RunOptions(batch=True)


def ids_to_try(run_id: str) -> list[str]:
    """Under which Redis may have it: as a run, as a ranking with its second id, or as a meeting of a ranking."""
    ids = [run_id, *(ranking[1] for ranking in [_MEETING_ID.fullmatch(run_id)] if ranking)]
    return [each + ending for each in ids for ending in ("", SECOND_ID)]


class Run(Generic[R]):
    """Made by `submit`, `submit_suite`, `submit_ranking` and `attach`. Closing it does not affect a run on a fleet."""

    def __init__(
        self, local: LocalWorkers, identity: Identity, store_dir: Path | None, loaded: LoadedRun | None
    ) -> None:
        self.id = identity.spec.run_id
        self.store_dir = store_dir
        """Where `result` saves the file."""
        self.stream: Stream | None = None
        """Receives the run's events while `result` waits."""
        self.replayed = False
        """The run had already ended when it was submitted or resumed, so nothing was judged or spent."""
        self.question: Question | None = None
        """The gate and margin that it was submitted or resumed with. A replay is held to them too."""
        self._fetched = Fetched([], None)
        self._meeting: int | None = None
        """If it was found by the id of one of a ranking's meetings. Its result and events are then that one's."""
        self._local = local
        self._cluster = local.cluster
        self._identity = identity
        self._loaded = loaded
        self._file = None if loaded is None else loaded.file
        self._record = RunRecord(local.cluster.redis, self.id)

    @classmethod
    def find(cls, cluster: Cluster, run_id: str, store_dir: Path | None) -> Self:
        """Blocks. Without `store_dir`, the result goes to the submitter's folder, if this machine has it."""
        for stored_id in ids_to_try(run_id):
            found = find(cluster, stored_id)
            meetings = [meeting.run_id for meeting in found[1].meetings] if found else []
            if found and (run_id == stored_id or run_id in meetings or (meetings and run_id + SECOND_ID == stored_id)):
                break
        else:
            raise UnknownRunError(
                f"Redis has no run {run_id!r}. It may have expired. `pairwise runs` lists those it has. To go on from "
                "its files in the store folder, submit it again with this run_id."
            )
        state, spec = found
        if store_dir is None and spec.store_dir is not None and Path(spec.store_dir).is_dir():
            store_dir = Path(spec.store_dir)
        run = cls(LocalWorkers(cluster, spec.run_id), Identity(cluster, spec, state.creator), store_dir, None)
        if run_id in meetings:
            run.id, run._meeting = run_id, meetings.index(run_id)
        return run

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    async def status(self) -> RunStatus:
        return await in_thread(lambda: status_of(self._cluster.redis, self._identity.spec, self._state()))

    async def events(self, *, on_status: OnStatus | None = None) -> AsyncIterator[EvalEvent]:
        """From the start, whenever it is called: `PairwiseStarted`, an event for each case, `PairwiseCompleted`.

        A ranking has these for each of its meetings, under that one's run id.
        """
        spec = self._identity.spec
        runs = dict(enumerate([spec.of_meeting(number) for number in range(len(spec.meetings))] or [spec]))
        runs = runs if self._meeting is None else {self._meeting: runs[self._meeting]}
        for run in runs.values():
            yield started(run, run.pairs)
        async for step in self._follow(on_status):
            for outcome in step.cases:
                if (number := spec.meeting_of(outcome.unit.column)) in runs:
                    yield of_outcome(runs[number], spec.column(outcome.unit.column).key, outcome)
        for number, run in runs.items():
            yield PairwiseCompleted(run_id=run.run_id, label=run.label, result=self.results[number])

    async def result(self, *, partial: bool = False, on_status: OnStatus | None = None) -> R:
        """Wait for the run to end, and save its result. With `partial`, take what there is now, with a live status.

        That of a ranking is a `Ranking`.
        """
        if partial:
            follower = await in_thread(self._follower)
            while (so_far := await in_thread(follower.result, partial=True, replayed=self.replayed)) is None:
                continue
            self._fetched = so_far
        elif self.stream is None:
            async for _ in self._follow(on_status):
                continue
        else:
            context = ConversationContext(stream=self.stream)
            async for event in self.events(on_status=on_status):
                await context.send(event)
        return self.last_result

    @property
    def last_result(self) -> R:
        """What `result` last returned, or `events` ended with."""
        results, ranking = self._fetched
        return cast(R, ranking if ranking is not None and self._meeting is None else results[self._meeting or 0])

    @property
    def results(self) -> list[PairwiseResult]:
        """Likewise, as a list. A ranking has the result of each meeting here."""
        return self._fetched.results

    async def cancel(self) -> None:
        """Stop the run, keeping what is done. Returns once it has ended. Its batches are cancelled too."""
        await in_thread(self._wake_for_batches, asyncio.get_running_loop())
        await in_thread(stop, self._cluster, self._record, self._identity.spec, "")

    async def retry_failed(self, options: RunOptions | None = None) -> None:
        """Redo the failures of an ended run. One that ended as `failed` also goes on with the rest."""
        await in_thread(self._go_on, options, asyncio.get_running_loop(), retry=True)

    async def resume(self, options: RunOptions | None = None) -> None:
        """Go on with a run that was cut short. `options` that are set replace the run's own, such as its budget."""
        await in_thread(self._go_on, options, asyncio.get_running_loop(), retry=False)

    async def delete(self) -> None:
        """Remove an ended run from Redis, and from the storage. Its files in the store folder stay."""
        await in_thread(self._delete)

    async def move_to_files(self) -> None:
        """Stop the run, save it, and delete it from Redis. The connection stays open."""
        await self.cancel()
        if (await in_thread(self._state)).uploaded:
            self.replayed = True  # A result that says the same is left as it is.
            await self.result()
        await self.delete()
        if self._file is not None:
            await in_thread(self._file.close)

    async def close(self) -> None:
        """Release the connection. An embedded run ends with it, and can be resumed."""
        await self._local.close()
        await in_thread(self._cluster.close)
        if self._file is not None:
            await in_thread(self._file.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def was_refused(self) -> bool:
        """Whether the run ended because a provider refused its key, model or account."""
        return (await in_thread(self._state)).refused

    async def _follow(self, on_status: OnStatus | None) -> AsyncIterator[Step]:
        """It ends with the result fetched."""
        follower = await in_thread(self._follower)
        while True:
            step = await in_thread(follower.step)
            if on_status is not None:
                on_status(step.status)
            yield step
            if not step.status.status.ended:
                self._local.check_own_worker()
            if step.is_last and (fetched := await in_thread(follower.result, partial=False, replayed=self.replayed)):
                if fetched.ranking is None:
                    await in_thread(ask_again, fetched.results[0], self.question)
                self._fetched = fetched
                return

    def _follower(self) -> Follower:
        store_dir, file = None if self.store_dir is None else Path(self.store_dir), self._own_file()
        if store_dir is not None and file.get("has_pairs"):
            file = self._file = publish(file, store_dir, self._identity.spec)
        return Follower(
            self._cluster, self._identity, file, store_dir, self._loaded and replace(self._loaded, file=file)
        )

    def _own_file(self) -> RunFile:
        """The run's file in the store folder, or else a draft of it."""
        spec, folder = self._identity.spec, self._cluster.folder or self.store_dir
        if self._file is not None and not self._file.path.exists():  # It was removed, or was a draft that has lost.
            self._file, self._loaded = None, None
        if self._file is not None and folder is not None and self._file.path.parent.resolve() != Path(folder).resolve():
            self._file = self._file if self._file.is_draft else None
        if self._file is None:
            self._file = published_file(folder and Path(folder), spec)
        if self._file is None and spec.storage.kind == "file" and self._state().uploaded:
            raise UnknownRunError(
                f"Run {self.id!r} is kept in {run_file_path(Path(folder or ''), spec.run_id)}, which is missing. "
                "Put it back, or submit the run again with this run_id."
            )
        if self._file is None:
            self._file = RunFile.draft(Path(folder or tempfile.gettempdir()))
            self._file.belong_to(spec)
        return self._file

    def _state(self) -> RunState:
        state = self._record.state()
        if state is None:
            raise RunLostError(f"Redis no longer has run {self.id!r}: it was deleted, has expired or was lost.")
        return state

    def _delete(self) -> None:
        if self._meeting is not None:
            logger.warning("%s stays in Redis with its ranking. Delete that: %s.", self.id, self._record.run_id)
            return
        if (state := self._state()).status is Status.RUNNING:
            raise InputError(f"Run {self.id!r} is still running. Cancel it first.")
        if state.batches:
            ids = ", ".join(batch.remote_id or "one whose id is not known" for batch in state.batches)
            logger.warning("The provider goes on with the run's batches, and bills them: %s.", ids)
        spec = self._record.spec() or self._identity.spec
        self._record.delete()
        with suppress(SaveError):  # Without its result, the file is not to bring the run back.
            if (file := published_file(self.store_dir and Path(self.store_dir), spec)) is not None:
                file.set({"saved": True})
        try:
            open_storage(self._cluster.redis, spec).delete()
        except StorageError as error:
            logger.warning("%s The workers will delete the run's objects once they have expired.", error)

    def _wake_for_batches(self, loop: asyncio.AbstractEventLoop) -> None:
        """A run that has ended with batches still out needs workers once more, to cancel and collect them."""
        if not (state := settled_state(self._cluster, self._record, self._identity.spec)).batches:
            return
        if state.status.ended and state.uploaded:
            spec = self._record.spec() or self._identity.spec
            spec = spec.model_copy(update={"version": __version__, "options": changed_by(spec.options, _IN_BATCHES)})
            self._local.check_can_serve(spec)
            self._start(spec, self._record.inputs(), "recall", loop)

    def _go_on(self, options: RunOptions | None, loop: asyncio.AbstractEventLoop, *, retry: bool) -> None:
        state = settled_state(self._cluster, self._record, self._identity.spec)
        if retry and not state.status.ended:
            raise InputError(f"Run {self.id!r} has not ended. Wait for it, or cancel it, and then retry.")
        if state.status is Status.UPLOADING or not state.uploaded:
            raise InputError(f"Run {self.id!r} is not uploaded in full. Submit it again with this run_id.")
        spec, inputs = self._record.spec() or self._identity.spec, self._record.inputs()
        if options is not None and self._meeting is not None:  # A gate is then for the meeting's result alone.
            options = RunOptions(**options.model_dump(exclude_unset=True, exclude={"gate", "margin", "stop_early"}))
        # `allow_changed_code` holds for the call that gives it.
        options = changed_by(spec.options.model_copy(update={"allow_changed_code": False}), options)
        is_void = stop_is_void(state, spec, options, self.store_dir and Path(self.store_dir))
        self.question, is_asked_anew = (
            options.question,
            options.stop_early and options.question != spec.options.question,
        )
        spec = spec.model_copy(update={"version": __version__, "options": options})
        rest = not retry or (is_void and is_asked_anew)
        redo = what_to_redo(state.status, state.failed, stop_is_void=is_void, rest=rest, retry=retry)
        self.replayed = redo is None
        if redo is None:
            warn_of_replay(self.id, state.ended_at or spec.created_at)
            return
        code = code_of(spec.members)
        spec = spec.model_copy(update={"code": all_digests(code) if all(code.values()) else spec.code})
        provenance = continued(spec, inputs.provenance, with_code(inputs.provenance, spec, code))
        inputs = inputs.model_copy(update={"provenance": provenance})
        self._local.check_can_serve(spec)
        self._start(spec, inputs, redo, loop)

    def _start(self, spec: RunSpec, inputs: Inputs, redo: Redo, loop: asyncio.AbstractEventLoop) -> None:
        self._local.start_processes(spec)
        run = LoadedRun(spec=spec, inputs=inputs, file=self._own_file(), store_dir=self.store_dir, local_reasons="")
        run = go_on(self._cluster, run, redo)
        self._identity.spec, self._file = run.spec, run.file
        self._loaded = self._loaded and replace(self._loaded, inputs=inputs)
        self._local.start_own_worker(run.spec, loop)
