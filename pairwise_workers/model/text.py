"""Making users' text safe to show."""

import re
from collections.abc import Sequence

# Control characters, the marks that reorder a line, and lone surrogates, which no encoding can write.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

MISREAD = "The input may be misread:"
"""Begins each caution about input that was read without an error, and yet looks wrong."""


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey instead of showing. Tabs and newlines stay."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def sample(ids: Sequence[str], limit: int = 5) -> str:
    """A few ids for a message, and how many more there are."""
    shown = ", ".join(repr(shorten(task_id, 60)) for task_id in ids[:limit]) or "none"
    return shown + (f" and {len(ids) - limit} more" if len(ids) > limit else "")
