"""The runs that a worker has looked at, and its plan for each."""

import asyncio
import logging
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from ..ledger.connection import Connection
from ..ledger.fleet import RunReview
from ..ledger.record import RunRecord
from ..llm.allowance import Allowance
from ..model.errors import Disconnected, StorageError
from ..model.secrets import describe
from ..model.settings import Settings
from ..model.spec import Lane
from ..model.version import __version__
from ..storage.opening import Storages
from .plan import LiveObjects, Plan, make_plan

logger = logging.getLogger(__name__)

GONE = "The run is gone."
_STORAGE_RETRY_SECONDS = 2.0


@dataclass(frozen=True)
class Role:
    """What a worker is for. A worker process serves every run; one inside a controller serves only that one's."""

    include: Collection[str] | None
    """The modules that refs may come from. None is any: the controller's own refs need no permission."""
    only_run: str | None = None
    serve_fleet: bool = True
    live: LiveObjects = field(default_factory=LiveObjects)
    callers_loop: asyncio.AbstractEventLoop | None = None

    @classmethod
    def of_fleet_worker(cls, settings: Settings) -> "Role":
        return cls(include=settings.include)


class Reviews:
    def __init__(self, redis: Connection, role: Role, storages: Storages) -> None:
        self._storages = storages
        self._without_storage: dict[str, float] = {}
        """The runs whose storage has failed, each with when it last did."""
        self.reviews: dict[str, RunReview] = {}
        self._redis = redis
        self._role = role
        self._plans: dict[str, Plan] = {}
        self._lock = threading.Lock()

    def get(self, run_id: str, revision: str | None = None) -> Plan | None:
        """The plan for that revision of the run, or with None for whichever this worker has."""
        if not self._is_current(run_id, revision):
            with self._lock:
                if not self._is_current(run_id, revision):
                    self._review(run_id, revision or "")
        return self._plans.get(run_id)

    def batch_lanes(self) -> list[tuple[Plan, Lane]]:
        """Those that this worker serves of batch runs."""
        plans = ((self._plans.get(run_id), review) for run_id, review in self.reviews.items())
        return [(plan, lane) for plan, review in plans if plan and plan.spec.options.batch for lane in review.lanes]

    def keep_only(self, run_ids: Collection[str]) -> None:
        with self._lock:
            self._plans = {run_id: plan for run_id, plan in self._plans.items() if run_id in run_ids}
            self.reviews = {run_id: review for run_id, review in self.reviews.items() if run_id in run_ids}
            self._without_storage = {run_id: at for run_id, at in self._without_storage.items() if run_id in run_ids}
            self._storages.keep_only(run_ids)

    def stay_out(self, run_id: str, error: StorageError) -> None:
        """Leave a run to the others, until `try_storage_again` finds that its storage works."""
        if (plan := self._plans.get(run_id)) is not None and plan.lanes:
            if run_id not in self._without_storage:
                logger.warning("Not serving this run for now. %s", error, extra={"run": run_id})
            self._without_storage[run_id] = time.monotonic()
            self.reviews = self.reviews | {run_id: RunReview(revision=plan.revision, refusal=str(error))}

    def try_storage_again(self) -> None:
        for run_id, failed_at in list(self._without_storage.items()):
            if time.monotonic() - failed_at > _STORAGE_RETRY_SECONDS and (plan := self._plans.get(run_id)):
                self._admit(plan)

    def _admit(self, plan: Plan) -> None:
        """Serve what the plan can, if this process can use the run's storage."""
        run_id = plan.spec.run_id
        try:
            if plan.lanes:
                self._storages.of(plan.spec).check()
        except StorageError as error:
            self.stay_out(run_id, error)
        else:
            self._without_storage.pop(run_id, None)
            review = RunReview(revision=plan.revision, lanes=plan.lanes, refusal=plan.refusal)
            self.reviews = self.reviews | {run_id: review}

    def _is_current(self, run_id: str, revision: str | None) -> bool:
        review = self.reviews.get(run_id)
        return review is not None and revision in (None, review.revision)

    def _review(self, run_id: str, revision: str) -> None:
        role, record = self._role, RunRecord(self._redis, run_id)
        plan = None
        try:
            version = record.version()
            refusal = version_conflict(__version__, version) if version else GONE
            spec = None if refusal else record.spec()
            if spec is not None:
                allowed = Allowance.of(self._redis.settings)
                plan = make_plan(
                    spec, revision, role.live, role.include, serve_fleet=role.serve_fleet, allowance=allowed
                )
                refusal = plan.refusal
        except Disconnected:
            raise
        except Exception as error:
            refusal = f"The run cannot be read: {describe(error)}"
        if refusal and role.only_run is None:
            logger.warning("Not serving this run. %s", refusal, extra={"run": run_id})
        if plan is None:
            self._plans.pop(run_id, None)
            self.reviews = self.reviews | {run_id: RunReview(revision=revision, refusal=refusal)}
        else:
            self._plans[run_id] = plan
            self._admit(plan)


def version_conflict(worker: str, run: str) -> str | None:
    """Two releases may word a prompt differently, so one run never mixes them."""
    if worker == run:
        return None
    return (
        f"It runs pairwise-workers {worker}, and the run is for {run}. Install one version on the workers and the "
        "controller; `pairwise resume` moves a run to the version that it is called from."
    )
