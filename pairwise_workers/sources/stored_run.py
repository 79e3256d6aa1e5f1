"""A side of a stored run as a source: `runs/week1.json#b`. Its tasks and traces come back exactly as they were."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ag2.eval import Task, Trace
from pydantic import ValidationError

from ..model.answers import questions
from ..model.codec import DamagedDataError, EncodedPair, Pair, decode_pair, encode_pair
from ..model.context import task_context
from ..model.errors import InputError
from ..model.images import task_images
from ..model.json_cursor import BadJson, JsonCursor
from ..model.packing import compressor
from ..model.provenance import Provenance, VariantInfo
from ..model.spec import FINGERPRINT_PREFIX, InRanking
from ..storage.pairs import StoredPairs, pairs_of_meeting
from ..storage.run_file import run_file_path
from .chat import Chat, is_messages
from .context import Context
from .index import Index
from .reading import Reading
from .record import SAID, Record
from .source import FileSource
from .values import squeezed

_NUMBERED = re.compile(r"task-\d{4,}")
"""The ids of a suite that has none, which say nothing once its rows have moved."""
_LONG_LISTS = ("cases", "failures", "pairs", "variant_errors")


class StoredSide(NamedTuple):
    path: Path
    head: dict[str, Any]
    """What the result says before its long lists."""
    side: str | None
    """None if the user named none."""

    def open_pairs(self) -> StoredPairs:
        """Someone who keeps a run as a baseline may well have renamed both of its files."""
        with suppress(ValidationError):
            return pairs_of_meeting(self.path.parent, InRanking.model_validate(self.head.get("ranking")))
        own, renamed = run_file_path(self.path.parent, str(self.head["run_id"])), self.path.with_suffix(".pairs")
        return StoredPairs(renamed if renamed.is_file() else own, self.head.get("fingerprint"))


class NeverAnsweredError(InputError):
    """The stored run has a failure in the place of this trace."""


class StoredSource(FileSource):
    origin: VariantInfo
    """What the run recorded of this variant."""

    async def trace_of(self, record: Record) -> Trace:
        pair = decode_pair(EncodedPair(*record.recorded))
        if pair.a is None:
            raise NeverAnsweredError(pair.problem)
        return pair.a

    def context_of(self, record: Record) -> Context:
        """The record has the task's context only to be paired by. What was this side's own is in its trace."""
        return Context({})

    def task_of(self, record: Record, row: int, task_id: str) -> Task | None:
        task = decode_pair(EncodedPair(*record.recorded)._replace(traces=[None, None])).task
        return task if task.inputs or task.reference_outputs or task.tags else None


def find_stored(given: str) -> StoredSide | None:
    """None if the path is no result of a run. A file whose own name has a # is that file."""
    name = os.path.expanduser(given)
    cuts = [] if os.path.exists(name) else [place for place, mark in enumerate(name) if mark == "#"]
    for path, side in [(name, None), *((name[:cut], name[cut + 1 :]) for cut in cuts)]:
        if path.lower().endswith(".json") and os.path.isfile(path):
            if (head := _head(Path(path))) is not None:
                return StoredSide(Path(path), head, side)
            if side is not None and path.endswith(".ranking.json"):
                raise InputError(f"{path} is a ranking. For a variant's answers, name a side of one of its meetings.")
            if side is not None:
                raise InputError(
                    f"{path} is not the result of a run, so it has no side #{side}. For one of a file's variants, use "
                    "--a-value or --b-value."
                )
    return None


