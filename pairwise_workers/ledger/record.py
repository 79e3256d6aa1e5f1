"""A run's record as controllers use it: create, upload, start, read and delete."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import uuid4

from ..model.errors import InputError
from ..model.outcome import Outcome
from ..model.packing import pack, pack_small, unpack, unpack_small
from ..model.spec import Inputs, RunSpec
from ..model.status import Status
from ..model.usage import Spend, Usage
from .connection import Connection, Script, as_dict
from .dispatch import Dispatch
from .layout import FORMAT, RunKeys, event_json, wave_size
from .spending import NANO

_CREATE = Script("run", "create")
_UPLOAD = Script("run", "upload")
_RESTORE = Script("run", "restore")
_REVISE = Script("run", "revise")
_START = Script("run", "start")
_FORGET = Script("run", "forget")

_PAGE = 200

Redo = Literal["new", "rest", "failures", "all"]


@dataclass(frozen=True, slots=True)
class RunState:
    """The changing part of a run's record, at one moment."""

    status: Status
    creator: str
    """Differs between two runs that had the same id one after the other."""
    revision: str
    generation: str
    cause: str | None
    stopping: bool
    refused: bool
    decided: int
    failed: int
    traces: int
    in_flight: int
    resting_seconds: float
    """How long the run will send nothing, because of a rate limit or a backoff."""
    duration_ms: int
    stopped_at: int | None
    ended_at: str | None
    counters: dict[str, int]
    """Usage, as `<column>:<counter>`."""

    def usage(self, spec: RunSpec) -> Usage:
        columns: dict[int, dict[str, int]] = defaultdict(dict)
        for field, amount in self.counters.items():
            number, _, counter = field.partition(":")
            columns[int(number)][counter] = amount
        spends = []
        for column in range(spec.width):
            counted = columns[column]
            cost, unpriced = counted.pop("nanodollars", 0) / NANO, counted.pop("unpriced", 0)
            spends.append(Spend(**counted, cost_usd=None if unpriced else cost))
        by_comparator = dict(zip(spec.keys, spends[len(spec.variants) :], strict=True))
        return Usage.of(by_comparator, dict(zip("ab", spends[: len(spec.variants)], strict=False)))


