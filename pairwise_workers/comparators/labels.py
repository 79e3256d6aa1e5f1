"""A sheet of people's labels, as a comparator or as more keys of a finished result."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ag2.eval import PairwiseOutcome, Task, Trace

from ..model.codec import Pair
from ..model.component import Metering, PairCheck
from ..model.disk_list import DiskList
from ..model.errors import InputError
from ..model.ids import id_text
from ..model.labels import Label, case_fields, latest, time_after
from ..model.outcome import CaseFailed, FailureKind
from ..model.provenance import ComparatorInfo
from ..model.text import sample, shorten
from ..results.criteria import Criterion, criteria_of, criteria_to_ask, criterion_of, unplaced_label_keys
from ..results.labelling import (
    MEASURES,
    NOTE_PREFIX,
    FoundPair,
    is_from_ag2,
    owner_of,
    owners_of,
    pairs_of_tasks,
    with_labels,
)
from ..results.result import PairwiseResult
from ..results.wording import count
from ..sources.labels import SheetLabel, SheetLabels, read_labels, which_criterion
from ..storage.label_file import read_label_file
from .comparator import Comparator, EachPair, JudgedOutcome

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


class LabelsComparator(Comparator):
    """It holds what it read from a file, so it runs in the controller."""

    metering = Metering.NO_CALLS

    def __init__(self, key: str, labels: SheetLabels, person: str, named: str | None = None) -> None:
        self.key = key
        self._labels = labels
        asked, called = _asked_and_called(labels, named)
        self._info = ComparatorInfo(measures=MEASURES, person=person, criterion=asked, checks=called)

    def info(self) -> ComparatorInfo:
        return self._info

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
        detail, judging = case_fields(label.winner, label.first_variant)
        return JudgedOutcome(label.winner, None, detail, judging=judging)


def human_labels(
    path: PathLike, *, key: str = "human", criterion: str | None = None, key_file: PathLike | None = None
) -> LabelsComparator:
    """A comparator that answers from a filled-in sheet of `export_labels`, or from one of AG2's manifests.

    A sheet's key file is looked for beside it. `criterion` chooses among the file's, and the labels then check the
    judge of that key, even if its wording has changed.
    """
    found = _read(path, criterion, key_file)
    if len(found) > 1:
        raise which_criterion(Path(path), [labels.criterion for labels in found])
    return LabelsComparator(key, found[0], key, criterion)


def labels_comparators(path: PathLike, person: str = "human") -> list[LabelsComparator]:
    """One for each criterion of a sheet."""
    found = _read(path, None, None)
    keys = [person] if len(found) == 1 else [f"{person}/{shorten(own.criterion.key or '', 40)}" for own in found]
    return [LabelsComparator(key, labels, person) for key, labels in zip(keys, found, strict=True)]


def add_labels(
    result: PairwiseResult,
    path: PathLike,
    *,
    key: str = "human",
    criterion: str | None = None,
    key_file: PathLike | None = None,
) -> PairwiseResult:
    """A copy of the result, not yet saved, with the labels of the person `key`.

    They replace that person's earlier sheet for the same criteria. `criterion` chooses among the file's, or says which
    comparator's it is where the file names none.
    """
    labelled, replaced = with_sheet(result, path, key, criterion, key_file)
    if replaced:
        logger.warning("%s To keep both, give each its own key=.", replaced_sentence(replaced, key))
    if unplaced := [one for one in unplaced_label_keys(labelled.table, labelled.facts) if one not in result.keys]:
        logger.warning("The labels under %s check no judge. Say which they are for with criterion=.", sample(unplaced))
    return labelled


def replaced_sentence(replaced: int, person: str) -> str:
    return f"These labels replaced the {count(replaced, 'label')} that the result had under {person!r}."


def with_sheet(
    result: PairwiseResult, path: PathLike, person: str, named: str | None, key_file: PathLike | None
) -> tuple[PairwiseResult, int]:
    """The labelled result, and how many earlier labels the sheet replaced."""
    if person in result.keys and person not in result.table.label_keys:
        raise InputError(f"The result already has a comparator {person!r}. Give the labels another key.")
    criteria, sheets = criteria_of(result.table, result.facts), _read(path, named, key_file)
    names = _criterion_names(sheets, criteria, named, path)
    tasks = list(dict.fromkeys(task_id for labels in sheets for task_id in labels.by_task))
    pairs = list(pairs_of_tasks(result, set(tasks)))
    file = result.given_labels.file
    earlier = latest((*(read_label_file(file) if file else ()), *result.given_labels.labels))
    now = time_after(earlier)
    added = [
        Label(person, name, found.task_id, found.digest, label.winner, label.first_variant, "sheet", now + 1)
        for name, labels in zip(names, sheets, strict=True)
        for found in pairs
        if (label := _label_of(found, labels)) and label.preferred is not None
    ]
    if not added:
        ids = DiskList(result.table.task_ids())
        raise InputError(f"No label fits this result: {path} has {sample(tasks)}, and it {sample(ids)}.")

    # Labels that check no judge are replaced too: adding a sheet again is how they are given one.
    owners = {(person, name) for name in (*names, None, *(labels.criterion.text for labels in sheets))}
    cleared = [key for key, owner in owners_of(result).items() if owner in owners]
    own = [label for label in earlier if label.is_vote and owner_of(label, criteria) in owners]
    withdrawn = [label._replace(choice="withdrawn", at=now) for label in own if label.source == "sheet"]
    from_page = len(own) - len(withdrawn)
    replaced = max(len(withdrawn), sum(sum(result.tally(key)) for key in cleared) - from_page)
    labelled = with_labels(result, (*earlier, *withdrawn, *added), cleared)
    labelled.last_gate = None
    prefix = f"{NOTE_PREFIX}{person!r}: "
    labelled.add_notes((prefix + note for note in _notes(result, sheets, pairs)), replacing=prefix)
    return labelled, replaced


def _read(path: PathLike, criterion: str | None, key_file: PathLike | None) -> list[SheetLabels]:
    return read_labels(Path(path), criterion, None if key_file is None else Path(key_file))


def _asked_and_called(labels: SheetLabels, named: str | None) -> tuple[str | None, str | None]:
    """A sheet's key counts only if the user names it: unrelated criteria are all called "judge"."""
    asked = labels.criterion
    return asked.text, None if asked.text and named is None else asked.key or named


