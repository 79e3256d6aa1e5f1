"""From bytes to text: gzip, byte-order marks and encodings, for every reader."""

import codecs
import copy
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from ..model.errors import InputError, MissingFileError
from ..model.progress import progress
from . import limits
from .paths import PathLike

BAD_BYTES = "it has bytes that do not fit the file's encoding (save it as UTF-8, or name its encoding with --encoding)"

_HEAD = 2**16
_CHUNK = 2**20
_BUFFER = 2**17
_MARKS = (  # UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")  # What `surrogateescape` makes of a byte that it cannot decode.


def size_of(path: Path) -> int:
    """0 for a file that cannot be read. Opening it says why."""
    try:
        return path.stat().st_size
    except OSError:
        return 0


class _Counted(io.FileIO):
    """A file that tells how many of its bytes have been read."""

    def __init__(self, path: Path, on_read: Callable[[float], None]) -> None:
        super().__init__(path)
        self._on_read = on_read
        self._count = 0

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self._count += count
        self._on_read(self._count)
        return count


class _Unpacked(io.RawIOBase):
    """A gzip stream that ends in an error once it passes the limit."""

    def __init__(self, packed: IO[bytes], path: Path) -> None:
        self._gzip = gzip.GzipFile(fileobj=packed)
        self._path = path
        self._room = limits.unpacked_limit(path.stat().st_size)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._gzip.readinto(buffer)
        self._room -= count
        if self._room < 0:
            raise InputError(f"{self._path}: {limits.TOO_PACKED}")
        return count


class DataFile:
    """One file, which may be read several times: to detect its format, its encoding, and then its records."""

    def __init__(
        self,
        path: Path,
        encoding: str | None = None,
        note: Callable[[str], None] | None = None,
        on_read: Callable[[float], None] = lambda count: None,
        name: str | None = None,
    ) -> None:
        self.on_read = on_read
        """Is told how many bytes of the file have been read, as they are on disk."""
        self.path = path
        self._name = name or str(path)  # A file from an archive is not called by its temporary place.
        self._named_encoding = encoding
        self._note = note

    def __str__(self) -> str:
        return self._name

    def unwatched(self) -> "DataFile":
        """For a further pass over the file, which must not move the progress bar."""
        twin = copy.copy(self)
        twin.on_read = lambda count: None
        return twin

    @property
    def is_unpacked(self) -> bool:
        """It came out of an archive, and is there only while it is read."""
        return self._name != str(self.path)

    def open_raw(self, on_read: Callable[[float], None] | None = None) -> io.BufferedReader:
        return io.BufferedReader(_Counted(self.path, on_read or self.on_read), _BUFFER)

    @contextmanager
    def open_bytes(self, on_read: Callable[[float], None] | None = None) -> Iterator[IO[bytes]]:
        try:
            with self.open_raw(on_read) as file:
                yield io.BufferedReader(_Unpacked(file, self.path)) if file.peek(2)[:2] == b"\x1f\x8b" else file
        except FileNotFoundError:
            raise MissingFileError(f"{self} does not exist. Check the path; it is taken from {Path.cwd()}.") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self}: the gzip data is damaged or cut short ({error}). Copy it again.") from None
        except OSError as error:
            raise InputError(f"{self} cannot be read: {error.strerror}. Check the path and permissions.") from None

    @contextmanager
    def open_text(self, newline: str = "") -> Iterator[IO[str]]:
        encoding = self.encoding
        with self.open_bytes() as file:
            try:
                with io.TextIOWrapper(file, encoding, "surrogateescape", newline) as text:
                    text._CHUNK_SIZE = _BUFFER  # type: ignore[attr-defined]  # Long lines are read twice as fast.
                    yield text
            except UnicodeError:
                raise InputError(f"{self} is not valid {encoding}, or is cut short. Save it again as UTF-8.") from None

    @cached_property
    def head(self) -> bytes:
        with self.open_bytes() as file:
            return file.read(_HEAD)

    @cached_property
    def head_text(self) -> str:
        """The start of the file, good enough to tell formats apart."""
        return self.head.decode(self._declared_encoding() or "utf-8", "replace").lstrip("\ufeff")

    @cached_property
    def encoding(self) -> str:
        if declared := self._declared_encoding():
            return declared
        if self._is_utf8():
            return "utf-8"
        if self._named_encoding:
            return self._checked(self._named_encoding)
        sound, broken, sample = self._count_utf8()
        if sound * 10 >= broken:  # Other encodings form UTF-8 sequences only by rare accident: this is damage.
            return "utf-8"
        high = re.findall(rb"[\x80-\xff]+", sample)
        if sum(len(run) for run in high if len(run) > 3) * 2 > sum(map(len, high)) > 20:  # Whole words: not Western.
            from charset_normalizer import from_bytes

            guess = from_bytes(sample).best()
            raise InputError(
                f"{self} is neither Unicode nor Windows-1252. Save it as UTF-8, or name its encoding with --encoding"
                + (f" (it may be {guess.encoding})." if guess else ".")
            )
        if self._note:
            self._note("the text is not UTF-8, and is read as Windows-1252. If that is wrong, use --encoding.")
        return "windows-1252"

    def _declared_encoding(self) -> str | None:
        for mark, encoding in _MARKS:
            if self.head.startswith(mark):
                return encoding
        # UTF-16 without a mark: headers and JSON keys are mostly ASCII, so every other byte is zero.
        even, odd = self.head[:64:2].count(0), self.head[1:64:2].count(0)
        if max(even, odd) > len(self.head[:64]) / 4 > min(even, odd) * 4:
            return "utf-16-le" if odd > even else "utf-16-be"
        return None

    def _chunks(self, size: int) -> Iterator[bytes]:
        """The whole file, since any line may tell its encoding."""
        if len(self.head) < _HEAD:
            yield self.head
            return
        with progress(f"Scanning {self}", size_of(self.path)) as tell, self.open_bytes(tell) as file:
            yield from iter(lambda: file.read(size), b"")

    def _is_utf8(self) -> bool:
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            for chunk in self._chunks(_BUFFER):
                if not chunk.isascii() or decoder.getstate()[0]:
                    decoder.decode(chunk)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return False
        return True

    def _count_utf8(self) -> tuple[int, int, bytes]:
        """Sound non-ASCII characters, undecodable bytes, and a sample of those."""
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        sound = broken = 0
        sample = b""
        for chunk in self._chunks(_CHUNK):
            text = decoder.decode(chunk)
            if text.isascii():
                continue
            undecoded = len(text.encode("utf-8", "replace")) - len(text.encode("utf-8", "ignore"))
            sound += len(text) - len(text.encode("ascii", "ignore")) - undecoded
            broken += undecoded
            if undecoded and not sample:
                sample = chunk
        return sound, broken + len(decoder.decode(b"", final=True)), sample

    @staticmethod
    def _checked(encoding: str) -> str:
        try:
            "".encode(encoding)
        except (LookupError, ValueError):
            raise InputError(f"--encoding {encoding!r} is unknown. Use a name such as cp1251 or shift_jis.") from None
        return encoding


def has_bad_bytes(text: str) -> bool:
    if text.isascii():
        return False
    try:
        text.encode()  # Several times faster than the search, which is rarely needed.
    except UnicodeEncodeError:
        return _UNDECODED.search(text) is not None
    return False


def read_text(path: PathLike) -> str:
    """A small text file as people save it, with its line ends made `\\n`."""
    file = DataFile(Path(path))
    with file.open_text() as stream:
        text = stream.read(limits.MAX_RECORD + 1)
    if len(text) > limits.MAX_RECORD:
        raise InputError(f"{file} is larger than the limit of {limits.MAX_RECORD // 2**20} MiB. Check the path.")
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if bad := _UNDECODED.search(text):
        line = text.count("\n", 0, bad.start()) + 1
        raise InputError(f"{file}, line {line}: it has bytes that are not {file.encoding}. Save the file as UTF-8.")
    return text
