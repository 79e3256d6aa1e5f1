"""Sorting a provider's errors by what to do about them, without importing any provider's SDK."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from ..model.refs import is_below
from ..model.secrets import describe
from .headers import Headers

_MODEL_CLIENTS = (
    *("ag2.config", "openai", "anthropic", "google.genai", "mistralai", "ollama", "zai"),
    *("xai_sdk", "dashscope", "litellm", "cohere", "groq", "together"),
)
_SDKS = (*_MODEL_CLIENTS, "google", "botocore", "pairwise_workers")
_BROKEN_CONNECTION = {
    *("ConnectionError", "APIConnectionError"),  # Python's; the OpenAI and Anthropic SDKs'
    *("TimeoutException", "NetworkError", "RemoteProtocolError"),  # httpx
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
}
# OpenAI sends an empty account as a 429, and Anthropic as a 400 or a 402. No retry will refill it.
_ACCOUNT_EMPTY = re.compile(
    r"insufficient_quota|billing_(error|not_active|hard_limit)|credit balance is too low|API usage limits", re.I
)
# Servers that answer a wrong key or model with a 400.
_SET_UP_WRONG = re.compile(
    r"model_not_found|(invalid|unknown) model\b|not a valid model|API key not valid|(invalid|incorrect)[ _]api[ _]key"
    r"|\bmodel \S+ (does not exist|not found)",
    re.I,
)
_MODERATED = re.compile(r"moderation|flagged|content[ _]policy", re.I)


class ProviderError(Exception):
    """An HTTP error from an endpoint that we call ourselves."""

    def __init__(self, status_code: int, message: str, headers: Headers) -> None:
        super().__init__(f"HTTP {status_code}: {message}")
        self.status_code = status_code
        self.headers = headers


class Remedy(Enum):
    RETRY = auto()
    SLOW_DOWN = auto()
    """A 429: retry, and tell the fleet."""
    END_RUN = auto()
    """The key, the model or the account is wrong, so every other call would fail too."""
    GIVE_UP = auto()
    """The provider refuses this one request."""


@dataclass(frozen=True, slots=True)
class Fault:
    remedy: Remedy
    message: str
    headers: Headers


def diagnose(error: BaseException) -> Fault | None:
    """None if the error is not a provider's or the network's."""
    status, headers = _http_parts(error)
    if status is None:
        # An SDK's bare APIError, or one with a 200, is a server's error in the middle of a stream.
        names = {kind.__name__ for kind in type(error).__mro__}
        broken = names & _BROKEN_CONNECTION or ("APIError" in names and is_from_provider(error))
        return Fault(Remedy.RETRY, describe(error), {}) if broken else None
    message = describe(error)
    # A 404 from some other service, inside a comparator or a tool, says nothing about the next case.
    from_provider = is_from_provider(error)
    set_up_wrong = status in (401, 402, 404) or (status == 403 and not _MODERATED.search(message))
    if (
        from_provider
        and status < 500
        and (set_up_wrong or _ACCOUNT_EMPTY.search(message) or _SET_UP_WRONG.search(message))
    ):
        return Fault(Remedy.END_RUN, message, headers)
    if status == 429:
        return Fault(Remedy.SLOW_DOWN, message, headers)
    if status in (408, 409) or status >= 500:
        return Fault(Remedy.RETRY, message, headers)
    return Fault(Remedy.GIVE_UP, message, headers) if from_provider else None


def is_from_provider(error: object) -> bool:
    return is_below(type(error).__module__, _SDKS)


def is_model_client(module: str) -> bool:
    """Whether the module does nothing but call models."""
    return is_below(module, _MODEL_CLIENTS)


def http_status(error: BaseException) -> int | None:
    return _http_parts(error)[0]


def _http_parts(error: BaseException) -> tuple[int | None, Headers]:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        metadata = response.get("ResponseMetadata", {})
        return metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders", {})
    headers = getattr(error, "headers", None) or getattr(response, "headers", None) or {}
    candidates = [getattr(error, "status_code", None), getattr(response, "status_code", None)]
    if type(error).__module__.startswith(("google.", "aiohttp.")):
        candidates.append(getattr(error, "status" if "aiohttp" in type(error).__module__ else "code", None))
    return next((code for code in candidates if isinstance(code, int) and 400 <= code < 600), None), headers
