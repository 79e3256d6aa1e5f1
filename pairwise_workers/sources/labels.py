"""Files of people's labels: our blinded sheet with its key file, and AG2's manifest, which carries its own key."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from ag2.eval import Trace
from pydantic import model_validator

from ..model.answers import final_answer
from ..model.documents import read_document
from ..model.errors import InputError
from ..model.frozen import Frozen
from ..model.ids import id_text
from ..model.labels import NO_ANSWER, digest, folded, shown_answer, winner_of
from ..model.outcome import Side
from ..model.text import sample
from .tables import read_rows

KEY_FORMAT_VERSION = 2
_COLUMNS = ("item", "task_id", "criterion", "response_1", "response_2", "first_variant", "preferred")
_CHOICE = re.compile(r"(?:response[ _]?)?([12])(?:[.,]0+)?|(tie)")

Digests = tuple[str, str]
"""Of A's answer and of B's."""
_Rows = list[tuple[str, dict[str, Any]]]


class SheetCriterion(Frozen):
    """What people were asked. A sheet that only asked which is better has neither."""

    key: str | None = None
    """Of the comparator that it came from, or the name that AG2's manifest has for it."""
    text: str | None = None

    def is_called(self, name: str) -> bool:
        return folded(name) in (folded(self.key), folded(self.text))


class KeyItem(Frozen):
    item: str
    task_id: str
    first_variant: Side
    digests: Digests
    criterion: int = 0
    """Its place in `criteria`."""


class LabelKey(Frozen):
    """What unblinds a sheet. It holds no answers, only enough to recognise them."""

    format_version: int = KEY_FORMAT_VERSION
    variant_a: str
    variant_b: str
    criteria: tuple[SheetCriterion, ...] = (SheetCriterion(),)
    items: tuple[KeyItem, ...]

    @model_validator(mode="after")
    def _has_each_criterion(self) -> Self:
        if not all(0 <= item.criterion < len(self.criteria) for item in self.items):
            raise ValueError("an item names a criterion that the file lacks")
        return self


class SheetLabel(NamedTuple):
    place: str
    first_variant: Side
    digests: Digests | None
    """None where a manifest leaves the answers out."""
    preferred: str | None
    """ "1", "2" or "tie". None for a blank."""

    @property
    def winner(self) -> Literal["a", "b", "tie"]:
        return winner_of(self.preferred or "tie", self.first_variant)


@dataclass(frozen=True, slots=True)
class SheetLabels:
    """Those of one criterion."""

    criterion: SheetCriterion
    by_task: dict[str, list[SheetLabel]]
    """A task has several where A has several traces for it. Blanks are included."""

    def find(self, task_id: str, trace_a: Trace, trace_b: Trace) -> SheetLabel | None:
        """The label of a pair, if it has one. A label made for other answers is an error."""
        candidates = self.by_task.get(task_id, [])
        given = [label for label in candidates if label.preferred is not None]
        if not given:
            return None
        # Our sheet shows every turn, and AG2's manifest only the last.
        forms = [(digest(show(trace_a)), digest(show(trace_b))) for show in (shown_answer, _last_answer)]
        for label in candidates:
            if label.digests is None or label.digests in forms:
                return None if label.preferred is None else label
        is_swapped = given[0].digests in [form[::-1] for form in forms]
        raise InputError(
            f"{given[0].place}: the label of task {task_id!r} was made "
            + (
                "with A and B the other way round. Swap them."
                if is_swapped
                else "for other answers. Export a new sheet."
            )
        )


def key_path(sheet: Path) -> Path:
    return sheet.with_suffix(".key.json")


