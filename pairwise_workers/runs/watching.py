"""Looking at runs without touching them.

A `Run` handle will not do for that. Following one sends lost units again and saves the result, and a visit to an
embedded run starts its Redis and ends whatever was left running there. This only reads a Redis that is already up.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from ..embedded import data_folders
from ..embedded.private_redis import live_url
from ..ledger.connection import Connection
from ..ledger.fleet import Fleet
from ..ledger.record import RunRecord, run_ids
from ..model.errors import Disconnected, PairwiseError
from ..model.outcome import Mark
from ..model.secrets import describe
from ..model.settings import Settings
from ..model.spec import RunSpec
from ..model.status import RunStatus
from ..results.sample import majority
from ..stats.tally import Tally
from .status import status_of

_GROWTH = 1.25
"""Of one look over the one before. A million tasks make about sixty."""


class Progress(NamedTuple):
    status: RunStatus
    variant_a: str
    variant_b: str
    tasks: int
    looks: dict[str, list[Tally]]
    """By key, the counts over more and more of the shuffled order, up to its first task that has no outcome.

    Quick cases end first, so only such an unbroken beginning is a fair sample. A ranking has none. Nor has a run whose
    files repeat a task: those pairs lie apart in the order, and would each count as a task.
    """


class Watched(NamedTuple):
    runs: list[Progress]
    unreadable: dict[str, str]
    """The cause, by run id."""
    outage: str | None
    """Why the fleet's runs are not among them."""


def watch_runs(
    settings: Settings, store_dir: Path, is_saved: Callable[[str], bool], only: str | None = None
) -> Watched:
    """The runs of the fleet and of the folder's controllers, but for those that have ended and are saved. Blocks."""
    found, outage = Watched([], {}, None), None
    for place in _places(settings, store_dir):
        try:
            with closing(Connection(place)) as redis:
                redis.stop_waiting()
                _watch(redis, is_saved, only, found)
        except PairwiseError as error:
            outage = str(error) if place is settings else outage  # An embedded Redis goes when its run ends.
    return found._replace(outage=outage)


def _places(settings: Settings, store_dir: Path) -> Iterator[Settings]:
    with suppress(OSError):
        for url in filter(None, map(live_url, data_folders.existing(store_dir))):
            yield settings.model_copy(update={"redis_url": SecretStr(url)})
    if settings.redis_url is not None:
        yield settings


def _watch(redis: Connection, is_saved: Callable[[str], bool], only: str | None, found: Watched) -> None:
    live = set(Fleet(redis).live_runs())
    for run_id in run_ids(redis) if only is None else [only]:
        if is_saved(run_id) and run_id not in live:
            continue
        record = RunRecord(redis, run_id)
        try:
            state, spec = record.state(), record.spec()
            if state is None or spec is None or (state.status.ended and is_saved(run_id)):
                continue
            status = status_of(redis, spec, state)
            has_looks = not status.variants and (only is not None or not state.status.ended)
            has_looks = has_looks and not record.inputs().repeated.a
            looks = _looks(record, spec, state.stopped_at) if has_looks else {}
            found.runs.append(Progress(status, spec.variant_a, spec.variant_b, spec.pairs // spec.repeats, looks))
        except Disconnected:
            raise
        except (PairwiseError, ValueError, KeyError) as error:
            found.unreadable[run_id] = str(error) if isinstance(error, PairwiseError) else describe(error)


def _looks(record: RunRecord, spec: RunSpec, stopped_at: int | None) -> dict[str, list[Tally]]:
    marks, looks, repeats = record.marks(spec), {}, spec.repeats
    for column, key in enumerate(spec.keys, start=len(spec.variants)):
        ended = marks.of_column(column)[:stopped_at].partition(Mark.TO_DO)[0].replace(Mark.TO_REDO, Mark.FAILED)
        if repeats > 1:
            ended = "".join(_majority(ended[at : at + repeats]) for at in range(0, len(ended) - repeats + 1, repeats))
        looks[key] = list(_tallies(ended))
    return looks


_majority = lru_cache(maxsize=1024)(majority)


def _tallies(marks: str) -> Iterator[Tally]:
    tally, start = Tally(), 0
    while start < len(marks):
        end = max(start + 1, round(start * _GROWTH))
        counts = (marks.count(mark, start, end) for mark in (Mark.B, Mark.A, Mark.TIE, Mark.FAILED))
        tally, start = Tally(*map(sum, zip(tally, counts, strict=True))), end
        yield tally
