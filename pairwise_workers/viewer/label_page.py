"""The blind page behind a labelling link. Nothing that it sends names the run, a variant, a task or a verdict."""

from functools import lru_cache
from pathlib import Path
from typing import cast, get_args

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ..model.labels import case_fields
from ..report.task_view import Answer as Said, Image, Transcript, transcript
from ..results.criteria import Criterion, criteria_to_ask
from ..results.loading import load_result
from ..storage.label_file import label_file_path
from .label_queue import Answer, LabelQueue
from .links import LINK_PREFIX
from .web import form_of, link_of, page, store_of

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
        shown=item and _without_addresses(transcript(item.shown)),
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
    link = link_of(request)
    path = store_of(request).result_path(link.run_id)
    queue = _queue(path, path.stat().st_mtime_ns)
    return queue, criteria_to_ask(queue.criteria, link.criterion)


@lru_cache(8)
def _queue(path: Path, _version: object) -> LabelQueue:
    return LabelQueue(load_result(path), label_file_path(path))


ROUTES = [
    Route(LINK_PREFIX + "{token}/", next_pair),
    Route(LINK_PREFIX + "{token}/", answer, methods=["POST"]),
]
