"""The checks that every request passes before it reaches a page, and the headers that every response gets."""

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..report.templates import content_policy
from .access import LOGIN_VARIABLE, Access
from .links import LINK_PREFIX, Links

STATIC_PREFIX = "/static/"

_OF_PROXIES = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_SET_A_LOGIN = f"Whoever runs the viewer must start it with {LOGIN_VARIABLE}=USER:PASSWORD."
_HEADERS = {
    "Content-Security-Policy": content_policy(served=True),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # A labelling link is a secret, and an answer may link to any site.
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "private, no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access, links: Links) -> None:
        self._app = app
        self._access = access
        self._links = links

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (await self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    async def _refusal(self, scope: Scope) -> Response | None:
        headers, path = Headers(scope=scope), scope["path"]
        if not self._access.knows_host(headers.get("host", ""), scope["server"][0]):
            return PlainTextResponse("The viewer does not answer to this host name. Start it with --url for that.", 421)
        if self._access.login is None and any(name in headers for name in _OF_PROXIES):
            return PlainTextResponse(f"The viewer answers a proxy only if it has a login. {_SET_A_LOGIN}", 403)
        if scope["method"] not in ("GET", "HEAD") and not self._is_own_origin(headers):
            return PlainTextResponse("The viewer takes changes only from its own pages.", 403)
        if path.startswith(LINK_PREFIX):
            token = path.removeprefix(LINK_PREFIX).partition("/")[0]
            if (link := await run_in_threadpool(self._links.find, token)) is None:
                return PlainTextResponse("This labelling link is cut short, or was withdrawn. Ask for a new one.", 404)
            if link.is_sent and self._access.login is None:
                return PlainTextResponse(f"This link works only while the viewer has a login. {_SET_A_LOGIN}", 403)
            scope.setdefault("state", {})["link"] = link
        elif not path.startswith(STATIC_PREFIX) and not self._access.lets_in(headers.get("authorization", "")):
            ask = {"WWW-Authenticate": 'Basic realm="pairwise view", charset="UTF-8"'}
            return PlainTextResponse("This page needs the viewer's login.", 401, ask)
        return None

    def _is_own_origin(self, headers: Headers) -> bool:
        """A browser sends at least one of these two with every write. What sends neither is no page of any site."""
        host = headers["host"].lower()
        own = {f"http://{host}", f"https://{host}", self._access.url}
        is_same_site = headers.get("sec-fetch-site", "same-origin") == "same-origin"
        return is_same_site and ("origin" not in headers or headers["origin"] in own)
