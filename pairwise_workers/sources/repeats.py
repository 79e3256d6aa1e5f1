"""Where a question comes more than once: is that several tasks, or several samples of one?

Samples of one task are not independent. Counted as tasks, they would make any lead look certain.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

from ..model.context import context_kind
from .context import content_key
from .source import FileSource
from .values import squeezed

_MANY_REPEATS = 0.1  # Public suites have a few duplicates, which change no verdict.


def repeated(values: Sequence[int]) -> set[int]:
    """0 stands for no value."""
    if len(set(values)) == len(values):
        return set()
    return {value for value, count in Counter(values).items() if value and count > 1}


def contexts_by_question(source: FileSource, questions: Collection[int]) -> dict[int, dict[int, dict[str, int]]]:
    """For each of these questions and each row that asks it, the `content_keys` of its context."""
    found: dict[int, dict[int, dict[str, int]]] = defaultdict(dict)
    for row in source.rows:
        if (question := source.index.inputs[row]) in questions:
            found[question][row] = content_keys(source.index.record(row).context)
    return found


def content_keys(context: Mapping[str, Any]) -> dict[str, int]:
    return {squeezed(name): content_key(value) for name, value in context.items()}


def tell_apart(*sides: Sequence[dict[str, int]]) -> list[list[tuple[int, ...]]] | None:
    """For the records of each side that ask one question, a key that is equal where the task is. None if all are one.

    Only context that varies within a side can tell tasks apart. Of that, the best is what the sides agree on, since
    the rest may be what each side's own retriever found.
    """
    common = set.intersection(*({name for context in side for name in context} for side in sides if side))
    named = [[_by_common_name(context, common) for context in side] for side in sides]
    ranks: dict[str, int] = {}
    for name in {name for side in named for context in side for name in context}:
        seen = [{context.get(name, 0) for context in side} for side in named if side]
        most = max(seen, key=len)
        if len(most) < 2:
            continue
        if context_kind(name) == "retrieved":
            if len(seen) > 1 and all(values == most for values in seen):
                ranks[name] = 2
        elif all(values <= most and any(values) for values in seen):
            ranks[name] = 0
        else:
            ranks[name] = 1 if any(set.intersection(*seen)) else 3
    best = sorted(name for name, rank in ranks.items() if rank == min(ranks.values()))
    return [[tuple(context.get(name, 0) for name in best) for context in side] for side in named] if best else None


def _by_common_name(context: dict[str, int], common: set[str]) -> dict[str, int]:
    """Columns that the sides name differently go by their kind."""
    merged: dict[str, int] = {}
    for name, key in context.items():
        shared_name = name if name in common else context_kind(name) or name
        merged[shared_name] = merged.get(shared_name, 0) + key
    return merged


def merge_repeated_tests(source: FileSource) -> None:
    """promptfoo numbers each repeat of a test anew. They all take the lowest of their numbers."""
    index = source.index
    lowest: dict[int, str] = {}
    for row, test in index.tests.items():
        number = index.ids[row] or ""
        lowest[test] = min(lowest.get(test, number), number, key=lambda text: (len(text), text))
    source.ids = [lowest[index.tests[row]] if row in index.tests else index.ids[row] for row in source.rows]


def merge_repeated_rows(a: FileSource, b: FileSource) -> None:
    """Rows with both answers and no id are samples of one task if nothing but their answers differs.

    A column that is not used, or an image, might be what tells them apart. Such a file only gets `note_repeats`.
    """
    questions = repeated(a.index.inputs)
    if not questions or a.reading.unused or a.reading.has_images:
        return
    rows_b = dict(zip(b.ids, b.rows, strict=True))
    first: dict[Hashable, str] = {}
    for task_id, row in zip(a.ids, a.rows, strict=True):
        if task_id and a.index.inputs[row] in questions and task_id in rows_b:
            earlier = first.setdefault(_task_key((a, row), (b, rows_b[task_id])), task_id)
            if earlier != task_id:
                a.same_task[task_id] = earlier
    if a.same_task:
        a.note(
            f"{a.path}: {len(a.same_task)} rows repeat the question and context of an earlier row, so they "
            "count as further samples of its task. If they are separate tasks, give them a column of ids."
        )


def note_repeats(a: FileSource, b: FileSource) -> None:
    """Different ids are taken at their word, but not in silence."""
    source, other = (a, b) if any(a.index.inputs) else (b, a)
    if source.paired_by == "input" or a.same_task:
        return
    if not (questions := repeated([source.index.inputs[row] for row in source.rows])):
        return
    partners = dict(zip(other.ids, other.rows, strict=True))
    rows = {i: row for i, row in zip(source.ids, source.rows, strict=True) if i is not None and i in partners}
    keys = (
        _task_key((source, row), (other, partners[task_id]))
        for task_id, row in rows.items()
        if source.index.inputs[row] in questions
    )
    if text := repeats_caution(keys, len(rows)):
        a.note(f"{source.path}: {text}")


def repeats_caution(keys: Iterable[Hashable], tasks: int) -> str | None:
    surplus = sum(count - 1 for count in Counter(keys).values())
    if surplus < max(2, tasks * _MANY_REPEATS):
        return None
    return (
        f"{surplus} of {tasks} tasks repeat the question and context of another. Each counts as a task, so if they "
        "are samples of one, the verdict looks surer than it is: give the answers to one task the same id."
    )


def _task_key(*records: tuple[FileSource, int]) -> Hashable:
    """What makes a pair's task: its question and reference, and the context on which the sides do not disagree."""
    read = [source.index.record(row) for source, row in records]
    left, right = (content_keys(record.context) for record in read)
    context = frozenset(
        (name, key)
        for name, key in (left | right).items()
        if left.get(name, key) == key and context_kind(name) != "retrieved"
    )
    asked = tuple((source.index.inputs[row], source.index.prompts[row]) for source, row in records)
    return asked, context, repr(read[0].reference)
