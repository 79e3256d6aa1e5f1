"""Asking a model for the next message of a conversation, whatever its provider."""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ag2.exceptions import UnsupportedInputError

from ..model.conversation import Message, images_of, message, text_of
from ..model.outcome import CaseFailed, FailureKind
from .behaviours import QUIRKS, Ending, Quirk as Quirk, ending_of, quirks_named
from .endpoint import Endpoint
from .faults import Remedy, diagnose
from .meter import Meter
from .prices import Tokens

logger = logging.getLogger(__name__)

_SPELLINGS: frozenset[Quirk] = frozenset({"max_tokens"})
"""The quirks that change how a request is written, and not what it asks."""
# No tokenizer makes one token of two of these, and few make one of over six characters on average.
_PIECE = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|\w{1,12}|[^\w\s]{1,64}")
_MOST_CHARACTERS_A_TOKEN = 6
_SMALLEST_CONTEXT = 500

_learned: defaultdict[Endpoint, set[Quirk]] = defaultdict(set)


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    finish_reason: str | None
    tokens: Tokens | None = None
    conversation: Any = None
    """What a `Chat` needs to go on from this reply, if the messages are not enough."""
    thinking: str = ""

    @property
    def is_cut_off(self) -> bool:
        return ending_of(self.finish_reason) is Ending.CUT_OFF

    @property
    def is_refusal(self) -> bool:
        return ending_of(self.finish_reason) is Ending.REFUSED

    @property
    def structured(self) -> str:
        """The text, where JSON was asked for. Some servers put that where the thinking goes, and nothing with it."""
        if self.text.strip() or not self.thinking.lstrip().startswith("{"):
            return self.text
        try:
            json.loads(self.thinking, strict=False)
        except (ValueError, RecursionError):
            return self.text
        return self.thinking

    @property
    def defect(self) -> str | None:
        """Why nothing in a judge's reply can be trusted."""
        if self.is_cut_off:
            return "was cut off (raise the judge's max_tokens)"
        if self.is_refusal:
            return "was a refusal"
        return None if self.structured.strip() else "was empty"


class Chat(ABC):
    """One way of reaching one model. It keeps nothing of a conversation, so every case can share it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    async def ask(self, meter: Meter, messages: Sequence[Message], last: Reply | None, *, exactly: bool) -> Reply:
        """If the model refuses a field of the request, send it again without, unless it is wanted `exactly`."""
        optional = optional_quirks(exactly=exactly)
        learned = _learned[self.endpoint]
        quirks = learned & optional
        while True:
            try:
                sent = without_system(messages) if "system" in quirks else messages
                reply = await self._send(meter, sent, last, frozenset(quirks))
            except UnsupportedInputError as error:
                raise self.refusal(str(error), messages) from error
            except Exception as error:
                fault = diagnose(error)
                if fault is None or fault.remedy is not Remedy.GIVE_UP:
                    raise
                named = quirks_named(fault.message) & optional
                if named <= quirks:
                    raise self.refusal(fault.message, messages) from error
                quirks |= named
            else:
                # Learned only once it has helped: an error can quote a prompt that is about temperature.
                for quirk in quirks - learned:
                    learned.add(quirk)
                    logger.warning("%s refuses %s, so its calls go without it.", self.endpoint, quirk)
                self.check_all_was_read(messages, reply.tokens)
                return reply

    def refusal(self, cause: str, messages: Sequence[Message]) -> CaseFailed:
        """A request is never sent again without its images: the reply would be a blind one."""
        if any(map(images_of, messages)):
            cause += " (The request had images. If this model takes none, choose another, or pass --ignore-images.)"
        return CaseFailed(FailureKind.PROVIDER_ERROR, f"{self.endpoint}: {cause}")

    def check_all_was_read(self, messages: Sequence[Message], tokens: Tokens | None) -> None:
        """Ollama drops what does not fit, and only its count shows it: github.com/ollama/ollama/issues/17889."""
        if tokens is None or tokens.input < _SMALLEST_CONTEXT:
            return
        texts, read = [text_of(said) for said in messages], tokens.input + tokens.cache_read
        characters = sum(map(len, texts))
        if read * _MOST_CHARACTERS_A_TOKEN < characters and read < 0.75 * len(_PIECE.findall(" ".join(texts))):
            raise CaseFailed(
                FailureKind.PROVIDER_ERROR,
                f"{self.endpoint} read only {tokens.input:,} tokens of a prompt of {characters:,} characters, and "
                "cut the rest. Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH).",
            )

    @abstractmethod
    async def _send(
        self, meter: Meter, messages: Sequence[Message], last: Reply | None, quirks: frozenset[Quirk]
    ) -> Reply: ...


def optional_quirks(*, exactly: bool) -> frozenset[Quirk]:
    return _SPELLINGS if exactly else QUIRKS


def without_system(messages: Sequence[Message]) -> list[Message]:
    """The system's text opens the first message of the user instead."""
    first, *rest = (said for said in messages if said["role"] != "system")
    texts = [text_of(said) for said in messages if said["role"] == "system"]
    if isinstance(first["content"], list):
        return [first | {"content": [{"type": "text", "text": "\n\n".join(texts)}, *first["content"]]}, *rest]
    return [message(first["role"], "\n\n".join([*texts, text_of(first)])), *rest]
