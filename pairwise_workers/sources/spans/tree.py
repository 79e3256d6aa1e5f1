"""The spans of one trace as a tree, and which of them stand between the user's question and the answer."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ag2.eval.sources import SpanData

from ..chat import Chat
from ..record import USER
from ..values import plain
from .conventions import span_type
from .messages import chat_of

_KINDS = {
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent"), "agent"),
    **dict.fromkeys(("execute_task", "workflow", "task"), "chain"),
    **dict.fromkeys(("embeddings", "embedding"), "embedding"),
    "retrieval": "retriever",
    "tool": "tool",
}
_WRAPPERS = (None, "agent", "chain", "unknown")
_NAMES = ("gen_ai.agent.name", "agent.name", "traceloop.entity.name")
_MODEL_NAMES = ("llm.model_name", "gen_ai.request.model")
_SAFETY_MODEL = re.compile(r"guard|shieldgemma|moderation|content-safety", re.I)
_EITHER_SIDE = (
    r"guard(rail)?s?|moderat(e|ion|or)|safety|titles?|titler|evaluat(e|ion|or)|judge|grader|memory|rout(e|er|ing)"
)
_BEFORE = rf"{_EITHER_SIDE}|plan(ner|ning)?|classif(y|ier|ication)|intent|rewrit(e|er)|condense"
_AFTER = (
    rf"{_EITHER_SIDE}|follow_?ups?|suggestions|suggested"
    r"|criti(c|que)|hallucinations?|groundedness|faithfulness|toxicity|grad(e|ing)|scor(er|ing)"
)
BEFORE, AFTER = (re.compile(rf"(?:^|_)(?:{words})(?:_|$)") for words in (_BEFORE, _AFTER))
"""The names of steps that prepare for the answer, and of those that follow it."""
_ASKS_FOR_TITLE = re.compile(
    r"\btitle\b[^.\n]{0,80}\b(conversation|chat|thread)\b|\b(conversation|chat|thread)('s)? title\b", re.I
)


def kind_of(span: SpanData) -> str | None:
    """`span_type`, and also the kinds that give no events, in OpenInference's words."""
    get = span.attributes.get
    if str(get("langfuse.observation.type")) in ("guardrail", "evaluator"):
        return str(get("langfuse.observation.type"))
    return (
        span_type(span) or _KINDS.get(str(get("gen_ai.operation.name"))) or _KINDS.get(str(get("traceloop.span.kind")))
    )


def is_wrapper(span: SpanData) -> bool:
    """An agent, a chain or a span of the application's own."""
    return kind_of(span) in _WRAPPERS


class SpanTree:
    def __init__(self, spans: Sequence[SpanData]) -> None:
        self.spans = spans
        self._children: dict[str | None, list[SpanData]] = defaultdict(list)
        ids = {span.span_id for span in spans if span.span_id}
        for span in sorted(spans, key=lambda span: span.start_ns):
            is_child = span.parent_id in ids and span.parent_id != span.span_id
            self._children[span.parent_id if is_child else None].append(span)
        self.roots = self._children[None]
        self._steps = {
            parent: [child for child in children if kind_of(child) in (*_WRAPPERS, "llm")]
            for parent, children in self._children.items()
        }
        self._inputs: dict[int, Chat] = {}

    def input_chat(self, span: SpanData) -> Chat:
        if id(span) not in self._inputs:
            self._inputs[id(span)] = chat_of(span, "input")
        return self._inputs[id(span)]

    def is_helper(self, span: SpanData, names: re.Pattern[str]) -> bool:
        """No convention marks a router or a title generator, so this goes by what the application called it."""
        if any(names.search(plain(str(name)[:200])) for name in (span.name, *map(span.attributes.get, _NAMES)) if name):
            return True
        if kind_of(span) != "llm":
            return False
        if any(_SAFETY_MODEL.search(str(span.attributes.get(key))) for key in _MODEL_NAMES):
            return True
        chat = self.input_chat(span)
        instructions = [*chat.system, *[step[1] for step in chat.steps if step[0] == USER][-1:]]
        return any("title" in (head := text[:300].lower()) and _ASKS_FOR_TITLE.search(head) for text in instructions)

    def steps(self, span: SpanData | None) -> list[SpanData]:
        """The wrappers and model calls directly within a span, or at the top, in the order of their starts.

        What a guardrail, an evaluator or a tool asks of a model is never said to the user.
        """
        return self._steps.get(None if span is None else span.span_id, [])

    def calls(self, span: SpanData | None) -> Iterator[SpanData]:
        """The model calls among the steps of a span, at any depth, and the span itself if it is one."""
        if span is not None and kind_of(span) == "llm":
            yield span
        else:
            for step in self.steps(span):
                yield from self.calls(step)

    def working(self, span: SpanData | None) -> list[SpanData]:
        """The agents and the steps that call a model, if there are any. The others load or save something."""
        steps = self.steps(span)
        return [step for step in steps if len(steps) == 1 or kind_of(step) == "agent" or any(self.calls(step))] or steps

    def without_evaluators(self) -> list[SpanData]:
        """An evaluator's tokens, tools and errors are not the variant's. A guardrail's are."""
        waiting = [span for span in self.spans if kind_of(span) == "evaluator"]
        dropped: set[int] = set()
        while waiting:
            if id(span := waiting.pop()) not in dropped:
                dropped.add(id(span))
                waiting += self._children.get(span.span_id, [])
        return [span for span in self.spans if id(span) not in dropped]
