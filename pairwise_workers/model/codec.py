"""Traces and pairs as bytes, for Redis and the store folder. `values` encodes what is inside them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ag2.eval import Task, Trace

from .errors import PairwiseError
from .packing import pack, pack_small, unpack, unpack_small
from .secrets import describe
from .values import Decoder, Encoder

FORMAT = 1
"""Of one task or trace."""


class DamagedDataError(PairwiseError, ValueError):
    """Stored bytes are not what this release wrote."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Pair:
    """All that the cases of one pair need."""

    index: int
    """Its place in the result, which is A's order."""
    task: Task
    """From the suite, or else a task with only its id."""
    carried: Task | None = None
    """What the sources say of the task, where the suite does not have it."""
    a: Trace | None = None
    b: Trace | None = None
    """None where a variant has yet to produce it, or where it could not be loaded."""
    problem: str | None = None
    """Why a trace could not be loaded."""
    config: dict[str, Any] | None = None
    """This task's own model config, as a `ConfigSpec`."""
    sample: int = 0
    """Counts the pairs of one task."""

    @property
    def known_task(self) -> Task:
        """The task as the built-in comparators and reports see it."""
        return self.carried or self.task


class EncodedPair(NamedTuple):
    """A pair as it is stored. Each trace stands by itself, known by (task, variant, sample)."""

    order: int
    """Its place in A's order."""
    task_id: str
    sample: int
    """Counts the pairs of one task."""
    task: bytes
    traces: list[bytes | None]
    """A's and B's. For a row of a ranking, see `seating`."""

    def with_traces(self, by_place: Mapping[int, bytes | None]) -> "EncodedPair":
        traces = dict(enumerate(self.traces)) | dict(by_place)
        return self._replace(traces=[traces.get(place) for place in range(max(traces, default=-1) + 1)])

    def to_bytes(self) -> bytes:
        return pack(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> "EncodedPair":
        try:
            return cls(*unpack(data))
        except (ValueError, TypeError) as error:
            raise DamagedDataError(f"A stored pair cannot be read: {describe(error)}") from error


class Content(NamedTuple):
    """A pair without what differs between two loads of one file. Packed, it is fit for a fingerprint."""

    order: int
    task: Any
    carried: Any
    a: Any
    b: Any
    problem: str | None
    config: Any


def encode_trace(trace: Trace) -> bytes:
    encoder = Encoder()
    return pack_small([FORMAT, _trace_out(encoder, trace), encoder.incidentals])


def decode_trace(data: bytes) -> Trace:
    try:
        body, decoder = _open(data)
        return _trace_in(decoder, body)
    except Exception as error:
        raise DamagedDataError(f"A stored trace cannot be read: {describe(error)}") from error


def encode_pair(pair: Pair) -> tuple[EncodedPair, Content]:
    """It is compressed as it enters the run's file, which another thread can do."""
    encoder, traces, bodies = Encoder(), list[bytes | None](), []
    task, carried = _task_out(encoder, pair.task), pair.carried and _task_out(encoder, pair.carried)
    about = pack([FORMAT, [task, carried, pair.problem, pair.config], encoder.incidentals])
    for trace in (pair.a, pair.b):
        encoder = Encoder()
        bodies.append(trace and _trace_out(encoder, trace))
        traces.append(None if trace is None else pack([FORMAT, bodies[-1], encoder.incidentals]))
    content = Content(pair.index, task, carried, bodies[0], bodies[1], pair.problem, pair.config)
    return EncodedPair(pair.index, pair.task.task_id, pair.sample, about, traces), content


def decode_pair(encoded: EncodedPair) -> Pair:
    a, b = (None if trace is None else decode_trace(trace) for trace in encoded.traces)
    try:
        (task, carried, problem, config), decoder = _open(encoded.task)
        task, carried = _task_in(decoder, task), carried and _task_in(decoder, carried)
    except Exception as error:
        raise DamagedDataError(f"A stored pair cannot be read: {describe(error)}") from error
    return Pair(
        index=encoded.order, task=task, carried=carried, a=a, b=b, problem=problem, config=config, sample=encoded.sample
    )


def decode_format_1_pair(data: bytes) -> Pair:
    """Release 0.1 stored the task and both traces as one value."""
    try:
        (index, task, carried, a, b, problem, config), decoder = _open(data)
        return Pair(
            index=index,
            task=_task_in(decoder, task),
            carried=carried and _task_in(decoder, carried),
            a=a and _trace_in(decoder, a),
            b=b and _trace_in(decoder, b),
            problem=problem,
            config=config,
        )
    except Exception as error:
        raise DamagedDataError(f"A stored pair cannot be read: {describe(error)}") from error


def _open(data: bytes) -> tuple[Any, Decoder]:
    version, body, incidentals = unpack_small(data)
    if version != FORMAT:
        raise ValueError(f"it has format {version}, and this release reads {FORMAT}. Upgrade pairwise-workers.")
    return body, Decoder(incidentals)


def _trace_out(encoder: Encoder, trace: Trace) -> list[Any]:
    return [encoder.encode(part) for part in (trace.events, trace.exception, trace.duration_ms)]


def _trace_in(decoder: Decoder, body: list[Any]) -> Trace:
    events, exception, duration_ms = map(decoder.decode, body)
    return Trace(events=events, exception=exception, duration_ms=duration_ms)


def _task_out(encoder: Encoder, task: Task) -> list[Any]:
    return [
        encoder.encode(part) for part in (task.task_id, task.inputs, task.reference_outputs, task.tags, task.metadata)
    ]


def _task_in(decoder: Decoder, body: list[Any]) -> Task:
    task_id, inputs, reference_outputs, tags, metadata = map(decoder.decode, body)
    return Task(task_id=task_id, inputs=inputs, reference_outputs=reference_outputs, tags=tags, metadata=metadata)
