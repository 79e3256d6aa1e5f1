"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    """A problem stops or can destroy a run. A warning may be what the team intends."""
    topic: str
    text: str
    cure: str = ""


def fine(topic: str, text: str) -> Finding:
    return Finding("ok", topic, text)


def warning(topic: str, text: str, cure: str) -> Finding:
    return Finding("warning", topic, text, cure)


def problem(topic: str, text: str, cure: str) -> Finding:
    return Finding("problem", topic, text, cure)
