"""Opening files as trace sources."""

import re
from pathlib import Path
from typing import Any

from ag2.eval import Suite

from ..model.errors import InputError
from .context_columns import note_what_is_left_out
from .formats import read_files
from .index import Index
from .matching import align, assign_ids
from .options import ReadOptions
from .paths import PathLike, find_files, plain_name
from .reading import Reading
from .source import FileSource
from .values import whole_number_ids
from .variants import choose_two, find_variant, refuse_a_mixture, rows_of, variant_names


def open_source(path: PathLike, *, variant: str | None = None, **options: Any) -> FileSource:
    """Read and check a file, a folder or a glob, and return an AG2 `TraceSource` over it.

    `options` are the fields of `ReadOptions`, such as `format`, `id_field`, `input_field`, `output_field` and
    `skip_bad_records`. `variant` chooses one in a file that holds several. Raises `InputError` for a broken file.
    """
    return _open_one(Reading(str(path), ReadOptions.checked(options)), variant)


def open_pair(
    a: PathLike, b: PathLike | None = None, options: ReadOptions | None = None, suite: Suite | None = None
) -> tuple[FileSource, FileSource]:
    """Both sides of a comparison, ready to be paired by id. Without `b`, `a` holds both variants.

    Records without ids take those of `suite`, by their question.
    """
    options = options or ReadOptions()
    if b is None:
        source_a, source_b = _open_both(str(a), options)
    else:
        source_a = _open_one(Reading(str(a), _for_side(options, 0)), options.a_value)
        source_b = _open_one(Reading(str(b), _for_side(options, 1)), options.b_value)
    align(source_a, source_b, suite)
    if source_a.name == source_b.name:
        source_a.name, source_b.name = _distinct_names(source_a, source_b)
    # What is said of both sides is said once.
    source_b.notes = [note for note in source_b.notes if note not in source_a.notes]
    if b is None:
        said = set(source_a.skipped)
        source_b.skipped = [line for line in source_b.skipped if line not in said]
    return source_a, source_b


def _for_side(options: ReadOptions, side: int) -> ReadOptions:
    formats = (options.format or "").split(",")
    return options.model_copy(
        update={
            "format": formats[side if len(formats) == 2 else 0].strip() or None,
            "output_field": (options.a_field, options.b_field)[side] or options.output_field,
        }
    )


def _open_one(reading: Reading, variant: str | None) -> FileSource:
    index = _read(reading)
    note_what_is_left_out(reading)
    if variant is not None:
        return _source(index, reading, find_variant(index, variant, reading))
    refuse_a_mixture(index, reading)
    return _source(index, reading, None)


def _open_both(path: str, options: ReadOptions) -> tuple[FileSource, FileSource]:
    if bool(options.a_field) != bool(options.b_field):
        raise InputError("With one file, --a-field and --b-field go together. Give both.")
    reading = Reading(path, options, side=0)
    index = _read(reading)
    if reading.two_columns:
        other = Reading(path, options, side=1)
        index_b = _read(other)
        reading.unused = {column: None for column in reading.unused if column in other.unused}
        reading.has_images |= other.has_images
        note_what_is_left_out(reading)
        return _source(index, reading, None), _source(index_b, other, None)
    note_what_is_left_out(reading)
    a, b = choose_two(index, reading)
    return _source(index, reading, a), _source(index, reading, b)


def _read(reading: Reading) -> Index:
    index = Index()
    read_files(find_files(reading.label), reading, index)
    if not index and reading.skipped:
        raise InputError(f"{reading.label} has no usable record. The first of its faults is: {reading.skipped[0]}.")
    if not index:
        raise InputError(f"{reading.label} holds no records. Check that it is the right file, and complete.")
    if reading.ids_are_cells:
        index.ids = whole_number_ids(index.ids)
    return index


def _source(index: Index, reading: Reading, variant: str | None) -> FileSource:
    names = variant_names(index) if variant is None else [variant]
    fallback = reading.fields["output"] if reading.two_columns else _file_name(reading.label)
    rows = range(len(index)) if variant is None else rows_of(index, variant)
    source = FileSource(index, rows, reading, names[0] if len(names) == 1 else fallback)
    if empty := sum(source.own(index.empty)):
        source.note(f"{reading.label}: {empty} answers of {source.name!r} are empty, and are compared as empty text.")
    assign_ids(source)
    return source


def _file_name(label: str) -> str:
    path = Path(label).absolute()
    if not path.exists():  # A glob goes by its last part without a wildcard.
        return next((part for part in reversed(path.parts) if not re.search(r"[*?\[]", part)), label)
    return path.name if path.is_dir() else plain_name(path).stem


def _distinct_names(a: FileSource, b: FileSource) -> tuple[str, str]:
    for name in (_file_name, lambda label: Path(label).absolute().parent.name):
        if name(a.path) != name(b.path):
            return name(a.path), name(b.path)
    return f"{a.name} (A)", f"{b.name} (B)"
