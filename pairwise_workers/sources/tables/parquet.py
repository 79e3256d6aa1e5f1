"""Parquet, with the `parquet` extra."""

from typing import Any

from ...model.errors import InputError
from .. import limits
from ..archive import damage_reported
from ..reading import Reading
from ..text import DataFile, size_of
from .header import Rows

_BATCH_ROWS = 64  # Small, because a row may hold a very long answer.


def recognises(file: DataFile) -> bool:
    return file.head.startswith(b"PAR1")


def rows(file: DataFile, reading: Reading, known: frozenset[str]) -> Rows:
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError(f"{file} is Parquet. To read it: pip install pyarrow") from None
    reading.found("parquet")
    with damage_reported(file, "Parquet file"), ParquetFile(file.path, buffer_size=2**20, pre_buffer=False) as table:
        size = sum(table.metadata.row_group(group).total_byte_size for group in range(table.num_row_groups))
        if size > limits.unpacked_limit(file.path.stat().st_size):
            raise InputError(f"{file}: {limits.TOO_PACKED}")
        batches = table.iter_batches(_BATCH_ROWS, use_threads=False)
        row_size = size_of(file.path) / max(table.metadata.num_rows, 1)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            if number % _BATCH_ROWS == 0:
                file.on_read(number * row_size)
            if any(isinstance(value, str | bytes) and len(value) > limits.MAX_RECORD for value in row.values()):
                reading.bad(f"{file}, row {number}", limits.TOO_LARGE)
            else:
                yield f"{file}, row {number}", {name: _value(value) for name, value in row.items()}


def _value(value: Any) -> Any:
    """Some writers store text without marking it as text."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value
