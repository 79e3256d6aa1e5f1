"""Finding the questions and traces that go with a result."""

from collections.abc import Iterable, Iterator

from ..model.codec import Pair
from ..model.errors import MissingFileError
from ..storage.pairs import StoredPairs, pairs_of_meeting
from ..storage.run_file import run_file_path
from .result import PairwiseResult


def open_pairs(result: PairwiseResult) -> StoredPairs:
    if result.store_dir is None:
        raise MissingFileError("The run had no store_dir, so its questions and answers were not kept.")
    if result.facts.ranking is not None:
        return pairs_of_meeting(result.store_dir, result.facts.ranking)
    return StoredPairs(run_file_path(result.store_dir, result.run_id), result.facts.fingerprint)


def stored_pairs(result: PairwiseResult, positions: Iterable[int]) -> Iterator[tuple[int, Pair]]:
    """The pairs at some positions, in the order of the file. No other pair is decoded."""
    with open_pairs(result) as pairs:
        yield from ((position, pairs.at(position)) for position in sorted(set(positions)))
