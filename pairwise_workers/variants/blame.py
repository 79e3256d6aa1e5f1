"""Telling a variant's own crash, which loses, from a fault of its provider or its set-up, which is a failure.

Every refusal by a provider is a failure, even of a prompt that the variant itself made too long: nothing in the reply
tells that from a server with a small window. Doubt is safe that way round, since failures count against the leader.
"""

import re
from collections.abc import Iterator
from traceback import walk_tb
from typing import NoReturn

from ag2.exceptions import ConfigNotProvidedError, UnsupportedInputError, UnsupportedToolError

from ..llm.faults import Remedy, diagnose, http_status, is_from_provider, is_model_client
from ..model.outcome import CaseFailed, FailureKind
from ..model.secrets import describe

BAD_SET_UP = (ImportError, ConfigNotProvidedError, UnsupportedInputError, UnsupportedToolError)
# A sub-agent's error arrives without its frames, and these clients raise one of no class of their own.
CLIENTS_WORDS = re.compile(r"^DashScope error|Could not resolve authentication method|Missing key inputs argument")


def outside_cause(error: BaseException, *, in_tool: bool = False) -> BaseException | None:
    """The provider's or the set-up's error behind this one, however it was wrapped. None if it is the variant's own.

    A tool's trouble with any other service is the tool's result, and coping with it is the agent's job.
    """
    for cause in chain(error, set()):
        modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(cause.__traceback__)]
        unset_variable = isinstance(cause, KeyError) and modules[-1:] == ["os"]
        if unset_variable or isinstance(cause, BAD_SET_UP):
            return cause
        if any(map(is_model_client, [type(cause).__module__, *modules])) or CLIENTS_WORDS.search(str(cause)):
            return cause
        over_network = diagnose(cause) is not None or http_status(cause) is not None
        if over_network and (not in_tool or is_from_provider(cause)):
            return cause
    return None


def give_up(cause: BaseException) -> NoReturn:
    """End the unit for an outside cause."""
    fault = diagnose(cause)
    if fault is not None and fault.remedy is not Remedy.GIVE_UP:
        raise cause  # The slot starts the task again, or ends the run.
    what = "Its set-up is at fault" if http_status(cause) is None else "One of its calls was refused"
    raise CaseFailed(FailureKind.PROVIDER_ERROR, f"{what}: {describe(cause)}") from cause


def chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for inner in (*members, error.__cause__, error.__context__):
        yield from chain(inner, seen)
