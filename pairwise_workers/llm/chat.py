"""A short conversation with a model that is asked for structured replies, whatever its provider."""

import logging
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from ..model.outcome import CaseFailed, FailureKind
from .endpoint import Endpoint
from .faults import Remedy, diagnose
from .meter import Meter

logger = logging.getLogger(__name__)

Quirk = Literal["temperature", "response_format", "max_tokens"]
"""A request field that a model refuses, and that the request can do without or spell another way."""

_COMPLAINTS: dict[Quirk, re.Pattern[str]] = {
    "temperature": re.compile(r"temperature", re.I),
    "response_format": re.compile(r"response.format|json.schema|structured.output|output.(config|format)", re.I),
    "max_tokens": re.compile(r"max_tokens.*max_completion_tokens", re.I | re.S),
}
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "incomplete", "model_context_window_exceeded"}
_REFUSED = {"content_filter", "refusal", "safety", "prohibited_content"}

_learned: defaultdict[Endpoint, set[Quirk]] = defaultdict(set)


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish_reason: str | None

    @property
    def defect(self) -> str | None:
        """Why nothing in this reply can be trusted."""
        reason = (self.finish_reason or "").lower().rpartition(".")[2]
        if reason in _CUT_OFF:
            return "was cut off (raise the judge's max_tokens)"
        if reason in _REFUSED:
            return "was a refusal"
        return None if self.text.strip() else "was empty"


class Chat(ABC):
    def __init__(self, meter: Meter, endpoint: Endpoint) -> None:
        self._meter = meter
        self._endpoint = endpoint

    async def say(self, text: str) -> Reply:
        """Send a user turn. If the model refuses a field of the request, send it again without."""
        learned = _learned[self._endpoint]
        quirks = set(learned)
        while True:
            try:
                reply = await self._say(text, frozenset(quirks))
            except Exception as error:
                fault = diagnose(error)
                if fault is None or fault.remedy is not Remedy.GIVE_UP:
                    raise
                named = {quirk for quirk, complaint in _COMPLAINTS.items() if complaint.search(fault.message)}
                if named <= quirks:
                    raise CaseFailed(FailureKind.PROVIDER_ERROR, f"{self._endpoint}: {fault.message}") from error
                quirks |= named
            else:
                # Learned only once it has helped: an error can quote a prompt that is about temperature.
                for quirk in quirks - learned:
                    learned.add(quirk)
                    logger.warning("%s refuses %s, so the judge does without it.", self._endpoint, quirk)
                return reply

    @abstractmethod
    async def _say(self, text: str, quirks: frozenset[Quirk]) -> Reply: ...
