"""The pairs of two sides, ready to be loaded: two sources, or a suite of which a side has yet to make its answers."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ag2.eval import Task

from ..model.codec import Pair
from ..model.spec import Inputs
from ..model.text import sample
from ..sources import FileSuite
from ..variants.variant import Variant
from ..worker.plan import ModelConfigs
from . import loading
from .reuse import reuse
from .sides import Side


class Pairs(NamedTuple):
    total: int
    loaded: AsyncIterator[Pair]
    """In A's order."""


@dataclass(frozen=True)
class Comparison:
    sides: Sequence[Side]
    pairs: Pairs
    as_first_released: Callable[[], Awaitable[Pairs]]
    """The pairs as release 0.1 read them."""
    inputs: Inputs
    keep_thinking: bool
    warnings: Sequence[str] = ()


async def of_sources(source_a: Any, source_b: Any, tasks: FileSuite | None) -> Comparison:
    a, b = loading.as_sources(source_a, source_b, tasks)
    pairing = await loading.list_pairs(a, b)
    by_id = {task.task_id: task for task in tasks or ()}
    parts = [part for part in (a, b, tasks) if part is not None]
    notes = [note for part in parts for note in getattr(part, "notes", ())]
    if tasks is not None and (absent := [task_id for task_id, _, _ in pairing.pairs if task_id not in by_id]):
        notes.append(f"{len(absent)} pair(s) have no task in the suite: {sample(absent)}.")
    inputs = Inputs(
        unmatched=pairing.unmatched,
        repeated=pairing.repeated,
        notes=notes + pairing.notes(),
        skipped=[line for part in parts for line in getattr(part, "skipped", ())],
        numbered=pairing.numbered,
    )

    async def as_first_released() -> Pairs:
        plain = {} if tasks is None else {task.task_id: task for task in tasks.without_context()}
        sides = loading.first_release_sources(a, b)
        then = await loading.list_pairs(*sides)
        return Pairs(len(then), loading.pairs_from_sources(*sides, then, plain, with_context=False))

    pairs = Pairs(len(pairing), loading.pairs_from_sources(a, b, pairing, by_id))
    return Comparison((a, b), pairs, as_first_released, inputs, _keeps_thinking(parts), pairing.warnings())


async def over_suite(
    suite: FileSuite, tasks: list[Task], notes: list[str], sides: Sequence[Side], config: ModelConfigs, repeats: int
) -> Comparison:
    """`tasks` and `notes` are from `tasks_to_ask`. `config` is what travels to the workers."""
    sources = {at: side for at, side in enumerate(sides) if not isinstance(side, Variant)}
    inputs = Inputs(notes=notes, skipped=suite.skipped, repeats=repeats)
    reused, tasks, inputs = await reuse(sources, suite, tasks, inputs)

    async def as_first_released() -> Pairs:
        then = list(suite.without_context())
        return Pairs(len(then) * repeats, loading.pairs_from_suite(then, config, repeats))

    made = loading.pairs_from_suite(tasks, config, repeats)
    for each in reused:
        made = each.added_to(made)
    pairs = Pairs(len(tasks) * repeats, made)
    return Comparison(sides, pairs, as_first_released, inputs, _keeps_thinking([suite, *sources.values()]))


def _keeps_thinking(parts: Sequence[object]) -> bool:
    return any(getattr(part, "keep_thinking", False) for part in parts)
