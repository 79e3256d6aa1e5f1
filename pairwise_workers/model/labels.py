"""One person's choice between two answers, and the digests that tie it to those answers."""

import json
import time
import unicodedata
from collections.abc import Iterable
from hashlib import sha256
from typing import Literal, NamedTuple

from ag2.eval import Trace
from ag2.events import ToolCallEvent

from .answers import answers, questions, shown_reference
from .codec import Pair
from .context import as_text, context_kind, side_context, task_context
from .images import answer_images
from .outcome import Decider, Judging, Side

NO_ANSWER = "(no answer)"

Choice = Literal["a", "b", "tie", "skipped", "withdrawn"]


class Label(NamedTuple):
    """Of those with one `subject`, the latest counts."""

    person: str
    criterion: str | None
    """Its text, or the key of a comparator that has none. None if the person was only asked which is better."""
    task_id: str
    pair: str
    """The `pair_digest` of what was labelled."""
    choice: Choice
    first: Side
    """Whose answer was response 1."""
    source: Literal["page", "sheet"]
    at: int
    """Microseconds since 1970."""

    @property
    def subject(self) -> tuple[str, str | None, str, str]:
        return self.person, self.criterion, self.task_id, self.pair

    @property
    def is_vote(self) -> bool:
        return self.choice in ("a", "b", "tie")


def latest(labels: Iterable[Label]) -> tuple[Label, ...]:
    """The one that counts for each subject, oldest first. Of two copies of a label, the later one is kept."""
    found = {label.subject: label for label in sorted(labels, key=lambda label: label.at)}
    return tuple(sorted(found.values(), key=lambda label: label.at))


def time_after(labels: Iterable[Label]) -> int:
    """Now, or just after these labels if they were given by a clock that is ahead."""
    return max(time.time_ns() // 1000, max((label.at + 1 for label in labels), default=0))


def winner_of(preferred: str, first: Side) -> Literal["a", "b", "tie"]:
    """`preferred` is "1", "2" or "tie"."""
    return "tie" if preferred == "tie" else "a" if (preferred == "1") == (first == "a") else "b"


def case_fields(winner: str, first: Side) -> tuple[dict[str, str], Judging]:
    """A label as a case: its detail, which is the same as AG2 records, and its judging."""
    preferred = "tie" if winner == "tie" else "1" if winner == first else "2"
    return {"preferred": preferred, "first_variant": first}, Judging(Decider.PERSON, first, drawn=True)


def shown_answer(trace: Trace) -> str:
    return shown_turns(answers(trace)) or NO_ANSWER


def shown_turns(turns: list[str]) -> str:
    return turns[0] if len(turns) == 1 else "\n\n".join(f"[Turn {n}]\n{text}" for n, text in enumerate(turns, 1))


def folded(text: str | None) -> str:
    """For comparing names and criteria, whatever their letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text or "").casefold().split())


def digest(text: str) -> str:
    """Blind to what a spreadsheet or an editor changes: spacing, line ends and Unicode composition."""
    plain = " ".join(unicodedata.normalize("NFC", text).split())
    return sha256(plain.encode(errors="surrogatepass")).hexdigest()[:16]


def pair_digest(pair: Pair) -> str | None:
    """Of all that a labeller is shown. None if a side has no trace, so that there is nothing to choose between."""
    if pair.a is None or pair.b is None:
        return None
    sides = [(digest(shown_answer(trace)), answer_images(trace), _calls(trace)) for trace in (pair.a, pair.b)]
    task = pair.known_task
    asked = questions(task, pair.a, pair.b), task_context(task), as_text(shown_reference(task))
    passages = [_passages(pair.a), _passages(pair.b)]
    return digest(json.dumps([asked, sides, *(passages if any(passages) else ())]))


def _passages(trace: Trace) -> dict[str, str]:
    return {name: text for name, text in side_context(trace).items() if context_kind(name) != "system"}


def _calls(trace: Trace) -> list[tuple[str, str]]:
    return [(call.name, str(call.arguments)) for call in trace.events_of(ToolCallEvent)]
