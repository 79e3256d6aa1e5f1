"""Sorting a provider's errors by what to do about them, without importing any provider's SDK."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from ..model.refs import is_below
from ..model.secrets import describe, redact
from ..model.text import shorten
from .behaviours import Behaviour, Part, Remedy as Remedy, matches, matching_error, part_of, quirks_named
from .headers import Headers, retry_after, retry_delay
from .prices import Tokens

_MODEL_CLIENTS = (
    *("ag2.config", "openai", "anthropic", "google.genai", "google.generativeai", "mistralai", "ollama", "zai"),
    *("xai_sdk", "dashscope", "litellm", "cohere", "groq", "together"),
)
_BEDROCK_CALLS = ("Converse", "InvokeModel")
_BROKEN_CONNECTION = {
    *("ConnectionError", "APIConnectionError"),  # Python's; the OpenAI and Anthropic SDKs'
    *("TimeoutException", "NetworkError", "RemoteProtocolError", "ProxyError"),  # httpx
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    "HTTPClientError",  # botocore
}
# An error under a 200 may have a word for its code.
_STATUS_WORDS = (
    (re.compile(r"rate.?limit|resource.?exhausted|too.?many", re.I), 429),
    (re.compile(r"authentication", re.I), 401),
    (re.compile(r"invalid|policy|filter|image|context.length|not.found|quota|billing|budget|bad.?request", re.I), 400),
)
# OpenRouter passes on the error of whichever provider it chose, so the key or the account may not be the user's.
_PASSED_ON = re.compile(r"provider returned error", re.I)
_LONGEST_TEXT = 20_000
_LONGEST_MESSAGE = 2000
_CURES = {
    "certificate.verify.failed": "If you trust its authority, name a file of its certificates in SSL_CERT_FILE.",
    r"\b407\b": "Give the proxy a login, as in HTTPS_PROXY=http://user:password@host:port.",
}


class ProviderError(Exception):
    """An error from an endpoint that we call ourselves."""

    def __init__(self, status_code: int, message: str, headers: Headers, tokens: Tokens | None = None) -> None:
        super().__init__(f"HTTP {status_code}: {message}")
        self.status_code = status_code
        self.headers = headers
        self.tokens = tokens
        """What the provider counted, for a reply that broke off."""

    @classmethod
    def of(cls, status: int, headers: Headers, body: Any, tokens: Tokens | None = None) -> "ProviderError":
        """From a reply's body, as bytes or as parsed JSON. Under a 200, the status is the one that the body gives."""
        if isinstance(body, bytes):
            try:
                body = json.loads(body)
            except (ValueError, RecursionError):
                body = body[:_LONGEST_TEXT].decode(errors="replace")
        error = part_of(body, Part.ERROR) or body
        return cls(status if status >= 400 else _status_within(error), _text(error), headers, tokens)


class ReplyTooLarge(ProviderError):
    def __init__(self, limit: int) -> None:
        super().__init__(413, f"the reply is larger than the limit of {limit >> 20} MB, and was not read", {})


@dataclass(frozen=True, slots=True)
class Fault:
    remedy: Remedy
    message: str
    headers: Headers
    wait: float | None = None
    """Seconds that the provider asks for."""
    status: int = 0
    row: Behaviour | None = None

    def may_be_the_requests(self, request: str) -> bool:
        """For `END_RUN`: whether other requests might succeed. An error that quotes a prompt can hold any words."""
        if self.row is None:
            return False
        if self.row.doubtful or _PASSED_ON.search(self.message):
            return True
        return not matches(self.row, f"{self.status} ") and matches(self.row, f"{self.status} {request}")


