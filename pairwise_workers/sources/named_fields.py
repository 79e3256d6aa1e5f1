"""The `--*-field` options in formats that have fields of their own, where they override those."""

from typing import Any

from .context_columns import read_named
from .reading import BadRecord, Reading
from .record import ANSWER, USER, Record
from .values import alternatives, as_id, as_text, first_of, lookup


def with_named_fields(record: Record, original: dict[str, Any], reading: Reading) -> Record:
    """A field that these records lack may be meant for the other side's file, so that is a note and no error."""
    for role, field in _named(reading).items():
        value = first_of(original, alternatives(field))
        if value is None:
            if reading.fields.get(role) == field and role in ("id", "output") and record.error is None:
                raise BadRecord(f"the field {field!r} is missing")
            reading.note(f"where records have no field {field!r}, the format's own {role} is used.")
            continue
        reading.fields[role] = field
        if role == "id":
            record.task_id, record.test = as_id(value), None
        elif role == "variant":
            record.variant = as_text(value)
        elif role == "reference":
            record.reference = {"answer": value}
        elif role == "input":
            record.questions, record.prompt = [as_text(value)], None
            record.steps = [(USER, as_text(value)), *(step for step in record.steps if step[0] != USER)]
        else:
            record.steps = [*(step for step in record.steps if step[0] != ANSWER), (ANSWER, as_text(value))]
    read_named(record, reading, lambda path: lookup(original, path))
    return record


def _named(reading: Reading) -> dict[str, str]:
    roles = ("id", "input", "output", "reference", "variant")
    return {role: field for role in roles if (field := getattr(reading.options, f"{role}_field"))}
