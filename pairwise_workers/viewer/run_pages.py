"""A stored run with a page of its tasks, one task, and a ranking. All that they show follows from their address."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

from markupsafe import Markup
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ..model.errors import PairwiseError
from ..model.text import shorten
from ..report.filters import Filters, Links, excerpt, parse_search
from ..report.listing import ListedTask, opening_question
from ..report.ranking import ranking_html
from ..report.task_view import searchable, task_view
from ..results.ranking import load_ranking
from .background import Busy, Job
from .case_index import OUTSIDE, CaseIndex
from .selection import Selection
from .store import RANKING
from .transcripts import MAX_TEXT, Transcripts
from .web import number_in, page, patience_of, run_path, saved_page, store_of

PAGE = 50
"""Tasks."""

_MAX_ID_IN_PATH = 500
_ROWS_ABOVE = 5


class _AnyText(PathConvertor):
    regex = "(?s:.*)"


register_url_convertor("text", _AnyText())


class _Listed(NamedTuple):
    task: ListedTask
    href: str
    question: str
    excerpt: str


class _Cases:
    """One run's tasks, under the filters of one request."""

    def __init__(self, request: Request, index: CaseIndex, links: Links, opened: ExitStack) -> None:
        store, about = store_of(request), index.about
        path = store.result_path(request.path_params["run_id"])
        self.index, self.about, self.links, self.lacks_labels = index, about, links, False
        self.transcripts = Transcripts(path, about.head)
        self.filters = Filters.from_query(request.query_params)
        self.search = parse_search(
            self.filters, lambda text: index.number_of(text) is not None, about.outline.failure_kinds
        )
        allowed, text = index.having([*self.filters.facets(), *self.search.facets]), None
        if self.search.task_id is not None and (only := index.number_of(self.search.task_id)) is not None:
            allowed = (bytes(only) + allowed[only : only + 1]).ljust(about.size, b"\0")
        if self.search.terms:
            text_index = store.indexes.text(path, index, self.transcripts, patience_of(request))
            text = opened.enter_context(closing(text_index)).search(self.search.terms, allowed)
        self.selection = Selection(allowed, text)

    def outside(self) -> bytes | None:
        return None if self.about.outline.stopped_at is None else self.index.having([OUTSIDE])

    def list_href(self, start: int = 0, fragment: str = "cases", **more: str) -> str:
        query = self.filters.query(start=str(start or ""), **more)
        return f"{self.links.base}{'?' * bool(query)}{query}#{fragment}"

    def task_href(self, number: int, task_id: str | None = None) -> str:
        """A browser changes or refuses a path with some ids in it. Those tasks go by their number."""
        task_id = self.index.task(number).task_id if task_id is None else task_id
        if task_id.strip(".") and task_id.isprintable() and len(task_id) <= _MAX_ID_IN_PATH:
            return self.links.task(task_id, self.filters)
        return f"{self.links.base}/tasks/?{self.filters.query(number=str(number))}"

    def listed(self, number: int) -> _Listed:
        task = self.index.task(number)
        pairs = self.transcripts.pairs_of(task) if self.search.terms else self.transcripts.pairs_of(task, 1)
        found = excerpt(searchable(task, pairs, MAX_TEXT), self.search) if self.search.terms else ""
        question = opening_question(pairs.get(task.rows[0].position))
        return _Listed(task, self.task_href(number, task.task_id), question, found)


@contextmanager
def _cases(request: Request) -> Iterator[_Cases]:
    store, run_id = store_of(request), request.path_params["run_id"]
    links = Links(run_path(run_id))
    with ExitStack() as opened:
        index, lacks_labels = opened.enter_context(
            store.indexes.cases(store.result_path(run_id), links, patience_of(request))
        )
        cases = _Cases(request, index, links, opened)
        cases.lacks_labels = lacks_labels
        yield cases


def run(request: Request) -> Response:
    store, run_id = store_of(request), request.path_params["run_id"]
    if (saved := saved_page(store, run_id)) != run_path(run_id):
        return RedirectResponse(saved or f"{run_path(run_id)}/live")
    with _cases(request) as cases:
        start = min(number_in(request, "start"), cases.about.size)
        numbers, earlier = cases.selection.after(start - 1, PAGE + 1), cases.selection.before(start, PAGE + 1)
        return page(
            request,
            "run.html",
            run_id=run_id,
            cases=cases,
            above=Markup(cases.about.above),
            below=Markup(cases.about.below),
            rows=[cases.listed(number) for number in numbers[:PAGE]],
            count=cases.selection.count(cases.outside(), in_full=request.query_params.get("count") == "all"),
            start=start,
            rank=cases.selection.rank(start),
            previous=earlier and cases.list_href(earlier[PAGE - 1] if earlier[PAGE:] else 0),
            next=numbers[PAGE:] and cases.list_href(numbers[PAGE]),
        )


def task(request: Request) -> Response:
    task_id = request.path_params["task_id"]
    with _cases(request) as cases:
        is_numbered = not task_id and "number" in request.query_params
        number = number_in(request, "number") if is_numbered else cases.index.number_of(task_id)
        if number is None or number >= cases.about.size:
            raise HTTPException(404, f"This run has no outcome for a task {shorten(task_id, 200) or number!r}.")
        shown, selection = cases.index.task(number), cases.selection
        earlier, later, rank = selection.before(number, PAGE), selection.after(number, 1), selection.rank(number)
        # Going up leads to the page that the task was on, where that is known, and to the task's row there.
        row = len(earlier) if len(earlier) < PAGE else _ROWS_ABOVE if rank is None else rank % PAGE
        start = 0 if len(earlier) < PAGE else [number, *earlier][row]
        is_listed = rank is not None and selection.after(number - 1, 1) == [number]
        return page(
            request,
            "one_task.html",
            run_id=request.path_params["run_id"],
            cases=cases,
            view=task_view(shown, cases.transcripts.pairs_of(shown), cases.about.outline, limit=MAX_TEXT),
            up=cases.list_href(start, f"row-{row}"),
            previous=earlier and cases.task_href(earlier[0]),
            next=later and cases.task_href(later[0]),
            place=f"{(rank or 0) + 1:,} of {selection.count().inside:,}" if is_listed else "",
        )


def ranking(request: Request) -> Response:
    store, ranking_id = store_of(request), request.path_params["ranking_id"]
    found = load_ranking(store.result_path(ranking_id + RANKING))
    asked: dict[str, str] = {}
    with suppress(Busy, PairwiseError):  # Only its meetings record what the comparators were asked.
        for run in found.runs[:1]:
            summary = store.indexes.summary(store.result_path(run.run_id))
            asked = (summary.outcome(patience_of(request)) if isinstance(summary, Job) else summary).asked
    html = ranking_html(found, lambda run_id: Links(run_path(run_id)), asked)
    return page(request, "one_ranking.html", ranking=found, html=html, is_stored=store.has)


ROUTES = [
    Route("/runs/{run_id}", run),
    Route("/runs/{run_id}/tasks/{task_id:text}", task),
    Route("/rankings/{ranking_id}", ranking),
]
