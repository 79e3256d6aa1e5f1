"""Files and folders that were zipped or tarred, and binary files that were gzipped, as the files that they hold."""

import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

from ..model.errors import InputError
from . import limits
from .archive import damage_reported, open_archive
from .paths import DATA_SUFFIXES, data_files, is_clutter, plain_name
from .text import DataFile, size_of

_PACKED = (".gz", ".tgz", ".tar", ".zip")
_ZIP, _PARQUET, _GZIP = b"PK\x03\x04", b"PAR1", b"\x1f\x8b"
_ZIPS_WITH_A_READER = {"[Content_Types].xml", "mimetype", "header.json", "_journal/start.json"}
_MOST_LAYERS = 3
_CHUNK = 2**20

Named = tuple[Path, str]
"""Where a file is, and what messages call it."""


@contextmanager
def unpacked_files(paths: list[Path]) -> Iterator[list[Named]]:
    """What was unpacked is deleted afterwards."""
    with ExitStack() as stack:
        # A folder may hold a hundred thousand traces, so there only a file's name says that it is packed.
        yield [
            named
            for path in paths
            for named in _unpack(path, str(path), stack, _MOST_LAYERS * (len(paths) == 1 or _is_named_packed(path)))
        ]


class _Room:
    """How much a file may still unpack to. The archives within it share this, or their limits would multiply."""

    def __init__(self, file: DataFile) -> None:
        self._file = file
        self._left = limits.unpacked_limit(size_of(file.path))

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise InputError(f"{self._file}: {limits.TOO_PACKED}")

    def take_for_reading(self, file: DataFile) -> None:
        """For a member that its reader will unpack."""
        if _is_gzipped(file):
            with file.open_bytes() as content:
                for chunk in iter(lambda: content.read(_CHUNK), b""):
                    self.take(len(chunk))
        elif file.head.startswith(_ZIP):
            with open_archive(file) as archive:
                self.take(sum(member.file_size for member in archive.infolist()))


def _is_named_packed(path: Path) -> bool:
    return path.suffix.lower() in _PACKED


def _unpack(path: Path, name: str, stack: ExitStack, layers: int, room: _Room | None = None) -> list[Named]:
    file = DataFile(path, name=name)
    if not layers or not (members := _members(file)):
        if room:
            room.take_for_reading(file)
        return [(path, name)]
    room = room or _Room(file)
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="pairwise-")))
    with damage_reported(file, "archive"):
        for member, content in members:
            parts = [part for part in PurePosixPath(member.replace("\\", "/")).parts if part.strip("/.")]
            if parts and not any(map(is_clutter, parts)):
                _save(content, folder.joinpath(*parts), file, room)
    found = _outermost_data(folder, name) if _is_bundle(file) else list(folder.iterdir())
    return [
        named
        for inner in found
        for named in _unpack(
            inner,
            f"{name}/{inner.relative_to(folder)}" if _is_bundle(file) else name,
            stack,
            layers - 1 if len(found) == 1 or _is_named_packed(inner) else 0,
            room,
        )
    ]


def _is_gzipped(file: DataFile) -> bool:
    with file.open_raw() as raw:
        return raw.read(2) == _GZIP


def _is_tar(file: DataFile) -> bool:
    return file.head[257:262] == b"ustar" and file.head[262:263] in (b"\0", b" ") and b"\0" in file.head[:257]


def _is_bundle(file: DataFile) -> bool:
    return _is_tar(file) or not _is_gzipped(file)


def _members(file: DataFile) -> Iterator[tuple[str, IO[bytes]]] | None:
    """None for a file that its reader takes as it is."""
    if _is_tar(file):
        return _in_tar(file)
    if not file.head.startswith((_ZIP, _PARQUET)):
        return None
    if _is_gzipped(file):  # These are read out of order, which gzip does not allow.
        return _in_gzip(file)
    if file.head.startswith(_PARQUET):
        return None
    with open_archive(file) as archive:
        return _in_zip(file) if _ZIPS_WITH_A_READER.isdisjoint(archive.namelist()) else None


def _in_gzip(file: DataFile) -> Iterator[tuple[str, IO[bytes]]]:
    with file.open_bytes() as content:
        yield plain_name(file.path).name.lstrip(".~"), content


def _in_zip(file: DataFile) -> Iterator[tuple[str, IO[bytes]]]:
    with open_archive(file) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(("/", "\\")):
                with archive.open(member) as content:
                    yield member.filename, content


def _in_tar(file: DataFile) -> Iterator[tuple[str, IO[bytes]]]:
    """Only plain files: a link could point out of the archive."""
    room = limits.unpacked_limit(file.path.stat().st_size)
    with file.open_bytes() as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if (room := room - member.size) < 0:
                raise InputError(f"{file}: {limits.TOO_PACKED}")
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content


def _save(content: IO[bytes], target: Path, file: DataFile, room: _Room) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as saved:
            for chunk in iter(lambda: content.read(_CHUNK), b""):
                room.take(len(chunk))
                saved.write(chunk)
    except OSError as error:
        if error.errno is None:  # The archive's fault, and not the disk's.
            raise
        raise InputError(f"{file} cannot be unpacked: {error.strerror}. Unpack it yourself, or set TMPDIR.") from None


def _outermost_data(folder: Path, name: str) -> list[Path]:
    """Zipping a folder puts its name around the files."""
    while not (files := data_files(folder)):
        entries = sorted(folder.iterdir())
        folders = [entry for entry in entries if entry.is_dir()]
        if len(entries) == 1 and not folders:
            return entries
        if len(folders) != 1:
            held = "several folders" if folders else f"no data files ({', '.join(DATA_SUFFIXES)})"
            raise InputError(f"{name} holds {held}. Unpack it, and give the file or the folder that you mean.")
        folder = folders[0]
    return files
