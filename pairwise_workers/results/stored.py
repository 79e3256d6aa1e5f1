"""Finding the questions and traces that go with a result."""

from collections.abc import Iterable, Iterator

from ..model.codec import DamagedDataError, Pair
from ..model.errors import MissingFileError
from .archive import archive_path, read_archive
from .result import PairwiseResult


def stored_pairs(result: PairwiseResult, positions: Iterable[int]) -> Iterator[tuple[int, Pair]]:
    """The pairs at some positions, in the order of the file. No other pair is decoded."""
    if result.store_dir is None:
        raise MissingFileError("The run had no store_dir, so its questions and answers were not kept.")
    path = archive_path(result.store_dir, result.run_id)
    if not path.is_file():
        raise MissingFileError(f"The questions and answers are kept in {path.name}, which is not beside the result.")
    wanted = set(positions)
    for stored in read_archive(path, result.facts.fingerprint):
        if stored.position in wanted:
            wanted.remove(stored.position)
            yield stored.position, stored.decode()
        if not wanted:
            return
    if wanted:
        raise DamagedDataError(f"{path.name} is cut short: it lacks {len(wanted):,} of the pairs asked for.")
