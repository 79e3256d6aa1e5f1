"""A temporary file of parsed records, so that memory holds only their offsets.

Every format then has the same cheap random access, compressed or not, and a file that changes after it was checked
cannot change the run. `marshal` is used for speed; it only ever reads what this process wrote.
"""

import marshal
import tempfile
import threading
import weakref
from array import array
from typing import Any

from ..model.errors import InputError

_IN_MEMORY = 2**20


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._offsets = array("Q", [0])
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._file.close)

    def append(self, value: Any) -> int:
        """Store plain data, and return its index. All appends come before the first `get`."""
        data = marshal.dumps(value)
        try:
            self._file.write(data)
        except OSError as error:
            raise InputError(
                f"The index of the input does not fit in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with as much free space as the input takes uncompressed."
            ) from None
        self._offsets.append(self._offsets[-1] + len(data))
        return len(self._offsets) - 2

    def size(self, index: int) -> int:
        return self._offsets[index + 1] - self._offsets[index]

    def get(self, index: int) -> Any:
        with self._lock:
            self._file.seek(self._offsets[index])
            return marshal.loads(self._file.read(self.size(index)))
