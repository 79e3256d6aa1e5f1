"""The meter of a unit in a batch run. It calls nobody: it has each reply already, or notes the call for a batch."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from ...model.conversation import Message, images_of, text_of
from ...model.digests import sha256
from ...model.images import IMAGE_TOKENS
from ...model.outcome import CaseFailed, FailureKind
from ...model.packing import pack
from ..behaviours import quirks_named
from ..chat import Chat, Quirk, Reply, optional_quirks
from ..faults import Fault, ProviderError, Remedy, diagnose
from ..interruptions import Deferred
from ..prices import Tokens, guess_tokens
from ..run_meter import RunMeter

_MESSAGE_TOKENS = 5


class Result(NamedTuple):
    """What a batch made of one request. Storages keep it as a list."""

    status: int
    """As in HTTP."""
    text: str
    """The reply, or the error."""
    finish_reason: str | None = None
    tokens: Sequence[Any] | None = None
    """As in `Tokens`. A reply that broke off is an error, and may have them too."""
    thinking: str = ""

    @classmethod
    def of_reply(cls, reply: Reply) -> Self:
        return cls(200, reply.text, reply.finish_reason, reply.tokens, "" if reply.text.strip() else reply.thinking)

    @classmethod
    def of_error(cls, error: ProviderError) -> Self:
        return cls(error.status_code, str(error).partition(": ")[2], None, error.tokens)

    @property
    def fault(self) -> Fault | None:
        """None for a reply."""
        return None if self.status == 200 else diagnose(ProviderError(self.status, self.text, {}))


class Call(NamedTuple):
    id: str
    """Tells it from the unit's other calls. It holds a digest of the messages, so no reply meets another question."""
    messages: Sequence[Message]
    schema: type[BaseModel] | None
    quirks: frozenset[Quirk]
    exactly: bool
    """As for `ChatModel`."""

    @property
    def guessed_tokens(self) -> int:
        return sum(
            guess_tokens(len(text_of(said))) + _MESSAGE_TOKENS + IMAGE_TOKENS * len(images_of(said))
            for said in self.messages
        )


class BatchMeter(RunMeter):
    """What it does depends on the stored results alone, so that every process comes to the same calls."""

    def use(self, results: Iterable[tuple[str, Sequence[Any]]]) -> Self:
        """Give it the unit's results so far, oldest first, each with its call's id."""
        self.missing: dict[str, Call] = {}
        self.quirks: frozenset[Quirk] = frozenset()
        """Those that have got it a reply."""
        self._results: dict[str, list[Result]] = {}
        for call_id, result in results:
            self._results.setdefault(call_id, []).append(Result(*result))
        return self

    def reply_to(
        self, chat: Chat, messages: Sequence[Message], schema: type[BaseModel] | None, *, exactly: bool
    ) -> Reply:
        """What `chat.ask` would come to, if each of its requests had the next of the results."""
        turn = sum(said["role"] == "assistant" for said in messages)
        call_id = f"{turn}-{sha256(pack(list(messages))).hex()[:20]}"
        quirks, attempts, failure = frozenset[Quirk](), 0, None
        for result in self._results.get(call_id, ()):
            if (fault := result.fault) is None:
                self.quirks |= quirks
                tokens = Tokens(*result.tokens) if result.tokens else None
                chat.check_all_was_read(messages, tokens)
                return Reply(result.text, result.finish_reason, tokens, thinking=result.thinking)
            if fault.remedy in (Remedy.GIVE_UP, Remedy.END_RUN):  # An error that is the account's is not stored.
                if (named := quirks_named(result.text) & optional_quirks(exactly=exactly)) <= quirks:
                    failure = chat.refusal(fault.message, messages)
                quirks |= named
            elif (attempts := attempts + 1) >= self.options.max_attempts:
                self.attempts = attempts
                failure = CaseFailed(FailureKind.TRANSIENT, f"{chat.endpoint}: {fault.message}")
        if failure is not None:
            raise self.interrupt(failure)
        self.missing[call_id] = Call(call_id, list(messages), schema, quirks | self.quirks, exactly)
        raise self.interrupt(Deferred())

    async def recall(self, digests: Sequence[bytes]) -> list[bytes | None]:
        """Replies that the unit has paid for come before those that another has put in the cache since."""
        answered = (call for call, results in self._results.items() if any(r.status == 200 for r in results))
        if sum(call.startswith("0-") for call in answered) >= len(digests):
            return [None] * len(digests)
        return await super().recall(digests)
