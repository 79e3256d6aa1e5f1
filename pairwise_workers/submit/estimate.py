"""What a run would cost, worked out with no Redis and no model call."""

from dataclasses import dataclass, replace

from ag2.eval import Trace
from ag2.events import ModelMessage, ModelResponse

from ..comparators.free import Free
from ..comparators.judge import Judge
from ..llm.endpoint import endpoint_of
from ..llm.prices import Tokens, cost, guess_tokens
from ..model.answers import keeping_thinking
from ..model.codec import Pair, decode_pair
from ..model.outcome import CaseFailed
from ..model.usage import Spend, Usage, total
from ..variants.variant import Variant
from ..worker.plan import Plan
from ..worker.work import traces_of
from .submission import Submission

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
    for _, _, data in submission.pairs():
        pair = decode_pair(data)
        if spec.variants:
            pair = replace(pair, a=_typical_trace("a"), b=_typical_trace("b"))
        for column, component in enumerate(submission.components):
            if isinstance(component, Variant | Judge):
                spends[column] = total([spends[column], *_calls(component, pair, plan)])
    assumptions = [
        f"Four characters make a token, and a judge's reply is {JUDGE_REPLY_TOKENS} tokens, with no hidden reasoning."
    ]
    assumptions.append("Nothing is in the cache, nothing is asked again, and the run does not stop early.")
    if spec.variants:
        assumptions.append(
            f"A variant makes one call, with the task's input alone, and answers in {ANSWER_TOKENS} tokens."
        )
    if own := [
        member.title for member in submission.members if not isinstance(member.component, Variant | Judge | Free)
    ]:
        assumptions.append(f"Calls that your own code makes are not counted ({', '.join(own)}).")
    sides = len(spec.variants)
    usage = Usage.of(dict(zip(spec.keys, spends[sides:], strict=True)), dict(zip("ab", spends[:sides], strict=False)))
    return Estimate(spec.pairs, spec.pairs * len(spec.keys), usage, assumptions)


def _calls(component: Variant | Judge, pair: Pair, plan: Plan) -> list[Spend]:
    task = pair.known_task
    if isinstance(component, Variant):
        config = plan.config_for(pair) or (component.agent and component.agent.config)
        sizes, output = [len(str(task.inputs["input"]))], ANSWER_TOKENS
    else:
        try:
            a, b = map(keeping_thinking, traces_of(pair)) if plan.spec.keep_thinking else traces_of(pair)
            prompts = component.prompts(task, a, b, task.reference_outputs)
        except CaseFailed:
            return []
        sizes = [len(component.system) + len(prompt) for prompt in prompts] if isinstance(prompts, list) else []
        config, output = component.config, JUDGE_REPLY_TOKENS
    calls = [Tokens(guess_tokens(size) + _MESSAGE_OVERHEAD_TOKENS, output) for size in sizes]
    return [
        Spend(
            calls=1,
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cost_usd=cost(endpoint_of(config), tokens, plan.spec.options.prices) if config else None,
        )
        for tokens in calls
    ]


def _typical_trace(filler: str) -> Trace:
    return Trace(events=[ModelResponse(ModelMessage(filler * 4 * ANSWER_TOKENS))], exception=None, duration_ms=1)
