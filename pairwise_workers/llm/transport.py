"""One HTTP request, as the OpenAI SDK would send it: through the same proxy, and trusting the same certificates."""

import os
import urllib.request
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from .faults import ProviderError, ReplyTooLarge
from .headers import Headers
from .interruptions import Refused

LARGEST_REPLY = 32 * 2**20
_CONNECT_SECONDS = 10


class Response(NamedTuple):
    status: int
    headers: Headers
    body: bytes


def proxy_for(url: str) -> str | None:
    """By HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def post(
    session: Any,
    url: str,
    data: bytes,
    headers: Mapping[str, str],
    *,
    proxy: str | None,
    timeout: float | None,
    follow: bool,
) -> Response:
    """Over an aiohttp session. A reply above `LARGEST_REPLY` is refused.

    So is a redirect, unless it is to `follow` it. On the way to another host, only `Authorization` is dropped.
    """
    import aiohttp

    is_secure = url.startswith("https") or (proxy or "").startswith("https")
    limits = aiohttp.ClientTimeout(total=timeout, sock_connect=_CONNECT_SECONDS)
    try:
        async with session.post(
            url,
            data=data,
            headers=headers,
            proxy=proxy,
            ssl=tls() if is_secure else True,
            timeout=limits,
            allow_redirects=follow,
        ) as response:
            if 300 <= response.status < 400:
                raise ProviderError(404, f"it redirects to {response.headers.get('Location')}. Use that URL", {})
            if (response.content_length or 0) > LARGEST_REPLY:
                raise ReplyTooLarge(LARGEST_REPLY)
            chunks, size = [], 0
            while chunk := await response.content.readany():
                chunks.append(chunk)
                if (size := size + len(chunk)) > LARGEST_REPLY:
                    raise ReplyTooLarge(LARGEST_REPLY)
    except TimeoutError:
        raise ConnectionError("the request timed out") from None
    except aiohttp.ClientHttpProxyError as error:  # Its own text holds the proxy's login.
        raise ProviderError(error.status, f"the proxy refused the connection: {error.message}", {}) from None
    except aiohttp.InvalidURL as error:
        what = "The proxy" if proxy and str(error.url) != url else "This"
        raise ProviderError(404, f"{what} is not a URL. Write it as http://host:port/v1", {}) from None
    return Response(response.status, response.headers, b"".join(chunks))


def tls() -> Any:
    return _tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _tls(file: str | None, folder: str | None) -> Any:
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise Refused(f"SSL_CERT_FILE names {file}, which is no file of PEM certificates: {error}") from None
