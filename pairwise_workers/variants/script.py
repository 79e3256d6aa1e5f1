"""What a variant is sent for a task: the messages that open the conversation, and the turns to play."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from ag2.eval import Task

from ..model.answers import questions
from ..model.context import as_text, context_kind, task_context
from ..model.conversation import Message, images_of, message, text_of
from ..model.images import is_sendable
from ..model.placeholders import fill, placed
from ..sources.chat import Chat, is_messages
from ..sources.messages import as_messages
from ..sources.reading import BadRecord
from ..sources.record import SAID, USER
from ..sources.values import plain, unpacked

QUESTION_NAMES = ("input", "question")
ALWAYS_KNOWN = (*QUESTION_NAMES, "task_id", "context")
"""The placeholders that every task has a value for, if only an empty one."""


@dataclass(frozen=True, slots=True)
class Script:
    opening: list[Message]
    """The task's own system messages, and earlier turns that come with their answers."""
    turns: list[Message]
    """The first has the task's context."""
    questions: list[str]
    """Each turn as the user wrote it, or as the template makes it."""

    def lengths(self, answer_length: int) -> list[int]:
        """The characters that are sent at each turn, if every answer is so long."""
        sent, lengths = sum(len(text_of(said)) for said in self.opening), []
        for turn in self.turns:
            lengths.append(sent := sent + len(text_of(turn)))
            sent += answer_length
        return lengths


def script_of(task: Task, template: str | None = None, placed_elsewhere: Collection[str] = ()) -> Script:
    """A template makes the first turn. Without one, the context stands before the question."""
    opening, turns = _conversation(task)
    asked, context = [text_of(turn) for turn in turns], {}
    taken = {plain(name) for name in (*placed_elsewhere, *placed(template or ""))}
    for name, text in task_context(task).items():
        if plain(name) in taken:
            continue
        if context_kind(name) == "system":
            opening = [message("system", text), *opening] if message("system", text) not in opening else opening
        elif context_kind(name) == "history" and (earlier := _history(task.inputs[name])):
            opening = [
                *(m for m in opening if m["role"] == "system"),
                *earlier,
                *(m for m in opening if m["role"] != "system"),
            ]
        else:
            context[name] = text
    if template is not None:
        first = asked[0] = fill(template, values_for(task, placed(template), asked[0]))
    elif context and unplaced(task, placed_elsewhere):
        first = f"{_labelled(context)}\n\n{asked[0]}"
    else:
        return Script(opening, turns, asked)
    return Script(opening, [turns[0] | message(turns[0]["role"], first, images_of(turns[0])), *turns[1:]], asked)


def input_named(task: Task, name: str) -> Any:
    """The input of this name, whatever its letter case and punctuation. None if the task has none."""
    if name in task.inputs:
        return task.inputs[name]
    return next((value for own, value in task.inputs.items() if plain(str(own)) == plain(name)), None)


def values_for(task: Task, names: Collection[str], question: str | None = None) -> dict[str, str]:
    """The texts of these placeholders. {context} is all of the context, unless an input has just that name."""
    values = {}
    for name in names:
        if name in QUESTION_NAMES:
            values[name] = text_of(_conversation(task)[1][0]) if question is None else question
        elif name == "task_id":
            values[name] = str(task.task_id)
        elif (value := input_named(task, name)) is None and name == "context":
            values[name] = _labelled(
                {own: text for own, text in task_context(task).items() if not _is_spoken(task, own)}
            )
        else:
            values[name] = as_text(value)
    return values


def unplaced(task: Task, names: Collection[str]) -> list[str]:
    """The context that a template with these placeholders leaves out."""
    taken, context = set(map(plain, names)), task_context(task)
    if "context" in taken and "context" not in map(plain, context):
        return []
    return [name for name in context if plain(name) not in taken and not _is_spoken(task, name)]


def _conversation(task: Task) -> tuple[list[Message], list[Message]]:
    if messages := task.inputs.get("messages"):
        start = len(messages) - 1
        while start and messages[start]["role"] == messages[start - 1]["role"] == "user":
            start -= 1
        return messages[:start], messages[start:]
    asked = questions(task) if task.inputs.get("turns") else [as_text(task.inputs["input"])]
    return [], [message("user", text) for text in asked]


def _is_spoken(task: Task, name: str) -> bool:
    """Whether this context is sent as messages of its own."""
    kind = context_kind(name)
    return kind == "system" or (kind == "history" and bool(_history(task.inputs[name])))


def _history(value: Any) -> list[Message]:
    try:
        chat = Chat().add(listed) if is_messages(listed := unpacked(value)) else Chat()
    except BadRecord:
        return []
    # The files of a history's images are not read, and a path is never sent.
    for number, step in enumerate(chat.steps):
        if step[0] in (USER, SAID):
            chat.steps[number] = (*step[:2], *filter(is_sendable, step[2:]))
    return as_messages(chat)


def _labelled(context: dict[str, str]) -> str:
    return "\n\n".join(f"{name}:\n{text}" for name, text in context.items())
