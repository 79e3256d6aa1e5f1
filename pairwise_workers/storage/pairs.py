"""Reading the pairs of a run from its file, of either format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from ..model.codec import DamagedDataError, Pair, decode_pair
from ..model.disk_list import DiskList
from ..model.disk_sort import sorted_on_disk
from ..model.errors import InputError, MissingFileError, SaveError
from ..model.outcome import Mark
from ..model.seating import Seating
from ..model.spec import InRanking
from .format_1 import Format1Pair, read_format_1
from .run_file import NotARunFileError, RunFile, run_file_path, set_aside_path


class StoredPairs:
    """Raises `MissingFileError` or `DamagedDataError`. The fingerprint is the result's, so that two runs never mix."""

    def __init__(self, path: Path, fingerprint: str | None, meeting: int | None = None) -> None:
        """With a `meeting`, the file and the fingerprint are a ranking's, and the positions can have gaps."""
        if not path.is_file():
            raise MissingFileError(
                f"The questions and answers are kept in {path.name}, which is not beside the result."
            )
        self.path = path
        self._file = RunFile(path)
        self._meeting = meeting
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
            is_whole = self._meeting is None
            return decode_pair(encoded if is_whole else Seating.from_bytes(encoded.task).pair(encoded, self._meeting))
        raise DamagedDataError(f"{self.path.name} is cut short: it lacks some of the run's pairs.")

    def positions(self) -> Iterator[int]:
        """Of every pair, in A's order."""
        if self._meeting is not None:
            seats = ((seating.seats.get(self._meeting), position) for position, _, _, seating in self._file.seatings())
            return (position for _, position in sorted_on_disk((seat.order, at) for seat, at in seats if seat))
        if self._format_1 is None:
            return self._file.positions()
        return iter(sorted(self._places, key=lambda position: self.at(position).index))

    def why_no_trace(self, position: int, side: int) -> str | None:
        """The failure that stands in the place of a trace. None if the run never came to it."""
        place: int | None = side
        if self._meeting is not None:
            seat = Seating.from_bytes(self._file.read_pair(position).task).seats[self._meeting]
            if (place := (seat.a, seat.b)[side]) is None:
                return None
        for outcome in [] if self._format_1 is not None else self._file.outcomes_at(position, 1):
            if outcome.mark is Mark.FAILED and outcome.variant == place:
                return outcome.text
        return None


def pairs_of_meeting(folder: Path, part: InRanking) -> StoredPairs:
    try:
        return StoredPairs(run_file_path(folder, part.run_id), part.fingerprint, part.meeting)
    except (MissingFileError, DamagedDataError):
        if not (set_aside := set_aside_path(folder, part.ranking_id, part.fingerprint)).is_file():
            raise
        return StoredPairs(set_aside, part.fingerprint, part.meeting)
