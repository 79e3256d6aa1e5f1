"""`pairwise_judge`: a model decides, in both orders."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, Literal

from ag2.config import ModelConfig
from ag2.eval import PairwiseOutcome, Task, Trace
from ag2.middleware.base import MiddlewareFactory

from ..llm import configs
from ..llm.chat_model import ChatModel
from ..llm.endpoint import endpoint_of, is_model_config
from ..llm.interruptions import Deferred
from ..llm.meter import Meter, metering
from ..llm.models import at_its_provider
from ..model.answers import questions
from ..model.codec import Pair
from ..model.component import Metering, PairCheck, PlannedCall, RunsOn
from ..model.conversation import message
from ..model.digests import sha256
from ..model.errors import InputError
from ..model.images import IMAGE_TOKENS
from ..model.outcome import CaseFailed, Decider, FailureKind, Judging
from ..model.packing import pack, unpack
from ..model.provenance import ComparatorInfo
from ..model.secrets import redact
from ..model.spec import Column, ConfigSpec
from ..model.text import shorten
from .base import BuiltIn
from .comparator import JudgedOutcome
from .judge_prompt import REMINDER, Prompt, Rules, Side, checked_rules, shown_first, system_prompt, user_prompts
from .judge_reply import JudgeReply, read_verdict
from .judge_template import own_text

_WINNER: dict[Side, dict[str, Literal["a", "b", "tie"]]] = {
    "a": {"first": "a", "second": "b", "tie": "tie"},
    "b": {"first": "b", "second": "a", "tie": "tie"},
}
"""By the side that was shown first."""


class Judge(BuiltIn):
    name = "judge"
    metering = Metering.METERED
    runs_on = RunsOn.MODEL_LOOP

    def __init__(self, config: ModelConfig, key: str, rules: Rules, middleware: Iterable[MiddlewareFactory]) -> None:
        self.key = key
        self._as_given = self.config = config
        with suppress(InputError):  # `check_keys` raises it where the calls are made, which may not be here.
            self.config = at_its_provider(config)
        self.system = system_prompt(rules)
        self._rules = rules
        self._template = own_text(rules.prompt or "", rules.criterion)
        self._model = ChatModel(self.config, schema=JudgeReply, middleware=middleware)
        self.can_be_replayed = type(self) is Judge and not self._model.middleware

    @property
    def local_reason(self) -> str | None:
        return "it has middleware" if self._model.middleware else configs.local_reason(self.config)

    def column(self) -> Column:
        rules = self._rules.model_dump(exclude_none=True)  # An unused rule must not change a stored run's fingerprint.
        arguments = {"config": configs.to_spec(self._as_given).model_dump(), "rules": rules}
        return Column(key=self.key, kind=self.name, arguments=arguments)

    def info(self) -> ComparatorInfo:
        endpoint, rules = endpoint_of(self.config), self._rules
        return ComparatorInfo(
            criterion=redact(rules.criterion) or None,
            model=endpoint.name,
            prompt=rules.prompt and redact(rules.prompt),
        )

    @classmethod
    def from_column(cls, column: Column) -> "Judge":
        config = configs.from_spec(ConfigSpec(**column.arguments["config"]))
        return cls(config, column.key, Rules(**column.arguments["rules"]), ())

    def model_configs(self, given: Sequence[ModelConfig]) -> list[ModelConfig]:
        return [self.config]

    def pair_checks(self) -> list[PairCheck]:
        return [_QuestionsShown()]

    def planned_calls(self, task: Task, a: Trace, b: Trace) -> list[PlannedCall]:
        prompts = user_prompts(self._rules, task, a, b, task.reference_outputs)
        if isinstance(prompts, PairwiseOutcome):
            return []
        sizes = (len(self.system) + len(prompt.text) + 4 * IMAGE_TOKENS * len(prompt.images) for prompt in prompts)
        return [
            PlannedCall(self.config, size, self._digest(prompt)) for prompt, size in zip(prompts, sizes, strict=True)
        ]

    def prompts(
        self, task: Task, a: Trace, b: Trace, reference_outputs: dict[str, Any] | None
    ) -> list[str] | PairwiseOutcome:
        """The text of each order's prompt, or the outcome if no call is needed."""
        prompts = user_prompts(self._rules, task, a, b, reference_outputs)
        return prompts if isinstance(prompts, PairwiseOutcome) else [prompt.text for prompt in prompts]

    async def compare(
        self, *, task: Task, trace_a: Trace, trace_b: Trace, reference_outputs: dict[str, Any] | None
    ) -> PairwiseOutcome:
        prompts = user_prompts(self._rules, task, trace_a, trace_b, reference_outputs)
        if isinstance(prompts, PairwiseOutcome):
            return prompts
        async with metering() as meter:
            verdicts = await self._verdicts(meter, prompts)
        firsts = shown_first(self._rules, task, trace_a, trace_b)
        picks = tuple(verdict.preferred for verdict in verdicts)
        winners = {_WINNER[first][pick] for first, pick in zip(firsts, picks, strict=True)}
        detail = {f"order{order}": pick for order, pick in enumerate(picks, start=1)}
        return JudgedOutcome(
            winner=winners.pop() if len(winners) == 1 else "tie",
            reasoning=verdicts[0].reasoning,
            detail=detail if self._rules.swap else {**detail, "shown_first": firsts[0]},
            swapped_reasoning=verdicts[1].reasoning if self._rules.swap else None,
            judging=Judging(Decider.JUDGE, firsts[0], picks, not self._rules.swap),
        )

    async def _verdicts(self, meter: Meter, prompts: list[Prompt]) -> list[JudgeReply]:
        """One order after the other, so that `concurrency` also bounds calls, and a failure saves the second."""
        digests = [digest for prompt in prompts if (digest := self._digest(prompt))]
        verdicts = []
        for prompt, digest, cached in zip_longest(prompts, digests, await meter.recall(digests) if digests else ()):
            if cached is not None:
                verdicts.append(JudgeReply.model_validate(unpack(cached)))
                continue
            with suppress(Deferred):  # Both orders go out in one batch.
                verdicts.append(await self._ask(meter, prompt))
                if digest:
                    meter.remember(digest, pack(_as_cached(verdicts[-1])))
        if len(verdicts) < len(prompts):
            raise Deferred
        return verdicts

    async def _ask(self, meter: Meter, prompt: Prompt) -> JudgeReply:
        messages = [message("system", self.system), prompt.as_message()]
        last = None
        for _ in range(1 + self._rules.retries):
            last = reply = await self._model.ask(meter, messages, last)
            if reply.defect is not None:
                break
            if verdict := read_verdict(reply.structured, prompt.text, self._template):
                return verdict
            messages = [*messages, message("assistant", reply.structured), message("user", REMINDER)]
        problem = reply.defect or "held no verdict"
        raise CaseFailed(FailureKind.NO_VERDICT, f"The judge's reply {problem}: {shorten(redact(reply.text), 300)!r}")

    def _digest(self, prompt: Prompt) -> bytes | None:
        return self._identity and sha256(self._identity + b"".join(map(pack, (prompt.text, *prompt.images))))[:20]

    @cached_property
    def _identity(self) -> bytes | None:
        return self._model.identity(self.system)


