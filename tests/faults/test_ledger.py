"""The ledger as a state machine: its commands in any order, with messages and commands lost, late and doubled."""

import random
from contextlib import closing
from uuid import uuid4

import pytest

from pairwise_workers import RunOptions, Settings
from pairwise_workers.ledger.connection import Connection
from pairwise_workers.ledger.ledger import Claim, Lease, Ledger
from pairwise_workers.ledger.marks import Marks
from pairwise_workers.ledger.record import Restored, RunRecord
from pairwise_workers.model.outcome import Mark, Outcome, PairFacts
from pairwise_workers.model.spec import Column, Inputs, RunSpec, Unit
from pairwise_workers.model.status import Status
from pairwise_workers.storage.in_redis import RedisStorage
from pairwise_workers.storage.outcomes import Outcomes

OPEN = (Mark.TO_DO, Mark.TO_REDO)


class World:
    """The workers, the broker and the clock. `recorded` is what the ledger must come to hold."""

    def __init__(self, redis, client, chance):
        self.client, self.chance = client, chance
        kinds = [chance.choice(["ref", "ref", "live"]) for _ in range(4)]
        self.spec = RunSpec(
            **{"run_id": "r", "fingerprint": "f", "created_at": "", "label": None, "variant_a": "A", "variant_b": "B"},
            pairs=chance.randint(1, 40),
            variants=[Column(key=key, kind=kind) for key, kind in zip("ab", kinds, strict=False)][
                : chance.choice([0, 2])
            ],
            comparators=[Column(key=str(n), kind=kind) for n, kind in enumerate(kinds[2 : chance.randint(3, 4)])],
            concurrency=chance.choice([None, 1, 5]),
            options=RunOptions(stop_early=True),  # For its small waves.
        )
        self.ledger, self.record = Ledger(redis, "r"), RunRecord(redis, "r")
        self.storage = RedisStorage(self.record)
        self.messages, self.held, self.waves, self.recorded = [], [], [], {}
        self.record.create(self.spec, Inputs())
        self.record.finish_upload(self.spec, Inputs(), Restored(1, [], Marks(self.spec), {}))
        self.take(self.record.start(self.spec, "new"))

    def take(self, dispatch):
        self.messages += [(dispatch.generation, send.number) for send in dispatch.sends(self.spec)]
        self.waves += [wave for wave, _ in dispatch.opened] + dispatch.overdue

    def one_of(self, items, *, may_stay):
        """What stays is delivered, or done, once more later."""
        index = self.chance.randrange(len(items))
        return items[index] if may_stay and self.chance.random() < 0.15 else items.pop(index)

    def claim(self, may_stay=True):
        if not self.messages:
            return
        lease, before = Lease(*self.one_of(self.messages, may_stay=may_stay), uuid4().hex), self.record.state()
        claim = self.ledger.claim(lease)
        if isinstance(claim, Claim):
            assert lease.generation == before.generation and not before.stopping and not before.status.ended
            marks = self.record.marks(self.spec)
            assert marks[claim.unit] in OPEN
            assert len(claim.produced) == len(self.spec.variants) * self.spec.is_case(claim.unit.column)
            for variant, outcome in enumerate(claim.produced):
                unit = Unit(claim.unit.position, variant)
                found = outcome or Outcomes(self.record, self.storage).earlier(unit, lease.generation)
                assert found == self.recorded[unit] and found.mark is marks[unit]
            self.held.append((lease, claim.unit))
            self.take(claim.dispatch)

    def settle(self, may_fail=True):
        if not self.held:
            return
        lease, unit = self.one_of(self.held, may_stay=may_fail)
        mark = self.chance.choice([Mark.A, Mark.B, Mark.TIE]) if self.spec.is_case(unit.column) else Mark.PRODUCED
        mark = Mark.FAILED if may_fail and self.chance.random() < 0.15 else mark
        outcome = Outcome(unit, mark, PairFacts(unit.position, "t"), uuid4().hex, kind="missing_data")
        was_open, generation = self.record.marks(self.spec)[unit] in OPEN, self.record.state().generation
        if dispatch := self.ledger.settle(lease, self.spec, outcome)[1]:
            assert was_open and lease.generation == generation
            self.recorded[unit] = outcome
            self.take(dispatch)

    def park(self):
        if self.held:
            lease, _ = self.one_of(self.held, may_stay=True)
            self.take(self.ledger.park(lease, delay=self.chance.choice([0, 30]), attempts=self.chance.randint(0, 2)))

    def renew(self):
        self.ledger.renew(lease for lease, _ in self.held)

    def close_wave(self, may_stay=True):
        if self.waves and (outcomes := self.ledger.full_wave(wave := self.one_of(self.waves, may_stay=may_stay))):
            self.storage.write_wave(wave, outcomes)
            self.take(self.ledger.close_wave(wave, "callback"))

    def lose_a_message(self):
        if self.messages:
            self.one_of(self.messages, may_stay=False)

    def kill_a_worker(self):
        if self.held:
            self.one_of(self.held, may_stay=False)

    def let_time_pass(self):
        """Every lease ends, and everything that was sent, parked or full is long overdue. Then someone sweeps."""
        key = self.record.key
        for unit, entry in self.client.hgetall(key("units")).items():
            phase, _, *token = entry.split()
            self.client.hset(key("units"), unit, b" ".join([phase, b"1", *token]))
        for name in ("parked", "full"):
            for member in self.client.zrange(key(name), 0, -1):
                self.client.zadd(key(name), {member: 1})
        self.client.hdel(key("state"), "swept_at", "quiet_until")
        self.take(self.ledger.sweep())

    def halt(self):
        state = self.record.state()
        meant = self.chance.choice([None, state.generation, state.generation - 1])
        self.ledger.halt(meant, Status.CANCELLED, "", workers_dead=self.chance.random() < 0.3)
        after = self.record.state()
        assert (after.stopping or after.status.ended) == (
            state.stopping or state.status.ended or meant != state.generation - 1
        )

    def resume(self):
        self.take(self.record.start(self.spec, self.chance.choice(["new", "rest", "failures", "all"])))

    def check(self):
        state, marks, key = self.record.state(), self.record.marks(self.spec), self.record.key
        for unit, outcome in self.recorded.items():
            assert marks[unit] is outcome.mark or (outcome.mark, marks[unit]) == (Mark.FAILED, Mark.TO_REDO)
        assert marks.data.count(Mark.TO_DO.encode()) == len(marks.data) - len(self.recorded)
        assert state.decided == marks.count(Mark.A, Mark.B, Mark.TIE) and state.failed == marks.count(Mark.FAILED)
        assert state.traces == marks.count(Mark.PRODUCED, Mark.FAILED, traces=True)

        out = self.client.hgetall(key("units"))
        counted = {name.decode(): value for name, value in self.client.hgetall(key("state")).items()}
        ready = {lane: self.client.zrange(key(f"ready:{lane}"), 0, -1) for lane in ("fleet", "local")}
        assert state.in_flight == sum(entry.startswith(b"l") for entry in out.values())
        assert len(out) == state.in_flight + sum(int(counted.get(f"queued:{lane}", 0)) for lane in ready)
        assert len(out) <= (self.spec.concurrency or len(marks.data))
        assert all(int(counted.get(f"ready:{lane}", 0)) == len(units) for lane, units in ready.items())
        assert int(counted.get("tried", 0)) == self.client.hlen(key("tries"))
        scheduled = [*out, *ready["fleet"], *ready["local"], *self.client.zrange(key("parked"), 0, -1)]
        assert len(set(scheduled)) == len(scheduled) and all(chr(marks.data[int(n)]) in OPEN for n in scheduled)
        assert not (state.status.ended and scheduled)

    def finish(self):
        """With no more faults, the run must come to its end from wherever it is."""
        for _ in range(200):
            if (status := self.record.state().status) is Status.COMPLETE:
                return
            if status.ended:
                self.take(self.record.start(self.spec, "rest"))
            while self.messages or self.held or self.waves:
                self.claim(may_stay=False)
                self.settle(may_fail=False)
                self.close_wave(may_stay=False)
            self.let_time_pass()
        raise AssertionError("The run hangs.")


STEPS = {
    **{World.claim: 30, World.settle: 25, World.close_wave: 5, World.let_time_pass: 4, World.resume: 6},
    **{World.park: 4, World.renew: 1, World.lose_a_message: 2, World.kill_a_worker: 2, World.halt: 1},
}


@pytest.mark.parametrize("seed", range(12))
def test_every_unit_ends_with_the_first_outcome_that_was_recorded_for_it(shared_redis, seed):
    settings, chance = Settings(redis_url=shared_redis.url, namespace=f"t{uuid4().hex}"), random.Random(seed)
    with closing(Connection(settings)) as redis:
        world = World(redis, shared_redis.client, chance)
        for step in chance.choices(list(STEPS), list(STEPS.values()), k=300):
            step(world)
            world.check()
        world.finish()
        world.check()

        assert len(world.recorded) == world.spec.pairs * world.spec.width
        assert Outcomes(world.record, world.storage).current(world.recorded) == world.recorded
        world.record.delete()
        assert not shared_redis.client.keys(world.record.key("*"))
