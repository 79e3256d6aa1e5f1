"""What a slot does with one Celery task: claim the unit, do the work, record what came of it.

`Slots` has those steps, and `_Recorder` every call to the ledger. The policies follow them, one to a function.
"""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from ag2.eval import Trace

from ..ledger.connection import Connection
from ..ledger.dispatch import Dispatch
from ..ledger.ledger import Claim, Lease, Ledger
from ..llm.batch.meter import BatchMeter
from ..llm.faults import Remedy, diagnose
from ..llm.interruptions import Deferred, Postponed, Refused
from ..llm.run_meter import RunMeter
from ..model.codec import DamagedDataError, EncodedPair, Pair, decode_pair, encode_trace
from ..model.component import RunsOn
from ..model.errors import Disconnected, StorageError
from ..model.ids import new_token
from ..model.outcome import CaseFailed, FailureKind, Mark, Outcome, PairFacts
from ..model.seating import pair_for
from ..model.secrets import describe
from ..model.spec import Lane, RunSpec, Unit
from ..model.status import Status
from ..storage.base import Storage
from ..variants.variant import Variant
from . import work
from .job import Job
from .loops import Loop, Loops
from .messages import UnitMessage
from .plan import Component, Plan
from .task_events import DONE_ALREADY, HANDED_BACK, STALE, Ending
from .waves import Waves

logger = logging.getLogger(__name__)

# One lost lease is bad luck. After two, the case may be what kills its workers, so it runs in a process of its own.
_LOSSES_BEFORE_ISOLATION = 2
# For a case that takes the whole machine with it, or that cannot leave the controller.
_LOSSES_BEFORE_FAILURE = 6

Isolate = Callable[[Job], Ending]
"""Runs a job's unit in another process, and returns what `Slots.handle` returned there."""


