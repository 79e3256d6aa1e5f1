"""What the user got: the output of the outermost span that states one, or else the model's last word to the user."""

from typing import NamedTuple

from ag2.eval.sources import SpanData

from ..reading import Reading
from ..record import Step
from ..values import as_text, unpacked
from .messages import reply_of
from .payloads import answer_in, is_opaque, output_of, texts_in
from .tree import AFTER, BEFORE, SpanTree, is_helper, kind_of

_EARLIER_REPLY = (
    "in some traces the last model reply is a guardrail's, a tool's or a helper's, such as a title, so the reply "
    "before it is compared. To take the answer from an attribute, use --output-field."
)
_STATED = (
    "in some traces the output of the outermost span is not the last model reply. The answer in that output is "
    "compared. To take an attribute as it stands, name it, as in --output-field output.value."
)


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
    return found.said


class _Search(NamedTuple):
    tree: SpanTree
    crashed: bool

    def within(self, span: SpanData | None) -> Answer | None:
        steps = self.tree.working(span)
        if self.crashed and span is not None:  # A plan that was never carried out is no answer.
            steps = [step for step in steps if not is_helper(step, AFTER) and not is_helper(step, BEFORE)]
        elif len(self.tree.steps(span)) > 1:
            others = [step for step in self.tree.steps(span) if output_of(step) and not is_helper(step, AFTER)]
            steps = (
                [step for step in steps if not is_helper(step, AFTER)] or others or steps
            )  # Its only job may be titles.
        if steps and any(self.tree.calls(steps[-1])):
            return self.of(steps[-1])  # If that said nothing, what an earlier step said is still not the answer.
        return next(filter(None, map(self.of, reversed(steps))), None)

    def of(self, span: SpanData) -> Answer | None:
        said = reply_of(span)
        if said is None and (output := output_of(span)) is not None:
            said = answer_in(output) if kind_of(span) == "llm" else self._stated(output, span)
        if said is not None:
            return Answer(said, span)
        return self.within(span)

    def _stated(self, output: object, span: SpanData) -> Step | None:
        """A wrapper's output. The model's replies show which part of a structure is the answer."""
        replies = [said for call in self.tree.calls(span) if (said := reply_of(call))][::-1]
        text, value = as_text(output), unpacked(output)
        for said in replies:
            is_cut = text.endswith("...") and len(text) > 20 and said[0].startswith(text[:-3])
            if is_cut or said[0].strip() == text.strip() or unpacked(said[0].strip()) == value:
                return said  # Also an answer that is meant to be JSON.
        if found := answer_in(output):
            return next((said for said in replies if said[0].strip() == found[0].strip()), found)
        if isinstance(value, str):
            return None if replies or is_opaque(text) else (text,)
        if not replies:
            return None if any(map(self.of, self.tree.working(span))) else (text,)
        inner = self.within(span)
        held = {part.strip() for part in texts_in(value)}
        if inner is not None and inner.said[0].strip() in held:
            return inner.said
        return next((said for said in replies if said[0].strip() in held), None)