class RunRecord(RunKeys):
    def create(self, spec: RunSpec, inputs: Inputs, counters: dict[str, int]) -> tuple[bool, str]:
        """Create the run unless it exists. Returns whether this call did, and the run's fingerprint."""
        creator = uuid4().hex
        fields = {
            "format": FORMAT,
            "creator": creator,
            "fingerprint": spec.fingerprint,
            "lanes": "".join(column.lane[0] for column in spec.columns),
            "variants": len(spec.variants),
            "total": spec.pairs * spec.width,
            "event": json.dumps({"run_id": spec.run_id, "label": spec.label})[1:-1],
            "spent_tokens": sum(amount for name, amount in counters.items() if name.endswith("_tokens")),
            "spent_cost": sum(amount for name, amount in counters.items() if name.endswith("nanodollars")),
            **self._limits(spec),
        }
        spec_bytes, inputs_bytes = pack(spec.model_dump()), pack_small(inputs.model_dump())
        fingerprint, created_by = self.evaluate(_CREATE, spec_bytes, inputs_bytes, *_flat(fields))
        created = created_by.decode() == creator
        if created and counters:
            self.redis.call("HSET", self.key("usage"), *_flat(counters))
        return created, fingerprint.decode()

    def revise(self, spec: RunSpec, inputs: Inputs) -> None:
        self.evaluate(_REVISE, pack(spec.model_dump()), pack_small(inputs.model_dump()), *_flat(self._limits(spec)))

    def _limits(self, spec: RunSpec) -> dict[str, Any]:
        return {
            "revision": uuid4().hex[:12],
            "cap": spec.concurrency or 0,
            "max_tokens": spec.options.max_tokens or 0,
            "max_cost": max(1, round(spec.options.max_cost * NANO)) if spec.options.max_cost else 0,
            "keep": self.redis.settings.keep_seconds,
        }

    def upload(self, pairs: Sequence[tuple[int, str, bytes]]) -> bool:
        """Store (position, task id, bytes) of some pairs. False if the run is gone."""
        return bool(self.evaluate(_UPLOAD, *(part for pair in pairs for part in pair)))

    def restore(self, outcomes: Sequence[tuple[Outcome, bytes | None]]) -> None:
        """Before the start: put back outcomes, each with the trace it produced, that an earlier Redis had."""
        encoded = [(outcome.unit, outcome.mark, outcome.to_bytes(), trace or b"") for outcome, trace in outcomes]
        self.evaluate(_RESTORE, pack_small([entry[2] for entry in encoded]), *(p for entry in encoded for p in entry))

    def start(self, spec: RunSpec, redo: Redo) -> Dispatch | None:
        """Begin a generation, unless the run is running. None if Redis lacks the run or some of its pairs."""
        names = {"variant_a": spec.variant_a, "variant_b": spec.variant_b}
        started = event_json(spec, "PairwiseStarted", **names, total=spec.pairs)
        reply = self.evaluate(_START, uuid4().hex[:8], redo, started, wave_size(spec))
        return None if reply is None else Dispatch.read(reply)

    def free_traces(self) -> None:
        self.evaluate(_FORGET, "traces")

    def delete(self) -> None:
        self.evaluate(_FORGET, "all")

    def state(self) -> RunState | None:
        flat, usage, in_flight, clock, due, *queued = self.redis.run(
            ("HGETALL", self.key("state")),
            ("HGETALL", self.key("usage")),
            ("ZCARD", self.key("leases")),
            ("TIME",),
            ("ZRANGE", self.key("delayed"), 0, 0, "WITHSCORES"),
            *(("ZCARD", self.key(f"sent:{lane}")) for lane in ("fleet", "local")),
        )
        fields = {name: value.decode(errors="replace") for name, value in as_dict(flat).items()}
        if "status" not in fields:
            return None
        if int(fields["format"]) > FORMAT:
            raise InputError(f"Run {self.run_id} was stored by a later release. Upgrade pairwise-workers.")
        status = Status(fields["status"])
        now_ms = int(clock[0]) * 1000 + int(clock[1]) // 1000
        running_ms = now_ms - int(fields["resumed_at"]) if status is Status.RUNNING else 0
        wakes_at = max(float(fields.get("hold", 0)), float(due[1]) if due else 0)
        is_resting = status is Status.RUNNING and not in_flight and not any(queued)
        return RunState(
            status=status,
            creator=fields["creator"],
            revision=fields["revision"],
            generation=fields.get("epoch", ""),
            cause=fields.get("cause") or None,
            stopping="stop" in fields and not status.ended,
            refused="refused" in fields,
            decided=int(fields.get("decided", 0)),
            failed=int(fields.get("failed", 0)),
            traces=int(fields.get("traces", 0)),
            in_flight=in_flight,
            resting_seconds=max(0, wakes_at - now_ms) / 1000 if is_resting else 0,
            duration_ms=int(fields.get("duration_ms", 0)) + running_ms,
            stopped_at=int(fields["stopped_at"]) if "stopped_at" in fields else None,
            ended_at=_iso(int(fields["ended_at"])) if "ended_at" in fields else None,
            counters={name: int(amount) for name, amount in as_dict(usage).items()},
        )

    def spec(self) -> RunSpec | None:
        stored = self.redis.call("GET", self.key("spec"))
        return None if stored is None else RunSpec.model_validate(unpack(stored))

    def version(self) -> str | None:
        """The release that the run is for. Unlike `spec`, this reads a run of any release."""
        stored = self.redis.call("GET", self.key("spec"))
        return None if stored is None else str(unpack(stored)["version"])

    def inputs(self) -> Inputs:
        stored = self.redis.call("GET", self.key("inputs"))
        return Inputs() if stored is None else Inputs.model_validate(unpack_small(stored))

    def stored_pairs(self) -> int:
        return int(self.redis.call("HLEN", self.key("pairs")))

    def read_log(self, after: str, block_ms: int) -> tuple[str, list[Outcome], bool]:
        """The next cursor, the outcomes recorded after this one, and whether the log had no more for now."""
        block = ("BLOCK", block_ms) if block_ms else ()
        reply = self.redis.call("XREAD", "COUNT", 10 * _PAGE, *block, "STREAMS", self.key("log"), after)
        entries = reply[0][1] if reply else []
        outcomes = [Outcome.from_bytes(fields[1]) for _, fields in entries if fields[1]]
        return entries[-1][0].decode() if entries else after, outcomes, len(entries) < 10 * _PAGE

    def outcomes(self) -> Iterator[Outcome]:
        """The result as the callbacks have built it, then what the open waves hold. Later ones supersede."""
        # Read first: a wave that closes in between then shows up twice, and not never.
        fresh = self.redis.call("HVALS", self.key("fresh"))
        start = 0
        while parts := self.redis.call("LRANGE", self.key("parts"), start, start + 15):
            start += len(parts)
            for part in parts:
                yield from map(Outcome.from_bytes, unpack_small(part))
        yield from map(Outcome.from_bytes, fresh)

    def produced(self, units: Sequence[int]) -> list[bytes | None]:
        return list(self.redis.call("HMGET", self.key("produced"), *units)) if units else []

    def pairs(self, spec: RunSpec) -> Iterator[tuple[int, bytes | None, list[bytes | None]]]:
        """Each position, its pair, and the traces produced for it."""
        sides = len(spec.variants)
        for start in range(0, spec.pairs, _PAGE):
            positions = range(start, min(start + _PAGE, spec.pairs))
            pairs = self.redis.call("HMGET", self.key("pairs"), *positions)
            traces = self.produced([position * spec.width + side for position in positions for side in range(sides)])
            for offset, position in enumerate(positions):
                yield position, pairs[offset], traces[offset * sides : (offset + 1) * sides]


def run_ids(redis: Connection) -> list[str]:
    """The runs that Redis has, oldest first. This also drops expired runs from the index."""
    index = f"{redis.namespace}:runs"
    listed = [run_id.decode() for run_id in redis.call("ZRANGE", index, 0, -1)]
    exist = redis.run(("PING",), *(("EXISTS", RunKeys(redis, run_id).key("state")) for run_id in listed))[1:]
    if expired := [run_id for run_id, exists in zip(listed, exist, strict=True) if not exists]:
        redis.call("ZREM", index, *expired)
    return [run_id for run_id, exists in zip(listed, exist, strict=True) if exists]


def counters_of(usage: Usage, spec: RunSpec) -> dict[str, int]:
    """The inverse of `RunState.usage`."""
    counters = {}
    for number, column in enumerate(spec.columns):
        spend = (usage.by_comparator if spec.is_case(number) else usage.by_variant).get(column.key, Spend())
        cost = {"unpriced": 1} if spend.cost_usd is None else {"nanodollars": round(spend.cost_usd * NANO)}
        for name, amount in (spend.model_dump(exclude={"cost_usd"}) | cost).items():
            counters[f"{number}:{name}"] = amount
    return counters


def _iso(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")


def _flat(fields: dict[str, Any]) -> list[Any]:
    return [part for field in fields.items() for part in field]
