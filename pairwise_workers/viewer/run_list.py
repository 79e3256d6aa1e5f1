"""The list of runs."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .web import page, store_of


def runs(request: Request) -> Response:
    folder = store_of(request).folder
    return page(request, "runs.html", folder=str(folder), names=sorted(path.stem for path in folder.glob("*.json")))


ROUTES = [Route("/", runs)]
