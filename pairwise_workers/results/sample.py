"""The tasks that a result's verdicts rest on, each counted once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..model.outcome import Failure, FailureKind
from ..model.status import Status
from ..stats.decision import Method
from ..stats.missing import missing_among
from .rows import Cell, PairInfo, hidden_failure, mark_of, rows

if TYPE_CHECKING:
    from .result import PairwiseResult

UNLABELLED = "u"
"""The mark of a task that people were not asked about, or left blank. It is outside their sample, not a failure."""
SCORES = {"b": 1.0, "t": 0.5, "a": 0.0}


@dataclass(frozen=True, slots=True)
class Sample:
    tasks: Sequence[PairInfo]
    gaps: int
    """Pairs that belong in the sample and have no outcome at all."""
    method: Method
    label_keys: frozenset[str]
    """The keys that hold people's labels."""
    missing: int
    """Tasks that belong in the sample, and that B lacks."""


def sample_of(result: "PairwiseResult") -> Sample:
    """A run that did not judge every pair is read up to a point in the shuffled order, which makes a fair sample.

    That point is where it stopped early, or else the last pair that it reached. Cases before it that were still in
    flight are unknown, like failures, because slow cases may differ from quick ones.
    """
    facts, labelled = result.facts, label_keys(result)
    pairs: Sequence[PairInfo] = result.pairs
    if labelled or any(map(hidden_failure, result.cases)):
        are_labels = [key in labelled for key in result.keys]
        pairs = [_with_marks(row.pair, "".join(map(_mark, row.cells, are_labels))) for row in rows(result)]
    missing = len(facts.inputs.unmatched.a)
    if facts.stopped_at is not None:
        size = facts.stopped_at
        missing = missing_among(size, result.n_pairs, missing)
        pairs = [pair for pair in pairs if pair.position < size]
    elif facts.status is Status.COMPLETE:
        size = result.n_pairs
    else:
        size = max((pair.position + 1 for pair in pairs), default=0)
    is_fixed = facts.status is Status.COMPLETE and not facts.stop_early and facts.stopped_at is None
    method = Method.FIXED if is_fixed else Method.SEQUENTIAL
    return Sample(_once_each(pairs), max(0, size - len(pairs)), method, labelled, missing)


def forfeited(result: "PairwiseResult", tasks: Sequence[PairInfo], side: str) -> set[str]:
    """The tasks on which a side gave an empty answer, or crashed without one.

    A trace of tool calls alone has no length and no crash, and nor has a task in AG2's files. Those are no forfeits.
    """
    crashed = set(result.variant_errors.get(side, ()))
    return {
        task.task_id
        for task in tasks
        if (length := task.length(side)) == 0 or (length is None and task.task_id in crashed)
    }


def answered_nothing(tasks: Sequence[PairInfo], side: str, forfeits: set[str]) -> bool:
    """A task with no answer and no decided case says nothing either way: its trace may never have been made."""
    return bool(forfeits) and not any(
        task.length(side) or not SCORES.keys().isdisjoint(task.marks) for task in tasks if task.task_id not in forfeits
    )


def label_keys(result: "PairwiseResult") -> frozenset[str]:
    """People's labels, ours and AG2's alike, are known by their record of which answer was shown first."""
    return frozenset({case.key for case in result.cases if "first_variant" in case.detail})


def is_unlabelled(cell: Cell) -> bool:
    """Under a key of labels, whether a cell says no more than that there is no label."""
    return cell is None or (isinstance(cell, Failure) and cell.kind == FailureKind.MISSING_DATA)


def _mark(cell: Cell, is_label: bool) -> str:
    return UNLABELLED if is_label and is_unlabelled(cell) else mark_of(cell)


def _with_marks(pair: PairInfo, marks: str) -> PairInfo:
    return pair if marks == pair.marks else replace(pair, marks=marks)


def _once_each(pairs: Sequence[PairInfo]) -> Sequence[PairInfo]:
    if len({pair.task_id for pair in pairs}) == len(pairs):
        return pairs
    by_task: defaultdict[str, list[PairInfo]] = defaultdict(list)
    for pair in pairs:
        by_task[pair.task_id].append(pair)
    return [group[0] if len(group) == 1 else _merged(group) for group in by_task.values()]


def _merged(group: list[PairInfo]) -> PairInfo:
    return replace(
        group[0],
        marks="".join(map(_majority, zip(*(pair.marks for pair in group), strict=True))),
        length_a=_mean_length([pair.length_a for pair in group]),
        length_b=_mean_length([pair.length_b for pair in group]),
    )


def _majority(marks: Sequence[str]) -> str:
    """The side with more wins. The task is unknown if its unknown cases could have changed that."""
    count = Counter(marks)
    lead, unknown = count["b"] - count["a"], count["f"] + count["-"]
    if unknown and unknown >= abs(lead):
        return "f" if count["f"] else "-"
    return UNLABELLED if count[UNLABELLED] == len(marks) else "b" if lead > 0 else "a" if lead < 0 else "t"


def _mean_length(lengths: list[int | None]) -> int | None:
    known = [length for length in lengths if length is not None]
    return round(sum(known) / len(known)) if known else None
