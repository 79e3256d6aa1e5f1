"""Traces and pairs as bytes, for Redis and the store folder. `values` encodes what is inside them."""

from dataclasses import dataclass
from typing import Any

from ag2.eval import Task, Trace

from .errors import PairwiseError
from .packing import pack, pack_small, unpack_small
from .secrets import describe
from .values import Decoder, Encoder

FORMAT = 1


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

    @property
    def known_task(self) -> Task:
        """The task as the built-in comparators and reports see it."""
        return self.carried or self.task


def encode_trace(trace: Trace) -> bytes:
    encoder = Encoder()
    return pack_small([FORMAT, _trace_out(encoder, trace), encoder.incidentals])


def decode_trace(data: bytes) -> Trace:
    try:
        body, decoder = _open(data)
        return _trace_in(decoder, body)
    except Exception as error:
        raise DamagedDataError(f"A stored trace cannot be read: {describe(error)}") from error


def encode_pair(pair: Pair) -> tuple[bytes, bytes]:
    """The pair's bytes, and its content alone: equal for two loads of one file, and so fit for a fingerprint."""
    encoder = Encoder()
    body = [
        pair.index,
        _task_out(encoder, pair.task),
        pair.carried and _task_out(encoder, pair.carried),
        pair.a and _trace_out(encoder, pair.a),
        pair.b and _trace_out(encoder, pair.b),
        pair.problem,
        pair.config,
    ]
    return pack_small([FORMAT, body, encoder.incidentals]), pack(body)


def decode_pair(data: bytes) -> Pair:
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
