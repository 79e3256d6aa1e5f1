"""From the ledger's outcomes to a result, and back."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

from ag2.eval import PairwiseCase

from ..model.outcome import Failure, Outcome, PairFacts
from ..model.spec import RunSpec
from .result import PairInfo, PairwiseResult, RunFacts


def assemble(
    spec: RunSpec, outcomes: Iterable[Outcome], facts: RunFacts, duration_ms: int, store_dir: Path | None
) -> PairwiseResult:
    """Put outcomes in pair order, then comparator order. A later outcome of a case replaces an earlier one."""
    keys, width, offset = spec.keys, spec.width, len(spec.variants)
    slots: list[PairwiseCase | Failure | None] = [None] * (spec.pairs * len(keys))
    rows: list[tuple[int, PairFacts] | None] = [None] * spec.pairs
    swapped: dict[int, str] = {}
    for outcome in outcomes:
        position, column = divmod(outcome.unit, width)
        if column < offset:
            continue
        pair, key = outcome.pair, keys[column - offset]
        slot = pair.order * len(keys) + column - offset
        if outcome.mark != "f" or rows[pair.order] is None:
            rows[pair.order] = position, pair
        if outcome.mark == "f":
            slots[slot] = outcome.failure(key)
            continue
        detail = {sys.intern(name): _shared(item) for name, item in outcome.read_detail().items()}
        slots[slot] = PairwiseCase(pair.task_id, key, cast(Any, outcome.winner), outcome.text, detail)
        if outcome.swapped_reasoning is not None:
            swapped[slot] = outcome.swapped_reasoning

    pairs: list[PairInfo] = []
    crashed: dict[str, list[str]] = {"a": [], "b": []}
    thinking: dict[str, list[str]] = {"a": [], "b": []}
    for order, row in enumerate(rows):
        if row is None:
            continue
        rows[order] = None
        position, pair = row
        marks = "".join(map(_mark, slots[order * len(keys) : (order + 1) * len(keys)]))
        pairs.append(PairInfo(pair.task_id, sys.intern(marks), position, pair.tags, pair.length_a, pair.length_b))
        for side, did_crash, thought in (
            ("a", pair.crashed_a, pair.thinking_a),
            ("b", pair.crashed_b, pair.thinking_b),
        ):
            if did_crash:
                crashed[side].append(pair.task_id)
            if thought:
                thinking[side].append(pair.task_id)

    decided = (slot for slot, item in enumerate(slots) if isinstance(item, PairwiseCase))
    return PairwiseResult(
        run_id=spec.run_id,
        label=spec.label,
        cases=tuple(item for item in slots if isinstance(item, PairwiseCase)),
        failures=tuple(item for item in slots if isinstance(item, Failure)),
        pairs=tuple(pairs),
        swapped_reasoning={index: swapped[slot] for index, slot in enumerate(decided) if slot in swapped},
        variant_a=spec.variant_a,
        variant_b=spec.variant_b,
        keys=keys,
        created_at=spec.created_at,
        duration_ms=duration_ms,
        n_pairs=spec.pairs,
        store_dir=store_dir,
        facts=facts.model_copy(update={"variant_errors": crashed, "thinking": thinking}),
    )


def decided_outcomes(result: PairwiseResult, spec: RunSpec, orders: list[int]) -> Iterator[Outcome]:
    """A saved result's decided cases as ledger outcomes. `orders` gives each position's place in A's order."""
    cases = enumerate(result.cases)
    crashed = {side: set(ids) for side, ids in result.variant_errors.items()}
    thinking = {side: set(ids) for side, ids in result.facts.thinking.items()}
    for pair in result.pairs:
        facts = PairFacts(
            orders[pair.position],
            pair.task_id,
            pair.tags,
            pair.length_a,
            pair.length_b,
            pair.task_id in crashed["a"],
            pair.task_id in crashed["b"],
            pair.task_id in thinking["a"],
            pair.task_id in thinking["b"],
        )
        for column, mark in enumerate(pair.marks, start=len(spec.variants)):
            if mark in "abt":
                index, case = next(cases)
                if column < spec.width:  # People's labels may have been added as further keys.
                    detail, swapped = json.dumps(case.detail), result.swapped_reasoning.get(index)
                    yield Outcome(pair.position * spec.width + column, mark, facts, case.reasoning, detail, swapped)


def _shared(item: Any) -> Any:
    """Short strings such as "first" recur in every case of a run. Keep one copy."""
    return sys.intern(item) if type(item) is str and len(item) <= 8 else item


def _mark(item: PairwiseCase | Failure | None) -> str:
    return "-" if item is None else "f" if isinstance(item, Failure) else item.winner[0]
