"""The list of runs and rankings, stored or live, and the history of one label."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..model.errors import PairwiseError
from ..model.secrets import redact
from ..model.text import printable
from ..results.ranking import Ranking, load_ranking
from ..runs.watching import Progress
from .background import Busy, Job
from .index_folders import stamp_of
from .live import estimate_so_far
from .store import RANKING, Store
from .summaries import Summary, moment
from .web import number_in, page, patience_of, ranking_path, run_path, saved_page, store_of

PAGE = 100
"""Runs."""

_REDIS_SECONDS = 5
"""The longest that even a script waits for the live runs."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A row of the list. One with none of the last four is still being read."""

    name: str
    href: str
    when: datetime
    label: str | None = None
    variants: tuple[str, ...] = ()
    summary: Summary | None = None
    ranking: Ranking | None = None
    live: Progress | None = None
    problem: str | None = None

    def has_words(self, search: str) -> bool:
        text = " ".join((self.name, self.label or "", *self.variants)).casefold()
        return all(word in text for word in search.casefold().split())


def runs(request: Request) -> Response:
    store, patience, search = store_of(request), patience_of(request), request.query_params.get("q", "")
    with suppress(Busy, PairwiseError):
        store.watched(0)  # Redis answers while the files are read.
    stored, (live, outage) = _stored(store, patience), _live(store, min(patience, _REDIS_SECONDS))
    outdated = {saved_page(store, entry.name) for entry in live}
    entries = [*live, *(entry for entry in stored if entry.href not in outdated)]
    entries = [entry for entry in entries if entry.has_words(search)]
    entries.sort(key=lambda entry: (bool(entry.live and not entry.live.status.status.ended), entry.when), reverse=True)
    start = number_in(request, "start")

    def href(start: int) -> str:
        return "/?" + urlencode({"q": search, "start": max(0, start)})

    return page(
        request,
        "runs.html",
        folder=str(store.folder),
        entries=entries[start : start + PAGE],
        total=len(entries),
        search=search,
        outage=outage,
        estimate_so_far=estimate_so_far,
        previous=start and href(start - PAGE),
        next=entries[start + PAGE :] and href(start + PAGE),
    )


def history(request: Request) -> Response:
    label, stored = request.query_params.get("label", ""), _stored(store_of(request), patience_of(request))
    entries = sorted(
        (entry for entry in stored if entry.label and printable(entry.label) == label), key=lambda entry: entry.when
    )
    unread = sum(not (entry.summary or entry.ranking or entry.problem) for entry in stored)
    if not entries and not unread:
        raise HTTPException(404, f"No stored run has the label {label!r}.")
    shown = entries[-PAGE:]
    keys = list(dict.fromkeys(key for entry in reversed(shown) if entry.summary for key in entry.summary.estimates))
    return page(request, "history.html", label=label, entries=shown, total=len(entries), keys=keys, unread=unread)


def _stored(store: Store, patience: float) -> list[Entry]:
    """The meetings of a ranking are reached through it, and have no rows of their own."""
    names = store.names()
    store.indexes.folders.drop_unused(names)
    rankings = [_ranking(store.folder / f"{name}.json") for name in names if name.endswith(RANKING)]
    meetings = {run.run_id for entry in rankings if entry.ranking for run in entry.ranking.runs}
    paths = [store.folder / f"{name}.json" for name in names if name not in meetings and not name.endswith(RANKING)]
    found = [(path, store.indexes.summary(path)) for path in sorted(paths, key=_changed_at, reverse=True)]
    return [*rankings, *(_result(path, summary, patience) for path, summary in found)]


def _result(path: Path, found: Summary | Job, patience: float) -> Entry:
    name, href = path.stem, run_path(path.stem)
    try:
        summary: Summary = found.outcome(patience) if isinstance(found, Job) else found
    except (Busy, PairwiseError) as error:
        problem = None if isinstance(error, Busy) else redact(str(error))
        return Entry(name=name, href=href, when=moment(None, _changed_at(path)), problem=problem)
    when, variants = moment(summary.created_at, _changed_at(path)), (summary.variant_a, summary.variant_b)
    return Entry(name=name, href=href, when=when, label=summary.label, variants=variants, summary=summary)


def _ranking(path: Path) -> Entry:
    return _ranking_as_of(path, stamp_of(path))


@lru_cache(maxsize=256)
def _ranking_as_of(path: Path, stamp: str) -> Entry:
    name = path.stem.removesuffix(RANKING)
    try:
        found = load_ranking(path)
    except PairwiseError as error:
        return Entry(name=name, href=ranking_path(name), when=moment(None, _changed_at(path)), problem=str(error))
    when = moment(found.created_at, _changed_at(path))
    return Entry(
        name=name, href=ranking_path(name), when=when, label=found.label, variants=found.variants, ranking=found
    )


def _live(store: Store, patience: float) -> tuple[list[Entry], str | None]:
    """Also why the fleet's runs are not among them."""
    try:
        watched = store.watched(patience)
    except Busy:
        return [], "Redis has not answered yet."
    except PairwiseError as error:
        return [], redact(str(error))

    def entries() -> Iterator[Entry]:
        for run in watched.runs:
            status = run.status
            yield Entry(
                name=status.run_id,
                href=f"{run_path(status.run_id)}/live",
                when=moment(status.created_at, 0),
                label=status.label,
                variants=tuple(status.variants) or (run.variant_a, run.variant_b),
                live=run,
            )
        for run_id, cause in watched.unreadable.items():
            if not saved_page(store, run_id):
                yield Entry(name=run_id, href=run_path(run_id), when=datetime.now(UTC), problem=redact(cause))

    return list(entries()), watched.outage and redact(watched.outage)


def _changed_at(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0


ROUTES = [Route("/", runs), Route("/history", history)]
