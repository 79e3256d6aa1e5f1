"""Opening files as trace sources."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ag2.eval import Suite

from ..model.errors import InputError
from .battles import Battles, battles_in
from .context_columns import note_what_is_left_out
from .formats import read_files
from .index import Index
from .matching import align, assign_ids
from .options import ReadOptions
from .paths import PathLike, find_files, plain_name
from .reading import Reading, listing
from .source import FileSource
from .stored_run import find_stored, open_stored
from .suite import FileSuite
from .values import squeezed, whole_number_ids
from .variants import choose_two, find_variant, is_mixture, refuse_a_mixture, rows_of, variant_names


def open_source(path: PathLike, *, variant: str | None = None, **options: Any) -> FileSource:
    """Read and check a file, a folder or a glob, and return an AG2 `TraceSource` over it.

    `options` are the fields of `ReadOptions`, such as `format`, `id_field`, `input_field`, `output_field` and
    `skip_bad_records`. `variant` chooses one in a file that holds several. Raises `InputError` for a broken file.
    """
    reading = Reading(str(path), ReadOptions.checked(options))
    if (stored := _stored(reading, variant)) is not None:
        return stored
    index = _read(reading)
    for value in _values(reading.options):
        if value is not None:
            find_variant(variant_names(index), value, reading.label)
    return _one_side(index, reading, variant)


def open_pair(
    a: PathLike, b: PathLike | None = None, options: ReadOptions | None = None, suite: Suite | None = None
) -> tuple[FileSource, FileSource]:
    """Both sides of a comparison, ready to be paired by id. Without `b`, `a` holds both variants.

    Records without ids take those of `suite`, by their question.
    """
    options = options or ReadOptions()
    if b is None and (run := find_stored(str(a))) is not None:
        if run.side is not None:
            raise InputError(
                f"{a} is one side. Name the other too, or leave out #{run.side} to compare the run's own two."
            )
        return open_pair(f"{a}#{options.a_value or 'a'}", f"{a}#{options.b_value or 'b'}", options, suite)
    if b is None:
        return FileVariants(a, options).pair(*_values(options), suite)
    readings = [Reading(str(path), _for_side(options, side)) for side, path in enumerate((a, b))]
    stored = list(map(_stored, readings, _values(options)))
    sides = _read_alike([(_read(reading), reading) for reading, own in zip(readings, stored, strict=True) if not own])
    is_twice = readings[0].label == readings[1].label and readings[0].options == readings[1].options
    if is_twice and sides and _values(options) == (None, None) and is_mixture(sides[0][0]):
        return open_pair(a, None, options, suite)  # One file that holds both variants, given twice.
    source_a, source_b = (
        own or _one_side(*sides.pop(0), value) for own, value in zip(stored, _values(options), strict=True)
    )
    return _aligned(source_a, source_b, suite)


def pair_copies(a: FileSource, b: FileSource, suite: Suite | None) -> tuple[FileSource, FileSource]:
    """As `open_pair` gives their files. Pairing changes a source, and these two stay fit to meet others."""
    meant = a.reading.meant | b.reading.meant

    def alike(source: FileSource) -> FileSource:
        if source.reading.opened & meant and len(source) == len(source.index):
            return _one_side(*_read_again(source.reading, meant), None)
        return source.copy()

    return _aligned(alike(a), alike(b), suite)


def _stored(reading: Reading, side: str | None) -> FileSource | None:
    if (run := find_stored(reading.label)) is None:
        return None
    assign_ids(source := open_stored(run, reading, side))
    return source


class FileVariants:
    """The variants that one file, folder or glob holds. It is read once, however many pairs of them are opened."""

    def __init__(self, path: PathLike, options: ReadOptions | None = None) -> None:
        options = options or ReadOptions()
        if bool(options.a_field) != bool(options.b_field):
            raise InputError("With one file, --a-field and --b-field go together. Give both.")
        self._label = str(path)
        self._battles: Battles | None = None
        reading = Reading(self._label, options, side=0)
        self._sides = [(_read(reading), reading)]
        if reading.two_columns:
            other = Reading(self._label, options, side=1)
            self._sides = _read_alike([*self._sides, (_read(other), other)])
            (left, reading), (right, other) = self._sides
            reading.unused = {column: None for column in reading.unused if column in other.unused}
            self._battles = battles_in((left, right), reading)
        note_what_is_left_out(reading)
        self.names = self._names()
        """A and B come first where the file has only two."""
        for value in _values(options) if len(self.names) > 1 else ():
            if (name := self._name_for(value)) is not None:
                find_variant(self.names, name, self._label)

    def _names(self) -> list[str]:
        if self._battles:
            return self._battles.names
        if len(self._sides) == 1:
            return variant_names(self._sides[0][0])
        names = [_name(index, reading, None) for index, reading in self._sides]
        return names if names[0] != names[1] else [reading.fields["output"] for _, reading in self._sides]

    def have_met(self, a: str, b: str, suite: Suite | None = None) -> bool:
        """Whether these two of `names` have a pair."""
        if self._battles:
            return self._battles.have_met(a, b)
        source_a, source_b = self.pair(a, b, suite)
        return len(source_a.join(source_b)) > 0

    def pair(
        self, a: str | None = None, b: str | None = None, suite: Suite | None = None
    ) -> tuple[FileSource, FileSource]:
        """Two variants, as `open_pair` gives them. `a` and `b` are names or '#1', and needless with only two."""
        were_named = a is not None and b is not None
        a, b = choose_two(self.names, (self._name_for(a), self._name_for(b)), self._label)
        choice = [] if were_named else [f"A is {a!r} and B is {b!r}. To choose otherwise, use --a-value and --b-value."]
        if self._battles:
            sources = self._battle_sides(self._battles, a, b, choice)
        elif len(self._sides) == 1:
            index, reading = self._sides[0]
            notes = choice
            if None in index.variants:
                notes.append(f"{len(rows_of(index, None))} records name no variant, and are left out.")
            sources = [_source(index, _noting(reading, notes), name) for name in (a, b)]
        else:
            sources = [_source(*self._sides[self.names.index(name)], None) for name in (a, b)]
        source_a, source_b = _aligned(sources[0], sources[1], suite)
        said = set(source_a.skipped)
        source_b.skipped = [line for line in source_b.skipped if line not in said]
        return source_a, source_b

    def _name_for(self, value: str | None) -> str | None:
        """Where the columns are the sides, each also answers to its name and its word, such as `old`."""
        if value is None or self._battles or len(self._sides) == 1:
            return value
        if value.casefold() not in map(str.casefold, self.names):
            for side, (_, reading) in enumerate(self._sides):
                if squeezed(value) in (squeezed(reading.fields["output"]), *reading.side_words[side][:1]):
                    return value if value.startswith("#") else self.names[side]
        return value

    def _battle_sides(self, battles: Battles, a: str, b: str, choice: list[str]) -> list[FileSource]:
        if not battles.have_met(a, b):
            rivals = listing(name for name in battles.names if battles.have_met(a, name))
            raise InputError(f"{self._label} has no row in which {a!r} meets {b!r}. {a!r} meets {rivals or 'nobody'}.")
        notes = [
            " ".join(["each row names its models, so they are the sides, whichever column they stand in.", *choice])
        ]
        if battles.left_out:
            notes.append(f"{battles.left_out} rows do not name two different models, and are left out.")
        left, right = (reading for _, reading in self._sides)
        both = replace(
            left,
            notes=list(dict.fromkeys(left.notes + right.notes)),
            skipped=list(dict.fromkeys(left.skipped + right.skipped)),
            fields={
                role: " or ".join(dict.fromkeys(filter(None, (left.fields.get(role), right.fields.get(role)))))
                for role in left.fields | right.fields
            },
        )
        return [_source(index, _noting(both, notes), None) for index in battles.between(a, b)]


def _values(options: ReadOptions) -> tuple[str | None, str | None]:
    return options.a_value, options.b_value


def _noting(reading: Reading, notes: list[str]) -> Reading:
    """A copy, since these notes are about one pair of the file's variants."""
    reading = replace(reading, notes=list(reading.notes))
    for note in notes:
        reading.note(note)
    return reading


