"""A tool's file whose rows are given the usual column names as they are read."""

import copy
from collections.abc import Callable

from ..reading import Reading
from ..text import DataFile
from .header import Rows


class ConvertedFile(DataFile):
    def __init__(self, file: DataFile, rows: Callable[[DataFile, Reading], Rows]) -> None:
        vars(self).update(vars(file))
        self.original, self.rows = file, rows


def recognises(file: DataFile) -> bool:
    return isinstance(file, ConvertedFile)


def rows(file: DataFile, reading: Reading, known: frozenset[str]) -> Rows:
    assert isinstance(file, ConvertedFile)
    original = copy.copy(file.original)
    original.on_read = file.on_read
    return file.rows(original, reading)
