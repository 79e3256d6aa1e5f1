"""Where a question comes more than once: is that several tasks, or several samples of one?

Samples of one task are not independent. Counted as tasks, they would make any lead look certain.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import blake2b
from operator import itemgetter
from typing import Any, NamedTuple

from ..model.context import context_kind
from ..model.disk_list import DiskList
from ..model.disk_sort import Item, Table, grouped, look_up, repeating, sorted_on_disk
from .context import content_key
from .index import Index
from .join import Match
from .source import FileSource
from .values import squeezed

_MANY_REPEATS = 0.1  # Public suites have a few duplicates, which change no verdict.

ContextKey = tuple[int, ...]
"""Equal where the task is, among the records that ask one question. Empty if they are all one task."""


class Asked(NamedTuple):
    """The questions of one side."""

    questions: Iterable[tuple[int, int]]
    """Each row, in rising order, with the fingerprint of its question."""
    context: Callable[[int], Mapping[str, Any]]
    """A row's context."""


def asked_in(source: FileSource) -> Asked:
    questions = zip(source.rows, source.own(source.index.inputs), strict=True)
    return Asked(questions, lambda row: source.index.record(row).context)


def content_keys(context: Mapping[str, Any]) -> dict[str, int]:
    return {squeezed(name): content_key(value) for name, value in context.items()}


def context_keys(sides: list[Asked], lender: Asked | None = None) -> list[DiskList[ContextKey]]:
    """A key for every record of each side, and then for those of the side that lends its ids."""
    everyone = [*sides, lender or Asked((), lambda row: {})]

    def keys() -> Iterator[Item]:
        records = ((question, side, row) for side, asked in enumerate(everyone) for row, question in asked.questions)
        for question, group in grouped(records):
            members, counts = DiskList(group), [0] * len(everyone)
            for _, side, _ in members:
                counts[side] += 1
            if counts[-1] > 1 or (question and max(counts) > 1):
                found = _tell_apart(
                    DiskList((side, content_keys(everyone[side].context(row))) for _, side, row in members)
                )
                yield from ((row, side, key) for (_, side, row), key in zip(members, found, strict=True))
            else:
                yield from ((row, side, ()) for _, side, row in members)

    columns: list[DiskList[ContextKey]] = [DiskList() for _ in everyone]
    for _, side, key in sorted_on_disk(keys()):
        columns[side].append(key)
    return columns


def _tell_apart(records: DiskList[tuple[int, dict[str, int]]]) -> Iterator[ContextKey]:
    """The keys of the records that ask one question, from the side and the context of each.

    Only context that varies within a side can tell tasks apart. Of that, the best is what the sides agree on, since
    the rest may be what each side's own retriever found.
    """
    names_by_side: dict[int, set[str]] = defaultdict(set)
    for side, context in records:
        names_by_side[side].update(context)
    common = set.intersection(*names_by_side.values())
    named = DiskList((side, _by_common_name(context, common)) for side, context in records)
    ranks: dict[str, int] = {}
    for name in {name for _, context in named for name in context}:
        values = ((context.get(name, 0), side) for side, context in named)
        if (rank := _rank(name, values, list(names_by_side))) is not None:
            ranks[name] = rank
    best = sorted(name for name, rank in ranks.items() if rank == min(ranks.values()))
    return (tuple(context.get(name, 0) for name in best) for _, context in named)


def _rank(name: str, values: Iterable[tuple[int, int]], sides: list[int]) -> int | None:
    """How well a column tells tasks apart, from each record's value and side. 0 is best, and None not at all."""
    sizes: Counter[int] = Counter()
    holders: set[frozenset[int]] = set()  # For any value, the sides that have it.
    filled: set[frozenset[int]] = set()  # The same, without the value that stands for none.
    for value, group in grouped(values):
        having = frozenset(map(itemgetter(1), group))
        for side in having:
            sizes[side] += 1
        holders.add(having)
        if value:
            filled.add(having)
    most, everyone = max(sides, key=sizes.__getitem__), frozenset(sides)
    if sizes[most] < 2:
        return None
    if context_kind(name) == "retrieved":
        return 2 if len(sides) > 1 and holders == {everyone} else None
    if all(most in having for having in holders) and frozenset().union(*filled) == everyone:
        return 0
    return 1 if everyone in filled else 3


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
    numbers = ((test, i or "") for test, i in zip(index.tests, index.ids, strict=True) if test is not None)
    lowest = ((test, min((i for _, i in group), key=lambda i: (len(i), i))) for test, group in grouped(numbers))
    found = look_up((-1 if test is None else test for test in source.own(index.tests)), lowest)
    source.ids = DiskList(own if i is None else i for i, own in zip(found, source.own(index.ids), strict=True))
    source.samples = DiskList(number for _, number in sorted_on_disk(_repeat_numbers(index)))


