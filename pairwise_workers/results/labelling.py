"""People's labels as keys of a result: one for each person and criterion, after the run's own.

A label joins a pair only if that pair still has the answers that the person saw.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import NamedTuple, cast

from ..model.codec import DamagedDataError, Pair
from ..model.errors import InputError, SaveError
from ..model.labels import Label, case_fields, latest, pair_digest
from ..model.provenance import ComparatorInfo
from ..storage.label_file import read_label_file
from .criteria import Criterion, criteria_of, criteria_of_labels, criterion_of, info_of, person_of
from .data import GivenLabels
from .gate import after_labels
from .result import PairwiseResult
from .rows import Cell, Decided, Row, Winner
from .stored import stored_pairs
from .table import Table

logger = logging.getLogger(__name__)

MEASURES = "Which answer people preferred."
NOTE_PREFIX = "Labels "
"""Begins each of a result's notes on a sheet."""

_UNREADABLE = InputError, DamagedDataError, SaveError

Owner = tuple[str, str | None]
"""Of a key of labels: the person, and the name of the criterion."""


class FoundPair(NamedTuple):
    position: int
    task_id: str
    digest: str
    pair: Pair | None
    """None in a result of AG2's, which kept no answers. The digest then only counts the task's pairs."""


@dataclass(slots=True)
class _Column:
    info: ComparatorInfo
    key: str | None = None
    cells: dict[int, Cell] = field(default_factory=dict)
    """By position."""


def with_stored_labels(result: PairwiseResult, file: Path) -> PairwiseResult:
    """A result opens even if its labels do not, and then says so."""
    result.given_labels = GivenLabels(file)
    try:
        labelled = with_labels(result, labels) if (labels := read_label_file(file)) else result
    except _UNREADABLE as error:
        result.given_labels = GivenLabels(file, problem=str(error))
        return result
    if labelled is not result and result.last_gate is not None:
        labelled.last_gate = after_labels(result.last_gate, result, labelled)
    return labelled


def with_labels_kept(result: PairwiseResult, earlier: PairwiseResult | None) -> PairwiseResult:
    """For a run that is saved anew. Labels that only its earlier JSON has are kept where the answers are as long."""
    labelled = result
    if result.given_labels.file is not None:
        labelled = with_stored_labels(result, result.given_labels.file)
    if earlier is not None and (keys := [key for key in earlier.keys if key not in result.keys]):
        given = labelled.given_labels
        try:
            labelled = with_labels(labelled, _only_in_json(earlier, result))
        except _UNREADABLE as error:  # The run itself must still be saved.
            logger.warning("The labels under %s must be added to the run again. %s", ", ".join(keys), error)
        else:
            labelled.add_notes(note for note in earlier.facts.inputs.notes if note.startswith(NOTE_PREFIX))
        if given.problem:  # Nothing is written to a file that cannot be read.
            labelled.given_labels = given
    if labelled is not result:
        labelled.ask(labelled.facts.question)
    return labelled


def with_labels(result: PairwiseResult, added: Iterable[Label], cleared: Collection[str] = ()) -> PairwiseResult:
    """A copy with these labels and those that it was given before. The keys in `cleared` lose their other cases."""
    labels = latest((*result.given_labels.labels, *added))
    criteria, columns = criteria_of(result.table, result.facts), _columns(result, cleared)
    positions: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for found in pairs_of_tasks(result, {label.task_id for label in labels}):
        positions[found.task_id, found.digest].append(found.position)
    stale = 0
    for label in labels:
        owner, places = owner_of(label, criteria), positions.get((label.task_id, label.pair), [])
        if label.source == "page" and owner not in columns and not criterion_of(criteria, label.criterion):
            places = []  # The run had its criterion once. A sheet's may be foreign, and the result then says so.
        stale += label.is_vote and not places
        info = ComparatorInfo(measures=MEASURES, person=owner[0], criterion=owner[1])
        for position in places:
            columns.setdefault(owner, _Column(info)).cells[position] = _case(label) if label.is_vote else None

    kept = {owner: column for owner, column in columns.items() if any(map(_is_label, column.cells.values()))}
    own = [key for key in result.keys if key not in result.table.label_keys]
    named = _named(kept, criteria, own)
    keys = (*(key for key in result.keys if key in own or key in named), *(k for k in named if k not in result.keys))
    table = Table(keys, _rows(result.table, keys, named), in_memory=result.table.in_memory)
    labelled = _with_table(result, table, {key: column.info for key, column in named.items()})
    labelled.given_labels = result.given_labels._replace(labels=labels, stale=stale)
    return labelled


def owner_of(label: Label, criteria: Sequence[Criterion]) -> Owner:
    criterion = criterion_of(criteria, label.criterion)
    return label.person, criterion.name if criterion else label.criterion


def owners_of(result: PairwiseResult) -> dict[str, Owner]:
    """By key of labels."""
    return {
        key: (person_of(result.facts, key), criterion.name if criterion else info_of(result.facts, key).criterion)
        for key, criterion in criteria_of_labels(result.table, result.facts).items()
    }