def open_stored(stored: StoredSide, reading: Reading, wanted: str | None) -> StoredSource:
    head, index = stored.head, Index()
    side = side_number([head["variant_a"], head["variant_b"]], stored.side or wanted, stored.path)
    try:
        with stored.open_pairs() as pairs:
            for record in _records(pairs, side, reading, first_turn_only=_asked_first_turn_only(head)):
                add_task(index, reading, record)
    except (DamagedDataError, FileNotFoundError) as error:
        raise InputError(f"The answers of {stored.path} cannot be used. {error}") from None
    if not index:
        raise InputError(f"{stored.path} holds no answers of side {'ab'[side]}. Resume that run first.")
    reading.found("stored run")
    reading.ids_are_generated = all(task_id and _NUMBERED.fullmatch(task_id) for task_id in index.ids)
    reading.ids_are_positions = reading.ids_are_generated
    source = StoredSource(index, range(len(index)), reading, str(head[f"variant_{'ab'[side]}"]))
    source.origin = Provenance.model_validate(head.get("provenance") or {}).variants.get("ab"[side], VariantInfo())
    return source


def side_number(names: list[str], wanted: str | None, path: object) -> int:
    if wanted is not None and wanted.lower() in ("a", "b"):
        return "ab".index(wanted.lower())
    if wanted is not None and names.count(wanted) == 1:
        return names.index(wanted)
    problem = "holds two variants" if wanted is None else f"has no side {wanted!r}"
    raise InputError(f"{path} {problem}. Write {path}#a for {names[0]!r}, or {path}#b for {names[1]!r}.")


def _asked_first_turn_only(head: dict[str, Any]) -> bool:
    """Release 0.1 did, where it ran the variants itself. Its answer must not pass for that of the last turn."""
    is_first_release = not str(head.get("fingerprint")).startswith(FINGERPRINT_PREFIX)
    return is_first_release and bool((head.get("usage") or {}).get("by_variant"))


def _records(pairs: StoredPairs, side: int, reading: Reading, *, first_turn_only: bool) -> Iterator[Record]:
    """A trace that failed stays a failure. One that the run never came to is left out."""
    compress, never = compressor(), 0
    for position in pairs.positions():
        pair = pairs.at(position)
        trace, task = (pair.a, pair.b)[side], pair.known_task
        if first_turn_only and "turns" in task.inputs:
            task = replace(task, inputs={"input": task.inputs["input"]})
        problem = None if trace is not None else pairs.why_no_trace(position, side) or pair.problem
        if trace is None and problem is None:
            never += 1
            continue
        encoded, _ = encode_pair(Pair(index=0, task=task, a=trace, problem=problem))
        yield replace(
            record_of(task, trace),
            task_id=pair.task.task_id,
            reference=task.reference_outputs and {"answer": repr(task.reference_outputs)},
            error=None if trace is None or trace.exception is None else str(trace.exception),
            recorded=tuple(encoded._replace(traces=[data and compress(data) for data in encoded.traces])),
        )
    if never:
        reading.note(f"the run did not come to {never:,} of this side's answers, so they are left out.")


def record_of(task: Task, trace: Trace | None = None) -> Record:
    """A task as a file's reader would give it, so that the two can be paired by their question and context."""
    asked, messages = questions(task, *filter(None, [trace])), task.inputs.get("messages") or ()
    if is_messages(messages) and (task_images(task) or "".join(asked).startswith("System: ")):
        chat = Chat().add(list(messages))
        record = (chat.ask if any(step[0] == SAID for step in chat.steps) else chat.fill)(Record())
    else:
        record = Record(questions=asked)
    return replace(record, context=dict(task_context(task)))


def add_task(index: Index, reading: Reading, record: Record) -> None:
    reading.holds_tasks = True
    reading.context_names |= {squeezed(name): name for name in record.context}
    index.add(record, 0)


def _head(path: Path) -> dict[str, Any] | None:
    head: dict[str, Any] = {}
    try:
        with path.open(encoding="utf-8-sig") as file:
            cursor = JsonCursor(file)
            for _ in cursor.items() if cursor.peek() == "{" else ():
                name = cursor.key()
                if (not head and name not in ("schema_version", "replayed")) or (
                    name in _LONG_LISTS and "fingerprint" in head
                ):
                    break
                head[name] = cursor.value()
    except (BadJson, OSError, UnicodeError, RecursionError):
        return None
    return head if {"run_id", "variant_a", "variant_b", "n_pairs"} <= head.keys() else None
