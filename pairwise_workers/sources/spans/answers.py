"""What the user got: the output of the outermost span that states one, or else the model's last word to the user."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from ag2.eval.sources import SpanData

from ..chat import reply_messages
from ..reading import Reading
from ..record import USER, Step
from ..values import as_text, unpacked
from .messages import reply_of
from .payloads import BARE_OUTPUT, answer_in, is_opaque, output_of, texts_in
from .tree import AFTER, BEFORE, SpanTree, kind_of

_EARLIER_REPLY = (
    "in some traces the last model reply is a guardrail's, a tool's or a helper's, such as a title, so the reply "
    "before it is compared. To take the answer from an attribute, use --output-field."
)
_STATED = (
    "in some traces the output of the outermost span is not the last model reply. The answer in that output is "
    "compared. To take an attribute as it stands, name it, as in --output-field output.value."
)

_MAY_BE_A_VERDICT = (
    "in some traces no span states the answer, and the last model reply is a word or two about an earlier one. It is "
    "compared. If it is a check's verdict, mark that span as a guardrail, or name the answer with --output-field."
)
_VERDICT_WORDS = 2


class Answer(NamedTuple):
    said: Step
    """The text, and then its images."""
    span: SpanData


def read_answer(tree: SpanTree, last_reply: str | None, reading: Reading, *, crashed: bool) -> Step | None:
    """The user is told where the answer is not the last reply, as that is where AG2 would look."""
    if (found := _Search(tree, crashed).within(None)) is None:
        return None
    if last_reply and found.said[0] != last_reply:
        reading.note(_EARLIER_REPLY if kind_of(found.span) == "llm" else _STATED)
    elif kind_of(found.span) == "llm" and _may_be_a_verdict(tree, found):
        reading.note(_MAY_BE_A_VERDICT)
    return found.said


def _may_be_a_verdict(tree: SpanTree, found: Answer) -> bool:
    """Whether this is a word or two about an earlier reply, as a check gives that nothing marks as one."""
    if len(found.said[0].split()) > _VERDICT_WORDS:
        return False
    earlier = [call for call in tree.calls(None) if call.start_ns < found.span.start_ns][-1:]
    replies = [said[0].strip() for said in map(reply_of, earlier) if said and said[0].strip()]
    asked = [step[1] for step in tree.input_chat(found.span).steps if step[0] == USER][-1:] if replies else []
    return any(reply in text and found.said[0].strip() not in reply for reply in replies for text in asked)


class _Search:
    def __init__(self, tree: SpanTree, crashed: bool) -> None:
        self._tree = tree
        self._crashed = crashed
        self._found: dict[int, Answer | None] = {}

    def within(self, span: SpanData | None) -> Answer | None:
        if id(span) not in self._found:
            self._found[id(span)] = None
            for step in self._candidates(span):
                self._found[id(span)] = found = self._of(step)
                if found or any(self._tree.calls(step)):  # If that said nothing, what came before is still no answer.
                    break
        return self._found[id(span)]

    def _candidates(self, span: SpanData | None) -> Iterator[SpanData]:
        """The steps that may have given the answer, the last first."""
        tree = self._tree
        working = tree.working(span)[::-1]
        own = (step for step in working if not tree.is_helper(step, AFTER))
        if self._crashed and span is not None:  # A plan that was never carried out is no answer.
            return (step for step in own if not tree.is_helper(step, BEFORE))
        if len(tree.steps(span)) == 1:
            return iter(working)
        stating = (step for step in reversed(tree.steps(span)) if output_of(step) and not tree.is_helper(step, AFTER))
        if all(tree.is_helper(step, AFTER) for step in working):
            return chain(stating, working)  # An application's only job may be titles.
        return chain(own, stating)

    def _of(self, span: SpanData) -> Answer | None:
        said = reply_of(span)
        if said is None and (output := output_of(span)) is not None:
            said = answer_in(output) if kind_of(span) == "llm" else self._stated(output, span)
        return self.within(span) if said is None else Answer(said, span)

    def _is_verdict(self, text: str) -> bool:
        """A graph's state may keep what its guardrail said under a key such as `result`."""

        def replies(calls: Iterable[SpanData]) -> set[str]:
            return {said[0].strip() for said in map(reply_of, calls) if said}

        checks = (span for span in self._tree.spans if kind_of(span) in ("guardrail", "evaluator"))
        said = replies(call for check in checks for call in self._tree.calls(check))
        return text.strip() in said and text.strip() not in replies(self._tree.calls(None))

    def _stated(self, output: object, span: SpanData) -> Step | None:
        """A wrapper's output. The model's replies show which part of a structure is the answer."""
        text, value = as_text(output), unpacked(output)
        replies = []
        for said in filter(None, map(reply_of, list(self._tree.calls(span))[::-1])):
            is_cut = text.endswith("...") and len(text) > 20 and said[0].startswith(text[:-3])
            if is_cut or said[0].strip() == text.strip() or unpacked(said[0].strip()) == value:
                return said  # Also an answer that is meant to be JSON.
            replies.append(said)
        if BARE_OUTPUT in span.attributes:
            return (text,)
        if (found := answer_in(output)) and not (isinstance(value, dict) and replies and self._is_verdict(found[0])):
            return next((said for said in replies if said[0].strip() == found[0].strip()), found)
        if isinstance(value, str):
            return None if replies or is_opaque(text) else (text,)
        inner = self.within(span)
        held = {part.strip() for part in texts_in(value)}
        known = (said for said in [*([inner.said] if inner else []), *replies] if said[0].strip() in held)
        # With no text from a model, the structure is the answer: unless it is a conversation that stops too soon.
        return next(known, None if inner or reply_messages(value) is not None else (text,))