def diagnose(error: BaseException, *, own_call: bool = False) -> Fault | None:
    """None if the error is not a provider's or the network's. `own_call` says that a metered model call raised it."""
    error = next((cause for cause in _causes(error) if isinstance(cause, ReplyTooLarge)), error)
    own_call = own_call or isinstance(error, ProviderError)
    from_provider = own_call or is_from_provider(error)
    status, headers = _http_parts(error)
    message = describe(error)
    names = {kind.__name__ for kind in type(error).__mro__}
    if status is None and "APIError" in names and from_provider and not names & _BROKEN_CONNECTION:
        status = _status_within(getattr(error, "body", None))  # A server's error in the middle of a stream.
    if status is None:
        return _without_reply(error, message, from_provider, bool(names & _BROKEN_CONNECTION))
    # A 404 from some other service, inside a comparator or a tool, says nothing about the next case.
    text = str(error)[:_LONGEST_TEXT] if from_provider else ""
    if from_provider and isinstance(body := getattr(error, "body", None), dict | list):  # An SDK's text omits much.
        text = _text(part_of(body, Part.ERROR) or body)
        message = shorten(f"{type(error).__name__}: Error code: {status} - {text}", _LONGEST_MESSAGE)
    row = cast(Behaviour, matching_error(status, text))
    remedy, wait = cast(Remedy, row.effect), retry_after(headers)
    if not from_provider and remedy in (Remedy.END_RUN, Remedy.GIVE_UP):
        return None
    if row.doubtful and wait is not None:
        remedy = Remedy.SLOW_DOWN
    elif row.doubtful and not own_call:
        remedy = Remedy.GIVE_UP  # No other request can be tried. If every case fails so, that ends the run.
    elif status >= 500 and "system" in quirks_named(text):
        remedy = Remedy.GIVE_UP  # A chat template's complaint, which some servers take for their own fault.
    if status == 407:
        message = _with_cure(message)
    return Fault(remedy, message, headers, retry_delay(text) if wait is None else wait, status, row)


def _without_reply(error: BaseException, message: str, from_provider: bool, is_broken: bool) -> Fault | None:
    for cause in map(describe, _causes(error) if from_provider else ()):
        if row := matching_error(0, cause):
            return Fault(cast(Remedy, row.effect), _with_cure(cause), {})
    return Fault(Remedy.RETRY, message, {}) if is_broken else None


def _with_cure(message: str) -> str:
    return " ".join([message, *(cure for sign, cure in _CURES.items() if re.search(sign, message, re.I))])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """SDKs wrap what their HTTP client raised."""
    for _ in range(8):
        if error is None:
            return
        yield error
        error = error.__cause__ or (error.__context__ if error.__suppress_context__ else None)


def _status_within(error: Any) -> int:
    labels = [str(error.get(name)) for name in ("code", "status", "type")] if isinstance(error, dict) else []
    number = next((int(label) for label in labels if re.fullmatch(r"[45]\d\d", label)), None)
    return number or next((status for words, status in _STATUS_WORDS if words.search(" ".join(labels))), 502)


def _text(error: Any) -> str:
    """An error's message, its labels, and any cause that it wraps."""
    if isinstance(error, dict) and "message" in error:
        metadata = error.get("metadata")
        source = metadata.get("limit_source") if isinstance(metadata, dict) else None
        labels = sorted({str(label) for label in (*map(error.get, ("code", "type", "param")), source) if label})
        text = str(error["message"]) + (f" ({', '.join(labels)})" if labels else "")
        error = f"{text}: {cause}" if (cause := part_of(error, Part.CAUSE)) else text
    return shorten(redact(error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)), _LONGEST_TEXT)


def is_from_provider(error: object) -> bool:
    """botocore serves all of AWS, and only Bedrock is a provider."""
    module = type(error).__module__
    if is_below(module, ("botocore",)):
        is_call = str(getattr(error, "operation_name", "")).startswith(_BEDROCK_CALLS)
        return is_call or "//bedrock-runtime" in str(error)
    return is_below(module, (*_MODEL_CLIENTS, "pairwise_workers"))


def is_model_client(module: str) -> bool:
    """Whether the module does nothing but call models."""
    return is_below(module, _MODEL_CLIENTS)


def http_status(error: BaseException) -> int | None:
    return _http_parts(error)[0]


def _http_parts(error: BaseException) -> tuple[int | None, Headers]:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        metadata = response.get("ResponseMetadata", {})
        candidates, headers = [metadata.get("HTTPStatusCode")], metadata.get("HTTPHeaders", {})
    else:
        headers = getattr(error, "headers", None) or getattr(response, "headers", None) or {}
        candidates = [getattr(error, "status_code", None), getattr(response, "status_code", None)]
    if type(error).__module__.startswith(("google.", "aiohttp.")):
        candidates.append(getattr(error, "status" if "aiohttp" in type(error).__module__ else "code", None))
    return next((code for code in candidates if isinstance(code, int) and 400 <= code < 600), None), headers
