"""What became of one unit, as the ledger records it."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple, get_args

from .packing import pack, unpack
from .spec import Unit

_STRING_OR_SPOILT_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*"|([\w.+-]*\*\*\*[\w.+*-]*)')

NO_ANSWER = "No answer could be had:"
"""Begins the error of an exported row whose trace failed, so that it is read back as a failure and not as a crash."""


class Mark(StrEnum):
    """The state of one unit, as the letter that the ledger and a result's `marks` keep."""

    A = "a"
    """A won the case."""
    B = "b"
    """B won the case."""
    TIE = "t"
    """The comparator decided that neither is better."""
    FAILED = "f"
    """It ended with no decision or no trace. It counts for neither side."""
    PRODUCED = "p"
    """A variant made its trace."""
    TO_DO = "-"
    """It has no outcome yet."""
    TO_REDO = "r"
    """It failed, and a resume has set it to run again."""
    ABSENT = "x"
    """In a ranking: there is no such unit, since a variant lacks the task."""
    SKIPPED = "s"
    """In a ranking: it is not needed to find the best."""


class FailureKind(StrEnum):
    ERROR = "error"
    """The comparator raised."""
    INVALID_OUTCOME = "invalid_outcome"
    """It returned something other than a valid outcome."""
    NO_VERDICT = "no_verdict"
    """The judge's reply was cut off, empty or refused, or held no verdict after the re-asks."""
    NO_ANSWER = "no_answer"
    """There was nothing to compare: both sides crashed, or a trace has no readable answer."""
    MISSING_DATA = "missing_data"
    """The comparator needs a reference, a token count or a duration that the pair lacks."""
    UNREADABLE_TRACE = "unreadable_trace"
    """A source could not load one of the traces."""
    TIMEOUT = "timeout"
    TRANSIENT = "transient"
    """A 429, a 5xx or a broken connection outlasted every attempt."""
    PROVIDER_ERROR = "provider_error"
    """A provider refused a call of the judge or of a variant, or a variant's set-up is at fault."""
    WORKER_LOST = "worker_lost"
    """The case killed the process that ran it."""


class CaseFailed(Exception):
    """Ends one unit as a failure of a known kind."""

    def __init__(self, kind: FailureKind, message: str, traceback: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.traceback = traceback
        """Where the user's code stood, for a failure that no error caused."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A case that was not decided. It counts for neither side, and is not a tie."""

    task_id: str
    key: str
    kind: str
    message: str
    attempts: int
    traceback: str | None = None
    """Where in the user's code it was raised, if it was."""


class Decider(StrEnum):
    CODE = "code"
    """A free comparator, the user's own, or a judge that needed no call."""
    JUDGE = "judge"
    PERSON = "person"


Side = Literal["a", "b"]
Pick = Literal["first", "second", "tie"]


class Judging(NamedTuple):
    """How a case was decided. `detail` is the comparator's own, and nothing is read from it once this is known."""

    by: Decider = Decider.CODE
    first: Side | None = None
    """Whose answer was shown first. For a judge that saw both orders, in the first of them."""
    picks: tuple[Pick, ...] = ()
    """What was chosen, in each order that was shown."""
    drawn: bool = False
    """The order was drawn at random, and not fixed."""

    @classmethod
    def from_detail(cls, detail: Mapping[str, Any]) -> "Judging":
        """For what has only a detail to say it: AG2's own judge and labels, AG2's files, and format 1."""
        if "first_variant" in detail:
            return cls(Decider.PERSON, "b" if detail["first_variant"] == "b" else "a", drawn=True)
        picks = tuple(detail[name] for name in ("order1", "order2") if detail.get(name) in get_args(Pick))
        if not picks:
            return cls()
        return cls(Decider.JUDGE, "b" if detail.get("shown_first") == "b" else "a", picks, "shown_first" in detail)

    @classmethod
    def from_plain(cls, fields: Sequence[Any]) -> "Judging":
        by, first, picks, drawn = fields
        return cls(Decider(by), first, tuple(picks), drawn)


class PairFacts(NamedTuple):
    """What statistics need to know of a pair. Each case carries a copy, so a result is built without the traces."""

    order: int
    """The pair's place in A's order."""
    task_id: str
    tags: tuple[str, ...] = ()
    length_a: int | None = None
    length_b: int | None = None
    crashed_a: bool = False
    crashed_b: bool = False
    thinking_a: bool = False
    thinking_b: bool = False
    """The answer has `<think>` text, which the built-in comparators left out."""


class Outcome(NamedTuple):
    """A tuple and not a model, because a large run decodes millions of them."""

    unit: Unit
    mark: Mark
    pair: PairFacts
    text: str | None = None
    """The reasoning, or a failure's message."""
    detail: str | None = None
    """A decided case's detail as JSON."""
    swapped_reasoning: str | None = None
    attempts: int = 1
    traceback: str | None = None
    judging: Judging | None = None
    """Of a decided case."""
    kind: str | None = None
    """Of a failure: a `FailureKind`."""
    trace: bytes | str | None = None
    """What a variant produced, or its name in the storage."""
    variant: int | None = None
    """Of a variant's unit: which of the pair's traces it makes. Without it, that is the unit's column."""

    @property
    def side(self) -> int:
        return self.unit.column if self.variant is None else self.variant

    @property
    def winner(self) -> str:
        return "tie" if self.mark == "t" else self.mark

    def read_detail(self) -> dict[str, Any]:
        """A decided case's detail. Release 0.1.0 could redact part of a number, which is then given as text."""
        text = self.detail or "{}"
        with suppress(ValueError):
            return dict(json.loads(text))
        with suppress(ValueError):
            return dict(json.loads(_STRING_OR_SPOILT_NUMBER.sub(lambda m: f'"{m[1]}"' if m[1] else m[0], text)))
        return {"unreadable": text}

    def failure(self, key: str) -> Failure:
        return Failure(self.pair.task_id, key, self.kind or "", self.text or "", self.attempts, self.traceback)

    def to_bytes(self) -> bytes:
        return pack(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Outcome":
        unit, mark, facts, text, detail, swapped, attempts, traceback, judging, *rest = unpack(data)
        judging = judging and Judging.from_plain(judging)
        return cls(Unit(*unit), Mark(mark), _facts(*facts), text, detail, swapped, attempts, traceback, judging, *rest)

    @classmethod
    def from_format_1(cls, unit: Unit, fields: Sequence[Any]) -> "Outcome":
        """It kept a failure's kind in the place of the detail."""
        mark, facts, *rest = fields
        outcome = cls(unit, Mark(mark), _facts(*facts), *rest)
        if outcome.mark is Mark.FAILED:
            return outcome._replace(kind=outcome.detail, detail=None)
        return outcome._replace(judging=Judging.from_detail(outcome.read_detail()))


def _facts(order: int, task_id: str, tags: list[str], *measures: Any) -> PairFacts:
    return PairFacts(order, task_id, tuple(tags), *measures)
