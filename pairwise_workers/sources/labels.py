"""Files of people's labels: our blinded sheet with its key file, and AG2's manifest, which carries its own key."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ag2.eval import Trace

from ..model.answers import answers, final_answer
from ..model.documents import read_document
from ..model.errors import InputError
from ..model.frozen import Frozen
from ..model.ids import id_text
from ..model.text import sample
from .tables import read_rows

KEY_FORMAT_VERSION = 1
NO_ANSWER = "(no answer)"
_COLUMNS = ("item", "task_id", "criterion", "response_1", "response_2", "first_variant", "preferred")
_CHOICE = re.compile(r"(?:response[ _]?)?([12])(?:[.,]0+)?|(tie)")

Side = Literal["a", "b"]
Digests = tuple[str, str]
"""Of A's answer and of B's."""


class KeyItem(Frozen):
    item: str
    task_id: str
    first_variant: Side
    digests: Digests


class LabelKey(Frozen):
    """What unblinds a sheet. It holds no answers, only enough to recognise them."""

    format_version: int = KEY_FORMAT_VERSION
    variant_a: str
    variant_b: str
    items: tuple[KeyItem, ...]


class Label(NamedTuple):
    place: str
    first_variant: Side
    digests: Digests | None
    """None where a manifest leaves the answers out."""
    preferred: str | None
    """ "1", "2" or "tie". None for a blank."""

    @property
    def winner(self) -> Literal["a", "b", "tie"]:
        if self.preferred not in ("1", "2"):
            return "tie"
        return "a" if (self.preferred == "1") == (self.first_variant == "a") else "b"


@dataclass(frozen=True, slots=True)
class Labels:
    by_task: dict[str, list[Label]]
    """A task has several where A has several traces for it. Blanks are included."""

    def find(self, task_id: str, trace_a: Trace, trace_b: Trace) -> Label | None:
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


def shown_answer(trace: Trace) -> str:
    return shown_turns(answers(trace)) or NO_ANSWER


def shown_turns(turns: list[str]) -> str:
    return turns[0] if len(turns) == 1 else "\n\n".join(f"[Turn {n}]\n{text}" for n, text in enumerate(turns, 1))


def digest(text: str) -> str:
    """Blind to what a spreadsheet or an editor changes: spacing, line ends and Unicode composition."""
    plain = " ".join(unicodedata.normalize("NFC", text).split())
    return sha256(plain.encode(errors="surrogatepass")).hexdigest()[:16]


def key_path(sheet: Path) -> Path:
    return sheet.with_suffix(".key.json")


def read_labels(path: Path, criterion: str | None = None, key_file: Path | None = None) -> Labels:
    rows = list(read_rows(path, known=_COLUMNS))
    if not any(_text(row.get("preferred")) for _, row in rows):
        raise InputError(f"{path} has no labels. Put 1, 2 or tie in its column 'preferred'.")
    if key_file is None and any("first_variant" in row for _, row in rows):
        found = _from_manifest(_of_criterion(rows, criterion, path))
    else:
        found = _from_sheet(rows, key_file or key_path(path))

    by_pair: defaultdict[str, dict[Digests | None, Label]] = defaultdict(dict)
    for task_id, label in found:
        earlier = by_pair[task_id].get(label.digests)
        if earlier is None or earlier.preferred is None:
            by_pair[task_id][label.digests] = label
        elif label.preferred is not None and label.winner != earlier.winner:
            raise InputError(
                f"{label.place}: task {task_id!r} has another label at {earlier.place}. "
                "Keep one, or give each person's labels a file and a key of their own."
            )
    return Labels({task_id: list(labels.values()) for task_id, labels in by_pair.items()})


def _from_sheet(rows: list[tuple[str, dict[str, Any]]], key_file: Path) -> Iterator[tuple[str, Label]]:
    items = {item.item: item for item in _read_key(key_file).items}
    for item in items.values():  # A row that was deleted is as good as blank.
        yield item.task_id, Label(str(key_file), item.first_variant, item.digests, None)
    for place, row in rows:
        name, preferred = _text(row.get("item")).lower(), _preferred(row, place)
        if name in items:
            yield items[name].task_id, Label(place, items[name].first_variant, items[name].digests, preferred)
        elif preferred is not None:
            raise InputError(f"{place}: the item {name!r} is not in {key_file}. Use the key written with this sheet.")


def _read_key(path: Path) -> LabelKey:
    return read_document(
        path,
        LabelKey,
        missing=f"There is no key file {path} to unblind the labels. Name it with --key-file.",
        wrong=f"{path} is not a key file. Use the one that `pairwise labels export` wrote",
    )


def _of_criterion(
    rows: list[tuple[str, dict[str, Any]]], criterion: str | None, path: Path
) -> list[tuple[str, dict[str, Any]]]:
    labelled = list(dict.fromkeys(_folded(row.get("criterion")) for _, row in rows if _text(row.get("preferred"))))
    wanted = labelled[0] if criterion is None and len(labelled) == 1 else _folded(criterion)
    if wanted not in labelled:
        raise InputError(f"{path} has labels for {sample(labelled, 20)}. Choose one of them with --criterion.")
    return [(place, row) for place, row in rows if _folded(row.get("criterion")) == wanted]


def _from_manifest(rows: list[tuple[str, dict[str, Any]]]) -> Iterator[tuple[str, Label]]:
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
        yield id_text(task_id), Label(place, "a" if first == "a" else "b", digests, preferred)


def _preferred(row: dict[str, Any], place: str) -> str | None:
    if not (text := _text(row.get("preferred"))):
        return None
    if found := _CHOICE.fullmatch(_folded(text)):
        return found[1] or found[2]
    raise InputError(f"{place}: {text!r:.60} is not a label. Write 1, 2 or tie, or leave it blank.")


def _text(value: object) -> str:
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value).strip()


def _folded(value: object) -> str:
    return unicodedata.normalize("NFKC", _text(value)).casefold()


def _last_answer(trace: Trace) -> str:
    answer = final_answer(trace)
    return NO_ANSWER if answer is None else answer