def read_labels(path: Path, criterion: str | None = None, key_file: Path | None = None) -> list[SheetLabels]:
    """For each criterion that has a label, or only for `criterion`. A file that names none fits any."""
    rows = list(read_rows(path, known=_COLUMNS))
    if not any(_text(row.get("preferred")) for _, row in rows):
        raise InputError(f"{path} has no labels. Put 1, 2 or tie in its column 'preferred'.")
    is_manifest = key_file is None and any("first_variant" in row for _, row in rows)
    found: defaultdict[SheetCriterion, list[tuple[str, SheetLabel]]] = defaultdict(list)
    for asked, task_id, label in _from_manifest(rows) if is_manifest else _from_sheet(rows, key_file or key_path(path)):
        found[asked].append((task_id, label))
    labelled = [asked for asked, labels in found.items() if any(label.preferred for _, label in labels)]
    if criterion is not None and labelled != [SheetCriterion()]:
        if not (named := [asked for asked in labelled if asked.is_called(criterion)]):
            raise which_criterion(path, labelled)
        labelled = named
    return [SheetLabels(asked, _by_task(found[asked])) for asked in labelled]


def which_criterion(path: Path, criteria: list[SheetCriterion]) -> InputError:
    names = [criterion.key or "" for criterion in criteria]
    return InputError(f"{path} has labels for {sample(names, 20)}. Choose one of them with --criterion (criterion=).")


def _by_task(found: list[tuple[str, SheetLabel]]) -> dict[str, list[SheetLabel]]:
    by_pair: defaultdict[str, dict[Digests | None, SheetLabel]] = defaultdict(dict)
    for task_id, label in found:
        earlier = by_pair[task_id].get(label.digests)
        if earlier is None or earlier.preferred is None:
            by_pair[task_id][label.digests] = label
        elif label.preferred is not None and label.winner != earlier.winner:
            raise InputError(
                f"{label.place}: task {task_id!r} has another label at {earlier.place}. "
                "Keep one, or give each person's labels a file and a key of their own."
            )
    return {task_id: list(labels.values()) for task_id, labels in by_pair.items()}


def _from_sheet(rows: _Rows, key_file: Path) -> Iterator[tuple[SheetCriterion, str, SheetLabel]]:
    key = _read_key(key_file)
    items = {item.item: item for item in key.items}

    def found(item: KeyItem, place: str, preferred: str | None) -> tuple[SheetCriterion, str, SheetLabel]:
        label = SheetLabel(place, item.first_variant, item.digests, preferred)
        return key.criteria[item.criterion], item.task_id, label

    yield from (found(item, str(key_file), None) for item in key.items)  # A row that was deleted is as good as blank.
    for place, row in rows:
        name, preferred = _text(row.get("item")).lower(), _preferred(row, place)
        if name in items:
            yield found(items[name], place, preferred)
        elif preferred is not None:
            raise InputError(f"{place}: the item {name!r} is not in {key_file}. Use the key written with this sheet.")


def _read_key(path: Path) -> LabelKey:
    return read_document(
        path,
        LabelKey,
        missing=f"There is no key file {path} to unblind the labels. Name it with --key-file.",
        wrong=f"{path} is not a key file. Use the one that `pairwise labels export` wrote",
    )


def _from_manifest(rows: _Rows) -> Iterator[tuple[SheetCriterion, str, SheetLabel]]:
    criteria: dict[str, SheetCriterion] = {}
    for place, row in rows:
        preferred, first, task_id = _preferred(row, place), _text(row.get("first_variant")).lower(), row.get("task_id")
        if first not in ("a", "b") or not _text(task_id):
            if preferred is None:
                continue
            raise InputError(f"{place}: a label needs a task_id, and a first_variant of a or b. Restore them.")
        digests = None
        if row.get("response_1") is not None and row.get("response_2") is not None:
            one, two = digest(str(row["response_1"])), digest(str(row["response_2"]))
            digests = (one, two) if first == "a" else (two, one)
        name = _text(row.get("criterion"))
        asked = criteria.setdefault(folded(name), SheetCriterion(key=name or None))
        yield asked, id_text(task_id), SheetLabel(place, "a" if first == "a" else "b", digests, preferred)


def _preferred(row: dict[str, Any], place: str) -> str | None:
    if not (text := _text(row.get("preferred"))):
        return None
    if found := _CHOICE.fullmatch(folded(text)):
        return found[1] or found[2]
    raise InputError(f"{place}: {text!r:.60} is not a label. Write 1, 2 or tie, or leave it blank.")


def _text(value: object) -> str:
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value).strip()


def _last_answer(trace: Trace) -> str:
    answer = final_answer(trace)
    return NO_ANSWER if answer is None else answer
