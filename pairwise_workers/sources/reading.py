"""The state of one read: its options, and what the user must be told afterwards."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, islice
from pathlib import Path
from typing import ParamSpec, TypeVar

from ..model.errors import InputError
from ..model.progress import progress
from .limits import TOO_DEEP
from .options import ReadOptions
from .text import DataFile, size_of
from .unpacking import Named, unpacked_files

P = ParamSpec("P")
T = TypeVar("T")


class BadRecord(Exception):
    """One record cannot be used; those after it may be fine. The text is the cause, without the place."""


@dataclass
class Reading:
    label: str
    """The path as the user gave it."""
    options: ReadOptions = field(default_factory=ReadOptions)
    side: int | None = None
    """0 or 1 where one file is read for A or for B."""
    notes: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    """Where the id, the input, the output and so on were found."""
    own_names: dict[str, str] = field(default_factory=dict)
    """In a tool's export: for each usual column, the tool's name for it."""
    position: int = -1
    """The place of the latest row of a table, counted over all files, broken rows included."""
    two_columns: bool = False
    """Each row holds both variants."""
    side_words: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    """In such a row, the words that mark A's columns and B's."""
    sides_are_places: bool = False
    """Those words only say where an answer stands in its row, as `a` and `b` do."""
    ids_are_cells: bool = False
    """The ids went through a spreadsheet, which may have written 1 as 1.0."""
    decimal_comma: bool = False
    """The table has semicolons, so 1.200 may be more than a thousand."""
    ids_are_positions: bool = False
    """The ids only number the tasks of this file, and say nothing about another file."""
    holds_tasks: bool = False
    """It is a suite or a stored run, so all of its context is the task's, and none of it one side's own."""
    ids_are_generated: bool = False
    """A tool made the ids up, so the other side has the same only if it was run on the same copy of the dataset."""
    context_names: dict[str, str] = field(default_factory=dict)
    """The names of the context that any record has, each under its squeezed form."""
    named_found: set[str] = field(default_factory=set)
    """The fields of `--context-field` that any record has."""
    unused: dict[str, None] = field(default_factory=dict)
    """The columns that hold something and that nothing reads."""
    folder: Path = Path()
    """That of the file being read: where its images may be."""
    image_faults: set[str] = field(default_factory=set)
    """The causes that have been noted for an image not being read."""
    opened: set[str] = field(default_factory=set)
    """The shapes (see `structure`) of the answers and references that were text, and were read as structure."""
    meant: set[str] = field(default_factory=set)
    """The shapes that the answers are meant to have, on this side or the other. Text of such a shape stays text."""

    def file(self, path: Path) -> DataFile:
        return DataFile(path, self.options.encoding, self.note)

    @contextmanager
    def files(self, paths: list[Path]) -> Iterator[Iterator[DataFile]]:
        """The files, out of their archives. Their reading shows as one step of progress."""

        def file(named: Named, before: int, size: int) -> DataFile:
            def on_read(done: float) -> None:
                # The total would end the step, and work goes on after the last byte.
                tell(min(before + min(done, size), total - 1))

            return self.enter(DataFile(named[0], self.options.encoding, self.note, on_read, named[1]))

        with unpacked_files(paths) as found:
            sizes = [size_of(path) for path, _ in found]
            total = sum(sizes)
            with progress(f"Reading {self.label}", total) as tell:
                try:
                    yield map(file, found, accumulate(sizes, initial=0), sizes)
                except MemoryError:
                    raise InputError(
                        f"Memory ran out while {self.label} was read. Look for a huge record in it, or allow more "
                        "memory."
                    ) from None

    def lenient(self) -> "Reading":
        """For a further pass over a file, which leaves it to the main one to report what is broken."""
        return Reading(self.label, self.options.model_copy(update={"skip_bad_records": True}))

    def enter(self, file: DataFile) -> DataFile:
        """Make this the file that is being read."""
        self.folder = file.path.parent
        return file

    def note(self, text: str) -> None:
        if (line := f"{self.label}: {text}") not in self.notes:
            self.notes.append(line)

    def found(self, format_name: str) -> None:
        if format_name not in self.formats:
            self.formats.append(format_name)

    def bad(self, where: str, cause: str) -> None:
        """Stop at a broken record, or list it if the user asked to go on."""
        if not self.options.skip_bad_records:
            raise InputError(f"{where}: {cause}. Fix the record, or leave it out with --skip-bad-records.") from None
        self.skipped.append(f"{where}: {cause}")

    def attempt(self, where: str, convert: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """Convert one record. Converters assume the format's shape, so a record of another shape is caught here."""
        try:
            return convert(*args, **kwargs)
        except InputError:
            raise
        except BadRecord as error:
            self.bad(where, str(error))
        except RecursionError:
            self.bad(where, TOO_DEEP)
        except KeyError as error:
            self.bad(where, f"the field {error} is missing")
        except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
            self.bad(where, f"a field does not have the shape that this format prescribes ({error})")
        return None


def listing(names: Iterable[object], most: int = 20) -> str:
    """Users' names and ids for a message: quoted, shortened, and not too many."""
    shown = [repr(str(name)[:80]) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
