"""Loading the pairs of a run: from two sources, or from a suite whose traces are yet to be produced."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import replace
from typing import Any

from ag2.eval import Suite, Task, Trace, TraceRef, TraceSource

from ..llm import configs
from ..llm.faults import Remedy, diagnose
from ..model.codec import Pair
from ..model.context import SideContext
from ..model.errors import InputError, PairwiseError
from ..model.secrets import describe
from ..model.text import sample
from ..sources import FileSource, align, open_pair, open_source
from ..sources.context import Context, divide, require_named_inputs
from ..sources.matching import as_first_released, check_named_fields
from ..worker.plan import ModelConfigs
from .pairing import Pairing, pair_sources

_BATCH = 16  # Traces loaded at once from a source that may be remote.
_WAITS = (0.2, 1.0, 3.0)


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

    async def load(index: int) -> Pair:
        task_id, ref_a, ref_b = pairing.pairs[index]
        task = tasks.get(task_id)
        traces: dict[str, Any] = {}
        carried: list[Task | None] = []
        for side, source, ref in (("a", a, ref_a), ("b", b, ref_b)):
            try:
                traces[side] = await _load(source, ref)
                carried.append(None if task else await _carried(source, ref))
            except Exception as error:
                traces["problem"] = f"{side.upper()}'s trace could not be loaded: {describe(error)}"
        bare = Task(task_id=task_id, inputs={})
        pair = Pair(index=index, task=task or bare, carried=_merged(task_id, carried), **traces)
        return _with_context(pair, _context(a, ref_a), _context(b, ref_b)) if has_context else pair

    local = len(files) == 2
    for start in range(0, len(pairing.pairs), _BATCH):
        indexes = range(start, min(start + _BATCH, len(pairing.pairs)))
        for pair in [await load(index) for index in indexes] if local else await asyncio.gather(*map(load, indexes)):
            yield pair


def first_release_sources(a: TraceSource, b: TraceSource) -> tuple[TraceSource, TraceSource]:
    suite = a.aligned_suite if isinstance(a, FileSource) else None
    a, b = (as_first_released(source) if isinstance(source, FileSource) else source for source in (a, b))
    if isinstance(a, FileSource) and isinstance(b, FileSource):
        align(a, b, suite)
    return a, b


def _context(source: TraceSource, ref: TraceRef) -> Context:
    return source.context(ref) if isinstance(source, FileSource) else Context({})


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


async def _carried(source: TraceSource, ref: TraceRef) -> Task | None:
    if isinstance(source, FileSource):
        return await source.task(ref)
    question = ref.metadata.get("input")
    return None if question is None else Task(task_id="", inputs={"input": question})


def _merged(task_id: str, carried: list[Task | None]) -> Task | None:
    """Each part of the task from the first side that has it."""
    known = [task for task in carried if task is not None]
    if not known:
        return None
    inputs, references, tags = zip(*((task.inputs, task.reference_outputs, task.tags) for task in known), strict=True)
    return Task(
        task_id=task_id,
        inputs=next(filter(None, inputs), {}),
        reference_outputs=next(filter(None, references), None),
        tags=next(filter(None, tags), ()),
    )


def check_inputs(tasks: Collection[Task]) -> None:
    require_named_inputs(tasks)
    if missing := [task.task_id for task in tasks if task.inputs.get("input") is None]:
        raise InputError(
            f'These tasks have no input to ask the variants: {sample(missing)}. Give each inputs["input"].'
        )


async def pairs_from_suite(tasks: list[Task], by_task: ModelConfigs) -> AsyncIterator[Pair]:
    """`by_task` holds the configs that travel with their task."""
    for index, task in enumerate(tasks):
        config = by_task.get(task.task_id) if isinstance(by_task, dict) else None
        yield Pair(index=index, task=task, config=None if config is None else configs.to_spec(config).model_dump())
