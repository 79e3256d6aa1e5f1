"""Reading the pairs of a run from its file, of either format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from ..model.codec import DamagedDataError, Pair, decode_pair
from ..model.disk_list import DiskList
from ..model.errors import InputError, MissingFileError, SaveError
from ..model.outcome import Mark
from .format_1 import Format1Pair, read_format_1
from .run_file import NotARunFileError, RunFile


class StoredPairs:
    """Raises `MissingFileError` or `DamagedDataError`. The fingerprint is the result's, so that two runs never mix."""

    def __init__(self, path: Path, fingerprint: str | None) -> None:
        if not path.is_file():
            raise MissingFileError(
                f"The questions and answers are kept in {path.name}, which is not beside the result."
            )
        self.path = path
        self._file = RunFile(path)
        self._format_1: DiskList[Format1Pair] | None = None
        try:
            if self._file.get("fingerprint") != fingerprint:
                raise DamagedDataError(f"{path} cannot be read: it belongs to another run.")
        except NotARunFileError:
            self._format_1 = DiskList(read_format_1(path, fingerprint))
            self._places = {pair.position: place for place, pair in enumerate(self._format_1)}
        except (InputError, SaveError) as error:
            raise DamagedDataError(str(error)) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def at(self, position: int) -> Pair:
        if self._format_1 is not None and position in self._places:
            return self._format_1[self._places[position]].decode()
        if self._format_1 is None and (encoded := self._file.pair_at(position)) is not None:
            return decode_pair(encoded)
        raise DamagedDataError(f"{self.path.name} is cut short: it lacks some of the run's pairs.")

    def positions(self) -> Iterator[int]:
        """Of every pair, in A's order."""
        if self._format_1 is None:
            return self._file.positions()
        return iter(sorted(self._places, key=lambda position: self.at(position).index))

    def why_no_trace(self, position: int, side: int) -> str | None:
        """The failure that stands in the place of a trace. None if the run never came to it."""
        for outcome in [] if self._format_1 is not None else self._file.outcomes_at(position, 1):
            if outcome.mark is Mark.FAILED and outcome.variant == side:
                return outcome.text
        return None
