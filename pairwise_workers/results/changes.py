"""What has changed for B between two runs over the same tasks."""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import Literal

from ..model.answers import questions
from ..model.codec import DamagedDataError
from ..model.errors import InputError, MissingFileError
from ..model.frozen import Frozen
from ..model.outcome import Mark
from ..model.text import sample
from .loading import load_result
from .result import PairwiseResult
from .stored import stored_pairs

Standing = Literal["won", "tied", "lost"]
_STANDINGS: dict[str, Standing] = {Mark.B: "won", Mark.TIE: "tied", Mark.A: "lost"}


class TaskChange(Frozen):
    task_id: str
    before: Standing
    after: Standing
    question: str | None
    """None where a run's file is not beside its result."""


class KeyChanges(Frozen):
    """A task counts once, by the majority of its samples, and only if both runs decided it."""

    newly_lost: tuple[TaskChange, ...]
    newly_won: tuple[TaskChange, ...]
    newly_tied: tuple[TaskChange, ...]
    unchanged: int
    undecided: int
    """Tasks of both runs that failed, or were not reached, in one of them."""


class Changes(Frozen):
    before: str
    after: str
    """The ids of the runs."""
    by_key: dict[str, KeyChanges]
    cautions: tuple[str, ...]


def changes_between(
    before: PairwiseResult | str | os.PathLike[str], after: PairwiseResult | str | os.PathLike[str]
) -> Changes:
    """The tasks that B newly lost, won or tied in the later run, for each comparator that both runs have."""
    old, new = (run if isinstance(run, PairwiseResult) else load_result(run) for run in (before, after))
    if not (keys := [key for key in new.keys if key in old.keys]):
        raise InputError(f"The runs share no comparator: one has {sample(old.keys)}, and the other {sample(new.keys)}.")
    earlier, later = ({task.task_id: task.marks for task in run.sample().tasks()} for run in (old, new))
    if not (shared := [task_id for task_id in later if task_id in earlier]):
        raise InputError(
            f"The runs share no task: one has {sample(list(earlier))}, and the other {sample(list(later))}."
        )
    asked_then, asked_now = _questions(old, set(shared)), _questions(new, set(shared))
    reworded = [i for i in shared if asked_then.get(i) and asked_now.get(i) and asked_then[i][0] != asked_now[i][0]]
    left_out = set(reworded)
    same = [task_id for task_id in shared if task_id not in left_out]
    by_key = {}
    for key in keys:
        then, now = old.keys.index(key), new.keys.index(key)
        found: dict[Standing, list[TaskChange]] = {"lost": [], "won": [], "tied": []}
        unchanged = undecided = 0
        for task_id in same:
            was, stands = _STANDINGS.get(earlier[task_id][then]), _STANDINGS.get(later[task_id][now])
            if was is None or stands is None:
                undecided += 1
            elif was == stands:
                unchanged += 1
            else:
                question = asked_now[task_id][1] if task_id in asked_now else None
                found[stands].append(TaskChange(task_id=task_id, before=was, after=stands, question=question))
        by_key[key] = KeyChanges(
            newly_lost=tuple(found["lost"]),
            newly_won=tuple(found["won"]),
            newly_tied=tuple(found["tied"]),
            unchanged=unchanged,
            undecided=undecided,
        )
    cautions = _cautions(old, new, keys)
    if reworded:
        cautions.append(
            f"{len(reworded):,} task(s) have another question under the same id, and are left out: {sample(reworded)}."
        )
    if alone := len(earlier) + len(later) - 2 * len(shared):
        cautions.append(f"{alone:,} task(s) are in only one of the runs, and are left out.")
    return Changes(before=old.run_id, after=new.run_id, by_key=by_key, cautions=tuple(cautions))


def _questions(result: PairwiseResult, task_ids: Collection[str]) -> dict[str, tuple[int, str]]:
    """A hash of each task's turns, and how the first begins."""
    positions = {pair.task_id: pair.position for pair in result.table.pairs() if pair.task_id in task_ids}
    found = {}
    with suppress(MissingFileError, DamagedDataError):
        for _, pair in stored_pairs(result, positions.values()):
            if asked := questions(pair.known_task, *filter(None, (pair.a, pair.b))):
                found[pair.task.task_id] = hash(tuple(map(str.strip, asked))), asked[0][:200]
    return found


def _cautions(old: PairwiseResult, new: PairwiseResult, keys: list[str]) -> list[str]:
    then, now = (run.facts.inputs.provenance.comparators for run in (old, new))
    cautions = [
        f"{key!r} is not the same comparator in both runs, so a change may be its own."
        for key in keys
        if key in then and key in now and then[key] != now[key]
    ]
    if old.variant_a != new.variant_a:
        cautions.append(f"B met {old.variant_a!r} in the earlier run and {new.variant_a!r} in the later one.")
    return cautions