def _as_cached(verdict: JudgeReply) -> dict[str, str]:
    return verdict.model_dump() | {"reasoning": redact(verdict.reasoning, urls=False)}


@dataclass
class _QuestionsShown(PairCheck):
    missing: int = 0

    def see(self, pair: Pair) -> None:
        self.missing += not questions(pair.known_task, *filter(None, (pair.a, pair.b)))

    def conclude(self) -> list[str]:
        return [f"The judge is not shown the question of {self.missing} pair(s). Pass a suite."] if self.missing else []


def pairwise_judge(
    config: ModelConfig,
    *,
    criterion: str | None = None,
    key: str,
    include_trace: bool = False,
    include_reference: bool = True,
    retries: int = 1,
    swap: bool = True,
    middleware: Iterable[MiddlewareFactory] = (),
    prompt: str | os.PathLike[str] | None = None,
) -> Judge:
    """A comparator that asks a model which answer meets `criterion` better. All arguments but `prompt` are AG2's.

    Args:
        config: Any AG2 model config. Leave its API key out, or use `key_from`, so that the judge can run on workers.
        criterion: The one standard to judge by. It can be left out if `prompt` says what that is.
        key: The name of this comparator in the result.
        include_trace: Also show each side's tool calls and their results.
        include_reference: Show the task's reference, if it has one.
        retries: How often to ask again when a reply holds no verdict.
        swap: Ask in both orders, and count a win only where they agree. If false, one order is drawn for each task.
        middleware: AG2 middleware around each call. It keeps the judge in the controller, and out of the cache.
        prompt: Your own template, as text or as a `Path`. It holds {first_answer} and {second_answer}, and may hold
            {question}, {context}, {reference} and {criterion}.
    """
    if not is_model_config(config):
        raise InputError(
            f"pairwise_judge needs an AG2 model config, such as OpenAIConfig(...), not a {type(config).__name__}."
        )
    rules = checked_rules(
        key,
        criterion,
        prompt,
        include_trace=include_trace,
        include_reference=include_reference,
        retries=retries,
        swap=swap,
    )
    return Judge(config, key, rules, middleware)
