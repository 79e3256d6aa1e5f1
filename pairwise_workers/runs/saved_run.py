"""The handle on a run that was submitted again, and that only its result file remembers."""

from collections.abc import AsyncIterator, Callable

from ag2.eval.events import EvalEvent

from ..model.options import RunOptions, changed_by
from ..model.status import RunStatus
from ..model.threads import in_thread
from ..results.result import PairwiseResult
from ..results.settled import stop_stands
from .events import replay
from .files import ask_again
from .follower import Identity
from .handle import OnStatus, Run
from .launch import LoadedRun
from .local_workers import LocalWorkers
from .saving import Fetched


class SavedRun(Run):
    """It replays the file. Only a retry or a resume puts the run back into Redis, and then it is like any other."""

    def __init__(
        self, local: LocalWorkers, loaded: LoadedRun, saved: PairwiseResult, begin: Callable[[RunOptions], Run]
    ) -> None:
        super().__init__(local, Identity(local.cluster, loaded.spec, ""), loaded.store_dir, loaded)
        self.replayed = True
        self._saved: PairwiseResult | None = saved
        self._begin = begin
        self._fetched = Fetched([saved], None)

    async def status(self) -> RunStatus:
        if (saved := self._saved) is None:
            return await super().status()
        spec, done = self._identity.spec, sum(sum(saved.tally(key)) for key in self._identity.spec.keys)
        return RunStatus(
            run_id=self.id,
            label=saved.label,
            created_at=saved.created_at,
            status=saved.status,
            cause=saved.cause,
            total=spec.pairs * len(spec.keys),
            done=done,
            failed=saved.n_failures,
            in_flight=0,
            traces_total=spec.pairs * len(spec.variants),
            traces_done=min(spec.pairs, -(-(done + saved.n_failures) // len(spec.keys))) * len(spec.variants),
            workers=0,
            usage=saved.usage,
        )

    async def events(self, *, on_status: OnStatus | None = None) -> AsyncIterator[EvalEvent]:
        if self._saved is None:
            async for event in super().events(on_status=on_status):
                yield event
        else:
            for event in replay(self._saved):
                yield event

    async def result(self, *, partial: bool = False, on_status: OnStatus | None = None) -> PairwiseResult:
        if self._saved is not None and (partial or self.stream is None):
            return self._saved
        return await super().result(partial=partial, on_status=on_status)

    async def cancel(self) -> None:
        if self._saved is None:
            await super().cancel()

    async def delete(self) -> None:
        if self._saved is None:
            await super().delete()

    async def was_refused(self) -> bool:
        return self._saved is None and await super().was_refused()

    async def retry_failed(self, options: RunOptions | None = None) -> None:
        if self._saved is None:
            await super().retry_failed(options)
        elif self._saved.n_failures:
            await self._go_live(self._options_with(options))

    async def resume(self, options: RunOptions | None = None) -> None:
        if self._saved is None:
            await super().resume(options)
        elif not stop_stands(self._saved, options := self._options_with(options)):
            await self._go_live(options)
        else:
            ask_again(self._saved, options.question)

    async def _go_live(self, options: RunOptions) -> None:
        run = await in_thread(self._begin, options)
        self._identity, self._loaded, self._file = run._identity, run._loaded, run._file
        self._saved, self.replayed = None, False

    def _options_with(self, options: RunOptions | None) -> RunOptions:
        return changed_by(self._identity.spec.options, options)
