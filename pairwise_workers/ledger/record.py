"""A run's record as controllers use it: create, start, read and delete."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple
from uuid import uuid4

from ..model.outcome import Mark
from ..model.packing import pack, pack_small, unpack, unpack_small
from ..model.spec import Inputs, RankingInputs, RunSpec, Unit, Wave
from .batches import server_id
from .connection import Connection
from .dispatch import Dispatch
from .layout import FORMAT, RunKeys, event_json, first_horizon, number_of, run_script, wave_pairs
from .marks import Marks
from .spending import budget_fields, usage_fields
from .state import RunState, read_state

_CREATE = run_script("schedule", "create")
_KEEP_UPLOAD = run_script("schedule", "keep_upload")
_FINISH_UPLOAD = run_script("schedule", "format_1", "finish_upload")
_REVISE = run_script("schedule", "revise")
_START = run_script("schedule", "start")
_FORGET = run_script("schedule", "format_1", "forget")

Redo = Literal["new", "rest", "failures", "all", "recall"]


class Restored(NamedTuple):
    """Outcomes from before this upload, which the storage now has."""

    generation: int
    waves: Sequence[Wave]
    marks: Marks
    counters: Mapping[str, int]
    """What they cost."""
    excused: int = 0
    """How many of the failures are no fault."""


class RunRecord(RunKeys):
    def create(self, spec: RunSpec, inputs: Inputs) -> tuple[bool, str]:
        """Create the run unless it exists. Returns whether this call did, and the run's fingerprint."""
        creator = uuid4().hex
        fields = {
            "creator": creator,
            "fingerprint": spec.fingerprint,
            "lanes": "".join(column.lane[0] for column in spec.columns),
            "variants": len(spec.variants),
            "total": spec.pairs * spec.width,
            "event": json.dumps({"run_id": spec.run_id, "label": spec.label})[1:-1],
            **self._fields(spec),
        }
        fingerprint, created_by = self.evaluate(_CREATE, *_packed(spec, inputs), *_flat(fields))
        return created_by.decode() == creator, fingerprint.decode()

    def keep_upload(self) -> bool:
        """Call this every few minutes while uploading, or the run expires. False if it is gone."""
        return bool(self.evaluate(_KEEP_UPLOAD))

    def finish_upload(self, spec: RunSpec, inputs: Inputs, restored: Restored) -> bool:
        """This also turns an ended run of format 1 into one of today's. False if the run is gone."""
        marks = restored.marks
        fields = {
            "generation": restored.generation,
            "decided": marks.count(Mark.A, Mark.B, Mark.TIE),
            "failed": marks.count(Mark.FAILED),
            "excused": restored.excused,
            "traces": marks.count(Mark.PRODUCED, Mark.FAILED, traces=True),
            **usage_fields(restored.counters),
            **self._fields(spec),
        }
        names = " ".join(wave.name for wave in restored.waves)
        return bool(self.evaluate(_FINISH_UPLOAD, *_packed(spec, inputs), bytes(marks.data), names, *_flat(fields)))

    def revise(self, spec: RunSpec, inputs: Inputs, *, uploaded: bool = True) -> None:
        self.evaluate(_REVISE, int(uploaded), *_packed(spec, inputs), *_flat(self._fields(spec)))

    def _fields(self, spec: RunSpec) -> dict[str, Any]:
        """What the scripts need to know of the spec."""
        return {
            "format": FORMAT,
            "revision": uuid4().hex[:12],
            "storage": spec.storage.kind,
            "cap": spec.concurrency or 0,
            **budget_fields(spec.options),
            "keep": self.redis.settings.keep_seconds,
        }

    def start(self, spec: RunSpec, redo: Redo) -> Dispatch | None:
        """Begin a generation, unless the run is running. None if Redis lacks the run, or it is not uploaded."""
        names = {"variants": spec.names} if spec.ranking else {"variant_a": spec.variant_a, "variant_b": spec.variant_b}
        started = event_json(spec, "PairwiseStarted", **names, total=spec.pairs)
        batch = (first_horizon(spec), server_id(self.redis)) if spec.options.batch else ()
        reply = self.evaluate(_START, redo, started, wave_pairs(spec), int(spec.finds_best), *batch)
        return None if reply is None else Dispatch.read(reply)

    def free_traces(self) -> None:
        """Those that Redis holds, if the run has nothing left to do."""
        self.evaluate(_FORGET, "traces")

    def delete(self) -> None:
        self.evaluate(_FORGET, "all")

    def state(self) -> RunState | None:
        return read_state(self)

    def spec(self) -> RunSpec | None:
        stored = self.redis.call("GET", self.key("spec"))
        return None if stored is None else RunSpec.model_validate(unpack(stored))

    def version(self) -> str | None:
        """The release that the run is for. Unlike `spec`, this reads a run of any release."""
        stored = self.redis.call("GET", self.key("spec"))
        return None if stored is None else str(unpack(stored)["version"])

    def inputs(self) -> Inputs:
        stored = self.redis.call("GET", self.key("inputs"))
        fields = {} if stored is None else unpack_small(stored)
        return (RankingInputs if "meetings" in fields else Inputs).model_validate(fields)

    def marks(self, spec: RunSpec) -> Marks:
        return Marks(spec, self.redis.call("GET", self.key("marks")))

    def lease_ends(self, spec: RunSpec, units: Sequence[Unit]) -> list[int | None]:
        """For each unit that is running, a time that changes for as long as its worker lives."""
        entries = self.redis.call("HMGET", self.key("units"), *(number_of(unit, spec) for unit in units))
        return [int(entry.split()[1]) if entry and entry.startswith(b"l") else None for entry in entries]

    def open_waves(self) -> list[Wave]:
        return sorted(map(Wave.parse, self.redis.call("HKEYS", self.key("waves"))))

    def ended_waves(self, start: int = 0, most: int | None = None) -> list[Wave]:
        """In the order in which they ended. The list only grows."""
        last = -1 if most is None else start + most - 1
        return list(map(Wave.parse, self.redis.call("LRANGE", self.key("results"), start, last)))

    def drop_held(self, wave: Wave) -> None:
        """Once the storage has a wave that a stop cut short."""
        self.redis.run(("UNLINK", self.key(f"wave:{wave.name}")), ("SREM", self.key("held"), wave.name))

    def outcomes_in(self, wave: Wave, known: Collection[bytes] = ()) -> dict[bytes, bytes]:
        """The encoded outcomes that Redis has of a wave, by a name of their unit, without the `known` ones."""
        key = self.key(f"wave:{wave.name}")
        names = [name for name in self.redis.call("HKEYS", key) if name not in known]
        found = zip(names, self.redis.call("HMGET", key, *names) if names else (), strict=True)
        outcomes = {name: data for name, data in found if data is not None}
        return outcomes if len(outcomes) == len(names) else {}  # It has just moved to the storage.


def run_ids(redis: Connection) -> list[str]:
    """The runs that Redis has, oldest first. This also drops expired runs from the index."""
    index = f"{redis.namespace}:runs"
    listed = [run_id.decode() for run_id in redis.call("ZRANGE", index, 0, -1)]
    exist = redis.run(("PING",), *(("EXISTS", RunKeys(redis, run_id).key("state")) for run_id in listed))[1:]
    if expired := [run_id for run_id, exists in zip(listed, exist, strict=True) if not exists]:
        redis.call("ZREM", index, *expired)
    return [run_id for run_id, exists in zip(listed, exist, strict=True) if exists]


def _packed(spec: RunSpec, inputs: Inputs) -> tuple[bytes, bytes]:
    return pack(spec.model_dump()), pack_small(inputs.model_dump())


def _flat(fields: Mapping[str, Any]) -> list[Any]:
    return [part for field in fields.items() for part in field]
