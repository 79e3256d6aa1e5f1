"""People's labels, as a comparator or as one more key of a finished result."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ag2.eval import PairwiseOutcome, Task, Trace

from ..model.codec import Pair
from ..model.component import Metering, PairCheck
from ..model.disk_list import DiskList
from ..model.errors import InputError
from ..model.ids import id_text
from ..model.outcome import CaseFailed, Decider, FailureKind, Judging
from ..model.provenance import ComparatorInfo
from ..model.text import sample
from ..results.result import PairwiseResult
from ..results.rows import Decided, Row
from ..results.stored import stored_pairs
from ..results.table import Table
from ..results.wording import count
from ..sources.labels import Label, Labels, read_labels
from .comparator import Comparator, EachPair, JudgedOutcome

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

_INFO = ComparatorInfo(measures="Which answer people preferred.")


class LabelsComparator(Comparator):
    """It holds what it read from a file, so it runs in the controller."""

    metering = Metering.NO_CALLS

    def __init__(self, key: str, labels: Labels) -> None:
        self.key = key
        self._labels = labels

    def info(self) -> ComparatorInfo:
        return _INFO

    def pair_checks(self) -> list[PairCheck]:
        return [EachPair(self._check_pair)]

    def _check_pair(self, pair: Pair) -> None:
        """Refuse a label made for other answers, before anything is paid for."""
        if pair.a is not None and pair.b is not None:
            self._labels.find(id_text(pair.task.task_id), pair.a, pair.b)

    async def compare(
        self, *, task: Task, trace_a: Trace, trace_b: Trace, reference_outputs: dict[str, Any] | None
    ) -> PairwiseOutcome:
        label = self._labels.find(id_text(task.task_id), trace_a, trace_b)
        if label is None:
            raise CaseFailed(FailureKind.MISSING_DATA, "Nobody labelled this pair.")
        return JudgedOutcome(label.winner, None, _detail(label), judging=_judging(label))


def human_labels(
    path: PathLike, *, key: str = "human", criterion: str | None = None, key_file: PathLike | None = None
) -> LabelsComparator:
    """A comparator that answers from a filled-in sheet of `export_labels`, or from one of AG2's manifests.

    A sheet's key file is looked for beside it. `criterion` chooses among those of a manifest.
    """
    return LabelsComparator(key, _read(path, criterion, key_file))


def add_labels(
    result: PairwiseResult,
    path: PathLike,
    *,
    key: str = "human",
    criterion: str | None = None,
    key_file: PathLike | None = None,
) -> PairwiseResult:
    """A copy of the result, not yet saved, with the labels under `key`. They replace any earlier labels there."""
    labelled = with_labels(result, path, key, criterion, key_file)
    if key in result.keys:
        logger.warning("%s To keep both, give each its own key=.", replaced_sentence(result, key))
    return labelled


def replaced_sentence(result: PairwiseResult, key: str) -> str:
    earlier = sum(result.tally(key))
    return f"These labels replaced the {count(earlier, 'label')} that the result had under {key!r}."


def with_labels(
    result: PairwiseResult, path: PathLike, key: str, criterion: str | None, key_file: PathLike | None
) -> PairwiseResult:
    if key in result.keys and key not in result.table.label_keys:
        raise InputError(f"The result already has a comparator {key!r}. Give the labels another key.")
    labels = _read(path, criterion, key_file)
    wanted = {pair.position: pair.task_id for pair in result.table.pairs() if pair.task_id in labels.by_task}
    found = _match(result, labels, wanted)
    if not found:
        ids = DiskList(result.table.task_ids())
        raise InputError(f"No label fits this result: {path} has {sample(list(labels.by_task))}, and it {sample(ids)}.")

    keys = (*(name for name in result.keys if name != key), key)
    table = Table(keys, _labelled_rows(result.table, key, found), in_memory=result.table.in_memory)

    prefix, inputs = f"Labels {key!r}: ", result.facts.inputs
    notes = [note for note in inputs.notes if not note.startswith(prefix)]
    notes += (prefix + note for note in _notes(result, labels, set(wanted.values())))
    provenance = inputs.provenance.model_copy(update={"comparators": inputs.provenance.comparators | {key: _INFO}})
    inputs = inputs.model_copy(update={"notes": notes, "provenance": provenance})
    labelled = PairwiseResult(
        run_id=result.run_id,
        label=result.label,
        table=table,
        variant_a=result.variant_a,
        variant_b=result.variant_b,
        keys=keys,
        created_at=result.created_at,
        duration_ms=result.duration_ms,
        n_pairs=result.n_pairs,
        store_dir=result.store_dir,
        facts=result.facts.model_copy(update={"inputs": inputs}),
    )
    labelled.replayed = result.replayed
    return labelled


def _labelled_rows(table: Table, key: str, labels: dict[int, Label]) -> Iterator[Row]:
    kept = [column for column, name in enumerate(table.keys) if name != key]
    for row in table.rows():
        added = None
        if label := labels.get(row.position):
            added = Decided(row.task_id, key, label.winner, None, _detail(label), judging=_judging(label))
        yield Row(row.task_id, [*(row.cells[column] for column in kept), added], *row[2:])


def _read(path: PathLike, criterion: str | None, key_file: PathLike | None) -> Labels:
    return read_labels(Path(path), criterion, None if key_file is None else Path(key_file))


def _detail(label: Label) -> dict[str, Any]:
    """The same as AG2 records."""
    return {"preferred": label.preferred, "first_variant": label.first_variant}


def _judging(label: Label) -> Judging:
    return Judging(Decider.PERSON, label.first_variant, drawn=True)


def _match(result: PairwiseResult, labels: Labels, wanted: dict[int, str]) -> dict[int, Label]:
    """The labels by the position of their pair. `wanted` has the task id at each position that may have one."""
    found: dict[int, Label | None] = {}
    if _is_from_ag2(result):  # It kept no answers. Its pairs and its manifest are both in A's order.
        seen: Counter[str] = Counter()
        for position, task_id in wanted.items():
            candidates = labels.by_task[task_id]
            found[position] = candidates[min(seen[task_id], len(candidates) - 1)]
            seen[task_id] += 1
    else:
        for position, pair in stored_pairs(result, wanted):
            if pair.a is not None and pair.b is not None:
                found[position] = labels.find(wanted[position], pair.a, pair.b)
    return {position: label for position, label in found.items() if label and label.preferred is not None}


def _notes(result: PairwiseResult, labels: Labels, known: set[str]) -> list[str]:
    notes = []
    blank = {task_id: all(label.preferred is None for label in own) for task_id, own in labels.by_task.items()}
    if blanks := sum(blank.values()):
        notes.append(
            f"{blanks:,} of {count(len(blank), 'task')} left blank. If the hard ones were skipped, the rest mislead."
        )
    if strangers := [task_id for task_id in blank if not blank[task_id] and task_id not in known]:
        notes.append(f"left out {count(len(strangers), 'task')} that this result lacks: {sample(strangers)}.")
    if _is_from_ag2(result) or any(label.digests is None for own in labels.by_task.values() for label in own):
        notes.append("matched by task id alone, since the answers were not there to check.")
    return notes


def _is_from_ag2(result: PairwiseResult) -> bool:
    return result.facts.fingerprint is None
