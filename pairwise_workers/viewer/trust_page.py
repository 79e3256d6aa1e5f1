"""A run's page on labels: whether its judges can stand in for people, and the links that people label through."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from ..model.codec import DamagedDataError
from ..model.errors import InputError, MissingFileError
from ..model.labels import folded
from ..model.progress import progress
from ..report.filters import Links
from ..results import trust_wording
from ..results.cautions import label_cautions
from ..results.criteria import Criterion, criteria_of, criteria_to_ask, person_of
from ..results.loading import load_result
from ..results.people import labelled_criteria
from ..results.stored import open_pairs
from .access import LOGIN_VARIABLE
from .background import Busy
from .indexes import version_of
from .web import access_of, form_of, full_url, page, patience_of, run_path, store_of, templates

_MAX_NAME = 60
_KEPT_SECONDS, _PATIENCE = 120, 5


class _Findings(NamedTuple):
    """What the page needs of a result."""

    html: Markup
    criteria: list[Criterion]
    people: list[str]
    no_answers: str | None
    """Why there is nothing to label."""
    is_behind: bool = False


_earlier: dict[Path, _Findings] = {}


def trust(request: Request) -> Response:
    return _page(request)


async def change_links(request: Request) -> Response:
    return await run_in_threadpool(_change_links, request, await form_of(request))


def _change_links(request: Request, form: dict[str, str]) -> Response:
    run_id, links = request.path_params["run_id"], store_of(request).links
    if "withdraw" in form:
        links.revoke(form["withdraw"])
        return RedirectResponse(f"{run_path(run_id)}/labels#links", 303)
    findings = _findings_of(request)
    is_sent = form.get("then") != "label"
    known = [*findings.people, *(link.person for link in links.of_run(run_id))]
    try:
        if findings.no_answers:
            raise InputError(findings.no_answers)
        if is_sent and access_of(request).login is None:
            raise InputError(f"A link for someone else needs a viewer with a login. Set {LOGIN_VARIABLE}.")
        person, criterion = _person(form.get("person", ""), known, findings.criteria), form.get("criterion") or None
        criteria_to_ask(findings.criteria, criterion)
    except InputError as error:
        return _page(request, 422, error=str(error))
    path = links.create(run_id, person, criterion, is_sent=is_sent)
    if not is_sent:
        return RedirectResponse(path, 303)
    return _page(request, made=(person, full_url(request, path)))


def _person(given: str, known: list[str], criteria: list[Criterion]) -> str:
    """ "ann" is "Ann". Counted as two people, she would seem to agree with someone."""
    name = " ".join(unicodedata.normalize("NFC", given).split())
    if not 0 < len(name) <= _MAX_NAME or not name.isprintable():
        raise InputError(f"Give the name of whoever will label, in up to {_MAX_NAME} characters.")
    if any(name in criterion.keys for criterion in criteria):
        raise InputError(f"The run has a comparator called {name!r}. Give the person another name.")
    return next((own for own in known if folded(own) == folded(name)), name)


def _page(request: Request, status: int = 200, made: tuple[str, str] | None = None, error: str = "") -> Response:
    run_id = request.path_params["run_id"]
    return page(
        request,
        "labels.html",
        status,
        run_id=run_id,
        findings=_findings_of(request),
        links=store_of(request).links.of_run(run_id),
        has_login=access_of(request).login is not None,
        made=made,
        error=error,
    )


def _findings_of(request: Request) -> _Findings:
    """Labels can come faster than a large result is read, so its page makes do with the findings before."""
    store = store_of(request)
    path = store.result_path(request.path_params["run_id"])

    def work() -> _Findings:
        with progress("Reading the result", None):
            found = _earlier[path] = _findings(path)
        return found

    job = store.jobs.job(("trust", path), version := version_of(path), work, keep=_KEPT_SECONDS)
    try:
        found: _Findings = job.outcome(_PATIENCE if path in _earlier else patience_of(request))
    except Busy:
        if path not in _earlier:
            raise
        return _earlier[path]._replace(is_behind=True)
    return found._replace(is_behind=job.version != version)


def _findings(path: Path) -> _Findings:
    result, no_answers = load_result(path), None
    try:
        with open_pairs(result):
            pass
    except (MissingFileError, DamagedDataError) as error:
        no_answers = f"There are no answers to label. {error}"
    html = (
        templates()
        .get_template("trust.html")
        .render(
            result=result,
            labelled=labelled_criteria(result),
            label_cautions=list(label_cautions(result)),
            trust_words=trust_wording,
            links=Links(run_path(path.stem)),
        )
    )
    people = sorted({person_of(result.facts, key) for key in result.table.label_keys})
    return _Findings(Markup(html), criteria_of(result.table, result.facts), people, no_answers)


ROUTES = [
    Route("/runs/{run_id}/labels", trust),
    Route("/runs/{run_id}/labels", change_links, methods=["POST"]),
]
