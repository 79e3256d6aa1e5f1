"""The driver of a batch run: one worker at a time, for each lane, sends its batches and collects them.

A unit of a batched column gets no Celery task until all its replies are in the storage. To learn what it lacks, the
driver *rehearses* it: it runs the judge or variant with a `BatchMeter`, which answers from the storage and notes any
other call. Those calls go into a batch, and when that has ended the unit is rehearsed again. Once it lacks nothing it
is released, and a worker runs it in the same way and records the outcome. So no request is ever stored, and a second
turn, a second try and a judge's reminder are all just the next batch.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from ...ledger.batcher import Batcher
from ...ledger.batches import Batch, BatchState, DriverLedger, Overtaken, Stage
from ...ledger.connection import Connection
from ...ledger.ledger import Ledger
from ...ledger.record import RunRecord
from ...llm.batch.meter import BatchMeter, Call
from ...llm.clients import Clients
from ...llm.faults import ProviderError, Remedy, diagnose
from ...llm.interruptions import Deferred, Refused
from ...llm.meter import current_meter
from ...llm.prices import missing_price
from ...model.errors import Disconnected, InputError, StorageError
from ...model.outcome import Mark
from ...model.secrets import describe
from ...model.spec import Lane, Unit
from ...model.status import Status
from ...storage.outcomes import Outcomes
from ...storage.replies import place_of
from .. import work
from ..plan import Plan
from ..slots import pair_of
from ..waves import Waves
from .account import Account, accounts_of
from .sending import Budget, Sender
from .tracking import Tracker

logger = logging.getLogger(__name__)

_TURN_SECONDS = 0.2
# A batch is asked about after a tenth of the time that it has been watched, within these bounds.
_SHORTEST_POLL, _LONGEST_POLL = _TURN_SECONDS, 60.0
_NOTE_SECONDS = 10
_RELEASED_AT_ONCE = 512
_FEWEST_MORE_PAIRS = 8


class Driver:
    def __init__(self, redis: Connection, waves: Waves, plan: Plan, lane: Lane) -> None:
        spec = plan.spec
        self.ledger = DriverLedger(redis, spec, plan.revision, lane, partial(waves.carry_out, spec))
        self.stopped = threading.Event()
        self._waves = waves
        self._plan = plan
        self._lane = lane
        self._columns = [number for number, column in enumerate(spec.columns) if column.lane == lane]
        self._polls: dict[object, tuple[float, float]] = {}
        """For each batch, since when it has been watched and when to ask next."""
        self._looked_through: object = None
        self._noted_at = -math.inf
        self._trouble = ""
        self._clients = Clients()
        self._batcher = Batcher(redis)

    def run(self) -> None:
        """Until the run ends, or it is stopped. Call it on a thread of its own, while holding the lease."""
        spec = self._plan.spec
        with suppress(Overtaken, Disconnected), closing(asyncio.new_event_loop()) as self._loop:
            try:
                apis = {column: api for column, api in self._plan.batch_apis.items() if column in self._columns}
                self._storage = self._waves.storages.of(spec)
                self._trackers = [Tracker(account, self.ledger, spec, self._storage) for account in accounts_of(apis)]
                while not self.stopped.is_set():
                    before = self._looked_through
                    self._turn()
                    if self._looked_through == before:
                        self.stopped.wait(_TURN_SECONDS)
            except (Overtaken, Disconnected):
                raise
            except StorageError as error:
                self._waves.storage_failed(spec.run_id, error)
            except (Refused, InputError) as refusal:
                self._halt(Status.FAILED, str(refusal), refused=1)
            except Exception as error:  # Damaged data, a full disk, or a bug of ours.
                if self._halt(Status.FAILED, f"A worker could not handle the run's batches: {describe(error)}"):
                    logger.exception("The run cannot go on.", extra={"run": spec.run_id})

    def _halt(self, status: Status, cause: str, **notes: int) -> bool:
        """False if the run is no longer this driver's, as when Redis has lost it."""
        redis = self.ledger.redis
        if is_own := self.ledger.lease(redis.settings.lease_seconds):
            Ledger(redis, self.ledger.run_id).halt(None, status, cause, workers_dead=False, **notes)
        return is_own

    def _turn(self) -> None:
        state = self.ledger.state()
        if state.is_stopping or not state.kinds:
            return
        if time.monotonic() - self._noted_at > _NOTE_SECONDS:
            self._note_server()
        if state.kinds[self._columns[0]] == "?" or self._lane in state.lost_since:
            self._begin(state)
        else:
            self._poll(state)
            resting = [(tracker.account.is_resting, tracker.account.setbacks) for tracker in self._trackers]
            situation = state.revision, state.generation, state.is_idle, state.closing, resting
            if situation != self._looked_through:
                self._looked_through = situation
                self._go_on()
        if (trouble := " ".join(filter(None, (t.account.trouble for t in self._trackers)))) != self._trouble:
            self.ledger.report(trouble)
            self._trouble = trouble

    def _note_server(self) -> None:
        self.ledger.note_server()
        self._noted_at = time.monotonic()

    def _begin(self, state: BatchState) -> None:
        """No unit runs before each server has shown that it has a batch API."""
        options = self._plan.spec.options
        for account in (tracker.account for tracker in self._trackers if not state.closing):
            for api in account.apis.values() if options.max_cost else ():
                if problem := missing_price(api.endpoint, options.prices):
                    raise Refused(problem)
            if not account.is_resting:
                with self._asking(account):
                    account.api.check()
            if account.setbacks >= options.max_attempts and not state.revision:  # Nothing has ever been sent.
                raise Refused(f"Its batch API cannot be reached. {account.trouble}")
            if account.trouble:
                return
        for tracker in self._trackers if self._lane in state.lost_since else ():
            tracker.begin_search(state.lost_since[self._lane])
        self.ledger.declare([column for tracker in self._trackers for column in tracker.account.apis])

    def _poll(self, state: BatchState) -> None:
        now, polls, self._polls = time.monotonic(), self._polls, {}
        for tracker in self._trackers:
            for batch in tracker.account.own(state.out):
                since, due = polls.get(key := (batch.name, batch.stage, state.closing), (now, now))
                if now >= due and not tracker.account.is_resting:
                    due = now + min(max(_SHORTEST_POLL, (now - since) / 10), _LONGEST_POLL)
                    with self._asking(tracker.account, heals=batch.remote_id is not None):
                        tracker.look_at(batch, self.ledger.state(with_ended=batch.remote_id is None))
                self._polls[key] = since, due

    def _go_on(self) -> None:
        self._note_server()
        state = self.ledger.state(with_ended=True)
        spec, trackers = self._plan.spec, self._trackers
        if self._lane in state.lost_since or not self._fetch_lost_replies(state):
            return
        # A case waits until no trace is under way, or each handful of them would make a batch.
        columns = [
            c for t in trackers for c in t.account.apis if state.is_idle or not spec.variants or not spec.is_case(c)
        ]
        if self._look_through(state, sorted(columns)) or not state.is_idle:
            return
        if any(_is_worth_waiting_for(batch, state) for tracker in trackers for batch in tracker.account.own(state.out)):
            return
        if not state.closing and next(self.ledger.units_left(spec, state, self._columns), None):
            return
        # A batch's hard cases come back last and together, so failures are weighed only when none is outstanding.
        is_failing = not state.closing and self.ledger.is_failing(spec, state)
        if (is_failing or state.horizon >= spec.pairs * spec.width) and not self._tidy_up(state):
            return
        if is_failing:
            cause = f"Nearly every case of a comparator was failing. The latest: {state.latest_fault}"
            self._halt(Status.FAILED, cause)
        else:
            self.ledger.done(state.generation, self._next_horizon(state))

    def _fetch_lost_replies(self, state: BatchState) -> bool:
        """True if there are none."""
        place = place_of(self._plan.spec)
        lost = [(t, batch) for t in self._trackers for batch in t.account.own(state.ended) if batch.place != place]
        for tracker, batch in lost:
            if not tracker.account.is_resting:
                with self._asking(tracker.account):
                    tracker.fetch_again(batch)
        return not lost

    def _look_through(self, state: BatchState, columns: list[int]) -> bool:
        """Release or send whatever waits for the driver. True if there was anything."""
        spec, budget = self._plan.spec, Budget(state.cost_left, state.tokens_left)
        outcomes = Outcomes(RunRecord(self.ledger.redis, spec.run_id), self._storage)
        ready, found, searched = list[Unit](), False, set[Account]()
        with ExitStack() as stack:
            senders = {
                t: stack.enter_context(closing(Sender(t, self.ledger, state, budget, spec.options)))
                for t in self._trackers
            }
            by_column = {column: tracker for tracker in self._trackers for column in tracker.account.apis}
            blocked = set[Tracker]()
            for unit in self._waiting_units(state, columns):
                if (tracker := by_column[unit.column]) in blocked:
                    continue
                found, account, sender = True, tracker.account, senders[tracker]
                if not (calls := self._rehearse(unit, account, outcomes, state)):
                    ready.append(unit)
                elif not state.closing and sender.takes_more:
                    with self._asking(account, heals=False):
                        if account not in searched and tracker.adopt_strays(state):
                            return True
                        searched.add(account)
                        sender.add(unit, calls)
                elif not state.closing:
                    blocked.add(tracker)
                if len(blocked) == len(senders):
                    break
                if len(ready) == _RELEASED_AT_ONCE:
                    self.ledger.release(ready)
                    ready = []
            if ready:
                self.ledger.release(ready)
            for tracker, sender in senders.items():
                if not tracker.account.is_resting:
                    with self._asking(tracker.account, heals=False):
                        sender.send()
        if blocked and not state.out and Budget(state.cost_left, state.tokens_left).is_spent:
            cause = f"The run has spent its {'max_cost' if state.cost_left <= 0 else 'max_tokens'}."
            self._halt(Status.BUDGET_EXHAUSTED, cause)
        return found and not state.closing

    def _waiting_units(self, state: BatchState, columns: list[int]) -> Iterator[Unit]:
        """In a run that is closing, only those that a batch may have brought something for."""
        sent = [batch for batch in state.out if batch.stage is not Stage.SEARCHING]
        for unit, waits in self.ledger.units_left(self._plan.spec, state, columns):
            if self.stopped.is_set():
                raise Overtaken
            if waits and not _covered(unit, sent) and (not state.closing or _covered(unit, state.ended)):
                yield unit

    def _rehearse(self, unit: Unit, account: Account, outcomes: Outcomes, state: BatchState) -> list[Call]:
        """The calls that the unit lacks. If it comes to a failure, recording that is up to its Celery task."""
        plan, spec = self._plan, self._plan.spec
        sides = spec.variants_for(unit.column)
        produced = [outcomes.earlier(Unit(unit.position, side), state.generation) for side in sides]
        if any(outcome and outcome.mark is Mark.FAILED for outcome in produced):
            return []
        pair = pair_of(spec, self._storage, unit, None, produced)
        meter = BatchMeter(self.ledger, spec.options, unit.column, 0, self._clients, self._batcher)
        meter.use(self._waves.storages.replies_of(spec).of(unit))
        current_meter.set(meter)
        try:
            self._loop.run_until_complete(work.perform(plan, plan.components[unit.column], pair, meter))
        except Deferred:
            if state.closing and (writes := meter.take_writes()):  # Half a verdict is still good for the cache.
                self.ledger.redis.run(*writes)
            return list(meter.missing.values())
        except (Disconnected, Refused):
            raise
        except Exception:
            return []
        finally:
            account.quirks[unit.column] = account.quirks.get(unit.column, frozenset()) | meter.quirks
        return []

    def _tidy_up(self, state: BatchState) -> bool:
        """True if there was nothing left to remove."""
        searches = [] if state.closing else [batch for batch in state.out if batch.stage is Stage.SEARCHING]
        left = [*searches, *(batch for batch in state.ended if batch.output_files)]
        kept = [(tracker, batch) for tracker in self._trackers for batch in tracker.account.own(left)]
        for tracker, batch in kept:
            if not tracker.account.is_resting:
                with self._asking(tracker.account):
                    tracker.tidy_up(batch)
        return not kept

    def _next_horizon(self, state: BatchState) -> int:
        """Twice as many pairs if the run may stop early, and no more than its budget seems to be good for."""
        spec = self._plan.spec
        so_far = max(state.horizon, state.finished) // spec.width
        affordable = math.floor(so_far / state.used_share) if state.used_share else spec.pairs
        wanted = min(2 * so_far if spec.options.stop_early else spec.pairs, affordable)
        return max(wanted, so_far + _FEWEST_MORE_PAIRS)

    @contextmanager
    def _asking(self, account: Account, *, heals: bool = True) -> Iterator[None]:
        """The policy for a provider's errors: wait out those that pass, for as long as it takes."""
        try:
            yield
        except (ProviderError, ConnectionError) as error:
            fault = diagnose(error)
            if fault is None or fault.remedy in (Remedy.END_RUN, Remedy.GIVE_UP):
                raise Refused(f"{account.api.endpoint} refused the run: {describe(error)}") from error
            account.setbacks += 1
            account.rest(fault.message, account.setbacks, fault.wait)
        else:
            if heals and not account.is_resting:
                account.setbacks, account.trouble = 0, ""


def _is_worth_waiting_for(batch: Batch, state: BatchState) -> bool:
    """In a run that has no other work. A batch that may be someone else's is not ours to cancel."""
    if state.closing:
        return not (batch.has_suspects and state.closing is not Status.BUDGET_EXHAUSTED)
    return batch.stage is not Stage.SEARCHING


def _covered(unit: Unit, batches: list[Batch]) -> bool:
    return any(batch.covers(unit) for batch in batches)
