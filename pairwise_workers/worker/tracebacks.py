"""Where in the user's code a failure came from, as text that is safe to store."""

import asyncio
import gc
import inspect
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import dropwhile
from traceback import StackSummary, TracebackException, walk_stack, walk_tb
from types import FrameType
from typing import Any

from ag2.eval import Scorer

from ..llm.faults import is_model_client
from ..model.outcome import CaseFailed, FailureKind
from ..model.secrets import redact
from ..model.text import shorten

Place = tuple[FrameType, int]

# What stands between a slot and the user's code, or works for the built-in comparators.
_NOT_THE_USERS = {
    *sys.stdlib_module_names,
    *("pairwise_workers", "ag2", "fast_depends", "anyio", "opentelemetry", "pydantic", "aiohttp", "msgpack", "redis"),
}
_MOST_FRAMES = 20
_LONGEST_PART = 600
_LONGEST = 6000
# A quoted line of source may hold a key that no variable does, and so one that `redact` does not know.
_SECRET_LITERAL = re.compile(r"""((?:key|secret|token|passw(?:or)?d)["']?\s*[=:]\s*)(["'])[^"'\n]{8,}\2""", re.I)

_scorers_errors: ContextVar[list[BaseException]] = ContextVar("scorers_errors")


def traceback_of(error: BaseException | None) -> str | None:
    """From the user's first frame down, with its causes. None if the error never passed through the user's code."""
    if error is None or not (places := _users_part(walk_tb(error.__traceback__))):
        return None
    report = TracebackException.from_exception(error, limit=-_MOST_FRAMES)
    report.stack = StackSummary.from_list(report.stack[-len(places) :])
    return _safe(report.format())


def where_it_waits(task: "asyncio.Task[Any]") -> str | None:
    places = []
    awaited: Any = task.get_coro()
    while awaited is not None:
        if inspect.iscoroutine(awaited):
            frame, awaited = awaited.cr_frame, awaited.cr_await
        elif inspect.isasyncgen(awaited):
            frame, awaited = awaited.ag_frame, awaited.ag_await
        else:  # What `anext` returns has no attribute for its generator.
            frame, awaited = None, next(filter(inspect.isasyncgen, gc.get_referents(awaited)), None)
        if frame is not None:
            places.append((frame, frame.f_lineno))
    return _standing_at(places)


def where_it_blocks(task: "asyncio.Task[Any]", thread: int) -> str | None:
    """For the task that is running on that thread, whose stack also holds whatever started the event loop."""
    innermost, outermost = sys._current_frames().get(thread), getattr(task.get_coro(), "cr_frame", None)
    places = list(walk_stack(innermost))[::-1] if innermost else []
    return _standing_at(dropwhile(lambda place: place[0] is not outermost, places))


def _standing_at(places: Iterable[Place]) -> str | None:
    stack = StackSummary.extract(iter(_users_part(places)[-_MOST_FRAMES:]))
    return _safe(["It stood at (most recent call last):\n", *stack.format()]) if stack else None


def _users_part(places: Iterable[Place]) -> list[Place]:
    places = list(places)
    for index, (frame, _) in enumerate(places):
        module = str(frame.f_globals.get("__name__"))
        if is_model_client(module):
            break
        if module.partition(".")[0] not in _NOT_THE_USERS:
            return places[index:]
    return []


def _safe(parts: Iterable[str]) -> str:
    hidden = (_SECRET_LITERAL.sub(r"\1\2***\2", redact(part)) for part in parts)
    text = "\n".join(shorten(part.removesuffix("\n"), _LONGEST_PART) for part in hidden)
    # The first cause is at the top, and the last error at the bottom.
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2 - 5]}\n...\n{text[-_LONGEST // 2 :]}"


@contextmanager
def blaming_scorers() -> Iterator[None]:
    """Give a scorer's failure its cause. AG2 swallows the error, and only its log record is made while that lives."""
    errors: list[BaseException] = []
    _scorers_errors.set(errors)
    try:
        yield
    except CaseFailed as failure:
        if errors and failure.kind is FailureKind.ERROR:
            raise failure from errors[-1]
        raise


def _note_scorers_error(record: logging.LogRecord) -> bool:
    if (error := sys.exception()) is not None:
        _scorers_errors.get([]).append(error)
    return True


logging.getLogger(Scorer.__module__).addFilter(_note_scorers_error)
