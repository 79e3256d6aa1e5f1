"""The labels of one criterion, person by person and task by task."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..stats.trust import consensus
from .criteria import Criterion, criteria_of, label_keys_of, person_of
from .data import ResultData
from .sample import SCORES

MAX_DISPUTES = 50

_MARKS = {score: mark for mark, score in SCORES.items()}


class Person(NamedTuple):
    name: str
    key: str
    """Of their labels in the result."""
    shared: int
    """Their tasks that someone else labelled too."""
    agreed: int
    """Those on which they said the same as the others' consensus."""


class Dispute(NamedTuple):
    """A task on which a comparator differs from people's consensus. Each choice is a mark."""

    task_id: str
    judge: str
    labels: dict[str, str]
    """By person."""
    is_opposite: bool


class Labelled(NamedTuple):
    criterion: Criterion
    people: list[Person]
    disputes: dict[str, list[Dispute]]
    """By comparator: the first of them, with opposite choices before ties."""


def labelled_criteria(result: ResultData) -> list[Labelled]:
    """Those that people are asked, and any other that has labels."""
    keys_of = label_keys_of(result.table, result.facts)
    found = ((one, keys_of.get(one.key or "", [])) for one in criteria_of(result.table, result.facts))
    return [_labelled(result, criterion, keys) for criterion, keys in found if criterion.is_asked or keys]


def _labelled(result: ResultData, criterion: Criterion, keys: Sequence[str]) -> Labelled:
    columns = {key: result.keys.index(key) for key in (*keys, *criterion.keys)}
    shared: Counter[str] = Counter()
    agreed: Counter[str] = Counter()
    disputes: dict[str, list[Dispute]] = {key: [] for key in criterion.keys}
    for task in result.sample().tasks() if keys else ():
        if not (scores := {key: SCORES[mark] for key in keys if (mark := task.marks[columns[key]]) in SCORES}):
            continue
        for key, score in scores.items():
            if others := [theirs for name, theirs in scores.items() if name != key]:
                shared[key] += 1
                agreed[key] += score == consensus(others)
        middle = consensus(list(scores.values()))
        for key, found in disputes.items():
            if (own := SCORES.get(mark := task.marks[columns[key]], middle)) != middle:
                labels = {person_of(result.facts, name): _MARKS[score] for name, score in scores.items()}
                found.append(Dispute(task.task_id, mark, labels, abs(own - middle) == 1))
    people = [Person(person_of(result.facts, key), key, shared[key], agreed[key]) for key in keys]
    first = {key: sorted(own, key=lambda one: not one.is_opposite)[:MAX_DISPUTES] for key, own in disputes.items()}
    return Labelled(criterion, people, first)
