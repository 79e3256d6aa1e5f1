"""Giving two sources the ids on which they pair, and saying where the files cast doubt on a pair."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, repeat

from ag2.eval import Suite, Task

from ..model.context import context_kind, task_context
from ..model.disk_list import DiskList
from ..model.disk_sort import Item, agreed, grouped, look_up, repeating, sorted_on_disk
from ..model.errors import InputError
from ..model.ids import id_text
from ..model.images import flat, image_kind, task_images
from ..model.progress import progress
from .context import require_named_fields
from .index import fingerprint, question_fingerprint
from .join import Match
from .reading import listing
from .repeats import (
    Asked,
    ContextKey,
    asked_in,
    content_keys,
    context_keys,
    merge_repeated_rows,
    merge_repeated_tests,
    note_repeats,
)
from .source import FileSource
from .suite import FileSuite
from .values import numbered_id, without_point_zero

_MOST_CROSSED = 0.01  # Of the pairs. Fewer are only noted, as one edited question may now equal another.
_RANDOM_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_TaskKey = tuple[int, ContextKey]
"""A question, with its context where that tells tasks apart."""


def assign_ids(source: FileSource) -> None:
    """The ids that a source has on its own. Equal questions give equal ids in any file."""
    reading, asked = source.reading, source.reading.options.pair_by
    has_ids = any(task_id is not None for task_id in source.ids)
    if asked == "position":
        positions = source.own(source.index.positions)
        if len(source) < len(source.index):
            if source.skipped:
                raise InputError(f"{source.path}: with records skipped, positions are unknown. Fix {source.skipped[0]}")
            positions = range(len(source))
        source.ids, source.paired_by = DiskList(map(numbered_id, positions)), "position"
        source.note("Records are paired by position, as asked.")
    elif asked == "input" or (asked is None and not has_ids):
        if reading.two_columns and asked is None:
            source.ids, source.paired_by = DiskList(map(numbered_id, source.own(source.index.positions))), "row"
        else:
            _pair_by_input(source)
            if any(source.ids):
                why = "as asked" if asked else "because there are no ids"
                source.note(f"{source.path}: records are paired by identical input, {why}.")
    if _has_numbered_tests(source):
        merge_repeated_tests(source)


def as_first_released(source: FileSource) -> FileSource:
    """The same records with the ids that release 0.1.0 gave them, before `align`."""
    plain = FileSource(source.index.by_text_alone(), source.rows, source.reading, source.name)
    plain.as_first_released = True
    assign_ids(plain)
    return plain


def check_named_fields(*parts: object) -> None:
    require_named_fields([part.reading for part in parts if isinstance(part, FileSource | FileSuite)])


def align(a: FileSource, b: FileSource, suite: Suite | None = None) -> None:
    """Do what needs both sides in view. `open_pair` calls this; so does a run, for sources opened singly."""
    if a.aligned_with is not b:
        with progress("Pairing", None) as tell:
            tell(0)
            _align(a, b, suite)


def _align(a: FileSource, b: FileSource, suite: Suite | None) -> None:
    for source in (a, b):
        if not any(source.ids):
            raise InputError(
                f"{source.path} has no {_lacking(source)} to pair its records by. Name a field with --id-field or "
                "--input-field; or, if both sides list the same tasks in the same order, use --pair-by position."
            )
    check_named_fields(a, b, suite)
    if a.index.image_kinds.isdisjoint(b.index.image_kinds) and _pass_over_images(a, b):
        for source in (source for source in (a, b) if source.paired_by == "input"):
            _pair_by_input(source)
    for source in filter(_has_numbered_tests, (a, b)):
        source.ids = DiskList(source.own(source.index.ids))  # Only these show if the files number alike.
    if a.paired_by == b.paired_by == "position":
        _check_lengths(a, b)
    elif a.paired_by == b.paired_by == "id":
        _match_spellings(a, b)
        if (a.reading.ids_are_positions or b.reading.ids_are_positions) and any(differing_tasks(a, b)):
            _pair_by_input(a)
            _pair_by_input(b)
            is_edited = a.reading.holds_tasks or b.reading.holds_tasks
            why = (
                "Tasks with no ids have moved or changed"
                if is_edited
                else "The two files number their tests differently"
            )
            a.note(f"{why}, so records are paired by identical input.")
        elif _have_unrelated_ids(a, b, suite):
            _pair_by_input(a)
            _pair_by_input(b)
            a.note("The ids were made up by a tool and match nothing, so records are paired by identical input.")
    for source in filter(_has_numbered_tests, (a, b)):
        merge_repeated_tests(source)
    if a.paired_by == b.paired_by == "input":
        _tell_inputs_apart(a, b)
    _borrow_ids(a, b, suite)
    if a.paired_by == b.paired_by == "row" and not a.as_first_released:
        merge_repeated_rows(a, b)
    if differing := DiskList(match.task_id for match in _differing_questions(a, b)):
        _refuse_crossed_ids(a, b)
        a.note(
            f"{len(differing)} pairs have a different question on each side ({listing(differing, 3)}). "
            "Check that both files number their tasks alike, or use --pair-by input."
        )
    _set_own_prompts(a, b)
    _note_hidden_systems(a, b)
    note_repeats(a, b)
    a.aligned_with, a.aligned_suite = b, suite


def _pass_over_images(*sources: FileSource) -> bool:
    """For images that the others lack, or have in another form. Returns whether the text now stands alone."""
    if not any(source.index.image_kinds for source in sources):
        return False
    plain = [source.index.by_text_alone() for source in sources]
    if any(source.paired_by in ("input", "row") for source in sources):
        for source, index in zip(sources, plain, strict=True):
            tasks = zip(source.own(index.inputs), source.own(source.index.inputs), strict=True)
            if any(task is None for _, task in agreed(tasks)):
                source.note(
                    f"{source.path}: some questions differ only in their images, which the other input does not have "
                    "in the same form (data, a URL or a file). Give it the same images, or give the tasks ids."
                )
                return False
    for source, index in zip(sources, plain, strict=True):
        source.index = index
    return True


def _have_unrelated_ids(a: FileSource, b: FileSource, suite: Suite | None) -> bool:
    """Ids of runs, or of another copy of the dataset: none is on the other side, or none is in the suite."""
    if a.as_first_released or a.reading.options.pair_by == "id" or a.reading.options.id_field:
        return False
    is_generated = any(s.reading.ids_are_generated or _RANDOM_ID.fullmatch(s.ids[0] or "") for s in (a, b))
    if not is_generated or not all(any(source.index.inputs) for source in (a, b)):
        return False
    if not a.join(b).shared_ids:
        return True
    tasks = {id_text(task.task_id): _question_of(task, not a.index.image_kinds) for task in suite or ()}
    return bool(tasks) and tasks.keys().isdisjoint(a.ids) and not set(tasks.values()).isdisjoint(a.index.inputs)


def _has_numbered_tests(source: FileSource) -> bool:
    return source.paired_by == "id" and source.index.has_tests and not source.as_first_released


def _have_context(*sources: FileSource) -> bool:
    return any(source.reading.context_names and not source.as_first_released for source in sources)


def _lacking(source: FileSource) -> str:
    return {"id": "ids", "input": "questions"}.get(source.reading.options.pair_by or "", "ids and no questions")


def _pair_by_input(source: FileSource, unclear: DiskList[int] | None = None) -> None:
    keys, prompts = source.own(source.index.inputs), source.own(source.index.prompts)
    if unclear:
        found = look_up(source.own(source.index.inputs), zip(unclear, repeat(True)))
        keys = ((is_unclear and prompt) or key for is_unclear, prompt, key in zip(found, prompts, keys, strict=True))
    source.ids, source.paired_by = DiskList(f"input-{key:016x}" if key else None for key in keys), "input"


def _tell_inputs_apart(a: FileSource, b: FileSource) -> None:
    """Where a question repeats within one side, its instructions or its context may make it several tasks."""
    unclear = DiskList(chain(_unclear_inputs(a), _unclear_inputs(b)))
    if unclear or _have_context(a, b):
        _pair_by_input(a, unclear)
        _pair_by_input(b, unclear)
    if not _have_context(a, b):
        return
    for source, keys in zip((a, b), context_keys([asked_in(a), asked_in(b)]), strict=False):
        source.ids = DiskList(
            f"input-{fingerprint([own, str(key)]):016x}" if own and key else own
            for own, key in zip(source.ids, keys, strict=True)
        )


def _unclear_inputs(source: FileSource) -> Iterator[int]:
    """Questions that come with different instructions, which then are what tells the tasks apart."""
    if any(source.index.prompts):
        asked = zip(source.own(source.index.inputs), source.own(source.index.prompts), strict=True)
        yield from (question for question, prompt in agreed(asked) if prompt is None)


def _check_lengths(a: FileSource, b: FileSource) -> None:
    count_a, count_b = (len(source) + len(source.reading.skipped) for source in (a, b))
    if count_a != count_b:
        raise InputError(
            f"{a.path} has {count_a} records and {b.path} has {count_b}, so their positions do not correspond. "
            "Pair them by id or by input instead."
        )


def _match_spellings(a: FileSource, b: FileSource) -> None:
    """1.0 is 1. But 007 may or may not be 7, so that is only pointed out."""
    only_a, only_b = (DiskList(i for _, i in ids if i) for ids in a.join(b).unmatched)
    if not only_a or not only_b:
        return
    wholes = look_up(map(without_point_zero, only_b), ((without_point_zero(i), i) for i in only_a))
    spellings = DiskList(zip(only_b, wholes, strict=True))
    same = DiskList((i, whole) for i, whole in spellings if whole)
    if same and not any(repeating((whole,) for _, whole in same)):
        found = look_up((i or "" for i in b.ids), same)
        b.ids = DiskList(whole or own for whole, own in zip(found, b.ids, strict=True))
    others = DiskList(i for i, whole in spellings if not whole)
    loose = look_up(map(_loosely, others), ((_loosely(i), i) for i in only_a))
    if alike := DiskList((of_a, of_b) for of_a, of_b in zip(loose, others, strict=True) if of_a):
        a.note(
            f"{len(alike)} ids are unmatched only for leading zeros, spaces or letter case, such as "
            f"{alike[0][0]!r} in A and {alike[0][1]!r} in B. Ids compare as text: spell them alike."
        )


def _loosely(task_id: str) -> str:
    return unicodedata.normalize("NFKC", task_id).strip().casefold().lstrip("0")


def _borrow_ids(a: FileSource, b: FileSource, suite: Suite | None) -> None:
    """A side without ids takes those of the other side, or of the suite, wherever a task has only one."""
    borrowers = [source for source in (a, b) if source.paired_by in ("input", "row")]
    lenders = [source for source in (a, b) if source not in borrowers]
    if not borrowers or (not lenders and suite is None):
        return
    known: DiskList[tuple[int, int, str | None]] = DiskList(
        (row, question, i) for source in lenders for i, row, question, _ in source.entries() if question and i
    )
    if known:
        lender, context = lenders[0].path, asked_in(lenders[0]).context
    else:
        tasks = list(suite or ())
        lender, context = "the suite", lambda row: task_context(tasks[row])
        kinds = {image_kind(image) for task in tasks for image in flat(task_images(task))}
        if by_text := all(kinds.isdisjoint(source.index.image_kinds) for source in borrowers):
            _pass_over_images(*borrowers)
        known = DiskList((row, _question_of(task, by_text), id_text(task.task_id)) for row, task in enumerate(tasks))
    if lenders and not known:
        raise InputError(
            f"{borrowers[0].path} has no ids and {lenders[0].path} has no questions, so nothing links them. "
            "Name the ids with --id-field, or give a --suite that has both."
        )
    keys: list[Iterable[ContextKey]] = [repeat(())] * (len(borrowers) + 1)
    if _have_context(*borrowers):
        keys = [*context_keys(list(map(asked_in, borrowers)), Asked((entry[:2] for entry in known), context))]
    ids = DiskList(agreed(((question, key), i) for (_, question, i), key in zip(known, keys.pop(), strict=False)))
    for source, contexts in zip(borrowers, keys, strict=True):
        _take_ids(source, zip(source.own(source.index.inputs), contexts, strict=False), ids, lender)


def _question_of(task: Task, by_text: bool) -> int:
    turns = task.inputs.get("turns") or [task.inputs.get("input") or ""]
    texts = [str(turn) for turn in turns] if isinstance(turns, list) else []
    return question_fingerprint(texts, [] if by_text else task_images(task))


def _take_ids(
    source: FileSource, tasks: Iterable[_TaskKey], ids: Iterable[tuple[_TaskKey, str | None]], lender: str
) -> None:
    """`ids` has None for a task with several."""
    by_row = source.paired_by == "row"
    unsure = 0

    def taken() -> Iterator[Item]:
        nonlocal unsure
        records = zip(tasks, source.rows, source.ids, strict=True)
        for (question, context), group in grouped(chain(((task, -1, i) for task, i in ids), records)):
            first = next(group)
            is_lent = first[1] < 0
            members = DiskList(group if is_lent else chain([first], group))
            lent = first[2] if is_lent and question else None
            unsure += len(members) if is_lent and first[2] is None else 0
            # Records that are known to be of different tasks must not come to share an id.
            if (by_row or context) and any(one[2] != other[2] for one, other in pairwise(members)):
                lent = None
            yield from ((row, lent) for _, row, _ in members)

    # Rows pair with themselves whatever their ids. Those must only not point at the wrong task of the suite.
    own = (f"row-{position + 1}" for position in source.own(source.index.positions)) if by_row else source.ids
    source.ids = DiskList(lent or i for (_, lent), i in zip(sorted_on_disk(taken()), own, strict=True))
    if unsure and not by_row:
        source.note(f"{source.path}: {unsure} questions have several ids in {lender}, and take none of them.")


def _differing_questions(a: FileSource, b: FileSource) -> Iterator[Match]:
    return (match for match in a.join(b) if 0 != match.question_a != match.question_b != 0)


def differing_tasks(a: FileSource, b: FileSource) -> Iterator[Match]:
    """By their question, or by context that both have. "Summarise this" is another task with another passage."""
    know = a.reading.holds_tasks, b.reading.holds_tasks
    compares_context = any(know) and a.reading.context_names and b.reading.context_names

    def differs(match: Match) -> bool:
        if 0 != match.question_a != match.question_b != 0 or (all(know) and 0 != match.prompt_a != match.prompt_b != 0):
            return True
        if not compares_context:
            return False
        one, other = (
            content_keys(a.index.record(match.row_a).context),
            content_keys(b.index.record(match.row_b).context),
        )
        names = (n for n in one.keys() & other.keys() if all(know) or context_kind(n) not in ("retrieved", "system"))
        return any(one[name] != other[name] for name in names)

    return filter(differs, a.join(b))


def _refuse_crossed_ids(a: FileSource, b: FileSource) -> None:
    """A reworded question is still its task. One that the other side has under another id is another task."""
    if a.paired_by != "id" or "id" in (a.reading.options.pair_by, b.reading.options.pair_by):
        return
    differing = DiskList((match.task_id, match.question_b) for match in _differing_questions(a, b))
    in_a = look_up((question for _, question in differing), ((question, i) for i, _, question, _ in a.entries()))
    crossed = DiskList((i, other) for (i, _), other in zip(differing, in_a, strict=True) if other)
    if len(crossed) >= max(2, _MOST_CROSSED * len(a.join(b))):
        raise InputError(
            f"The files number their tasks differently. In {len(crossed)} pairs B answered another of A's questions: "
            f"B's {crossed[0][0]!r} is A's {crossed[0][1]!r}. Use --pair-by input, or --pair-by id to go by the ids."
        )


def _set_own_prompts(a: FileSource, b: FileSource) -> None:
    """Instructions that differ are what is being compared. Shown as the task, one side's would favour that side."""
    if not any(a.index.prompts) and not any(b.index.prompts):
        return
    for source in (a, b):
        source.own_prompts = source.own_prompts or bytearray(len(source.index))
    for match in a.join(b):
        if match.question_a and match.question_b and match.prompt_a != match.prompt_b:
            a.own_prompts[match.row_a] = b.own_prompts[match.row_b] = 1
    if count := a.own_prompts.count(1):
        a.note(
            f"In {count} pairs the sides have different system messages or prompt templates. "
            "These count as part of the variant, so comparators see the question without them."
        )


def _note_hidden_systems(a: FileSource, b: FileSource) -> None:
    """The same for a column that does not go into the question, such as `system` or `system_prompt_a`."""

    def systems(source: FileSource, row: int) -> set[int]:
        context = content_keys(source.index.record(row).context)
        return {key for name, key in context.items() if context_kind(name) == "system"}

    names = [
        name
        for source in (a, b)
        for name in source.reading.context_names.values()
        if context_kind(name) == "system" and name != source.fields.get("system")
    ]
    if names and any(systems(a, match.row_a) != systems(b, match.row_b) for match in a.join(b)):
        a.note(f"Where the sides differ in {names[0]!r}, it counts as part of the variant, and no judge sees it.")