class Slots:
    def __init__(
        self,
        redis: Connection,
        waves: Waves,
        plan_for: Callable[[str, str | None], Plan | None],
        isolate: Isolate | None,
        callers_loop: Loop | None = None,
    ) -> None:
        self.jobs: set[Job] = set()
        self._redis = redis
        self._waves = waves
        self._plan_for = plan_for
        self._isolate = isolate
        self._loops = Loops(redis, callers_loop)

    def handle(
        self, message: UnitMessage, token: str | None = None, on_claim: Callable[[], None] = lambda: None
    ) -> Ending:
        job = Job(message.run_id, Lease(message.generation, message.unit, token or new_token()))
        recorder = _Recorder(self._redis, self._waves, job)
        claim = recorder.claim()
        if not isinstance(claim, Claim):
            return claim
        self.jobs.add(job)
        try:
            on_claim()
            plan = self._plan_for(message.run_id, claim.revision)
            if plan is None or claim.unit.column not in plan.components:
                return recorder.release(claim, delay=1)
            recorder.carry_out(plan.spec, claim.dispatch)
            return self._run(recorder, plan, job, claim)
        except Disconnected:
            raise
        except StorageError as error:
            self._waves.storage_failed(message.run_id, error)
            return recorder.release(claim, delay=0.5)
        except Exception as error:  # Damaged data, or a bug of ours. Sending the unit again would only loop.
            logger.exception("The run cannot go on.", extra={"run": message.run_id})
            recorder.fail_run(f"A worker could not handle a case: {describe(error)}")
            return recorder.release(claim, delay=0)
        finally:
            self.jobs.discard(job)

    def _run(self, recorder: "_Recorder", plan: Plan, job: Job, claim: Claim) -> Ending:
        spec, unit, storages = plan.spec, claim.unit, self._waves.storages
        component, column = plan.components[unit.column], spec.column(unit.column)
        loop = self._loops.choose(component.runs_on, column.lane)
        kind = BatchMeter if unit.column in plan.batch_apis else RunMeter
        meter = job.meter = kind(recorder.ledger, spec.options, unit.column, claim.attempts, loop.clients, loop.batcher)
        if isinstance(meter, BatchMeter):
            meter.use(storages.replies_of(spec).of(unit))
        produced = [
            claim.produced[variant]
            or storages.outcomes_of(spec).earlier(Unit(unit.position, variant), job.lease.generation)
            for variant in spec.variants_for(unit.column)
        ]
        pair = pair_of(spec, storages.of(spec), unit, claim.pair, produced)
        facts = work.facts_of(pair)
        if cause := next((outcome for outcome in produced if outcome and outcome.mark is Mark.FAILED), None):
            return recorder.settle(spec, meter, _inherited(unit, facts, plan, cause))
        try:
            if _needs_isolation(claim.losses, column.lane) and self._isolate is not None:
                return self._isolate(job)
            returned = _retrying(meter, column.key, partial(_work, plan, component, pair, job, meter, loop))
            if isinstance(component, Variant):
                made = Outcome(unit, Mark.PRODUCED, facts, variant=spec.side_of(unit.column))
                return recorder.settle(spec, meter, self._with_trace(spec, made, returned))
            outcome = work.decided(unit, facts, component, returned, meter.attempts + 1)
        except Refused as refusal:
            recorder.fail_run(str(refusal), refused=1)
            return recorder.hand_back(spec, meter, Postponed())
        except Deferred:
            return recorder.hold_back(spec)
        except Postponed as postponed:
            return recorder.hand_back(spec, meter, postponed)
        except CaseFailed as failure:
            attempts = meter.attempts + (failure.kind is not FailureKind.TRANSIENT) + claim.losses
            outcome = work.failed(unit, facts, failure, attempts)
            outcome = outcome if spec.is_case(unit.column) else outcome._replace(variant=spec.side_of(unit.column))
        return recorder.settle(spec, meter, outcome)

    def _with_trace(self, spec: RunSpec, outcome: Outcome, trace: Trace) -> Outcome:
        data = encode_trace(trace)
        try:
            return self._waves.storages.of(spec).with_trace(outcome, data)
        except StorageError as error:  # It has been paid for, so it waits in Redis with its wave.
            self._waves.storage_failed(spec.run_id, error)
            return outcome._replace(trace=data)

    def tick(self, seconds: float) -> None:
        self._loops.tick(seconds)

    def close(self) -> None:
        self._loops.close()


class _Recorder:
    """All that one job says to the ledger."""

    def __init__(self, redis: Connection, waves: Waves, job: Job) -> None:
        self.ledger = Ledger(redis, job.run_id)
        self._waves = waves
        self._job = job

    def claim(self) -> Claim | Ending:
        """The unit and its data, or how the Celery task ends if there is nothing to do."""
        claim = self.ledger.claim(self._job.lease)
        return claim if isinstance(claim, Claim) else DONE_ALREADY if claim == "done" else STALE

    def carry_out(self, spec: RunSpec, dispatch: Dispatch) -> None:
        self._waves.carry_out(spec, dispatch)

    def settle(self, spec: RunSpec, meter: RunMeter, outcome: Outcome) -> Ending:
        if outcome.mark is Mark.FAILED:
            key = spec.column(outcome.unit.column).key
            where = {"run": self._job.run_id, "task_id": outcome.pair.task_id, "key": key}
            logger.info("Failed (%s): %s", outcome.kind, outcome.text, extra=where)
        counts, dispatch = self.ledger.settle(self._job.lease, spec, outcome, meter.take_writes(final=True))
        if dispatch is None:
            return DONE_ALREADY if counts else HANDED_BACK
        self.carry_out(spec, dispatch)
        return Ending.of(outcome)

    def hand_back(self, spec: RunSpec, meter: RunMeter, postponed: Postponed) -> Ending:
        """Give back a unit that was begun, with what it has spent."""
        lease, writes = self._job.lease, meter.take_writes()
        dispatch = self.ledger.park(
            lease, delay=postponed.delay, attempts=meter.attempts, hold=postponed.hold, before=writes
        )
        self.carry_out(spec, dispatch)
        return HANDED_BACK

    def hold_back(self, spec: RunSpec) -> Ending:
        """Give a unit back to its batch driver. Its wave goes on without it, so the chord counts this Celery task."""
        self.carry_out(spec, self.ledger.hold_back(self._job.lease))
        return HANDED_BACK._replace(in_chord=True)

    def release(self, claim: Claim, *, delay: float) -> Ending:
        """Give back a unit as it was claimed."""
        self.ledger.park(self._job.lease, delay=delay, attempts=claim.attempts)
        return HANDED_BACK

    def fail_run(self, cause: str, **notes: int) -> None:
        self.ledger.halt(self._job.lease.generation, Status.FAILED, cause, workers_dead=False, **notes)


