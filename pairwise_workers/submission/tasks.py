"""The tasks of a suite as variants get them, and what the user should know of who sees what."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ag2.eval import Task

from ..model.answers import QUESTION_INPUTS, questions
from ..model.context import context_kind, task_context
from ..model.errors import InputError
from ..model.images import flat, is_sendable, task_images
from ..model.text import sample
from ..sources import FileSuite
from ..sources.context import require_named_inputs, with_context
from ..sources.image_columns import is_image_column
from ..sources.values import plain
from ..variants.variant import Variant


def tasks_to_ask(suite: FileSuite, variants: Sequence[Variant]) -> tuple[list[Task], list[str]]:
    """The tasks and the notes. What a variant is sent counts as context, so that a judge sees it too.

    That is every input of a task. A column that nothing reads may hold the solution, so it is sent only if asked for.
    """
    require_named_inputs(list(suite))
    if blind := [task.task_id for task in suite if not all(map(is_sendable, flat(task_images(task))))]:
        raise InputError(
            f"These tasks have an image that cannot be read: {sample(blind)}. Put it in the suite's folder, give it "
            "as data or as a web address, or pass --ignore-images."
        )
    if missing := [task.task_id for task in suite if not questions(task)]:
        raise InputError(
            f'These tasks have no input to ask the variants: {sample(missing)}. Give each inputs["input"].'
        )
    others = {name: None for columns in suite.other_columns for name in columns}
    names = [*{str(name): None for task in suite for name in task.inputs if name not in QUESTION_INPUTS}, *others]
    used = {plain(name) for variant in variants for name in _take_inputs(variant, names)}
    tasks = []
    for task, columns in zip(suite, suite.other_columns, strict=True):
        sent = [str(name) for name in task.inputs if name not in QUESTION_INPUTS and not context_kind(name)]
        sent = [name for name in sent if not is_image_column(name, task.inputs.get(name))]  # It is in the messages.
        sent += [name for name in columns if plain(name) in used]
        task = (
            replace(task, inputs={**task.inputs, **{n: v for n, v in columns.items() if n not in task.inputs}})
            if columns
            else task
        )
        tasks.append(with_context(task, {}, sent) if sent else task)
    notes = [note for note in suite.notes if note not in suite.left_out_notes]
    if unused := [name for name in others if plain(name) not in used]:
        notes.append(
            f"{suite.reading.label}: not used: {sample(unused, 8)}. To send one to the variants and show it to the "
            "judge, use --context-field."
        )
    if shared := {name: None for task in tasks for name in task_context(task) if not context_kind(name)}:
        notes.append(f"The variants and the judge get {sample(list(shared), 8)} with each question.")
    for variant in variants:
        notes += variant.doubts()
        if unseen := Counter(part for task in tasks for part in variant.unseen(task)):
            notes.append(f"{variant.name} is not sent all that a judge sees: {', '.join(unseen)}. {variant.to_see_all}")
    return tasks, list(dict.fromkeys(notes))


def _take_inputs(variant: Variant, names: list[str]) -> set[str]:
    if unknown := sorted(name for name in variant.needed_inputs() if plain(name) not in map(plain, names)):
        has = f"Besides the question it has {sample(names, 20)}." if names else "It has only the question, {input}."
        raise InputError(
            f"{variant.name} asks for {unknown[0]!r}, and the suite has no such column. {has} {variant.to_give_inputs}"
        )
    return variant.take_inputs(names)
