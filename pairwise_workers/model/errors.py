"""The errors that this package raises on purpose. Each message names the thing, the place and the cure."""

from typing import Any


class PairwiseError(Exception):
    """Base of our errors. The command line prints these without a traceback."""


class InputError(PairwiseError, ValueError):
    """Bad input or set-up, refused before any work is paid for."""


class MissingFileError(InputError, FileNotFoundError):
    """A file or folder that the user named does not exist."""


class UnknownKeyError(InputError, KeyError):
    """A result was asked about a comparator key that it does not have."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would print the message in quotes.


class RedisUnreachableError(InputError, ConnectionError):
    """Redis did not answer, or refused the login, when first contacted."""


class NoRoomError(InputError):
    """The run does not fit in Redis."""


class TracesGoneError(MissingFileError):
    """An earlier reader took the run's traces out of Redis."""


class UnknownRunError(InputError, LookupError):
    """Redis has no run of that id."""


class RunError(PairwiseError, RuntimeError):
    """A fault cut a run short after it had started."""


class Disconnected(RunError):
    """This process has stopped waiting for Redis."""


class RunLostError(RunError):
    """The run vanished from Redis, and this process cannot rebuild it."""


class StorageError(RunError):
    """The storage of a run's traces and outcomes is away, full or not set up here. It may work later."""


class StorageNotSetError(StorageError):
    """This process has no storage URL for the run. Waiting cannot mend that."""


class StorageUnreachableError(InputError, StorageError):
    """The storage could not be written when first tried."""


class SaveError(StorageError, OSError):
    """The result could not be written. An earlier file is intact, and Redis still has the run."""


class RunRefusedError(RunError):
    """A provider refused the key, the model or the account. `result` holds what was done until then."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result
