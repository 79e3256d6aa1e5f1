"""The formats of answers and traces. A format is one module here, and one line in `FORMATS`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from ...model.errors import InputError
from ..images import load_record_images
from ..index import Index, Replay
from ..json_values import first_object, is_json
from ..reading import Reading
from ..record import Record
from ..tables import KINDS
from ..tables.json_rows import WRAPPERS
from ..text import DataFile
from . import ag2_traces, inspect_log, openai_batch, otel, promptfoo, table


class Format(NamedTuple):
    names: tuple[str, ...]
    recognises: Callable[[DataFile, dict[str, Any]], bool]
    """Gets the file, and its first object if it is JSON."""
    read: Callable[[Iterable[DataFile], Reading], Iterator[Record]]
    envelope: tuple[str, ...] = ()
    """The keys under which one JSON document holds many records."""
    replay: Replay | None = None


_TABLE_NAMES = (*(name for kind in KINDS for name in kind.names), "table", "arena-hard", "mt-bench", "alpaca-eval")

FORMATS = (
    Format(("ag2",), ag2_traces.recognises, ag2_traces.read, replay=ag2_traces.replay),
    Format(("otel", "otlp", "spans"), otel.recognises, otel.read, otel.ENVELOPE, otel.replay),
    Format(("openai-batch",), openai_batch.recognises, openai_batch.read),
    Format(("inspect",), inspect_log.recognises, inspect_log.read, inspect_log.ENVELOPE),
    Format(("promptfoo",), promptfoo.recognises, promptfoo.read, promptfoo.ENVELOPE),
    Format(_TABLE_NAMES, lambda file, sample: True, table.read),
)
_AG2, _TABLE = FORMATS[0], FORMATS[-1]
_ENVELOPE = frozenset(key for known in FORMATS for key in known.envelope) | WRAPPERS


def read_files(paths: list[Path], reading: Reading, index: Index) -> None:
    """Read every record of these files into the index."""
    chosen = _named(reading) or _trace_folder(paths, reading)
    with reading.files(paths) as files:
        for found, group in groupby(files, key=lambda file: chosen or _detect(file)):
            if found is not _TABLE:
                reading.found(found.names[0])
            if found.replay and index.replay not in (None, found.replay):
                raise InputError(
                    f"{reading.label} mixes AG2 trace files with other spans. Keep them in separate folders."
                )
            index.replay = found.replay or index.replay
            for record in found.read(group, reading):
                load_record_images(record, reading)
                index.add(record, len(reading.skipped))


def _named(reading: Reading) -> Format | None:
    name = reading.options.format
    found = next((known for known in FORMATS if name in known.names), None)
    if name and not found:
        names = ", ".join(name for known in FORMATS for name in known.names)
        raise InputError(f"The format {name!r} is unknown. Use one of {names}; or none, to have it detected.")
    return found


def _trace_folder(paths: list[Path], reading: Reading) -> Format | None:
    """AG2's traces are told by the first few, so that a broken file among them counts as a broken trace."""
    documents = (reading.file(path) for path in paths if path.suffix == ".json")
    return _AG2 if any(_detect(file) is _AG2 for file in islice(documents, 10)) else None


def _detect(file: DataFile) -> Format:
    sample = first_object(file, _ENVELOPE) if is_json(file) else {}
    return next(known for known in FORMATS if known.recognises(file, sample))
