"""The viewer as a web application. A file of pages adds its `ROUTES` to the list here."""

import logging

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from ..model.errors import InputError, MissingFileError, PairwiseError, UnknownRunError
from ..model.secrets import redact
from . import assets, label_page, live, run_list, run_pages, trust_page
from .access import Access
from .background import Busy
from .guard import Guard
from .store import Store
from .web import page

logger = logging.getLogger(__name__)

ROUTES = [
    *assets.ROUTES,
    *label_page.ROUTES,
    *trust_page.ROUTES,
    *run_list.ROUTES,
    *run_pages.ROUTES,
    *live.ROUTES,
]


def make_app(store: Store, access: Access) -> ASGIApp:
    app = Starlette(routes=ROUTES, exception_handlers={HTTPException: _refused, PairwiseError: _failed, Busy: _busy})
    app.state.store, app.state.access = store, access
    return Guard(app, access, store.links)


def _refused(request: Request, error: Exception) -> Response:
    """The holder of a labelling link reads this too, so its text must not name the run."""
    assert isinstance(error, HTTPException)
    message = "There is no such page." if error.detail == "Not Found" else error.detail
    response = page(request, "error.html", error.status_code, message=message)
    response.headers.update(error.headers or {})
    return response


def _busy(request: Request, error: Exception) -> Response:
    assert isinstance(error, Busy)
    return page(request, "waiting.html", 202, step=error.step)


def _failed(request: Request, error: Exception) -> Response:
    is_missing = isinstance(error, MissingFileError | UnknownRunError)
    status, message = 404 if is_missing else 422 if isinstance(error, InputError) else 503, redact(str(error))
    if hasattr(request.state, "link"):  # Our errors name files, and so the run.
        logger.warning("A labelling page failed. %s", message)
        lost = "Your last choice was not saved, and the earlier ones are safe. " * (request.method == "POST")
        message = f"{lost}Tell whoever sent you the link: the viewer's log has the cause."
    return page(request, "error.html", status, message=message, may_pass=status == 503 and request.method == "GET")
