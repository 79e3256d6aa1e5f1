"""What each person is asked to label next, and saving what they say.

Everyone gets the tasks in one random order, which owes nothing to any verdict. So wherever people stop, the labelled
tasks are a random sample, and they overlap as far as possible. Each person's sides are drawn for them alone.
"""

import heapq
import hmac
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from ..model.answers import questions
from ..model.codec import Pair
from ..model.errors import InputError
from ..model.labels import Label, pair_digest, time_after, winner_of
from ..model.outcome import Side
from ..report.blinding import blinded, hides_thinking
from ..results.criteria import Criterion, criteria_of
from ..results.labelling import owner_of
from ..results.loading import load_result
from ..sources.stored_run import find_stored
from ..storage.label_file import changing_label_file, label_file_path, read_label_file
from .transcripts import kept_open

MAX_PAIRS = 10_000
"""Only the start of the order is held. It is weeks of one person's work."""

Answer = Literal["1", "2", "tie", "skip"]


class Item(NamedTuple):
    """One pair under one criterion, as one person sees it."""

    id: str
    """For the page's form. It tells nothing, and fits only the answers that were shown."""
    criterion: Criterion
    task_id: str
    digest: str
    first: Side
    shown: Pair
    """Blinded, with response 1 in A's place."""


class Progress(NamedTuple):
    item: Item | None
    """None when there is nothing left."""
    done: int
    last: Label | None
    """What undo would take back."""


class LabelQueue:
    def __init__(self, path: Path) -> None:
        """It reads the whole result, and keeps little of it."""
        result, stored = load_result(path), find_stored(str(path))
        if stored is None:
            raise InputError(f"{path} has no answers to label.")
        self._stored, self._file, stop = stored, label_file_path(path), result.facts.stopped_at
        with changing_label_file(self._file) as labels:
            self._salt = labels.salt
        self.criteria = criteria_of(result.table, result.facts)
        self._hides_thinking = hides_thinking(result)
        pairs = ((task_id, at) for task_id, _, at, *_ in result.table.pair_values if stop is None or at < stop)
        self._order = heapq.nsmallest(MAX_PAIRS, pairs, key=lambda pair: (self._drawn("order", pair[0]), pair[1]))
        self._digests: dict[int, str | None] = {}
        """By position, so that the pairs that a person has done are not read again for each page."""

    def progress(self, person: str, criteria: Sequence[Criterion]) -> Progress:
        names = [criterion.name for criterion in criteria]
        own = {
            (name, label.task_id, label.pair): label
            for label in read_label_file(self._file, person)
            if (name := owner_of(label, self.criteria)[1]) in names
        }
        done = {subject: label for subject, label in own.items() if label.choice != "withdrawn"}
        last = max((label for label in done.values() if label.source == "page"), key=lambda one: one.at, default=None)
        for place, criterion in self._undone(criteria, done):
            item = self._item(person, place, criterion)
            if item and (criterion.name, item.task_id, item.digest) not in done:
                return Progress(item, len(done), last)
        return Progress(None, len(done), last)

    def save(self, person: str, criteria: Sequence[Criterion], item_id: str, answer: Answer) -> bool:
        """False if the item is none of this person's, or its answers have changed since it was shown."""
        place = item_id.partition("-")[0]
        if not (place.isascii() and place.isdigit() and len(place) < 9 and int(place) < len(self._order)):
            return False
        items = (self._item(person, int(place), criterion) for criterion in criteria)
        if (item := next((item for item in items if item and item.id == item_id), None)) is None:
            return False
        choice: Literal["a", "b", "tie", "skipped"] = "skipped" if answer == "skip" else winner_of(answer, item.first)
        with changing_label_file(self._file) as file:
            at = time_after(file.labels(person))
            file.add([Label(person, item.criterion.name, item.task_id, item.digest, choice, item.first, "page", at)])
        return True

    def undo(self, person: str, given_at: str) -> None:
        """The label is named by its time, so a form that is sent twice takes back only one."""
        with changing_label_file(self._file) as file:
            own = file.labels(person)
            named = (label for label in own if str(label.at) == given_at and label.source == "page")
            file.add(label._replace(choice="withdrawn", at=time_after(own)) for label in named)

    def _undone(
        self, criteria: Sequence[Criterion], done: dict[tuple[str | None, str, str], Label]
    ) -> Iterator[tuple[int, Criterion]]:
        for place, (task_id, position) in enumerate(self._order):
            if position not in self._digests:
                self._digests[position] = pair_digest(self._pair(position))
            if (digest := self._digests[position]) is not None:
                yield from ((place, one) for one in criteria if (one.name, task_id, digest) not in done)

    def _item(self, person: str, place: int, criterion: Criterion) -> Item | None:
        task_id, position = self._order[place]
        pair = self._pair(position)
        digest = self._digests[position] = pair_digest(pair)
        if digest is None or pair.a is None or pair.b is None:
            return None
        first: Side = "a" if self._drawn("side", person, task_id, digest)[0] % 2 else "b"
        traces = (pair.a, pair.b) if first == "a" else (pair.b, pair.a)
        one, two = (blinded(trace, self._hides_thinking) for trace in traces)
        name = self._drawn("item", person, task_id, digest, criterion.name)[:12].hex()
        task = pair.known_task
        if not questions(task) and (asked := questions(task, pair.a, pair.b)):
            # Or it would be worded as response 1's side was asked it.
            task = replace(task, inputs={**task.inputs, "turns": asked})
        return Item(f"{place}-{name}", criterion, task_id, digest, first, replace(pair, task=task, a=one, b=two))

    def _pair(self, position: int) -> Pair:
        return kept_open(self._stored)[0].at(position)

    def _drawn(self, *about: str | None) -> bytes:
        return hmac.digest(self._salt, json.dumps(about).encode(), "sha256")
