"""`Run`: the handle on a run, in the process that submitted it or in any other."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, Self, cast

from ag2.context import ConversationContext
from ag2.eval.events import EvalEvent, PairwiseCompleted
from ag2.stream import Stream

from ..ledger.ledger import Ledger
from ..ledger.record import Redo, RunRecord, RunState
from ..model.errors import InputError, RunLostError, UnknownRunError
from ..model.options import RunOptions
from ..model.status import RunStatus, Status
from ..model.threads import in_thread
from ..model.version import __version__
from ..results.result import PairwiseResult
from ..submit.provenance import all_digests, code_of, continued, with_code
from ..submit.submission import Submission
from .cluster import Cluster
from .events import of_outcome, started
from .follower import Follower, Identity, Step
from .launch import settled_state, start, warn_of_replay
from .local_workers import LocalWorkers
from .saving import fetch_result
from .status import status_of

logger = logging.getLogger(__name__)

OnStatus = Callable[[RunStatus], object]


class Run:
    """Made by `submit`, `submit_suite` and `attach`. Dropping or closing it does not affect a run on a fleet."""

    def __init__(
        self, local: LocalWorkers, identity: Identity, store_dir: Path | None, submission: Submission | None
    ) -> None:
        self.id = identity.spec.run_id
        self.store_dir = store_dir
        """Where `result` saves the file."""
        self.stream: Stream | None = None
        """Receives the run's events while `result` waits."""
        self.replayed = False
        """The run had already ended when it was submitted or resumed, so nothing was judged or spent."""
        self._local = local
        self._cluster = local.cluster
        self._identity = identity
        self._submission = submission
        self._record = RunRecord(local.cluster.redis, self.id)

    @classmethod
    def find(cls, cluster: Cluster, run_id: str, store_dir: Path | None) -> Self:
        """Blocks. Without `store_dir`, the result goes to the submitter's folder, if this machine has it."""
        record = RunRecord(cluster.redis, run_id)
        state, spec = record.state(), record.spec()
        if state is None or spec is None:
            raise UnknownRunError(
                f"Redis has no run {run_id!r}. It may have expired. `pairwise runs` lists those it has."
            )
        if store_dir is None and spec.store_dir is not None and Path(spec.store_dir).is_dir():
            store_dir = Path(spec.store_dir)
        return cls(LocalWorkers(cluster, run_id), Identity(cluster, spec, state), store_dir, None)

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    async def status(self) -> RunStatus:
        return await in_thread(lambda: status_of(self._cluster.redis, self._identity.spec, self._state()))

    async def events(self, *, on_status: OnStatus | None = None) -> AsyncIterator[EvalEvent]:
        """From the start, whenever it is called: `PairwiseStarted`, an event for each case, `PairwiseCompleted`."""
        spec = self._identity.spec
        yield started(spec, spec.pairs)
        async for item in self._follow(on_status):
            if isinstance(item, PairwiseResult):
                yield PairwiseCompleted(run_id=self.id, label=spec.label, result=item)
            else:
                for outcome in item.cases:
                    yield of_outcome(spec, outcome)

    async def result(self, *, partial: bool = False, on_status: OnStatus | None = None) -> PairwiseResult:
        """Wait for the run to end, and save its result. With `partial`, take what there is now, with a live status."""
        while partial:
            if (result := await in_thread(self._fetch)) is not None:
                return result
        if self.stream is None:
            return await anext(item async for item in self._follow(on_status) if isinstance(item, PairwiseResult))
        context = ConversationContext(stream=self.stream)
        async for event in self.events(on_status=on_status):
            await context.send(event)
        return cast(PairwiseResult, cast(PairwiseCompleted, event).result)

    async def cancel(self) -> None:
        """Stop the run, keeping what is done. Returns once it has ended."""
        await in_thread(self._cancel)

    async def retry_failed(self, options: RunOptions | None = None) -> None:
        """Redo the failures of an ended run. One that ended as `failed` also goes on with the rest."""
        await self._restart(options, failures=True)

    async def resume(self, options: RunOptions | None = None) -> None:
        """Go on with a run that was cut short. `options` that are set replace the run's own, such as its budget."""
        await self._restart(options, failures=False)

    async def delete(self) -> None:
        """Remove an ended run from Redis. Its files stay."""
        if (await in_thread(self._state)).status is Status.RUNNING:
            raise InputError(f"Run {self.id!r} is still running. Cancel it first.")
        await in_thread(self._record.delete)

    async def close(self) -> None:
        """Release the connection. An embedded run ends with it, and can be resumed."""
        await self._local.close()
        await in_thread(self._cluster.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def was_refused(self) -> bool:
        """Whether the run ended because a provider refused its key, model or account."""
        return (await in_thread(self._state)).refused

    async def _follow(self, on_status: OnStatus | None) -> AsyncIterator[Step | PairwiseResult]:
        follower = Follower(self._cluster, self._identity, self._submission)
        while True:
            step = await in_thread(follower.step)
            if on_status is not None:
                on_status(step.status)
            yield step
            if step.is_last and (result := await in_thread(self._fetch_if_ended)) is not None:
                yield result
                return

    def _fetch(self) -> PairwiseResult | None:
        return fetch_result(self._record, self._state(), self.store_dir, self.replayed)

    def _fetch_if_ended(self) -> PairwiseResult | None:
        state = self._record.state()
        if state is None or not state.status.ended:
            return None
        return fetch_result(self._record, state, self.store_dir, self.replayed)

    def _state(self) -> RunState:
        state = self._record.state()
        if state is None:
            raise RunLostError(f"Redis no longer has run {self.id!r}: it was deleted, has expired or was lost.")
        return state

    def _cancel(self) -> None:
        spec = self._identity.spec
        self._cluster.waves.carry_out(spec, Ledger(self._cluster.redis, self.id).halt(Status.CANCELLED, ""))
        settled_state(self._cluster, self._record, spec)

    async def _restart(self, options: RunOptions | None, *, failures: bool) -> None:
        loop = asyncio.get_running_loop()
        await in_thread(self._restart_blocking, options, failures, loop)

    def _restart_blocking(self, options: RunOptions | None, failures: bool, loop: asyncio.AbstractEventLoop) -> None:
        state = settled_state(self._cluster, self._record, self._identity.spec)
        spec = self._record.spec() or self._identity.spec
        if failures and not state.status.ended:
            raise InputError(f"Run {self.id!r} has not ended. Wait for it, or cancel it, and then retry.")
        if state.status is Status.UPLOADING:
            raise InputError(f"Run {self.id!r} is not uploaded in full. Submit it again with this run_id.")
        redo: Redo = "all" if state.status is Status.FAILED else "failures" if failures else "rest"
        changes: dict[str, Any] = (
            {} if options is None else {name: getattr(options, name) for name in options.model_fields_set}
        )
        changes.setdefault("allow_changed_code", False)  # It holds for the call that gives it.
        spec = spec.model_copy(update={"version": __version__, "options": spec.options.model_copy(update=changes)})
        settled = state.status is Status.COMPLETE or (state.status is Status.STOPPED_EARLY and spec.options.stop_early)
        self.replayed = (redo == "failures" and not state.failed) or (redo == "rest" and settled)
        if self.replayed:
            warn_of_replay(self.id, state.ended_at or spec.created_at)
            return
        code, inputs = code_of(spec.columns), self._record.inputs()
        spec = spec.model_copy(update={"code": all_digests(code) if all(code.values()) else spec.code})
        provenance = continued(spec, inputs.provenance, with_code(inputs.provenance, spec, code))
        self._local.check_can_serve(spec)
        self._record.revise(spec, inputs.model_copy(update={"provenance": provenance}))
        self._identity.spec = spec
        self._local.start_processes(spec)
        start(self._cluster, self._record, spec, redo)
        self._local.start_own_worker(spec, loop)
