"""Telling from a stored trace, which keeps only an error's words, that a side never had its chance to answer."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ag2.eval import Trace
from ag2.events import ModelRequest, ModelResponse, ToolCallEvent, ToolResultEvent

from ..model.answers import answers
from ..model.outcome import NO_ANSWER, CaseFailed, FailureKind
from ..model.secrets import describe, redact
from ..model.text import shorten
from .blame import BAD_SET_UP, CLIENTS_WORDS, chain

# A file keeps only an error's words. A bare number is not enough: the variant's own errors have those.
_STATUS = r"[45]\d\d\b"
_PROVIDERS_WORDS = re.compile(
    "|".join(
        [
            rf"\b(HTTP(/[\d.]+| ?Error| status)?|status([ _]?code)?|error[ _]code|API[ _]?error)\W{{1,4}}{_STATUS}",
            rf"\b{_STATUS}\W{{1,3}}((client|server) error|bad request|forbidden|not found|unavailable|internal\b)",
            r"^\w+: (error\W+)?(40[0-4]|408|413|422|429|50[0-4]|529)\W*$",
            r"too many requests|internal server error|bad gateway|service.?unavailable|gateway time.?out",
            r"\b(API(Status|Connection|Timeout)?|BadRequest|Authentication|InternalServer|OpenAI)Error\b",
            r"\b(invalid_request|authentication|api|server|overloaded)_error\b|\bunauthori[sz]ed\b",
            r"rate.?limit|ThrottlingException|resource.?(has been )?exhausted|\boverloaded\b|server had an error",
            r"insufficient.quota|exceeded your (current )?quota|quota exceeded|credit balance is too low",
            r"(invalid|incorrect|missing|no)[ _](x-)?api[ _-]?key|api[ _]?key (is )?not (valid|set|found)",
            r"unsupported[ _](parameter|value)|unrecognized request argument|model_not_found",
            r"\bmodel \S+ (does not exist|not found)|content[ _](filter|policy|management policy)",
            r"context[ _](length|window)|prompt is too long|request too large|batch_expired|completion window expired",
            r"connection.?(error|reset|refused|aborted|closed|timed out|timeout)|\b(Connect|Read)(Timeout|Error)\b",
            r"\b(request|read|connect) timed out|server disconnected|RemoteProtocolError|socket hang up|fetch failed",
            r"\bE(CONNRESET|CONNREFUSED|TIMEDOUT|NOTFOUND)\b|name or service not known|failure in name resolution",
        ]
    ),
    re.I,
)
_SET_UP_WORDS = re.compile(
    "|".join(
        [
            *(rf"\b{kind.__name__}\b" for kind in (*BAD_SET_UP, ModuleNotFoundError)),
            r"No module named|cannot import name|Cannot find module|No model config|environment variable",
            r"KeyError\W+[A-Z_]+_(KEY|TOKEN|SECRET|URL|ENDPOINT)\b",
            CLIENTS_WORDS.pattern,
        ]
    )
)
_TIMEOUT_WORDS = re.compile(
    r"\btimed[ _-]out\b|timeout(Error|Exception|Expired)\b|deadline.?exceeded|time.?limit.?exceeded"
    r"|(?<!: ')time[ _-]?out(\.?$|:| after| exceeded| reached| while| waiting| of \d| \(\d)",
    re.I,
)
_CAUSES = (
    (
        re.compile(re.escape(NO_ANSWER)),
        FailureKind.PROVIDER_ERROR,
        "got no answer in the run that this was exported from",
    ),
    (_PROVIDERS_WORDS, FailureKind.PROVIDER_ERROR, "got no answer from its provider"),
    (_SET_UP_WORDS, FailureKind.PROVIDER_ERROR, "gave no answer, and its set-up is at fault"),
    (_TIMEOUT_WORDS, FailureKind.TIMEOUT, "ran out of time before it answered"),
)

_FAILED_TURN = "$ERROR$"  # What MT-Bench's and Arena-Hard's scripts write once the provider has failed every attempt.
_SDK_ERRORS_IN_FULL = ("Connection error.", "Request timed out.")
_LONGEST_ERROR = 20_000
_ENVELOPE = re.compile(r"""\{\s*["'](error["']\s*:\s*\{|type["']\s*:\s*["']error["'])""")
_ERROR_LINE = re.compile(
    r"(?P<labels>(?:(?:\[error\]|an error occurred:|[\w.]{0,60}(?:error|exception|timeout):) +){0,4})"
    r"(?P<code>error code: |HTTP )?(?:(?P<status>[45]\d\d)\b[ :.-]*)?(?P<rest>.*)",
    re.I | re.S,
)
_SDK_CLASS = re.compile(
    r"\b(openai|anthropic|litellm|google|groq|cohere|mistralai|botocore|httpx)\.|\b(RateLimit|API\w*|BadRequest)Error:"
)
_STATUS_PHRASE = re.compile(r"bad request|forbidden|unprocessable|request timeout|payload too large", re.I)
_EXPLAINS = re.compile(
    r"\b(means?|indicates?|happens|occurs|is (an?|the|what|raised|thrown|returned|caused)|when|because|usually|fix)\b",
    re.I,
)
_TRACEBACK_START = "Traceback (most recent call last):"
_TRACEBACK_LINE = re.compile(
    r"\s|$|Traceback \(most recent|During handling of the above|The above exception was|[\w.]+(: |$)"
)


def fail_if_unanswered(trace: Trace, side: str, reference_outputs: dict[str, Any] | None) -> None:
    """Fail the case if a provider, the set-up or a timeout kept the side from answering. Any other error is a crash."""
    error = next(filter(_is_only_an_error, answers(trace)), None)
    if error is not None and not _expects_an_error(reference_outputs):
        message = f"{side} got no answer from its provider: its answer is {shorten(redact(error), 500)}"
        raise CaseFailed(FailureKind.PROVIDER_ERROR, message)
    if trace.exception is None or _ends_with_answer(trace):
        return
    texts = [describe(cause) for cause in chain(trace.exception, set())]
    for words, kind, what in _CAUSES:
        if text := next(filter(words.search, texts), None):
            raise CaseFailed(kind, f"{side} {what}: {text}")


def _ends_with_answer(trace: Trace) -> bool:
    """What the model said before a tool call, or to an earlier question, is no answer to the task."""
    for event in reversed(trace.events):
        if isinstance(event, ModelResponse):
            return bool(event.content) and not event.tool_calls
        if isinstance(event, (ModelRequest, ToolCallEvent, ToolResultEvent)):
            break
    return False


def _expects_an_error(reference_outputs: dict[str, Any] | None) -> bool:
    """As a task does that asks what a program prints, or what a server replies."""
    fields = (reference_outputs or {}).values()
    references = [item for field in fields for item in (field if isinstance(field, list | tuple) else [field])]
    return any(_is_only_an_error(str(reference)) for reference in [reference_outputs, *references])


def _is_only_an_error(answer: str) -> bool:
    """Whether a script saved an error in the answer's place. Any text around the error makes it a real answer."""
    if len(answer) > _LONGEST_ERROR:
        return False
    text = answer.strip()
    if text == _FAILED_TURN or text in _SDK_ERRORS_IN_FULL:
        return True
    if text.startswith(_TRACEBACK_START):
        return _is_traceback(text.splitlines())
    if text.startswith("{"):
        return _is_envelope(text)
    return ":" in text[:80] and _is_error_line(text)


def _is_traceback(lines: list[str]) -> bool:
    """Each error's line comes straight after its frames, so a remark below it does not pass for one."""
    return len(lines) > 2 and lines[-2].startswith(" ") and all(map(_TRACEBACK_LINE.match, lines))


def _is_envelope(text: str) -> bool:
    body = _mapping(text) if _ENVELOPE.match(text) else {}
    error = body.get("error")
    return isinstance(error, dict) and "message" in error and body.keys() <= {"error", "type", "request_id"}


def _is_error_line(text: str) -> bool:
    """Labels such as "Error:" or a class, then a status, then the provider's reply."""
    parts = _ERROR_LINE.match(text)
    if parts is None or not (parts["labels"] or parts["code"]):
        return False
    rest, from_sdk = parts["rest"], _SDK_CLASS.search(parts["labels"])
    if not (parts["status"] or from_sdk):
        return rest in _SDK_ERRORS_IN_FULL or _is_envelope(rest)
    words, brace, body = rest.partition("{")
    if (brace and not _mapping(brace + body)) or "\n" in words or _EXPLAINS.search(words):
        return False
    first_sentence, _, others = words.strip().partition(". ")
    if others and not from_sdk:
        return False
    if not first_sentence:
        return bool(brace) or parts["status"] != "404"  # A page that is not there may well be the answer.
    return any(known.search(first_sentence) for known in (_PROVIDERS_WORDS, _STATUS_PHRASE, _TIMEOUT_WORDS))


def _mapping(text: str) -> dict[Any, Any]:
    """The text as JSON or as Python prints a dict. Empty if it is anything else, or anything more."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return value if isinstance(value := parse(text), dict) else {}
    return {}