def pairs_of_tasks(result: PairwiseResult, task_ids: Collection[str]) -> Iterator[FoundPair]:
    """Those that have two answers."""
    wanted = {position: task_id for task_id, _, position, *_ in result.table.pair_values if task_id in task_ids}
    if is_from_ag2(result):
        seen: Counter[str] = Counter()
        for position, task_id in wanted.items():
            yield FoundPair(position, task_id, str(seen[task_id]), None)
            seen[task_id] += 1
    elif wanted:
        for position, pair in stored_pairs(result, wanted):
            if (digest := pair_digest(pair)) is not None:
                yield FoundPair(position, wanted[position], digest, pair)


def is_from_ag2(result: PairwiseResult) -> bool:
    return result.facts.fingerprint is None


def _columns(result: PairwiseResult, cleared: Collection[str]) -> dict[Owner, _Column]:
    """The labels that the result has already."""
    columns: dict[Owner, _Column] = {}
    for key, owner in owners_of(result).items():
        info = ComparatorInfo(measures=MEASURES, person=owner[0], criterion=owner[1])
        info = info if key in cleared else result.facts.inputs.provenance.comparators.get(key, info)
        columns[owner if owner not in columns else (key, owner[1])] = _Column(info, key)
    at = {result.keys.index(column.key): column for column in columns.values() if column.key not in (None, *cleared)}
    for row in result.table.rows() if at else ():
        for place, column in at.items():
            if row.cells[place] is not None:
                column.cells[row.position] = row.cells[place]
    return columns


def _named(columns: dict[Owner, _Column], criteria: Sequence[Criterion], taken: Collection[str]) -> dict[str, _Column]:
    """A key is the person's name, and also the criterion's if they labelled several. One that exists keeps its name."""
    named = {column.key: column for column in columns.values() if column.key is not None}
    per_person = Counter(person for person, _ in columns)
    for (person, name), column in columns.items():
        if column.key is None:
            criterion = criterion_of(criteria, name)
            first = f"{person}/{criterion.key}" if per_person[person] > 1 and criterion else person
            choices = (first if number == 1 else f"{first}-{number}" for number in count(1))
            named[next(key for key in choices if key not in named and key not in taken)] = column
    return named


def _case(label: Label) -> Decided:
    detail, judging = case_fields(label.choice, label.first)
    return Decided(label.task_id, "", cast(Winner, label.choice), None, detail, judging=judging)


def _is_label(cell: Cell) -> bool:
    return isinstance(cell, Decided)


def _rows(table: Table, keys: Sequence[str], columns: dict[str, _Column]) -> Iterator[Row]:
    for row in table.rows():
        cells = dict(zip(table.keys, row.cells, strict=True))
        for key, column in columns.items():
            cell = column.cells.get(row.position)
            cells[key] = cell._replace(key=key) if isinstance(cell, Decided) else cell
        yield Row(row.task_id, [cells[key] for key in keys], *row[2:])


def _with_table(result: PairwiseResult, table: Table, infos: dict[str, ComparatorInfo]) -> PairwiseResult:
    inputs = result.facts.inputs
    comparators = {key: info for key, info in (inputs.provenance.comparators | infos).items() if key in table.keys}
    inputs = inputs.model_copy(update={"provenance": inputs.provenance.model_copy(update={"comparators": comparators})})
    same = ("run_id", "label", "variant_a", "variant_b", "created_at", "duration_ms", "n_pairs", "store_dir")
    labelled = PairwiseResult(
        **{name: getattr(result, name) for name in same},
        table=table,
        keys=table.keys,
        facts=result.facts.model_copy(update={"inputs": inputs}),
    )
    labelled.replayed, labelled.last_gate = result.replayed, result.last_gate
    return labelled


def _only_in_json(earlier: PairwiseResult, result: PairwiseResult) -> Iterator[Label]:
    """Release 0.1 kept labels nowhere else, and with no digest. They are dated 0, so that any other label wins."""
    criteria = criteria_of(earlier.table, earlier.facts)
    stored = {(owner_of(label, criteria), label.task_id) for label in earlier.given_labels.labels}
    owners = {key: owner for key, owner in owners_of(earlier).items() if key not in result.keys}
    cases: defaultdict[tuple[object, ...], list[Decided]] = defaultdict(list)
    for row in earlier.table.rows():
        for cell in row.cells:
            if isinstance(cell, Decided) and cell.key in owners and (owners[cell.key], row.task_id) not in stored:
                cases[row.task_id, row.position, row.length_a, row.length_b].append(cell)
    now = ((pair.task_id, pair.position, pair.length_a, pair.length_b) for pair in result.table.pairs())
    alike = {place[1]: cases[place] for place in now if place in cases}
    for found in pairs_of_tasks(result, {own[0].task_id for own in alike.values()}):
        for case in alike.get(found.position, ()):
            first = (case.judging and case.judging.first) or "a"
            yield Label(*owners[case.key], found.task_id, found.digest, case.winner, first, "sheet", 0)
