"""Loading the pairs of a run: from two sources, or from a suite whose traces are yet to be produced."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import Any

from ag2.eval import Suite, Task, Trace, TraceRef, TraceSource

from ..llm import configs
from ..llm.faults import Remedy, diagnose
from ..model.codec import Pair
from ..model.context import SideContext
from ..model.errors import InputError, PairwiseError
from ..model.secrets import describe
from ..sources import FileSource, align, open_pair, open_source
from ..sources.context import Context, divide
from ..sources.matching import as_first_released, check_named_fields
from ..sources.stored_run import NeverAnsweredError
from ..worker.plan import ModelConfigs
from .pairing import Pairing, pair_sources

_BATCH = 16  # Traces loaded at once from a source that may be remote.
_WAITS = (0.2, 1.0, 3.0)
_NO_CONTEXT = Context({})


def as_sources(a: Any, b: Any, suite: Suite | None) -> tuple[TraceSource, TraceSource]:
    """Paths are opened, and sources checked."""
    if isinstance(a, str | os.PathLike) and isinstance(b, str | os.PathLike):
        return open_pair(a, b, suite=suite)
    a, b = (open_source(side) if isinstance(side, str | os.PathLike) else side for side in (a, b))
    for name, source in (("source_a", a), ("source_b", b)):
        if not isinstance(source, TraceSource):
            raise InputError(f"{name} is a {type(source).__name__}. Pass an AG2 TraceSource, or the path of a file.")
    if isinstance(a, FileSource) and isinstance(b, FileSource):
        align(a, b, suite)
    else:
        check_named_fields(a, b, suite)
    return a, b


async def list_pairs(a: TraceSource, b: TraceSource) -> Pairing:
    try:
        return await pair_sources(a, b)
    except PairwiseError:
        raise
    except Exception as error:
        raise InputError(f"A source could not list its traces: {describe(error)}") from error


async def pairs_from_sources(
    a: TraceSource, b: TraceSource, pairing: Pairing, tasks: dict[str, Task], *, with_context: bool = True
) -> AsyncIterator[Pair]:
    """Without context, and from `first_release_sources`, the pairs are those of release 0.1."""
    files = [source for source in (a, b) if isinstance(source, FileSource)]
    has_context = with_context and any(source.reading.context_names for source in files)

    async def load(index: int, task_id: str, *rows: int) -> Pair:
        task = tasks.get(task_id)
        traces: list[Trace | None] = [None, None]
        contexts = [_NO_CONTEXT, _NO_CONTEXT]
        carried: list[Task | None] = []
        problem = None
        for side, source in enumerate((a, b)):
            row = rows[side]
            try:
                if isinstance(source, FileSource):
                    record = source.index.record(row)
                    if has_context:
                        contexts[side] = source.context_of(record)
                    traces[side] = await source.trace_of(record)
                    carried.append(None if task else source.task_of(record, row, task_id))
                else:
                    ref = pairing.refs[side][row]
                    traces[side] = await _load(source, ref)
                    carried.append(None if task else _carried(ref, task_id))
            except Exception as error:
                problem = _problem(side, error)
        task = task or Task(task_id=task_id, inputs={})
        pair = Pair(index=index, task=task, carried=_merged(*carried), a=traces[0], b=traces[1], problem=problem)
        return _with_context(pair, *contexts) if has_context else pair

    loads = (load(index, *entry) for index, entry in enumerate(pairing.pairs))
    if len(files) == 2:
        for loading in loads:
            yield await loading
    else:
        while batch := list(islice(loads, _BATCH)):
            for pair in await asyncio.gather(*batch):
                yield pair


def _problem(side: int, error: Exception) -> str:
    if isinstance(error, NeverAnsweredError):
        return f"Variant {'AB'[side]} gave no trace when it was run. {error}"
    return f"{'AB'[side]}'s trace could not be loaded: {describe(error)}"


def first_release_sources(a: TraceSource, b: TraceSource) -> tuple[TraceSource, TraceSource]:
    suite = a.aligned_suite if isinstance(a, FileSource) else None
    a, b = (as_first_released(source) if isinstance(source, FileSource) else source for source in (a, b))
    if isinstance(a, FileSource) and isinstance(b, FileSource):
        align(a, b, suite)
    return a, b


def _with_context(pair: Pair, of_a: Context, of_b: Context) -> Pair:
    task, own_a, own_b = divide(pair.known_task, of_a, of_b)
    carried = pair.carried if task is pair.known_task else task
    return replace(pair, carried=carried, a=_beginning_with(own_a, pair.a), b=_beginning_with(own_b, pair.b))


def _beginning_with(context: dict[str, Any], trace: Trace | None) -> Trace | None:
    if trace is None or not context:
        return trace
    events = [SideContext(fields=context), *trace.events]
    return Trace(events=events, exception=trace.exception, duration_ms=trace.duration_ms)


async def _load(source: TraceSource, ref: TraceRef, waits: Sequence[float] = _WAITS) -> Trace:
    """A remote source gets a few tries, since a trace that fails now is missing for the whole run."""
    try:
        trace = await source.load(ref)
    except Exception as error:
        fault = diagnose(error)
        if not waits or fault is None or fault.remedy not in (Remedy.RETRY, Remedy.SLOW_DOWN):
            raise
        await asyncio.sleep(waits[0])
        return await _load(source, ref, waits[1:])
    if not isinstance(trace, Trace):
        raise TypeError(f"the source returned a {type(trace).__name__}")
    return trace


def _carried(ref: TraceRef, task_id: str) -> Task | None:
    question = ref.metadata.get("input")
    return None if question is None else Task(task_id=task_id, inputs={"input": question})


def _merged(a: Task | None = None, b: Task | None = None) -> Task | None:
    """Each part of the task from the first side that has it."""
    if a is None:
        a, b = b, None
    if a is None:
        return None
    b = b or a
    return Task(
        task_id=a.task_id,
        inputs=a.inputs or b.inputs,
        reference_outputs=a.reference_outputs or b.reference_outputs or None,
        tags=a.tags or b.tags,
        metadata=(a if a.inputs else b).metadata,
    )


async def pairs_from_suite(tasks: list[Task], by_task: ModelConfigs, repeats: int = 1) -> AsyncIterator[Pair]:
    """`by_task` holds the configs that travel with their task."""
    for index, (task, number) in enumerate(product(tasks, range(repeats))):
        config = by_task.get(task.task_id) if isinstance(by_task, dict) else None
        spec = None if config is None else configs.to_spec(config).model_dump()
        yield Pair(index=index, task=task, config=spec, sample=number)


async def with_answer(pair: Pair, side: int, source: TraceSource, row: int, refs: Sequence[TraceRef]) -> Pair:
    """A suite's pair, with a source's trace on one side."""
    contexts = [_NO_CONTEXT, _NO_CONTEXT]
    try:
        if isinstance(source, FileSource):
            record = source.index.record(row)
            trace, contexts[side] = await source.trace_of(record), source.context_of(record)
        else:
            trace = await _load(source, refs[row])
    except Exception as error:
        return replace(pair, problem=_problem(side, error))
    return _with_context(replace(pair, b=trace) if side else replace(pair, a=trace), *contexts)
