"""What every kind of storage offers to one run."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from ..model.codec import EncodedPair
from ..model.digests import sha256
from ..model.outcome import Outcome
from ..model.spec import Wave


def trace_digest(trace: bytes) -> str:
    return sha256(trace).hex()[:16]


class Storage(ABC):
    """Safe to share between threads. Every method blocks, and raises `StorageError` if it may work later.

    Writing the same thing twice does no harm. A pair is found by its position in the run's shuffled order.
    """

    inline_bytes: ClassVar[float]
    """A produced trace up to this size travels in its outcome, through Redis, and is stored with its wave."""

    @abstractmethod
    def write_pairs(self, start: int, pairs: Sequence[EncodedPair]) -> None:
        """One block: `StorageSpec.block_pairs` of them, or the rest."""

    @abstractmethod
    def read_pair(self, position: int) -> EncodedPair: ...

    @abstractmethod
    def read_pairs(self, start: int, count: int) -> Iterator[EncodedPair]:
        """One block. Raises `TracesGoneError` if it has been freed."""

    @abstractmethod
    def task_ids(self, positions: Sequence[int]) -> list[str]: ...

    @abstractmethod
    def write_trace(self, name: str, trace: bytes) -> None: ...

    @abstractmethod
    def read_trace(self, name: str) -> bytes | None:
        """None if it has been freed."""

    @abstractmethod
    def write_wave(self, wave: Wave, outcomes: Sequence[bytes]) -> None: ...

    @abstractmethod
    def read_wave(self, wave: Wave) -> list[bytes]: ...

    def write_replies(self, name: str, data: bytes) -> None:
        """Some of a batch's replies. Like a produced trace, they are needed until nothing is left to do."""
        self.write_trace(name, data)

    def read_replies(self, name: str) -> bytes | None:
        return self.read_trace(name)

    def drop_replies(self) -> None:  # noqa: B027
        """Unless they go with the traces."""

    def check(self) -> None:  # noqa: B027
        """Raise unless this process can read and write here."""

    def begin_upload(self) -> None:  # noqa: B027
        """Comes before the run exists in Redis, so that workers can `check` from the start."""

    def finish_upload(self) -> None:  # noqa: B027
        """From now on it is kept for as long as the run is."""

    def delete(self) -> None:  # noqa: B027
        """Remove whatever does not go with the run's keys in Redis, and is not the user's own file."""

    def with_trace(self, outcome: Outcome, trace: bytes | None) -> Outcome:
        """The outcome as it is recorded here. The name tells the content, so no second try replaces a trace."""
        if trace is None or len(trace) <= self.inline_bytes:
            return outcome._replace(trace=trace)
        name = f"{outcome.unit.position}-{outcome.unit.column}-{trace_digest(trace)}"
        self.write_trace(name, trace)
        return outcome._replace(trace=name)

    def trace_of(self, outcome: Outcome) -> bytes | None:
        return self.read_trace(outcome.trace) if isinstance(outcome.trace, str) else outcome.trace
