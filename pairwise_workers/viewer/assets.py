"""The viewer's own styles and scripts. They need no login, since they say nothing of any run."""

from functools import cache
from hashlib import sha256
from importlib.resources import files

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .guard import STATIC_PREFIX

_TYPES = {"css": "text/css", "js": "text/javascript"}


@cache
def _assets() -> dict[str, bytes]:
    found = (files(__package__) / "static").iterdir()
    return {file.name: file.read_bytes() for file in found if file.name.rpartition(".")[2] in _TYPES}


async def asset(request: Request) -> Response:
    name = request.path_params["name"]
    if (content := _assets().get(name)) is None:
        raise HTTPException(404)
    tag = {"ETag": f'"{sha256(content).hexdigest()[:16]}"'}
    if request.headers.get("if-none-match") == tag["ETag"]:
        return Response(status_code=304, headers=tag)
    return Response(content, headers=tag, media_type=_TYPES[name.rpartition(".")[2]])


ROUTES = [Route(STATIC_PREFIX + "{name}", asset)]
