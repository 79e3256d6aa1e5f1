"""A blinded random sample for people to label, and the key that unblinds it."""

import json
import os
import random
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ag2.eval import Task, Trace

from ..model.answers import questions
from ..model.codec import Pair
from ..model.context import as_text
from ..model.errors import InputError
from ..model.ids import id_text
from ..model.images import answer_images, described, flat, question_images
from ..results.files import replacing, write_json, write_sheet
from ..results.loading import load_result
from ..results.result import PairwiseResult
from ..results.sample import Sample
from ..results.stored import stored_pairs
from ..sources.labels import KeyItem, LabelKey, digest, key_path, shown_answer, shown_turns
from .prose import clip

DEFAULT_SIZE = 100
COLUMNS = ("item", "task_id", "question", "response_1", "response_2", "preferred")
_MAX_CELL = 32_000  # Excel spills a cell of over 32,767 characters into the next row.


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
    key_file: str | os.PathLike[str] | None = None,
) -> Exported:
    """Write `size` of a result's tasks as a .csv or .jsonl sheet. It shows neither the variants nor any verdict."""
    result = result if isinstance(result, PairwiseResult) else load_result(result)
    rng, stopped_at = random.Random(seed), result.facts.stopped_at
    drawn = _draw_tasks(result.sample(), size, rng)
    positions = (pair.position for pair in result.table.pairs() if pair.task_id in drawn)
    pairs = stored_pairs(result, [position for position in positions if stopped_at is None or position < stopped_at])
    names = result.variant_a, result.variant_b
    return write_label_sheet(
        (pair for _, pair in pairs), names, Path(output), Path(key_file) if key_file else None, rng
    )


def _draw_tasks(sample: Sample, size: int, rng: random.Random) -> set[str]:
    if size < 1:
        raise InputError(f"A sample needs a size of at least 1, not {size}.")
    places = set(rng.sample(range(len(sample.values)), min(size, len(sample.values))))
    return {task.task_id for place, task in enumerate(sample.tasks()) if place in places}


def write_label_sheet(
    pairs: Iterable[Pair], names: tuple[str, str], sheet: Path, key_file: Path | None, rng: random.Random
) -> Exported:
    """The rows are shuffled, so someone who labels only the first of them has still labelled a random sample.

    A task's samples stay together, since it is their majority that is compared with a judge's.
    """
    key_file = key_file or key_path(sheet)
    _check_paths(sheet, key_file)
    entries: dict[str, dict[object, tuple[KeyItem, tuple[str | None, ...]]]] = {}
    for pair in pairs:
        if entry := _entry(pair, rng):
            entries.setdefault(entry[0].task_id, {})[entry[0].digests] = entry
    if not entries:
        raise InputError("There is no pair with two answers to label.")
    tasks = rng.sample(list(entries.values()), len(entries))
    items, rows = zip(*(entry for samples in tasks for entry in samples.values()), strict=True)
    write_json(key_file, LabelKey(variant_a=names[0], variant_b=names[1], items=items).model_dump(mode="json"))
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


def _entry(pair: Pair, rng: random.Random) -> tuple[KeyItem, tuple[str | None, ...]] | None:
    if pair.a is None or pair.b is None:
        return None
    task, a, b = pair.known_task, shown_answer(pair.a), shown_answer(pair.b)
    task_id, is_a_first = id_text(pair.task.task_id), rng.random() < 0.5
    one, two = (a, b) if is_a_first else (b, a)
    # The name stands for the answers in the order shown, so the key of another export cannot unblind it wrongly.
    name = "item-" + digest(json.dumps([task_id, one, two]))
    question = shown_turns(questions(task, pair.a, pair.b)) or (as_text(task.inputs) if task.inputs else "")
    note = _images_note(task, pair.a, pair.b, is_a_first)
    question = f"{note}\n\n{question}" if note else question  # First, since a long cell is cut at its end.
    item = KeyItem(item=name, task_id=task_id, first_variant="a" if is_a_first else "b", digests=(digest(a), digest(b)))
    return item, (name, task_id, question, one, two, None)


def _images_note(task: Task, a: Trace, b: Trace, is_a_first: bool) -> str:
    """Whoever labels must know that the text is not all. An answer's are only counted: a URL might name its side."""
    shared, *asked = question_images(task, a, b)
    one, two = (flat(answer_images(trace)) for trace in ((a, b) if is_a_first else (b, a)))
    parts = [f"the question has {', '.join(map(described, flat(shared)))}"] if shared else []
    parts += ["each response was asked about other images"] if any(asked) else []
    parts += [f"response {number} has {len(images)}" for number, images in ((1, one), (2, two)) if images]
    return f"[Images are not shown here: {'; '.join(parts)}.]" if parts else ""
