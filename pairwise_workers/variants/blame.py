"""Telling a variant's own crash, which loses, from a fault of its provider or its set-up, which is a failure.

Every refusal by a provider is a failure, even of a prompt that the variant itself made too long: nothing in the reply
tells that from a server with a small window. Doubt is safe that way round, since failures count against the leader.
"""

import re
from collections.abc import Iterator
from traceback import walk_tb

from ag2.eval import Trace
from ag2.events import ModelRequest, ModelResponse, ToolCallEvent, ToolResultEvent
from ag2.exceptions import ConfigNotProvidedError, UnsupportedInputError, UnsupportedToolError

from ..llm.faults import diagnose, http_status, is_from_provider, is_model_client
from ..model.answers import answers
from ..model.secrets import describe

_BAD_SET_UP = (ImportError, ConfigNotProvidedError, UnsupportedInputError, UnsupportedToolError)
# A sub-agent's error arrives without its frames, and these clients raise one of no class of their own.
_CLIENTS_WORDS = re.compile(r"^DashScope error|Could not resolve authentication method|Missing key inputs argument")
_FAILED_TURN = "$ERROR$"  # What MT-Bench's and Arena-Hard's scripts write once the provider has failed every attempt.
# A file keeps only an error's words. A bare number or "timed out" is not enough: the variant's own errors have those.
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


def outside_cause(error: BaseException, *, in_tool: bool = False) -> BaseException | None:
    """The provider's or the set-up's error behind this one, however it was wrapped. None if it is the variant's own.

    A tool's trouble with any other service is the tool's result, and coping with it is the agent's job.
    """
    for cause in _chain(error, set()):
        modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(cause.__traceback__)]
        unset_variable = isinstance(cause, KeyError) and modules[-1:] == ["os"]
        if unset_variable or isinstance(cause, _BAD_SET_UP):
            return cause
        if any(map(is_model_client, [type(cause).__module__, *modules])) or _CLIENTS_WORDS.search(str(cause)):
            return cause
        over_network = diagnose(cause) is not None or http_status(cause) is not None
        if over_network and (not in_tool or is_from_provider(cause)):
            return cause
    return None


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for inner in (*members, error.__cause__, error.__context__):
        yield from _chain(inner, seen)


def recorded_provider_error(trace: Trace) -> str | None:
    """The error that kept a stored trace from its answer, if that was plainly a provider's or the network's."""
    if _FAILED_TURN in answers(trace):
        return f"its answer is {_FAILED_TURN}"
    if trace.exception is None or _ends_with_answer(trace):
        return None
    return next((text for text in map(describe, _chain(trace.exception, set())) if _PROVIDERS_WORDS.search(text)), None)


def _ends_with_answer(trace: Trace) -> bool:
    """What the model said before a tool call, or to an earlier question, is no answer to the task."""
    for event in reversed(trace.events):
        if isinstance(event, ModelResponse):
            return bool(event.content) and not event.tool_calls
        if isinstance(event, (ModelRequest, ToolCallEvent, ToolResultEvent)):
            break
    return False
