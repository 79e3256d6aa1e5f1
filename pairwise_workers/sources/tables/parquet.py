"""Parquet, with the `parquet` extra."""

from contextlib import suppress
from typing import Any

from ...model.errors import InputError
from ...model.images import data_url, raster_type
from .. import limits
from ..archive import damage_reported
from ..reading import Reading
from ..text import DataFile, size_of
from ..values import Unreadable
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
        counted = _counted_columns(table.schema_arrow, table.metadata.num_rows)
        row_size = size_of(file.path) / max(table.metadata.num_rows, 1)
        for number, row in enumerate((row for batch in batches for row in _rows(batch)), 1):
            if number % _BATCH_ROWS == 0:
                file.on_read(number * row_size)
            row |= {name: numbers[number - 1] for name, numbers in counted.items()}
            if any(isinstance(value, str | bytes) and len(value) > limits.MAX_RECORD for value in row.values()):
                reading.bad(f"{file}, row {number}", limits.TOO_LARGE)
            else:
                yield f"{file}, row {number}", {name: _value(value) for name, value in row.items()}


def _counted_columns(schema: Any, length: int) -> dict[str, range]:
    """pandas stores an index such as the ids 1, 2, 3 as no column at all, but as a remark about the file."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    named = (index for index in indexes if isinstance(index, dict) and index.get("name") is not None)
    ranges = {str(index["name"]): range(index["start"], index["stop"], index["step"]) for index in named}
    return {name: numbers for name, numbers in ranges.items() if len(numbers) == length and name not in schema.names}


def _rows(batch: Any) -> list[dict[str, Any]]:
    columns = [_values(name, column) for name, column in zip(batch.schema.names, batch.columns, strict=True)]
    columns = [
        _decoded(values) if "binary" in str(kind) and kind.num_fields else values
        for kind, values in zip(batch.schema.types, columns, strict=True)
    ]
    return [dict(zip(batch.schema.names, values, strict=True)) for values in zip(*columns, strict=True)]


def _values(name: str, column: Any) -> Any:
    """Python has no nanoseconds, no year 10000 and not every time zone. A column with those may not even be used."""
    from pyarrow import ArrowException

    with suppress(ArrowException, ValueError, OverflowError, KeyError, TypeError):
        return column.to_pylist(maps_as_pydicts="strict") if "map<" in str(column.type) else column.to_pylist()
    try:
        return column.cast(_with_times_as_text(column.type)).to_pylist()
    except (ArrowException, ValueError, OverflowError) as error:
        return [Unreadable(f"the column {name!r} cannot be read ({str(error)[:100]})")] * len(column)


def _with_times_as_text(kind: Any) -> Any:
    import pyarrow as arrow

    if arrow.types.is_struct(kind):
        return arrow.struct([field.with_type(_with_times_as_text(field.type)) for field in kind])
    if arrow.types.is_list(kind) or arrow.types.is_large_list(kind):
        return arrow.large_list(_with_times_as_text(kind.value_type))
    return arrow.string() if arrow.types.is_temporal(kind) else kind


def _value(value: Any) -> Any:
    """Some writers store text without marking it as text."""
    if not isinstance(value, bytes):
        return value
    return data_url(value) if raster_type(value) else value.decode(errors="replace")


def _decoded(value: Any) -> Any:
    """The same within lists and objects, where bytes that are no text may be a file's and stay as they are."""
    if isinstance(value, list | tuple):
        return list(map(_decoded, value))
    if isinstance(value, dict):
        return {_decoded(key): _decoded(item) for key, item in value.items()}
    if isinstance(value, bytes) and not raster_type(value):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return value
