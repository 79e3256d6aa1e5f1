"""The blind page behind a labelling link. Nothing that it sends names the run, a variant, a task or a verdict."""

from functools import partial
from math import inf
from pathlib import Path
from typing import cast, get_args

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ..model.errors import InputError, RunError
from ..model.labels import case_fields
from ..model.progress import progress
from ..report.task_view import Answer as Said, Image, Transcript, transcript
from ..results.criteria import Criterion, criteria_to_ask
from .index_folders import stamp_of
from .label_queue import Answer, LabelQueue
from .links import LINK_PREFIX
from .transcripts import MAX_TEXT
from .web import form_of, link_of, page, patience_of, store_of

_VIEWS = ("raw", "diff")


def next_pair(request: Request) -> Response:
    return _page(request)


async def answer(request: Request) -> Response:
    return await run_in_threadpool(_answer, request, await form_of(request))


def _answer(request: Request, form: dict[str, str]) -> Response:
    (queue, criteria), person = _queue_of(request), link_of(request).person
    if "undo" in form:
        queue.undo(person, form["undo"])
    elif form.get("answer") not in get_args(Answer):
        raise HTTPException(400, "Choose 1, 2 or tie.")
    elif not queue.save(person, criteria, form.get("item", ""), cast(Answer, form["answer"])):
        return _page(request, is_refused=True)
    view = request.query_params.get("view")
    return RedirectResponse("./" + (f"?view={view}" if view in _VIEWS else ""), 303)


def _page(request: Request, is_refused: bool = False) -> Response:
    (queue, criteria), person = _queue_of(request), link_of(request).person
    item, done, last = queue.progress(person, criteria)
    response = page(
        request,
        "label.html",
        409 if is_refused else 200,
        person=person,
        item_id=item and item.id,
        criterion=item and item.criterion.shown,
        place=item and (criteria.index(item.criterion) + 1, len(criteria)),
        shown=item and _without_addresses(transcript(item.shown, limit=MAX_TEXT)),
        done=done,
        undo=last and last.at,
        said=last and (case_fields(last.choice, last.first)[0]["preferred"] if last.is_vote else "skip"),
        is_refused=is_refused,
    )
    response.headers["Cache-Control"] = "no-store"
    return response


def _without_addresses(shown: Transcript) -> Transcript:
    """The address of a side's image may name it."""

    def unnamed(images: list[Image]) -> list[Image]:
        return [image._replace(description="an image") for image in images]

    def blind(said: Said) -> Said:
        return said._replace(images=unnamed(said.images), given=unnamed(said.given))

    turns = [
        turn._replace(answers=(blind(turn.answers[0]), blind(turn.answers[1]))) if turn.answers else turn
        for turn in shown.turns
    ]
    return shown._replace(turns=turns)


def _queue_of(request: Request) -> tuple[LabelQueue, list[Criterion]]:
    link, store = link_of(request), store_of(request)
    path = store.result_path(link.run_id)
    job = store.jobs.job(("label queue", path), stamp_of(path), partial(_queue, path), keep=inf)
    queue: LabelQueue = job.outcome(patience_of(request))
    return queue, criteria_to_ask(queue.criteria, link.criterion)


def _queue(path: Path) -> LabelQueue:
    try:
        with progress("Drawing a sample", None):
            return LabelQueue(path)
    except InputError as error:  # The cause may be in another of the run's files, so it must be tried again.
        raise RunError(str(error)) from error


ROUTES = [
    Route(LINK_PREFIX + "{token}/", next_pair),
    Route(LINK_PREFIX + "{token}/", answer, methods=["POST"]),
]
