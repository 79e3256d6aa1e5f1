"""What release 0.1 passed over in a file. A run that it stored goes on without that, as it began."""

from dataclasses import replace

from .reading import Reading
from .record import USER, Record
from .values import squeezed

_COLUMNS = {
    "input": "input inputs question prompt query user_input user_prompt user_message input_text problem turns "
    "request body",
    "reference": "reference_outputs reference reference_answer reference_output expected expected_output "
    "expected_answer expected_response ground_truth gold gold_answer correct_answer target ideal",
}
"""The names that it knew. They never change."""
_KNOWN = {role: set(map(squeezed, names.split())) for role, names in _COLUMNS.items()}
_OTHER_QUESTIONS = {"messages", "instruction"}
_OWN_FIELDS = {"otel", "ag2", "inspect", "promptfoo", "openai-batch"}


def as_then(record: Record, reading: Reading) -> Record:
    record = replace(record, images=[])
    if _OWN_FIELDS.isdisjoint(reading.formats):
        if _is_new(reading.fields.get("reference"), "reference", reading):
            record.reference = None
        if _is_new(reading.fields.get("input"), "input", reading) and not reading.fields.keys() & _OTHER_QUESTIONS:
            record.questions, record.steps = [], [step for step in record.steps if step[0] != USER]
    return record


def is_new_suite_reference(column: str | None, reading: Reading) -> bool:
    return _is_new(column, "reference", reading) and squeezed(column or "") not in ("answer", "solution")


def _is_new(column: str | None, role: str, reading: Reading) -> bool:
    return column is not None and squeezed(column) not in _KNOWN[role] and not getattr(reading.options, f"{role}_field")
