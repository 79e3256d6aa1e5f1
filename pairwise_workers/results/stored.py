"""Finding the questions and traces that go with a result."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from ..model.codec import DamagedDataError, Pair, decode_pair
from ..model.errors import InputError, MissingFileError, SaveError
from ..storage.format_1 import read_format_1
from ..storage.run_file import NotARunFileError, RunFile, run_file_path
from .result import PairwiseResult


def stored_pairs(result: PairwiseResult, positions: Iterable[int]) -> Iterator[tuple[int, Pair]]:
    """The pairs at some positions, in the order of the file. No other pair is decoded."""
    if result.store_dir is None:
        raise MissingFileError("The run had no store_dir, so its questions and answers were not kept.")
    path = run_file_path(result.store_dir, result.run_id)
    if not path.is_file():
        raise MissingFileError(f"The questions and answers are kept in {path.name}, which is not beside the result.")
    wanted = set(positions)
    for position, pair in _read(path, result.facts.fingerprint, frozenset(wanted)):
        wanted.remove(position)
        yield position, pair
        if not wanted:
            return
    if wanted:
        raise DamagedDataError(f"{path.name} is cut short: it lacks {len(wanted):,} of the pairs asked for.")


def _read(path: Path, fingerprint: str | None, wanted: frozenset[int]) -> Iterator[tuple[int, Pair]]:
    with closing(RunFile(path)) as file:
        try:
            if file.get("fingerprint") != fingerprint:
                raise DamagedDataError(f"{path} cannot be read: it belongs to another run.")
        except NotARunFileError:
            yield from ((p.position, p.decode()) for p in read_format_1(path, fingerprint) if p.position in wanted)
        except (InputError, SaveError) as error:
            raise DamagedDataError(str(error)) from error
        else:
            yield from ((at, decode_pair(pair)) for at in sorted(wanted) if (pair := file.pair_at(at)))
