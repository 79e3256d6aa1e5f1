"""Asking a model for the next message of a conversation, whatever its provider."""

import logging
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ag2.exceptions import UnsupportedInputError

from ..model.conversation import Message, images_of
from ..model.outcome import CaseFailed, FailureKind
from .endpoint import Endpoint
from .faults import Remedy, diagnose
from .meter import Meter
from .prices import Tokens

logger = logging.getLogger(__name__)

Quirk = Literal["temperature", "response_format", "max_tokens"]
"""A request field that a model refuses, and that the request can do without or spell another way."""

_COMPLAINTS: dict[Quirk, re.Pattern[str]] = {
    "temperature": re.compile(r"temperature", re.I),
    "response_format": re.compile(r"response.format|json.schema|structured.output|output.(config|format)", re.I),
    "max_tokens": re.compile(r"max_tokens.*max_completion_tokens", re.I | re.S),
}
_SPELLINGS: frozenset[Quirk] = frozenset({"max_tokens"})
"""Those that change how a request is written, and not what it asks."""
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "incomplete", "model_context_window_exceeded"}
_REFUSED = {"content_filter", "refusal", "safety", "prohibited_content"}

_learned: defaultdict[Endpoint, set[Quirk]] = defaultdict(set)


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish_reason: str | None
    tokens: Tokens | None = None
    conversation: Any = None
    """What a `Chat` needs to go on from this reply, if the messages are not enough."""

    @property
    def is_cut_off(self) -> bool:
        return self._reason in _CUT_OFF

    @property
    def is_refusal(self) -> bool:
        return self._reason in _REFUSED

    @property
    def _reason(self) -> str:
        return (self.finish_reason or "").lower().rpartition(".")[2]

    @property
    def defect(self) -> str | None:
        """Why nothing in a judge's reply can be trusted."""
        if self.is_cut_off:
            return "was cut off (raise the judge's max_tokens)"
        if self.is_refusal:
            return "was a refusal"
        return None if self.text.strip() else "was empty"


class Chat(ABC):
    """One way of reaching one model. It keeps nothing of a conversation, so every case can share it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    async def ask(self, meter: Meter, messages: Sequence[Message], last: Reply | None, *, exactly: bool) -> Reply:
        """If the model refuses a field of the request, send it again without, unless it is wanted `exactly`."""
        optional = _SPELLINGS if exactly else frozenset(_COMPLAINTS)
        learned = _learned[self.endpoint]
        quirks = learned & optional
        while True:
            try:
                reply = await self._send(meter, messages, last, frozenset(quirks))
            except UnsupportedInputError as error:
                raise self._refusal(str(error), messages) from error
            except Exception as error:
                fault = diagnose(error)
                if fault is None or fault.remedy is not Remedy.GIVE_UP:
                    raise
                named = {quirk for quirk in optional if _COMPLAINTS[quirk].search(fault.message)}
                if named <= quirks:
                    raise self._refusal(fault.message, messages) from error
                quirks |= named
            else:
                # Learned only once it has helped: an error can quote a prompt that is about temperature.
                for quirk in quirks - learned:
                    learned.add(quirk)
                    logger.warning("%s refuses %s, so its calls go without it.", self.endpoint, quirk)
                return reply

    def _refusal(self, cause: str, messages: Sequence[Message]) -> CaseFailed:
        """A request is never sent again without its images: the reply would be a blind one."""
        if any(map(images_of, messages)):
            cause += " (The request had images. If this model takes none, choose another, or pass --ignore-images.)"
        return CaseFailed(FailureKind.PROVIDER_ERROR, f"{self.endpoint}: {cause}")

    @abstractmethod
    async def _send(
        self, meter: Meter, messages: Sequence[Message], last: Reply | None, quirks: frozenset[Quirk]
    ) -> Reply: ...
