"""Bytes that move to a temporary file once they are many."""

import os
import tempfile
import weakref

from .errors import InputError, SaveError

IN_MEMORY = 2**20
"""Bytes up to which there is no file, so that many small lists use up no file descriptors."""

_WRITE_SIZE = 2**16


class TemporaryFolderError(InputError, SaveError):
    """A fault of the set-up when inputs are read, and a result that cannot be kept afterwards."""


class Scratch:
    """Only added to. The file has no name: nothing else can change it, and it goes when this or the process does."""

    def __init__(self, in_memory: int | None = None) -> None:
        self._in_memory = in_memory or IN_MEMORY
        self._descriptor: int | None = None
        self._written = 0
        self._pending = bytearray()

    def add(self, data: bytes) -> int:
        """Returns where the data begins."""
        start = self._written + len(self._pending)
        if start + len(data) < (self._in_memory if self._descriptor is None else self._written + _WRITE_SIZE):
            self._pending += data
        else:
            self._write(self._pending)
            self._pending = bytearray()
            self._write(data)
        return start

    def read(self, start: int, size: int) -> bytes | bytearray:
        if self._descriptor is not None and start < self._written:
            return os.pread(self._descriptor, size, start)
        return self._pending[start - self._written : start - self._written + size]

    def _write(self, data: bytes | bytearray) -> None:
        try:
            if self._descriptor is None:
                with tempfile.TemporaryFile() as file:
                    self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor).atexit = False
            while data:
                count = os.write(self._descriptor, data)
                self._written += count
                data = data[count:]
        except OSError as error:
            raise TemporaryFolderError(
                f"A large input or result does not fit in the temporary folder {tempfile.tempdir}: "
                f"{error.strerror or error}. Set TMPDIR to a folder with as much free space as it takes uncompressed."
            ) from error
