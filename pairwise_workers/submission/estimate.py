"""What a run would cost, worked out with no Redis and no model call."""

from dataclasses import dataclass, replace

from ag2.eval import Trace
from ag2.events import ModelMessage, ModelResponse

from ..llm.endpoint import endpoint_of
from ..llm.prices import Tokens, cost, guess_tokens
from ..model.codec import Pair, decode_pair
from ..model.component import Metering, PlannedCall
from ..model.outcome import CaseFailed
from ..model.usage import Spend, Usage, total
from ..variants.variant import Variant
from ..worker.plan import Component, Plan
from ..worker.work import as_compared, traces_of
from .prepare import Submission

JUDGE_REPLY_TOKENS = 80
ANSWER_TOKENS = 400
_MESSAGE_OVERHEAD_TOKENS = 10


@dataclass(frozen=True)
class Estimate:
    pairs: int
    cases: int
    usage: Usage
    assumptions: list[str]


def estimate(submission: Submission) -> Estimate:
    spec = submission.spec
    plan = Plan(spec, "", {}, submission.model_config)
    spends = [Spend() for _ in spec.columns]
    for position in range(spec.pairs):
        pair = decode_pair(submission.file.read_pair(position))
        if spec.variants:
            pair = replace(pair, a=_typical_trace("a"), b=_typical_trace("b"))
        for column, component in enumerate(submission.components):
            if component.metering is Metering.METERED:
                spends[column] = total([spends[column], *_calls(component, pair, plan)])
    assumptions = [
        f"Four characters make a token, and a judge's reply is {JUDGE_REPLY_TOKENS} tokens, with no hidden reasoning."
    ]
    assumptions.append("Nothing is in the cache, nothing is asked again, and the run does not stop early.")
    if spec.variants:
        assumptions.append(
            f"A variant makes one call, with the task's input alone, and answers in {ANSWER_TOKENS} tokens."
        )
    uncounted = (Metering.UNMETERED, Metering.UNKNOWN)
    if own := [member.title for member in submission.members if member.component.metering in uncounted]:
        assumptions.append(f"Calls that your own code makes are not counted ({', '.join(own)}).")
    sides = len(spec.variants)
    usage = Usage.of(dict(zip(spec.keys, spends[sides:], strict=True)), dict(zip("ab", spends[:sides], strict=False)))
    return Estimate(spec.pairs, spec.pairs * len(spec.keys), usage, assumptions)


def _calls(component: Component, pair: Pair, plan: Plan) -> list[Spend]:
    if isinstance(component, Variant):
        calls = component.planned_calls(pair.known_task, plan.config_for(pair))
        return [_spend(call, ANSWER_TOKENS, plan) for call in calls]
    try:
        calls = component.planned_calls(component.task_of(pair), *traces_of(as_compared(pair, plan.spec.keep_thinking)))
    except CaseFailed:
        return []
    return [_spend(call, JUDGE_REPLY_TOKENS, plan) for call in calls]


def _spend(call: PlannedCall, reply_tokens: int, plan: Plan) -> Spend:
    tokens = Tokens(guess_tokens(call.characters) + _MESSAGE_OVERHEAD_TOKENS, reply_tokens)
    dollars = cost(endpoint_of(call.config), tokens, plan.spec.options.prices) if call.config else None
    return Spend(calls=1, input_tokens=tokens.input, output_tokens=tokens.output, cost_usd=dollars)


def _typical_trace(filler: str) -> Trace:
    return Trace(events=[ModelResponse(ModelMessage(filler * 4 * ANSWER_TOKENS))], exception=None, duration_ms=1)
