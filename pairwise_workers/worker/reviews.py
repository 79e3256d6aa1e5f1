"""The runs that a worker has looked at, and its plan for each."""

import asyncio
import logging
import threading
from collections.abc import Collection
from dataclasses import dataclass, field

from ..ledger.connection import Connection, Disconnected
from ..ledger.fleet import RunReview
from ..ledger.record import RunRecord
from ..model.secrets import describe
from ..model.settings import Settings
from ..model.version import __version__
from .plan import LiveObjects, Plan, make_plan

logger = logging.getLogger(__name__)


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
    def __init__(self, redis: Connection, role: Role) -> None:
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

    def keep_only(self, run_ids: Collection[str]) -> None:
        with self._lock:
            self._plans = {run_id: plan for run_id, plan in self._plans.items() if run_id in run_ids}
            self.reviews = {run_id: review for run_id, review in self.reviews.items() if run_id in run_ids}

    def _is_current(self, run_id: str, revision: str | None) -> bool:
        review = self.reviews.get(run_id)
        return review is not None and revision in (None, review.revision)

    def _review(self, run_id: str, revision: str) -> None:
        role, record = self._role, RunRecord(self._redis, run_id)
        plan = None
        try:
            version = record.version()
            refusal = version_conflict(__version__, version) if version else "The run is gone."
            spec = None if refusal else record.spec()
            if spec is not None:
                allowed = self._redis.settings.allow_endpoints
                plan = make_plan(
                    spec, revision, role.live, role.include, serve_fleet=role.serve_fleet, endpoints=allowed
                )
                refusal = plan.refusal
        except Disconnected:
            raise
        except Exception as error:
            refusal = f"The run cannot be read: {describe(error)}"
        if plan is None:
            self._plans.pop(run_id, None)
        else:
            self._plans[run_id] = plan
        if refusal and role.only_run is None:
            logger.warning("Not serving this run. %s", refusal, extra={"run": run_id})
        review = RunReview(revision=revision, lanes=plan.lanes if plan else [], refusal=refusal)
        self.reviews = self.reviews | {run_id: review}


def version_conflict(worker: str, run: str) -> str | None:
    """Two releases may word a prompt differently, so one run never mixes them."""
    if worker == run:
        return None
    return (
        f"It runs pairwise-workers {worker}, and the run is for {run}. Install one version on the workers and the "
        "controller; `pairwise resume` moves a run to the version that it is called from."
    )
