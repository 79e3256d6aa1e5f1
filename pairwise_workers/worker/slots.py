"""What a slot does with one Celery task: claim the unit, do the work, record what came of it."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from ag2.eval import Trace

from ..comparators.free import Faster, Free
from ..comparators.judge import Judge
from ..ledger.connection import Connection, Disconnected
from ..ledger.dispatch import NOTHING
from ..ledger.ledger import Claim, Lease, Ledger
from ..llm.faults import Remedy, diagnose
from ..llm.interruptions import Postponed, Refused
from ..llm.run_meter import RunMeter
from ..model.codec import DamagedDataError, Pair, decode_pair, decode_trace, encode_trace
from ..model.ids import new_token
from ..model.outcome import CaseFailed, FailureKind, Outcome, PairFacts
from ..model.secrets import describe
from ..model.status import Status
from ..variants.variant import Variant
from . import work
from .job import Job
from .loops import JUDGES, USERS, Loop, OwnLoop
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
        # The judge has a loop to itself, so that users' code can never block it.
        self._loops: dict[str, Loop] = {name: OwnLoop(name, redis) for name in (JUDGES, USERS)}
        if callers_loop is not None:
            self._loops["caller"] = callers_loop

    def handle(
        self, message: UnitMessage, token: str | None = None, on_claim: Callable[[], None] = lambda: None
    ) -> Ending:
        ledger = Ledger(self._redis, message.run_id)
        job = Job(message.run_id, Lease(message.generation, message.unit, token or new_token()))
        claim = ledger.claim(job.lease)
        if not isinstance(claim, Claim):
            return DONE_ALREADY if claim == "done" else STALE
        self.jobs.add(job)
        try:
            on_claim()
            plan = self._plan_for(message.run_id, claim.revision)
            if plan is None or message.unit % plan.spec.width not in plan.components:
                ledger.hand_back(job.lease, delay=1, attempts=claim.attempts, hold=0, before=())
                return HANDED_BACK
            self._waves.carry_out(plan.spec, claim.dispatch)
            return self._run(ledger, plan, job, claim)
        except Disconnected:
            raise
        except Exception as error:  # Damaged data, or a bug of ours. Sending the unit again would only loop.
            logger.exception("The run cannot go on.", extra={"run": message.run_id})
            ledger.halt(Status.FAILED, f"A worker could not handle a case: {describe(error)}")
            ledger.hand_back(job.lease, delay=0, attempts=claim.attempts, hold=0, before=())
            return HANDED_BACK
        finally:
            self.jobs.discard(job)

    def _run(self, ledger: Ledger, plan: Plan, job: Job, claim: Claim) -> Ending:
        spec, unit = plan.spec, job.lease.unit
        component, lane = plan.components[unit % spec.width], spec.column(unit).lane
        loop = self._loops["caller" if lane == "local" else JUDGES if isinstance(component, Judge) else USERS]
        meter = job.meter = RunMeter(ledger, spec, unit, claim.attempts, loop.clients, loop.batcher)
        pair = work.as_compared(_pair(claim), plan)
        facts = work.facts_of(pair)
        try:
            if claim.failed_sides:
                return self._settle(ledger, plan, job, meter, _inherited(unit, facts, plan, claim.failed_sides[0]))
            if claim.losses >= _LOSSES_BEFORE_FAILURE:
                raise CaseFailed(FailureKind.WORKER_LOST, f"{claim.losses} processes in a row died while running it.")
            if claim.losses >= _LOSSES_BEFORE_ISOLATION and lane == "fleet" and self._isolate is not None:
                return self._isolate(job)
            returned = self._attempt(plan, component, pair, job, meter, loop)
            if not spec.is_case(unit) and isinstance(returned, Trace):
                return self._settle(ledger, plan, job, meter, Outcome(unit, "p", facts), encode_trace(returned))
            outcome = work.decided(unit, facts, returned, meter.attempts + 1)
        except Refused as refusal:
            ledger.halt(Status.FAILED, str(refusal), refused=1)
            return self._hand_back(ledger, plan, job, meter, Postponed())
        except Postponed as postponed:
            return self._hand_back(ledger, plan, job, meter, postponed)
        except CaseFailed as failure:
            attempts = meter.attempts + (failure.kind is not FailureKind.TRANSIENT) + claim.losses
            outcome = work.failed(unit, facts, failure, attempts)
        return self._settle(ledger, plan, job, meter, outcome)

    def _attempt(self, plan: Plan, component: Component, pair: Pair, job: Job, meter: RunMeter, loop: Loop) -> Any:
        """Returns the work's value, or raises CaseFailed, Postponed or Refused."""
        job.timeout, key, attempts = plan.spec.options.timeout, plan.spec.column(job.lease.unit).key, meter.attempts
        is_timed = isinstance(component, Variant) and any(c.kind == Faster.name for c in plan.spec.comparators)
        try:
            if isinstance(component, Free) and type(component).compare is Free.compare:
                return work.decide_at_once(component, pair)
            with loop.side_lock.turn(key, job) if is_timed else nullcontext():
                returned = loop.run(job, lambda: work.perform(plan, component, pair, meter))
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

    def _settle(
        self, ledger: Ledger, plan: Plan, job: Job, meter: RunMeter, outcome: Outcome, trace: bytes | None = None
    ) -> Ending:
        if outcome.mark == "f":
            key = plan.spec.column(outcome.unit).key
            where = {"run": job.run_id, "task_id": outcome.pair.task_id, "key": key}
            logger.info("Failed (%s): %s", outcome.detail, outcome.text, extra=where)
        counts, dispatch = ledger.settle(job.lease, plan.spec, outcome, trace, meter.take_writes(final=True))
        self._waves.carry_out(plan.spec, dispatch)
        if not counts:
            return HANDED_BACK
        return DONE_ALREADY if dispatch is NOTHING else Ending.of(outcome)

    def _hand_back(self, ledger: Ledger, plan: Plan, job: Job, meter: RunMeter, postponed: Postponed) -> Ending:
        dispatch = ledger.hand_back(
            job.lease, delay=postponed.delay, attempts=meter.attempts, hold=postponed.hold, before=meter.take_writes()
        )
        self._waves.carry_out(plan.spec, dispatch)
        return HANDED_BACK

    def tick(self, seconds: float) -> None:
        for name, loop in list(self._loops.items()):
            loop.tick(seconds)
            if isinstance(loop, OwnLoop) and loop.abandoned:
                self._loops[name] = OwnLoop(name, self._redis)

    def close(self) -> None:
        for loop in self._loops.values():
            if isinstance(loop, OwnLoop):
                loop.close()


def _pair(claim: Claim) -> Pair:
    if claim.pair is None:
        raise DamagedDataError("Redis has lost some of the run's pairs. Set its maxmemory-policy to noeviction.")
    pair = decode_pair(claim.pair)
    if claim.produced:
        a, b = (None if trace is None else decode_trace(trace) for trace in claim.produced)
        pair = replace(pair, a=a, b=b)
    return pair


def _inherited(unit: int, facts: PairFacts, plan: Plan, cause: Outcome) -> Outcome:
    """A variant that could not be run fails its pair's cases. It does not lose them."""
    side = plan.spec.column(cause.unit).key.upper()
    return cause._replace(unit=unit, pair=facts, text=f"Variant {side} gave no trace. {cause.text}")
