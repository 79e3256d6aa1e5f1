"""Why a case failed, for those who may not see the run's data."""

import re

from .outcome import FailureKind, Outcome

_MEANINGS: dict[str, str] = {
    FailureKind.ERROR: "The comparator or the variant raised an exception.",
    FailureKind.INVALID_OUTCOME: "The comparator returned no valid outcome.",
    FailureKind.NO_VERDICT: "The judge's reply held no verdict.",
    FailureKind.NO_ANSWER: "There was no answer to compare.",
    FailureKind.MISSING_DATA: "The pair lacks something that the comparator needs.",
    FailureKind.UNREADABLE_TRACE: "A trace could not be read.",
    FailureKind.TIMEOUT: "It ran past the timeout.",
    FailureKind.TRANSIENT: "A provider or the network failed on every attempt.",
    FailureKind.PROVIDER_ERROR: "The provider refused the request.",
    FailureKind.WORKER_LOST: "It killed the process that ran it.",
}
_NO_TRACE = re.compile(r"Variant [AB] gave no trace\. ")
_SET_UP = re.compile(r"(Its|[AB] gave no answer, and its) set-up is at fault: ")
# `describe` opens a message with the class. A class that is not named like an exception is left out.
_CLASS = re.compile(r"[A-Za-z]{0,50}(Error|Exception|Timeout)(?=: |$)")
_STATUS = re.compile(r"(?:ProviderError: HTTP|Error: Error code:) ([45]\d\d)\b")


def safe_reason(failure: Outcome) -> str:
    """The kind and what it means, with at most an exception's class or an HTTP status.

    The failure's own message stays out, since it can quote a prompt, an answer or a judge's reply.
    """
    kind, message = failure.kind or "", failure.text or ""
    no_trace = found[0] if (found := _NO_TRACE.match(message)) else ""
    message, hint = message.removeprefix(no_trace), ""
    meaning = _MEANINGS.get(kind, "The result has the message.")
    set_up = _SET_UP.match(message) if kind == FailureKind.PROVIDER_ERROR else None
    if set_up:
        message, meaning = message[set_up.end() :], "The variant's set-up is at fault."
    if kind in (FailureKind.TRANSIENT, FailureKind.PROVIDER_ERROR) and (found := _STATUS.search(message)):
        hint = f" (HTTP {found[1]})"
    elif (kind == FailureKind.ERROR or set_up) and (found := _CLASS.match(message)):
        hint = f" ({found[0]})"
    return f"{kind}{hint}: {no_trace}{meaning}"
