"""The task in a row of a table: its question, reference and tags. Suites and answer files share this."""

from typing import Any

from .chat import Chat, is_messages, is_parts, reply_messages
from .columns import Columns
from .reading import BadRecord
from .record import SAID, USER, Record
from .structure import listed_turns, question_key, refuse_if_cut_short
from .values import as_tag, as_tags, as_text, is_null, squeezed, storable, unpacked


def read_question(row: dict[str, Any], columns: Columns) -> Chat:
    """The messages that the row holds. Turns whose answers are elsewhere come as user steps in a row."""
    chat = Chat()
    if not is_null(system := columns.get(row, "system")):
        chat.say("system", as_text(system))
    if "input" not in columns.named and (messages := columns.get(row, "messages")) and not is_null(messages):
        if not isinstance(messages := unpacked(messages), list):
            raise BadRecord(f"{columns.shown('messages')} is not a JSON list of chat messages")
        chat.add(messages)
        if any(step[0] == USER for step in chat.steps):
            return chat
    replies, chat.steps = chat.steps, []
    _add_input(chat, row, columns)
    chat.steps += replies
    return chat


def _add_input(chat: Chat, row: dict[str, Any], columns: Columns) -> None:
    value, name = columns.get(row, "input"), squeezed(columns.roles.get("input", ""))
    if (is_null(value) or value == "") and "input" not in columns.named and isinstance(row.get("turns"), list):
        value, name = row["turns"], "turns"  # A conversation among single questions.
    if isinstance(value, str) and "input" in columns.packed:
        refuse_if_cut_short(value, columns.shown("input"))
    if isinstance(value, dict) and (key := question_key(value)):
        value, name = value[key], key
    instruction = None if "input" in columns.named else columns.get(row, "instruction")
    # Alpaca's data has a question in two parts, of which the second is often empty.
    if not is_null(instruction) and instruction != "" and as_text(instruction) not in as_text(value or ""):
        chat.say("user", as_text(instruction))
    if is_null(value) or value == "":
        return
    listed = unpacked(value) if isinstance(value, str) and value.startswith("[") else value
    if is_parts(listed):
        chat.add([{"role": "user", "content": listed}])
    elif is_messages(listed):
        chat.add(listed)
    elif (columns.has_turns or name == "turns") and isinstance(listed, list):
        chat.steps += [(USER, turn_text(turn)) for turn in listed]
    else:
        chat.say("user", as_text(value))


def around_question(row: dict[str, Any], columns: Columns) -> dict[str, Any] | None:
    """The object of which the question is only one key, if there is one."""
    value = columns.get(row, "input")
    return value if isinstance(value, dict) and question_key(value) else None


def turn_text(turn: Any) -> str:
    """MT-Bench lists texts, and the first Arena-Hard lists objects."""
    text = turn["content"] if isinstance(turn, dict) else turn
    if is_null(text):
        raise BadRecord("a turn has no text")
    return as_text(text)


def as_reference(value: Any, turns: int) -> dict[str, Any] | None:
    """The `reference_outputs` of a task with this many turns."""
    if is_null(value) or value == "":
        return None
    if not isinstance(value, dict | list):
        return {"answer": as_text(value)}
    if (listed := listed_turns(value)) is not None:
        value = list(map(turn_text, listed))
        turns = len(value)
        if turns == 1:
            return {"answer": value[0]}
    elif (messages := reply_messages(value)) and (said := [s[1] for s in Chat().add(messages).steps if s[0] == SAID]):
        return {"answer": said[-1]}
    if isinstance(value, dict):
        if "answer_start" in value and "text" in value:  # SQuAD, and the sets that follow it.
            return {"answer": storable(value["text"])}
        if isinstance(value.get("aliases"), list) and "value" in value:  # TriviaQA
            return {"answer": storable(list(dict.fromkeys([value["value"], *value["aliases"]])))}
        return {as_text(key): storable(item) for key, item in value.items()}
    if len(value) == turns > 1:
        # MT-Bench has one for each turn. A list under "answer" would mean that any of them is right.
        return {"answer": storable(value[-1]), "turns": storable(value)}
    return {"answer": storable(value)}


def read_reference_and_tags(row: dict[str, Any], columns: Columns, record: Record) -> None:
    record.reference = as_reference(columns.get(row, "reference"), len(record.questions)) or record.reference
    category = columns.get(row, "category")
    if isinstance(category, list):
        record.tags = as_tags(category)
    elif name := as_tag(category):
        record.tags = [name]
    if "tags" in columns.roles:
        record.tags = list(dict.fromkeys(record.tags + as_tags(columns.get(row, "tags"))))
