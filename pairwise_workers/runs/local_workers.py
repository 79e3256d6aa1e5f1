"""The workers that a controller provides for its own run: one inside it, and the embedded processes."""

import asyncio
import logging
import time
from contextlib import suppress

from ..ledger.ledger import Ledger
from ..ledger.record import RunRecord
from ..llm.allowance import Allowance
from ..model.code import loaded_otherwise
from ..model.errors import InputError, RunError
from ..model.refs import home_module
from ..model.spec import RunSpec
from ..model.status import Status
from ..model.text import sample
from ..model.threads import in_thread
from ..worker.open_files import make_room_for
from ..worker.plan import LiveObjects, make_plan
from ..worker.process import Worker
from ..worker.reviews import Role
from .cluster import CONTROLLER_ENDED, Cluster

logger = logging.getLogger(__name__)

CONTROLLER_SLOTS = 4  # AG2's default concurrency.
_STOP_SECONDS = 10


class LocalWorkers:
    def __init__(self, cluster: Cluster, run_id: str, live: LiveObjects | None = None) -> None:
        self.cluster = cluster
        self._run_id = run_id
        self._live = live or LiveObjects()
        self._worker: Worker | None = None
        self._hosted: RunSpec | None = None
        self._closed = False

    def check_can_serve(self, spec: RunSpec) -> None:
        """For a run that was not submitted here."""
        if "local" in spec.lanes and not self._live.components:
            raise InputError(
                f"Run {spec.run_id!r} has live objects, which only its own script holds. Run that again with this "
                "run_id and RunOptions(resume=True), adding retry_failed=True to redo the failures."
            )
        if self.cluster.is_guest:
            raise InputError("Another process is using this store folder. Wait until it has ended.")
        self.check_own_code(spec)
        if self.cluster.embedded:
            plan = make_plan(
                spec.model_copy(update={"code": {}}), "", self._live, None, serve_fleet=True, allowance=Allowance()
            )
            if plan.refusal:
                raise InputError(plan.refusal)

    def check_own_code(self, spec: RunSpec) -> None:
        """A notebook keeps a module as it first imported it, like a worker."""
        is_checked = self.cluster.controller_is_the_fleet and not spec.options.allow_changed_code
        if is_checked and (stale := loaded_otherwise(spec.code)):
            raise InputError(
                f"This process imported {sample(stale)} before the files were changed, and would run the old code. "
                "Restart it, reload those modules, or run on worker processes (--workers 1). To run the old code on "
                "purpose, use --allow-changed-code (allow_changed_code=True in RunOptions)."
            )

    def start_processes(self, spec: RunSpec) -> None:
        if self.cluster.controller_is_the_fleet or self._live.components:
            make_room_for(spec.concurrency or CONTROLLER_SLOTS)
        if self.cluster.embedded and self.cluster.settings.workers and "fleet" in spec.lanes:
            self.cluster.start_workers(_modules_of(spec), spec.concurrency)

    def start_own_worker(self, spec: RunSpec, loop: asyncio.AbstractEventLoop) -> None:
        """Call this once the run has started. From then on, `close` ends a run that needs this process."""
        self._hosted, serve_fleet = spec, self.cluster.controller_is_the_fleet
        if self._worker is None and not self._closed and (serve_fleet or self._live.components):
            role = Role(include=None, only_run=spec.run_id, serve_fleet=serve_fleet, live=self._live, callers_loop=loop)
            self._worker = Worker(self.cluster.settings, role, spec.concurrency or CONTROLLER_SLOTS)

    def check_own_worker(self) -> None:
        """Without it the run would wait for ever."""
        if (worker := self._worker) is not None and worker.join(0):
            raise RunError(
                f"The worker inside this process has stopped, and Celery's log says why. To go on with run "
                f"{self._run_id!r}, run it again with this run_id and RunOptions(resume=True)."
            )

    async def close(self) -> None:
        """Hand back what is in flight. A run that cannot finish without this process ends here, as cancelled."""
        worker, self._worker, self._closed = self._worker, None, True
        with suppress(TimeoutError, RunError):
            await asyncio.wait_for(in_thread(self._stop, worker), _STOP_SECONDS + 5)
        if worker is not None and worker.runtime.callers_loop is not None:
            await worker.runtime.callers_loop.clients.close()

    def _stop(self, worker: Worker | None) -> None:
        spec, self._hosted = self._hosted, None
        if worker is not None:
            worker.ask_to_stop(grace_seconds=0)
        if spec is not None and (self.cluster.embedded or worker is not None):
            ledger, record = Ledger(self.cluster.redis, self._run_id), RunRecord(self.cluster.redis, self._run_id)
            ledger.halt(None, Status.CANCELLED, CONTROLLER_ENDED)
            # Worker processes get a moment to hand back, so that their cases do not count as having lost a lease.
            deadline = time.monotonic() + 1.5
            while (state := record.state()) and state.stopping and time.monotonic() < deadline:
                time.sleep(0.05)
            if state and state.stopping and self.cluster.embedded:
                ledger.halt(state.generation, Status.CANCELLED, CONTROLLER_ENDED, workers_dead=True)
        if worker is not None:
            worker.join(_STOP_SECONDS)


def _modules_of(spec: RunSpec) -> set[str]:
    """What a worker must include to run it."""
    refs = [column.ref for column in spec.members if column.ref is not None]
    return {module for target in refs for module in (target.module, home_module(target.load())) if module}
