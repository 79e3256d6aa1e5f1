"""Zip archives, which is what workbooks and Inspect logs are."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..model.errors import InputError
from . import limits
from .text import DataFile

# Newer Inspect logs are compressed with Zstandard, which `zipfile` reads from Python 3.14 on.
if sys.version_info >= (3, 14):
    from zipfile import ZipFile
else:
    from backports.zstd.zipfile import ZipFile

__all__ = ["ZipFile", "damage_reported", "member_names", "open_archive"]


@contextmanager
def damage_reported(file: DataFile, kind: str) -> Iterator[None]:
    """Libraries for binary formats raise nearly any exception on a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise InputError(f"{file} is not a readable {kind} ({cause}). Save or copy it again.") from None


@contextmanager
def open_archive(file: DataFile) -> Iterator[ZipFile]:
    with damage_reported(file, "zip archive"):
        archive = ZipFile(file.path)
    with archive:
        # `zipfile` never gives more than a member's stated size, so the stated sizes can be trusted.
        if sum(member.file_size for member in archive.infolist()) > limits.unpacked_limit(file.path.stat().st_size):
            raise InputError(f"{file}: {limits.TOO_PACKED}")
        yield archive


def member_names(file: DataFile) -> list[str]:
    """Empty if the file is no archive."""
    if not file.head.startswith(b"PK\x03\x04"):
        return []
    with open_archive(file) as archive:
        return list(archive.namelist())
