"""Giving two sources the ids on which they pair, and saying where the files cast doubt on a pair."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator

from ag2.eval import Suite

from ..model.context import context_kind, task_context
from ..model.errors import InputError
from .context import require_named_fields
from .index import fingerprint
from .reading import listing
from .repeats import (
    content_keys,
    contexts_by_question,
    merge_repeated_rows,
    merge_repeated_tests,
    note_repeats,
    repeated,
    tell_apart,
)
from .source import FileSource
from .suite import FileSuite
from .values import numbered_id, without_point_zero

_TaskKey = tuple[int, Hashable]
"""A question, with its context where that tells tasks apart."""


def assign_ids(source: FileSource) -> None:
    """The ids that a source has on its own. Equal questions give equal ids in any file."""
    reading, asked = source.reading, source.reading.options.pair_by
    has_ids = any(task_id is not None for task_id in source.ids)
    if asked == "position":
        positions = [source.index.positions[row] for row in source.rows]
        if len(source) < len(source.index):
            if source.skipped:
                raise InputError(f"{source.path}: with records skipped, positions are unknown. Fix {source.skipped[0]}")
            positions = list(range(len(source)))
        source.ids, source.paired_by = [numbered_id(position) for position in positions], "position"
        source.note("Records are paired by position, as asked.")
    elif asked == "input" or (asked is None and not has_ids):
        if reading.two_columns and asked is None:
            source.ids, source.paired_by = [numbered_id(source.index.positions[row]) for row in source.rows], "row"
        else:
            _pair_by_input(source)
            if any(source.ids):
                why = "as asked" if asked else "because there are no ids"
                source.note(f"{source.path}: records are paired by identical input, {why}.")
    if _has_numbered_tests(source):
        merge_repeated_tests(source)


def as_first_released(source: FileSource) -> FileSource:
    """The same records with the ids that release 0.1.0 gave them, before `align`."""
    plain = FileSource(source.index, source.rows, source.reading, source.name)
    plain.as_first_released = True
    assign_ids(plain)
    return plain


def check_named_fields(*parts: object) -> None:
    require_named_fields([part.reading for part in parts if isinstance(part, FileSource | FileSuite)])


def align(a: FileSource, b: FileSource, suite: Suite | None = None) -> None:
    """Do what needs both sides in view. `open_pair` calls this; so does a run, for sources opened singly."""
    if a.aligned_with is b:
        return
    for source in (a, b):
        if not any(source.ids):
            raise InputError(
                f"{source.path} has no {_lacking(source)} to pair its records by. Name a field with --id-field or "
                "--input-field; or, if both sides list the same tasks in the same order, use --pair-by position."
            )
    check_named_fields(a, b, suite)
    for source in filter(_has_numbered_tests, (a, b)):
        source.ids = [source.index.ids[row] for row in source.rows]  # Only these show if the files number alike.
    if a.paired_by == b.paired_by == "position":
        _check_lengths(a, b)
    elif a.paired_by == b.paired_by == "id":
        _match_spellings(a, b)
        if (a.reading.ids_are_positions or b.reading.ids_are_positions) and any(_differing_questions(a, b)):
            _pair_by_input(a)
            _pair_by_input(b)
            a.note("The two files number their tests differently, so records are paired by identical input.")
    for source in filter(_has_numbered_tests, (a, b)):
        merge_repeated_tests(source)
    if a.paired_by == b.paired_by == "input":
        _tell_inputs_apart(a, b)
    _borrow_ids(a, b, suite)
    if a.paired_by == b.paired_by == "row" and not a.as_first_released:
        merge_repeated_rows(a, b)
    if differing := list(_differing_questions(a, b)):
        a.note(
            f"{len(differing)} pairs have a different question on each side ({listing(differing, 3)}). "
            "Check that both files number their tasks alike, or use --pair-by input."
        )
    _set_own_prompts(a, b)
    _note_hidden_systems(a, b)
    note_repeats(a, b)
    a.aligned_with, a.aligned_suite = b, suite


def _has_numbered_tests(source: FileSource) -> bool:
    return source.paired_by == "id" and bool(source.index.tests) and not source.as_first_released


def _have_context(*sources: FileSource) -> bool:
    return any(source.reading.context_names and not source.as_first_released for source in sources)


def _lacking(source: FileSource) -> str:
    return {"id": "ids", "input": "questions"}.get(source.reading.options.pair_by or "", "ids and no questions")


def _pair_by_input(source: FileSource, unclear: Container[int] = ()) -> None:
    inputs, prompts = source.index.inputs, source.index.prompts
    keys = ((inputs[row] in unclear and prompts[row]) or inputs[row] for row in source.rows)
    source.ids, source.paired_by = [f"input-{key:016x}" if key else None for key in keys], "input"


def _tell_inputs_apart(a: FileSource, b: FileSource) -> None:
    """Where a question repeats within one side, its instructions or its context may make it several tasks."""
    unclear = _unclear_inputs(a) | _unclear_inputs(b)
    if unclear or _have_context(a, b):
        _pair_by_input(a, unclear)
        _pair_by_input(b, unclear)
    if not _have_context(a, b):
        return
    for source, keys in zip((a, b), _context_keys([a, b], {})[0], strict=True):
        source.ids = [
            f"input-{fingerprint([own, str(keys[row])]):016x}" if own and row in keys else own
            for row, own in zip(source.rows, source.ids, strict=True)
        ]


def _context_keys(
    sources: list[FileSource], lent: dict[int, list[dict[str, int]]]
) -> tuple[list[dict[int, Hashable]], dict[int, list[tuple[int, ...]]]]:
    """Keys for the records whose context tells their tasks apart: each source's by row, and `lent`'s by question."""
    questions = {question for question, contexts in lent.items() if len(contexts) > 1}
    for source in sources:
        questions |= repeated([source.index.inputs[row] for row in source.rows])
    found = [contexts_by_question(source, questions) for source in sources]
    by_row: list[dict[int, Hashable]] = [{} for _ in sources]
    by_question = {}
    for question in questions:
        if keys := tell_apart(*(list(rows[question].values()) for rows in found), lent.get(question, [])):
            by_question[question] = keys.pop()
            for own, rows, listed in zip(by_row, found, keys, strict=True):
                own.update(zip(rows[question], listed, strict=True))
    return by_row, by_question


def _unclear_inputs(source: FileSource) -> set[int]:
    """Questions that come with different instructions, which then are what tells the tasks apart."""
    inputs, prompts = source.index.inputs, source.index.prompts
    first: dict[int, int] = {}
    rows = source.rows if any(prompts) else ()
    return {inputs[row] for row in rows if first.setdefault(inputs[row], prompts[row]) != prompts[row]}


def _check_lengths(a: FileSource, b: FileSource) -> None:
    count_a, count_b = (len(source) + len(source.reading.skipped) for source in (a, b))
    if count_a != count_b:
        raise InputError(
            f"{a.path} has {count_a} records and {b.path} has {count_b}, so their positions do not correspond. "
            "Pair them by id or by input instead."
        )


def _match_spellings(a: FileSource, b: FileSource) -> None:
    """1.0 is 1. But 007 may or may not be 7, so that is only pointed out."""
    only_a, only_b = set(a.ids).difference(b.ids, [None]), set(b.ids).difference(a.ids, [None])
    wholes = {without_point_zero(task_id): task_id for task_id in only_a if task_id}
    same = {i: wholes[without_point_zero(i)] for i in sorted(filter(None, only_b)) if without_point_zero(i) in wholes}
    if same and len(set(same.values())) == len(same):
        b.ids = [task_id and same.get(task_id, task_id) for task_id in b.ids]
    loose = {_loosely(task_id): task_id for task_id in sorted(filter(None, only_a))}
    alike = sorted(i for i in only_b if i and i not in same and _loosely(i) in loose)
    if alike:
        a.note(
            f"{len(alike)} ids are unmatched only for leading zeros, spaces or letter case, such as "
            f"{loose[_loosely(alike[0])]!r} in A and {alike[0]!r} in B. Ids compare as text: spell them alike."
        )


def _loosely(task_id: str) -> str:
    return unicodedata.normalize("NFKC", task_id).strip().casefold().lstrip("0")


def _borrow_ids(a: FileSource, b: FileSource, suite: Suite | None) -> None:
    """A side without ids takes those of the other side, or of the suite, wherever a task has only one."""
    borrowers = [source for source in (a, b) if source.paired_by in ("input", "row")]
    lenders = [source for source in (a, b) if source not in borrowers]
    if not borrowers or (not lenders and suite is None):
        return
    by_context = _have_context(*borrowers)
    known = [
        (source.index.inputs[row], task_id, content_keys(source.index.record(row).context) if by_context else {})
        for source in lenders
        for row, task_id in zip(source.rows, source.ids, strict=True)
        if source.index.inputs[row] and task_id
    ]
    lender = lenders[0].path if known else "the suite"
    if not known and suite is not None:
        for task in suite:
            turns = task.inputs.get("turns") or [task.inputs.get("input") or ""]
            question = fingerprint([str(turn) for turn in turns] if isinstance(turns, list) else [])
            known.append((question, task.task_id, content_keys(task_context(task)) if by_context else {}))
    if lenders and not known:
        raise InputError(
            f"{borrowers[0].path} has no ids and {lenders[0].path} has no questions, so nothing links them. "
            "Name the ids with --id-field, or give a --suite that has both."
        )
    lent: dict[int, list[dict[str, int]]] = defaultdict(list)
    for question, _, context in known if by_context else ():
        lent[question].append(context)
    by_row, by_question = _context_keys(borrowers, lent) if by_context else ([{} for _ in borrowers], {})
    keys = {question: iter(listed) for question, listed in by_question.items()}
    ids: dict[_TaskKey, str | None] = {}
    for question, task_id, _ in known:
        key = question, next(keys[question]) if question in keys else None
        ids[key] = task_id if ids.get(key, task_id) == task_id else None
    for source, contexts in zip(borrowers, by_row, strict=True):
        _take_ids(source, [(source.index.inputs[row], contexts.get(row)) for row in source.rows], ids, lender)


def _take_ids(source: FileSource, tasks: list[_TaskKey], ids: dict[_TaskKey, str | None], lender: str) -> None:
    # Records that are known to be of different tasks must not come to share an id.
    counts = Counter(task for task, _ in set(zip(tasks, source.ids, strict=True)))
    if source.paired_by == "row":
        # Rows pair with themselves whatever their ids. Those must only not point at the wrong task of the suite.
        source.ids = [
            (ids.get(task) if task[0] and counts[task] == 1 else None) or f"row-{source.index.positions[row] + 1}"
            for row, task in zip(source.rows, tasks, strict=True)
        ]
    else:
        source.ids = [
            (ids.get(task) if task[0] and (task[1] is None or counts[task] == 1) else None) or own
            for task, own in zip(tasks, source.ids, strict=True)
        ]
        if unsure := sum(ids.get(task, "") is None for task in tasks):
            source.note(f"{source.path}: {unsure} questions have several ids in {lender}, and take none of them.")


def _partners(a: FileSource, b: FileSource) -> Iterator[tuple[str, int, int]]:
    rows_b = dict(zip(b.ids, b.rows, strict=True))
    return ((i, row, rows_b[i]) for i, row in zip(a.ids, a.rows, strict=True) if i is not None and i in rows_b)


def _differing_questions(a: FileSource, b: FileSource) -> Iterator[str]:
    for task_id, row_a, row_b in _partners(a, b):
        if 0 != a.index.inputs[row_a] != b.index.inputs[row_b] != 0:
            yield task_id


def _set_own_prompts(a: FileSource, b: FileSource) -> None:
    """Instructions that differ are what is being compared. Shown as the task, one side's would favour that side."""
    if not any(a.index.prompts) and not any(b.index.prompts):
        return
    for _, row_a, row_b in _partners(a, b):
        both_ask = a.index.inputs[row_a] and b.index.inputs[row_b]
        if both_ask and a.index.prompts[row_a] != b.index.prompts[row_b]:
            a.own_prompts.add(row_a)
            b.own_prompts.add(row_b)
    if a.own_prompts:
        a.note(
            f"In {len(a.own_prompts)} pairs the sides have different system messages or prompt templates. "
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
    if names and any(systems(a, row_a) != systems(b, row_b) for _, row_a, row_b in _partners(a, b)):
        a.note(f"Where the sides differ in {names[0]!r}, it counts as part of the variant, and no judge sees it.")
