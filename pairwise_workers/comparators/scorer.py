"""`from_scorer`: any AG2 scorer as a comparator."""

import json
import math
from collections.abc import Collection
from typing import Any

from ag2.eval import PairwiseOutcome, Scorer, Task, Trace

from ..model.answers import compared_final_answer
from ..model.errors import InputError
from ..model.outcome import CaseFailed, FailureKind
from ..model.provenance import ComparatorInfo
from ..model.refs import Ref
from ..model.spec import Column
from .base import BuiltIn, by_score, fail_if_both_crashed, fail_if_only_thinking


class ScorerComparator(BuiltIn):
    name = "scorer"

    def __init__(self, scorer: Scorer, ref: Ref | None, key: str | None, higher_is_better: bool) -> None:
        self.key = scorer.key if key is None else key
        self._scorer = scorer
        self._ref = ref
        self._higher_is_better = higher_is_better

    @property
    def local_reason(self) -> str | None:
        return None if self._ref else 'its scorer is a live object (use from_scorer(ref("module:name")))'

    def column(self) -> Column:
        arguments = {"higher_is_better": self._higher_is_better}
        return Column(key=self.key, kind=self.name, ref=self._ref, arguments=arguments)

    def info(self) -> ComparatorInfo:
        better = "higher" if self._higher_is_better else "lower"
        return ComparatorInfo(measures=f"Which side the scorer {self._scorer.key!r} scores {better}.")

    @classmethod
    def load(cls, ref: Ref, include: Collection[str] | None, key: str | None, higher_is_better: bool) -> "BuiltIn":
        scorer = ref.build(include, is_ready=lambda found: isinstance(found, Scorer))
        if not isinstance(scorer, Scorer):
            raise InputError(f"{ref.target} is not an AG2 scorer. Decorate it with @ag2.eval.scorer.")
        return cls(scorer, ref, key, higher_is_better)

    async def compare(
        self, *, task: Task, trace_a: Trace, trace_b: Trace, reference_outputs: dict[str, Any] | None
    ) -> PairwiseOutcome:
        fail_if_both_crashed(trace_a, trace_b)
        a = await self._score(task, trace_a, reference_outputs, "A")
        b = await self._score(task, trace_b, reference_outputs, "B")
        return by_score(a, b, higher_is_better=self._higher_is_better)

    async def _score(self, task: Task, trace: Trace, reference_outputs: dict[str, Any] | None, side: str) -> float:
        fail_if_only_thinking(trace, side)
        feedback = await self._scorer(
            inputs=task.inputs, outputs=_outputs(trace), reference_outputs=reference_outputs, trace=trace, task=task
        )
        if not feedback:
            raise CaseFailed(FailureKind.MISSING_DATA, f"The scorer skipped {side}.")
        chosen = feedback if len(feedback) == 1 else [item for item in feedback if item.key == self.key]
        if len(chosen) != 1:
            keys = ", ".join(item.key for item in feedback)
            raise CaseFailed(
                FailureKind.INVALID_OUTCOME, f"The scorer gave several scores ({keys}). Pick one with key=."
            )
        score = chosen[0].score
        if score is None or math.isnan(score):  # AG2 turns a scorer's exception into a comment with no score.
            raise CaseFailed(FailureKind.ERROR, f"No score for {side}: {chosen[0].comment or chosen[0].value}")
        return score


def from_scorer(scorer: Scorer | Ref, *, key: str | None = None, higher_is_better: bool = True) -> BuiltIn:
    """Score both sides with an AG2 scorer; the better score wins. Pass a `ref` to it to spread it over a fleet."""
    if isinstance(scorer, Ref):
        return ScorerComparator.load(scorer, None, key, higher_is_better)
    return ScorerComparator(scorer if isinstance(scorer, Scorer) else Scorer(scorer), None, key, higher_is_better)


def _outputs(trace: Trace) -> dict[str, Any]:
    """The `outputs` argument as AG2 documents it for scorers: the text, and the text parsed if it is JSON."""
    outputs: dict[str, Any] = {}
    if (body := compared_final_answer(trace)) is not None:
        try:
            outputs = {"body": body, "content": json.loads(body)}
        except (ValueError, RecursionError):
            outputs = {"body": body, "content": body}
    return outputs
