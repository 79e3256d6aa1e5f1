"""What the code of every page uses: the store, the labelling link, a posted form, and templates."""

from functools import cache
from typing import Any, cast
from urllib.parse import parse_qsl, quote

from jinja2 import Environment, PackageLoader
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from ..model.text import printable
from ..report.templates import environment
from .access import Access
from .links import Link
from .store import RANKING, Store

_MAX_FORM_BYTES = 2**16


def store_of(request: Request) -> Store:
    return cast(Store, request.app.state.store)


def access_of(request: Request) -> Access:
    return cast(Access, request.app.state.access)


def link_of(request: Request) -> Link:
    """For a path under `/label/{token}/`. The guard has refused every token that is no link."""
    return cast(Link, request.state.link)


def full_url(request: Request, path: str) -> str:
    """The address of a path, to give to someone else."""
    return (access_of(request).url or f"{request.url.scheme}://{request.url.netloc}") + path


async def form_of(request: Request) -> dict[str, str]:
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _MAX_FORM_BYTES:
            raise HTTPException(413, "The form is too large.")
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def run_path(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='', errors='backslashreplace')}"


def ranking_path(ranking_id: str) -> str:
    return "/rankings" + run_path(ranking_id).removeprefix("/runs")


def saved_page(store: Store, run_id: str) -> str | None:
    """The path of a run's or a ranking's page, if the folder has its result."""
    if store.has(run_id) and not run_id.endswith(RANKING):
        return run_path(run_id)
    ranking_id = run_id.removesuffix(RANKING)  # It is in Redis under that name if an ordinary run has its own.
    return ranking_path(ranking_id) if store.has(ranking_id + RANKING) else None


def history_path(label: str) -> str:
    return f"/history?label={quote(printable(label), safe='')}"


def number_in(request: Request, parameter: str) -> int:
    """0 unless the address has a whole number there."""
    text = request.query_params.get(parameter, "")
    return int(text) if text.isdecimal() and len(text) < 16 else 0


def patience_of(request: Request) -> float:
    """Seconds to wait for slow work. A browser then gets a page of progress, which is of no use to a script."""
    if request.method == "POST":  # That page would drop what was sent.
        return 3600
    return 2 if "text/html" in request.headers.get("accept", "") else 60


def page(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    """`is_blind` tells a template that its reader holds only a labelling link."""
    shared = {"is_blind": hasattr(request.state, "link"), "path": quote(request.scope["path"])}
    return HTMLResponse(templates().get_template(template).render(shared | context), status)


@cache
def templates() -> Environment:
    found = environment(PackageLoader(__package__))
    found.globals.update(run_path=run_path, ranking_path=ranking_path, history_path=history_path)
    return found