def _work(plan: Plan, component: Component, pair: Pair, job: Job, meter: RunMeter, loop: Loop) -> Any:
    job.timeout = plan.spec.options.timeout
    if component.runs_on is RunsOn.SLOT and not isinstance(component, Variant):
        return work.decide_at_once(component, pair)
    with _one_side_at_a_time(plan, meter.column, job, loop):
        return loop.run(job, lambda: work.perform(plan, component, pair, meter))


def _needs_isolation(losses: int, lane: Lane) -> bool:
    """The policy for lost leases: try again, then in a process of its own, and at last raise the unit's failure."""
    if losses >= _LOSSES_BEFORE_FAILURE:
        raise CaseFailed(FailureKind.WORKER_LOST, f"{losses} processes in a row died while running it.")
    return losses >= _LOSSES_BEFORE_ISOLATION and lane == "fleet"


def _retrying(meter: RunMeter, key: str, attempt: Callable[[], Any]) -> Any:
    """The policy for an error that escaped the work: the unit starts again later if that may help, or else fails.

    Returns the work's value, or raises CaseFailed, Postponed or Refused.
    """
    attempts = meter.attempts
    try:
        returned = attempt()
    except (CaseFailed, Postponed, Refused, Disconnected):
        raise
    except Exception as error:
        if meter.interruption is not None:
            raise meter.interruption from error
        fault = diagnose(error)
        if fault is None or fault.remedy is Remedy.GIVE_UP:
            raise CaseFailed(FailureKind.ERROR, describe(error)) from error
        meter.attempts = attempts  # The whole unit starts again, so its answered calls do not reset the count.
        raise Postponed(delay=meter.backoff(fault, key)) from error
    if isinstance(meter.interruption, Postponed | Refused):
        raise meter.interruption  # The user's code swallowed it, so what it returned is not to be trusted.
    return returned


def _one_side_at_a_time(plan: Plan, column: int, job: Job, loop: Loop) -> AbstractContextManager[None]:
    """The policy for timing: if durations are compared, A and B take turns on the loop. `side_lock` says why."""
    if plan.reads_durations and not plan.spec.is_case(column):
        return loop.side_lock.turn(plan.spec.column(column).key, job)
    return nullcontext()


def pair_of(spec: RunSpec, storage: Storage, unit: Unit, row: bytes | None, produced: list[Outcome | None]) -> Pair:
    """As the unit is to see it. `row` is the stored pair, if the caller has it."""
    stored = storage.read_pair(unit.position) if row is None else EncodedPair.from_bytes(row)
    if None in produced:
        raise DamagedDataError("A variant's trace is no longer stored. If Redis evicts keys, set it to noeviction.")
    made = {spec.side_of(outcome.unit.column): storage.trace_of(outcome) for outcome in produced if outcome}
    return work.as_compared(decode_pair(pair_for(spec, stored.with_traces(made), unit.column)), spec.keep_thinking)


def _inherited(unit: Unit, facts: PairFacts, plan: Plan, cause: Outcome) -> Outcome:
    """A variant that could not be run fails its pair's cases. It does not lose them."""
    key = plan.spec.column(cause.unit.column).key
    side = repr(key) if plan.spec.ranking else key.upper()
    return cause._replace(unit=unit, pair=facts, variant=None, text=f"Variant {side} gave no trace. {cause.text}")
