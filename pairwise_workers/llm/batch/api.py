"""What the batch APIs have in common. Requests and results pass through files and streams, and are never held whole."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import IO, Any, ClassVar, NamedTuple
from urllib.parse import parse_qsl

import httpx2

from ...model.errors import InputError
from ...model.options import Price
from ...model.secrets import describe
from ..endpoint import Endpoint
from ..faults import ProviderError, http_status
from ..prices import Tokens, cost
from ..transport import LARGEST_REPLY, tls
from .meter import Call, Result

EXPIRED = Result(408, "the batch expired before the provider got to this request")

PRICE_SHARE = 0.5
_TIMEOUT = httpx2.Timeout(600, connect=10)
_SHORT_TIMEOUT = httpx2.Timeout(60, connect=10)


class RemoteBatch(NamedTuple):
    """A batch as its provider describes it."""

    id: str
    created_at: float
    state: str
    has_ended: bool
    was_cancelled: bool
    requests: int
    finished: int
    answered: int
    labels: Mapping[str, str] = {}
    input_file: str | None = None
    outputs: tuple[str, ...] = ()
    """Where its results are."""
    refusal: str | None = None
    """Why it was turned down as a whole, at no cost."""
    bad_lines: Mapping[int, str] = {}
    """The requests that it was turned down for, counted from 0, and what is wrong with each."""


class NotSentError(ConnectionError):
    """No connection was made, so the provider knows nothing of the request."""


class BatchApi(ABC):
    """For one model config. Its methods block, and raise `ProviderError` or `ConnectionError`."""

    most_requests: ClassVar[int]
    most_bytes: ClassVar[int]
    has_labels: ClassVar[bool]
    """Without them, only a batch's results tell whose it is."""
    _path: ClassVar[str]
    _cursor: ClassVar[str]

    def __init__(self, endpoint: Endpoint, url: str, headers: Mapping[str, str]) -> None:
        self.endpoint = endpoint
        self._url, _, query = url.partition("?")
        self._headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}
        self._query = dict(parse_qsl(query))

    @property
    def account(self) -> object:
        """Equal for the configs whose requests can share a batch."""
        return self._url, self._headers, self._query

    @property
    @abstractmethod
    def most_output_tokens(self) -> int | None: ...

    @abstractmethod
    def line(self, custom_id: str, call: Call) -> bytes:
        """One request, as JSON on one line."""

    def upload(self, name: str, lines: IO[bytes]) -> str | None:
        """Returns the file's id, where the provider wants one. This costs nothing."""
        return None

    @abstractmethod
    def create(
        self, lines: IO[bytes], input_file: str | None, labels: Mapping[str, str], confirm: Callable[[], None]
    ) -> RemoteBatch:
        """If that is a long request, it calls `confirm` before its last bytes. An error from that calls it off."""

    @abstractmethod
    def results(self, batch: RemoteBatch) -> Generator[tuple[str, Result | None], None, None]:
        """Each request's id, in any order. None is for one that was cancelled."""

    def request_ids(self, batch: RemoteBatch) -> Generator[str, None, None]:
        """In the order that they were sent, where the provider gives the requests back."""
        yield from ()

    def bad_lines(self, error: ProviderError) -> Mapping[int, str]:
        """As in `RemoteBatch`, for a batch that `create` was refused."""
        return {}

    def output_files(self, batch: RemoteBatch) -> tuple[str, ...]:
        """Those that `remove_file` takes."""
        return ()

    def remove_file(self, file_id: str) -> None:  # noqa: B027
        """One that is gone is no error."""

    def remove_uploads(self, prefix: str, keep: Collection[str | None] = ()) -> None:  # noqa: B027
        """Those whose name begins so, but for the ids to keep. No batch can be created from them after this."""

    @abstractmethod
    def _read(self, document: dict[str, Any]) -> RemoteBatch: ...

    def get(self, batch_id: str) -> RemoteBatch:
        return self._batch("GET", f"{self._path}/{batch_id}")

    def cancel(self, batch_id: str) -> None:
        try:
            self._json("POST", f"{self._path}/{batch_id}/cancel")
        except ProviderError as error:
            if error.status_code not in (400, 409):  # It has ended, or is about to.
                raise

    def listed(self, seconds: float) -> Iterator[tuple[RemoteBatch, float]]:
        """The account's batches, each with its age by the server's clock. It stops at a page of older ones."""
        cursor: dict[str, str] = {}
        while True:
            with self._open("GET", self._path, query={"limit": "100", **cursor}) as response, understood():
                page, now = json.loads(response.read()), time.time()
                with suppress(KeyError, ValueError):
                    now = parsedate_to_datetime(response.headers["date"]).timestamp()
                batches = [self._read(document) for document in page["data"]]
            if not batches or cursor.get(self._cursor) == batches[-1].id:  # A server may ignore the cursor.
                return
            yield from ((batch, max(0, now - batch.created_at)) for batch in batches)
            first, last = batches[0].created_at, batches[-1].created_at
            if not page.get("has_more") or (first > last and now - last > seconds):  # Some list the oldest first.
                return
            cursor = {self._cursor: batches[-1].id}

    def check(self) -> None:
        """Raises `InputError` if the server has no batch API."""
        try:
            with self._open("GET", self._path, query={"limit": "1"}) as response:
                content = response.read()
        except ProviderError as error:
            if error.status_code not in (400, 404, 405, 422, 501):
                raise
            raise self.missing(error) from None
        with suppress(ValueError, LookupError, TypeError):
            if isinstance(json.loads(content)["data"], list):
                return
        raise self.missing(ProviderError(200, "the reply is no list of batches", {}))

    def missing(self, error: ProviderError) -> InputError:
        return InputError(f"{self.endpoint} has no batch API ({describe(error)}). Run without --batch.")

    @cached_property
    def _client(self) -> httpx2.Client:
        # A connection that the server closed while it was idle would leave in doubt whether a batch was created.
        limits = httpx2.Limits(max_keepalive_connections=0)
        return httpx2.Client(verify=tls(), limits=limits, event_hooks={"request": [self._keep_key_at_home]})

    def _keep_key_at_home(self, request: httpx2.Request) -> None:
        """A download may be at another host, such as an object store."""
        home = httpx2.URL(self._url)
        if (request.url.scheme, request.url.netloc) != (home.scheme, home.netloc):
            for name in self._headers:
                request.headers.pop(name, None)

    def _batch(self, method: str, path: str, **request: Any) -> RemoteBatch:
        with understood():
            return self._read(self._json(method, path, **request))

    def _json(self, method: str, path: str, **request: Any) -> Any:
        with self._open(method, path, **request) as response, understood():
            return json.loads(response.read())

    def _lines(self, path: str) -> Generator[dict[str, Any], None, None]:
        """A line that is no JSON object is passed over, and so is one that is larger than any reply may be."""
        with self._open("GET", path) as response:
            line = bytearray()
            for chunk in response.iter_bytes():
                *ends, rest = chunk.split(b"\n")  # Not `iter_lines`, which would also split a reply at U+2028.
                for end in ends:
                    yield from _object_in(line + end)
                    line.clear()
                if len(line) <= LARGEST_REPLY:
                    line += rest
            yield from _object_in(line)

    @contextmanager
    def _open(
        self, method: str, path: str, query: Mapping[str, str] = {}, headers: Mapping[str, str] = {}, **request: Any
    ) -> Iterator[httpx2.Response]:
        """`path` may also be a whole URL that the server gave."""
        try:
            url = httpx2.URL(self._url + path if path.startswith("/") else path)
            added = {**self._query, **query} if path.startswith("/") else {}
            with self._client.stream(
                method,
                url.copy_merge_params(added) if added else url,
                headers={**self._headers, **headers},
                timeout=_TIMEOUT if request else _SHORT_TIMEOUT,
                follow_redirects=method == "GET",
                **request,
            ) as response:
                if response.status_code >= 300:
                    raise ProviderError.of(max(response.status_code, 400), response.headers, response.read())
                yield response
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
            raise ProviderError(404, "this is not a URL. Write it as http://host:port/v1", {}) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise NotSentError(describe(error)) from error
        except httpx2.RequestError as error:
            raise ConnectionError(describe(error)) from None


def batch_cost(endpoint: Endpoint, tokens: Tokens, overrides: Mapping[str, Price]) -> float | None:
    """Half of the standard price, or of the user's own. No service tier's price comes on top of that."""
    dollars = cost(replace(endpoint, tier="") if endpoint.tier else endpoint, tokens._replace(tier=""), overrides)
    return None if dollars is None else dollars * PRICE_SHARE


def is_gone(error: BaseException) -> bool:
    return http_status(error) in (404, 410)


def failed(status: int, error: object) -> Result:
    """The result of a request with this body for its error."""
    return Result.of_error(ProviderError.of(status, {}, error))


def as_json(document: object) -> bytes:
    """A lone surrogate is not valid in JSON for most servers, so it goes out as a question mark."""
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _object_in(line: bytearray) -> Iterator[dict[str, Any]]:
    with suppress(ValueError, RecursionError):
        if len(line) <= LARGEST_REPLY and isinstance(document := json.loads(line), dict):
            yield document


@contextmanager
def understood() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ProviderError(502, f"the reply is not what a batch API sends ({describe(error)})", {}) from None
