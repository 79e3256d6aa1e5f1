"""A temporary file of records, so that the controller's memory does not grow with a run's traces."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack

from ..model.errors import SaveError
from ..model.packing import pack

_CHUNK = 1 << 20


class Spool:
    """The file has no name, so it goes with the process, however that ends."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder or Path(tempfile.gettempdir())
        self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        self._pending = bytearray()
        weakref.finalize(self, self._file.close)

    def add(self, record: Any) -> None:
        self._pending += pack(record)
        if len(self._pending) >= _CHUNK:
            try:
                del self._pending[: self._file.write(self._pending)]
            except OSError as error:
                raise SaveError(f"Cannot write a temporary file in {self._folder}: {error.strerror}.") from error

    def __iter__(self) -> Iterator[Any]:
        records = msgpack.Unpacker(max_buffer_size=0, unicode_errors="surrogatepass")
        offset = 0
        while chunk := os.pread(self._file.fileno(), _CHUNK, offset):
            offset += len(chunk)
            records.feed(chunk)
            yield from records
        records.feed(bytes(self._pending))
        yield from records