def _criterion_names(
    sheets: Sequence[SheetLabels], criteria: Sequence[Criterion], named: str | None, path: PathLike
) -> list[str | None]:
    """What the labels of each of a file's criteria record. None for a sheet that names none, beside several judges.

    One judge takes a sheet of any one criterion, as in release 0.1. It is checked only by labels for its own.
    """
    names, takes_any = [], len(sheets) == len(criteria_to_ask(criteria)) == 1
    for labels in sheets:
        asked = labels.criterion
        if asked.key is None and named is not None:
            criteria_to_ask(criteria, named)
        found = criterion_of(criteria, *_asked_and_called(labels, named))
        if found is None and asked.key is not None and not takes_any:
            keys = [key for criterion in criteria for key in criterion.keys]
            cure = "Leave them out with --criterion." if len(sheets) > 1 else "Export a new sheet."
            cure = f"If {asked.key!r} still asks the same, add --criterion {asked.key}." if asked.key in keys else cure
            raise InputError(
                f"{path} has labels for {asked.text or asked.key!r:.200}, which none of {sample(keys, 20)} asks. {cure}"
            )
        names.append(found.name if found else asked.text)
    if max(Counter(names).values()) > 1:
        raise which_criterion(Path(path), [labels.criterion for labels in sheets])
    return names


def _label_of(found: FoundPair, labels: SheetLabels) -> SheetLabel | None:
    if found.pair is not None and found.pair.a is not None and found.pair.b is not None:
        return labels.find(found.task_id, found.pair.a, found.pair.b)
    # AG2 kept no answers. Its pairs and its manifest are both in A's order.
    candidates = labels.by_task.get(found.task_id)
    return candidates[min(int(found.digest), len(candidates) - 1)] if candidates else None


def _notes(result: PairwiseResult, sheets: Sequence[SheetLabels], pairs: Sequence[FoundPair]) -> Iterator[str]:
    known = {found.task_id for found in pairs}
    given: dict[str, None] = {}
    for labels in sheets:
        own = {task_id: None for task_id, rows in labels.by_task.items() if any(row.preferred for row in rows)}
        given |= own
        if blanks := len(labels.by_task) - len(own):
            of = f" for {labels.criterion.key!r:.60}" if len(sheets) > 1 else ""
            tasks = count(len(labels.by_task), "task")
            yield f"{blanks:,} of {tasks} left blank{of}. If the hard ones were skipped, the rest mislead."
    if strangers := [task_id for task_id in given if task_id not in known]:
        yield f"left out {count(len(strangers), 'task')} that this result lacks: {sample(strangers)}."
    rows = (row for labels in sheets for own in labels.by_task.values() for row in own)
    if is_from_ag2(result) or any(row.digests is None for row in rows):
        yield "matched by task id alone, since the answers were not there to check."
