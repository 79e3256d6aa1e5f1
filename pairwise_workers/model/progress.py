"""Progress of the long steps before and after a run: reading, uploading and saving. The command line shows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float, float | None], None]
"""Gets what is being done, how much of it is, and the total if that is known. Done equals the total at the end."""

listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


@contextmanager
def progress(what: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yields a function to tell how much is done. Call it for each batch, and not for each record."""
    tell = listener.get() or (lambda what, done, total: None)
    try:
        yield lambda done: tell(what, done, total)
    finally:
        tell(what, total or 0, total or 0)
