"""Work that is already paid for, kept outside Redis, from which a run is rebuilt if Redis loses it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..ledger.record import counters_of
from ..model.errors import InputError, PairwiseError
from ..model.outcome import Outcome, PairFacts
from ..model.spec import RunSpec
from ..results.archive import archive_path, read_archive
from ..results.assemble import decided_outcomes
from ..results.loading import load_result
from ..results.result import PairwiseResult
from ..submit.submission import shuffled


class Keepsakes(NamedTuple):
    outcomes: Iterable[tuple[Outcome, bytes | None]]
    """Decided cases, and produced traces with their bytes. Failures are simply tried again."""
    counters: dict[str, int]
    """What they cost."""


NOTHING = Keepsakes((), {})
RANDOM_IDS = "(A Task made without a task_id gets a new one each time.)"


def saved_file(store_dir: Path | None, run_id: str) -> PairwiseResult | None:
    path = store_dir and store_dir / f"{run_id}.json"
    if path is None or not path.exists():
        return None
    try:
        return load_result(path)
    except InputError:
        raise _taken(path) from None


def check_same_inputs(saved: PairwiseResult, spec: RunSpec) -> None:
    """Another run's file under the same name is refused, and never overwritten."""
    if saved.facts.fingerprint != spec.fingerprint:
        raise _taken(Path(saved.store_dir or "", f"{spec.run_id}.json"))


def _taken(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and is not a result of these inputs. Choose another run_id, or move the file. {RANDOM_IDS}"
    )


def from_files(result: PairwiseResult, spec: RunSpec) -> Keepsakes:
    return Keepsakes(_saved_outcomes(result, spec), counters_of(result.usage, spec))


def _saved_outcomes(result: PairwiseResult, spec: RunSpec) -> Iterator[tuple[Outcome, bytes | None]]:
    orders = [0] * spec.pairs
    for order, position in enumerate(shuffled(spec.pairs)):
        orders[position] = order
    yield from ((outcome, None) for outcome in decided_outcomes(result, spec, orders))
    if spec.variants and result.store_dir is not None:
        with suppress(OSError, PairwiseError):  # Then the traces are produced again.
            for stored in read_archive(archive_path(result.store_dir, spec.run_id), spec.fingerprint):
                facts = PairFacts(orders[stored.position], "")
                for side, trace in enumerate((stored.produced_a, stored.produced_b)):
                    if trace is not None:
                        yield Outcome(stored.position * spec.width + side, "p", facts), trace