def _repeat_numbers(index: Index) -> Iterator[tuple[int, int | None]]:
    """Each row with its place among its test's repeats. A number that is missing between two of them is a lost one."""

    def steps() -> Iterator[Item]:
        tests = enumerate(zip(index.tests, index.ids, strict=True))
        before: tuple[int | None, int] = None, 0
        for number, test, row in sorted_on_disk((_number(i), test, row) for row, (test, i) in tests):
            yield -1 if test is None else test, number - before[1] if before[0] == test else 1, row
            before = test, number

    for test, group in grouped(steps()):
        place = 0
        for _, step, row in group:
            place += step
            yield row, None if test == -1 else place


def _number(task_id: str | None) -> int:
    return int(task_id) if task_id and task_id.isdecimal() else -1


def merge_repeated_rows(a: FileSource, b: FileSource) -> None:
    """Rows with both answers and no id are samples of one task if nothing but their answers differs.

    A column that is not used might be what tells them apart. Such a file only gets `note_repeats`.
    """
    if a.reading.unused:
        return

    def later_samples() -> Iterator[tuple[str, str]]:
        for _, group in _by_task(a, b, a.join(b)):
            first = next(group)[1]
            yield from ((task_id, first) for _, task_id in group if task_id != first)

    a.same_task = Table(later_samples())
    if a.same_task:
        a.note(
            f"{a.path}: {len(a.same_task)} rows repeat the question and context of an earlier row, so they "
            "count as further samples of its task. If they are separate tasks, give them a column of ids."
        )


def note_repeats(a: FileSource, b: FileSource) -> None:
    """Different ids are taken at their word, but not in silence."""
    source, other = (a, b) if any(a.index.inputs) else (b, a)
    if source.paired_by == "input" or a.same_task or not any(source.index.inputs):
        return
    joined = source.join(other)
    tasks = _by_task(source, other, (match for match in joined if match.is_last))
    if text := repeats_caution(sum(sum(1 for _ in group) - 1 for _, group in tasks), joined.shared_ids):
        a.note(f"{source.path}: {text}")


def repeats_caution(surplus: int, tasks: int) -> str | None:
    """`surplus` counts the tasks that repeat an earlier one."""
    if surplus < max(2, tasks * _MANY_REPEATS):
        return None
    return (
        f"{surplus} of {tasks} tasks repeat the question and context of another. Each counts as a task, so if they "
        "are samples of one, the verdict looks surer than it is: give the answers to one task the same id."
    )


def _by_task(a: FileSource, b: FileSource, matches: Iterable[Match]) -> Iterator[tuple[bytes, Iterator[Item]]]:
    """The matches whose question repeats, as a key and an id each, in a group for each task."""
    alike = repeating((match.question_a, *match) for match in matches if match.question_a)
    return grouped((_task_key(a, b, match), match.task_id) for match in (Match(*item[1:]) for item in alike))


def _task_key(a: FileSource, b: FileSource, match: Match) -> bytes:
    """What makes a pair's task: its question and reference, and the context on which the sides do not disagree."""
    read = a.index.record(match.row_a), b.index.record(match.row_b)
    left, right = (content_keys(record.context) for record in read)
    context = sorted(
        (name, key)
        for name, key in (left | right).items()
        if left.get(name, key) == key and context_kind(name) != "retrieved"
    )
    asked = match.question_a, match.prompt_a, match.question_b, match.prompt_b
    return blake2b(
        repr((asked, context, read[0].reference, read[0].images or read[1].images)).encode(), digest_size=16
    ).digest()