def _aligned(a: FileSource, b: FileSource, suite: Suite | None) -> tuple[FileSource, FileSource]:
    if isinstance(suite, FileSuite):
        suite.keep_as_text(a.reading.meant | b.reading.meant)
    elif a.reading.options.reference_file:
        raise InputError("--reference-file gives its references to the tasks of a suite. Give a --suite as well.")
    align(a, b, suite)
    if a.name == b.name:
        a.name, b.name = _distinct_names(a, b)
    b.notes = [note for note in b.notes if note not in a.notes]  # What is said of both sides is said once.
    return a, b


def _for_side(options: ReadOptions, side: int) -> ReadOptions:
    formats = (options.format or "").split(",")
    return options.model_copy(
        update={
            "format": formats[side if len(formats) == 2 else 0].strip() or None,
            "output_field": (options.a_field, options.b_field)[side] or options.output_field,
        }
    )


def _one_side(index: Index, reading: Reading, variant: str | None) -> FileSource:
    note_what_is_left_out(reading)
    if variant is not None:
        return _source(index, reading, find_variant(variant_names(index), variant, reading.label))
    refuse_a_mixture(index, reading)
    return _source(index, reading, None)


def _read_alike(sides: list[tuple[Index, Reading]]) -> list[tuple[Index, Reading]]:
    """Where one side's answers are meant to be JSON, a side that took the same JSON apart is read again."""
    meant = {shape for _, reading in sides for shape in reading.meant}
    return [_read_again(reading, meant) if reading.opened & meant else (index, reading) for index, reading in sides]


def _read_again(reading: Reading, meant: set[str]) -> tuple[Index, Reading]:
    fresh = Reading(reading.label, reading.options, reading.side, meant=set(meant))
    return _read(fresh), fresh


def _read(reading: Reading) -> Index:
    index = Index()
    read_files(find_files(reading.label), reading, index)
    if not index and reading.skipped:
        raise InputError(f"{reading.label} has no usable record. The first of its faults is: {reading.skipped[0]}.")
    if not index:
        said = "".join(f" {note}" for note in reading.notes)
        raise InputError(f"{reading.label} holds no records. Check that it is the right file, and complete.{said}")
    if reading.ids_are_cells:
        index.ids = whole_number_ids(index.ids)
    return index


def _source(index: Index, reading: Reading, variant: str | None) -> FileSource:
    rows = range(len(index)) if variant is None else rows_of(index, variant)
    source = FileSource(index, rows, reading, _name(index, reading, variant))
    if empty := sum(source.own(index.empty)):
        source.note(f"{reading.label}: {empty} answers of {source.name!r} are empty, and are compared as empty text.")
    assign_ids(source)
    return source


def _name(index: Index, reading: Reading, variant: str | None) -> str:
    names = variant_names(index) if variant is None else [variant]
    if len(names) == 1:
        return names[0]
    return reading.fields["output"] if reading.two_columns else _file_name(reading.label)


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
