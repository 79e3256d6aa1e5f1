"""The task in a row of a table: its question, reference and tags. Suites and answer files share this."""

from typing import Any

from .chat import Chat, is_messages
from .columns import Columns
from .reading import BadRecord
from .record import USER, Record
from .values import as_tag, as_tags, as_text, is_null, squeezed, storable, unpacked

_QUESTION_KEYS = ("messages", "turns", "input", "question", "prompt", "query")


def read_question(row: dict[str, Any], columns: Columns) -> Chat:
    """The messages that the row holds. Turns whose answers are elsewhere come as user steps in a row."""
    chat = Chat()
    if not is_null(system := columns.get(row, "system")):
        chat.say("system", as_text(system))
    if "input" not in columns.named and (messages := columns.get(row, "messages")) and not is_null(messages):
        if not isinstance(messages := unpacked(messages), list):
            raise BadRecord(f"{columns.roles['messages']!r} is not a JSON list of chat messages")
        chat.add(messages)
        if any(step[0] == USER for step in chat.steps):
            return chat
    replies, chat.steps = chat.steps, []
    _add_input(chat, row, columns)
    chat.steps += replies
    return chat


def _add_input(chat: Chat, row: dict[str, Any], columns: Columns) -> None:
    value, name = columns.get(row, "input"), squeezed(columns.roles.get("input", ""))
    if isinstance(value, dict) and (key := _question_key(value)):
        value, name = value[key], key
    instruction = None if "input" in columns.named else columns.get(row, "instruction")
    # Alpaca's data has a question in two parts, of which the second is often empty.
    if not is_null(instruction) and instruction != "" and as_text(instruction) not in as_text(value or ""):
        chat.say("user", as_text(instruction))
    if is_null(value) or value == "":
        return
    listed = unpacked(value) if isinstance(value, str) and value.startswith("[") else value
    if is_messages(listed):
        chat.add(listed)
    elif name == "turns" and isinstance(listed, list):
        chat.steps += [(USER, turn_text(turn)) for turn in listed]
    else:
        chat.say("user", as_text(value))


def _question_key(inputs: dict[str, Any]) -> str | None:
    """Where in this object the question is. None if the whole object is the question."""
    key = next((key for key in _QUESTION_KEYS if key in inputs), None)
    return key if len(inputs) == 1 or key in ("messages", "turns", "input") else None


def around_question(row: dict[str, Any], columns: Columns) -> dict[str, Any] | None:
    """The object of which the question is only one key, if there is one."""
    value = columns.get(row, "input")
    return value if isinstance(value, dict) and _question_key(value) else None


def turn_text(turn: Any) -> str:
    """MT-Bench lists texts, and the first Arena-Hard lists objects."""
    text = turn["content"] if isinstance(turn, dict) else turn
    if is_null(text):
        raise BadRecord("a turn has no text")
    return as_text(text)


def read_labels(row: dict[str, Any], columns: Columns, record: Record) -> None:
    """The reference and the tags."""
    reference = columns.get(row, "reference")
    if not is_null(reference) and reference != "":
        if isinstance(reference, dict):
            record.reference = {as_text(key): storable(value) for key, value in reference.items()}
        elif isinstance(reference, list) and len(reference) == len(record.questions) > 1:
            # MT-Bench has one for each turn. A list under "answer" would mean that any of them is right.
            record.reference = {"answer": storable(reference[-1]), "turns": storable(reference)}
        else:
            record.reference = {"answer": storable(reference) if isinstance(reference, list) else as_text(reference)}
    category = columns.get(row, "category")
    if isinstance(category, list):
        record.tags = as_tags(category)
    elif name := as_tag(category):
        record.tags = [name]
    if "tags" in columns.roles:
        record.tags = list(dict.fromkeys(record.tags + as_tags(columns.get(row, "tags"))))
