"""The formats of answers and traces. A format is one module here, and one line in `FORMATS`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from ...model.errors import InputError
from ..images import load_record_images
from ..index import Index, Replay
from ..json_values import first_object, is_json, is_json_lines
from ..paths import suffix
from ..reading import Reading
from ..record import Record
from ..tables import KINDS
from ..tables.json_rows import WRAPPERS
from ..text import DataFile
from . import (
    ag2_traces,
    anthropic_batch,
    braintrust,
    deepeval,
    inspect_log,
    langfuse,
    langsmith,
    llm_comparator,
    lm_eval,
    mlflow,
    openai_batch,
    otel,
    phoenix,
    preferences,
    promptfoo,
    table,
)
from .exports import Export, first_row
from .objects import as_object


class Format(NamedTuple):
    names: tuple[str, ...]
    recognises: Callable[[DataFile, dict[str, Any]], bool]
    """Gets the file, and its first object if it is JSON."""
    read: Callable[[Iterable[DataFile], Reading], Iterator[Record]]
    envelope: tuple[str, ...] = ()
    """The keys under which one JSON document holds many records."""
    replay: Replay | None = None
    export: Export | None = None
    """Where the format is a table, of any kind, it is told by its first row, and may be a suite."""
    takes_tables: bool = False
    """Its objects may have been saved as the rows of any table, and `recognises` then gets the first."""


def _export(export: Export) -> Format:
    return Format((export.name,), lambda file, sample: False, export.read, export=export)


_TABLE_NAMES = (*(name for kind in KINDS for name in kind.names), "table", "arena-hard", "mt-bench", "alpaca-eval")

FORMATS = (
    Format(("ag2",), ag2_traces.recognises, ag2_traces.read, replay=ag2_traces.replay),
    _export(langsmith.EXPORT),
    _export(langfuse.EXPORT),
    _export(phoenix.EXPORT),
    _export(braintrust.EXPORT),
    _export(mlflow.EXPORT),
    Format(("otel", "otlp", "spans"), otel.recognises, otel.read, otel.ENVELOPE, otel.replay),
    Format(("openai-batch",), openai_batch.recognises, openai_batch.read, takes_tables=True),
    Format(
        ("anthropic-batch",),
        anthropic_batch.recognises,
        anthropic_batch.read,
        export=anthropic_batch.REQUESTS,
        takes_tables=True,
    ),
    Format(("inspect",), inspect_log.recognises, inspect_log.read, inspect_log.ENVELOPE),
    Format(("promptfoo",), promptfoo.recognises, promptfoo.read, promptfoo.ENVELOPE),
    Format(("lm-eval",), lm_eval.recognises, lm_eval.read, takes_tables=True),
    _export(deepeval.EXPORT),
    _export(llm_comparator.EXPORT),
    _export(preferences.EXPORT),
    Format(_TABLE_NAMES, lambda file, sample: True, table.read),
)
_AG2, _TABLE = FORMATS[0], FORMATS[-1]
_FIRST_FEW = 20
_SMALL = 2**14
_EXPORTS = [known.export for known in FORMATS if known.export]
_EXPORT_ENVELOPE = frozenset(key for export in _EXPORTS for key in export.envelope)
_ENVELOPE = frozenset(key for known in FORMATS for key in known.envelope) | WRAPPERS


def read_files(paths: list[Path], reading: Reading, index: Index) -> None:
    """Read every record of these files into the index."""
    named = _named(reading)
    with reading.files(paths) as files:
        first = list(islice(files, _FIRST_FEW))
        chosen = named or _trace_folder(first)
        for found, group in groupby(map(reading.enter, chain(first, files)), key=lambda file: chosen or _detect(file)):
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


def _trace_folder(files: list[DataFile]) -> Format | None:
    """AG2's traces are told by the first few, so that a broken file among them counts as a broken trace."""
    documents = (file.unwatched() for file in files if suffix(file.path) == ".json")
    return _AG2 if any(_detect(file) is _AG2 for file in islice(documents, 10)) else None


def _detect(file: DataFile) -> Format:
    sample, row = _samples(file)
    in_table = sample or as_object(row)

    def is_it(known: Format) -> bool:
        is_export = known.export is not None and known.export.is_in(row)
        return is_export or known.recognises(file, in_table if known.takes_tables else sample)

    return next(filter(is_it, FORMATS))


def as_suite(file: DataFile) -> DataFile:
    """The file with the usual column names, if it is a tool's."""
    _, row = _samples(file)
    return next((export.as_suite(file) for export in _EXPORTS if export.is_in(row, as_suite=True)), file)


def _samples(file: DataFile) -> tuple[dict[str, Any], dict[str, Any]]:
    """The first object of a JSON file; and the first row of any table, in the document that is around it."""
    if not is_json(file):
        return {}, first_row(file)
    # An export's envelope is opened only where it must be, since a row may have a key such as `events` too.
    is_large = len(file.head_text) > _SMALL and file.head_text.lstrip().startswith("{") and not is_json_lines(file)
    opened = _way_to_a_list(first_object(file, _ENVELOPE | _EXPORT_ENVELOPE)) if is_large else set()
    return first_object(file, _ENVELOPE | opened), first_object(file, opened)


def _way_to_a_list(sample: Any) -> set[str]:
    """The keys at which a document was split: each is the last of its object."""
    keys = set()
    while isinstance(sample, dict) and (key := next(reversed(sample), None)) in _ENVELOPE | _EXPORT_ENVELOPE:
        keys.add(key)
        sample = sample[key]
    return keys if isinstance(sample, list) else set()
