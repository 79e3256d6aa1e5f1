"""A blinded random sample for people to label, and the key that unblinds it."""

import json
import os
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ag2.eval import Task, Trace

from ..model.answers import questions
from ..model.codec import Pair
from ..model.context import as_text, side_context, task_context
from ..model.errors import InputError
from ..model.ids import id_text
from ..model.images import answer_images, described, flat, question_images
from ..model.labels import digest, shown_answer, shown_turns
from ..model.outcome import Side
from ..results.criteria import Criterion, criteria_of, criteria_to_ask
from ..results.files import replacing, write_json, write_sheet
from ..results.loading import load_result
from ..results.result import PairwiseResult
from ..results.sample import Sample
from ..results.stored import stored_pairs
from ..sources.labels import KeyItem, LabelKey, SheetCriterion, key_path
from .blinding import blinded, hides_thinking
from .prose import clip
from .task_view import reference_texts

DEFAULT_SIZE = 100
COLUMNS = ("item", "task_id", "criterion", "context", "question", "reference", "response_1", "response_2", "preferred")
_MAX_CELL = 32_000  # Excel spills a cell of over 32,767 characters into the next row.

_Entry = tuple[KeyItem, tuple[str | None, ...]]
"""An item of the key, and its row of the sheet."""


class Exported(NamedTuple):
    sheet: Path
    key_file: Path
    rows: int


def export_labels(
    result: PairwiseResult | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    size: int = DEFAULT_SIZE,
    seed: int | None = None,
    criterion: str | None = None,
    key_file: str | os.PathLike[str] | None = None,
) -> Exported:
    """Write `size` of a result's tasks as a .csv or .jsonl sheet. It shows neither the variants nor any verdict.

    A pair has a row for each judge's criterion, or only for the comparator whose key is `criterion`.
    """
    result = result if isinstance(result, PairwiseResult) else load_result(result)
    criteria = criteria_to_ask(criteria_of(result.table, result.facts), criterion)
    rng, stopped_at = random.Random(seed), result.facts.stopped_at
    drawn = _draw_tasks(result.sample(), size, rng)
    positions = (pair.position for pair in result.table.pairs() if pair.task_id in drawn)
    pairs = stored_pairs(result, [position for position in positions if stopped_at is None or position < stopped_at])
    names = result.variant_a, result.variant_b
    paths = Path(output), Path(key_file) if key_file else None
    return write_label_sheet((pair for _, pair in pairs), names, *paths, rng, criteria, hides_thinking(result))


def _draw_tasks(sample: Sample, size: int, rng: random.Random) -> set[str]:
    if size < 1:
        raise InputError(f"A sample needs a size of at least 1, not {size}.")
    places = set(rng.sample(range(len(sample.values)), min(size, len(sample.values))))
    return {task.task_id for place, task in enumerate(sample.tasks()) if place in places}


def write_label_sheet(
    pairs: Iterable[Pair],
    names: tuple[str, str],
    sheet: Path,
    key_file: Path | None,
    rng: random.Random,
    criteria: Sequence[Criterion] = (Criterion((), is_general=True),),
    hide_thinking: bool = False,
) -> Exported:
    """The rows are shuffled, so someone who labels only the first of them has still labelled a random sample.

    A task's samples stay together, since it is their majority that is compared with a judge's.
    """
    key_file = key_file or key_path(sheet)
    _check_paths(sheet, key_file)
    entries: dict[str, dict[object, list[_Entry]]] = {}
    for pair in pairs:
        if own := list(_entries(pair, criteria, "a" if rng.random() < 0.5 else "b", hide_thinking)):
            entries.setdefault(own[0][0].task_id, {})[own[0][0].digests] = own
    if not entries:
        raise InputError("There is no pair with two answers to label.")
    tasks = rng.sample(list(entries.values()), len(entries))
    items, rows = zip(*(entry for samples in tasks for own in samples.values() for entry in own), strict=True)
    asked = tuple(
        SheetCriterion() if own.is_general else SheetCriterion(key=own.key, text=own.name) for own in criteria
    )
    key = LabelKey(variant_a=names[0], variant_b=names[1], criteria=asked, items=items)
    write_json(key_file, key.model_dump(mode="json"))
    if sheet.suffix.lower() == ".csv":
        write_sheet(sheet, COLUMNS, ([cell and clip(cell, _MAX_CELL) for cell in row] for row in rows))
    else:
        with replacing(sheet) as file:
            lines = (json.dumps(dict(zip(COLUMNS, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)
            file.writelines(line.encode(errors="backslashreplace") for line in lines)
    return Exported(sheet, key_file, len(rows))


def _check_paths(sheet: Path, key_file: Path) -> None:
    if sheet.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"Cannot tell which kind of sheet {sheet} should be. End its name in .csv or .jsonl.")
    if sheet.resolve() == key_file.resolve():
        raise InputError(f"The sheet and its key cannot both be {sheet}. Give the key another name.")
    for path in (sheet, key_file):
        if path.exists():
            raise InputError(f"{path} exists, and someone's labels may depend on it. Choose another name or remove it.")


def _entries(pair: Pair, criteria: Sequence[Criterion], first: Side, hide_thinking: bool) -> Iterator[_Entry]:
    if pair.a is None or pair.b is None:
        return
    task, task_id = pair.known_task, id_text(pair.task.task_id)
    traces = [blinded(trace, hide_thinking) for trace in ((pair.a, pair.b) if first == "a" else (pair.b, pair.a))]
    one, two = map(shown_answer, traces)
    question = shown_turns(questions(task, pair.a, pair.b)) or (as_text(task.inputs) if task.inputs else "")
    note = _images_note(task, *traces)
    question = f"{note}\n\n{question}" if note else question  # First, since a long cell is cut at its end.
    texts = _context(task, traces), question, shown_turns(reference_texts(pair)) or None, one, two
    digests = digest(shown_answer(pair.a)), digest(shown_answer(pair.b))
    for number, criterion in enumerate(criteria):
        # The name stands for the answers in the order shown, so the key of another export cannot unblind it wrongly.
        name = "item-" + digest(json.dumps([task_id, criterion.name, digests if first == "a" else digests[::-1]]))
        item = KeyItem(item=name, task_id=task_id, first_variant=first, digests=digests, criterion=number)
        yield item, (name, task_id, criterion.shown, *texts, None)


def _context(task: Task, traces: Sequence[Trace]) -> str | None:
    parts = task_context(task)
    for number, trace in enumerate(traces, 1):
        parts |= {f"{name}, for response {number}": text for name, text in side_context(trace).items()}
    return "\n\n".join(f"[{name}]\n{text}" for name, text in parts.items()) or None


def _images_note(task: Task, first: Trace, second: Trace) -> str:
    """Whoever labels must know that the text is not all. An answer's are only counted: a URL might name its side."""
    shared, *asked = question_images(task, first, second)
    one, two = (flat(answer_images(trace)) for trace in (first, second))
    parts = [f"the question has {', '.join(map(described, flat(shared)))}"] if shared else []
    parts += ["each response was asked about other images"] if any(asked) else []
    parts += [f"response {number} has {len(images)}" for number, images in ((1, one), (2, two)) if images]
    return f"[Images are not shown here: {'; '.join(parts)}.]" if parts else ""
