"""The peer: Inspect AI, making the same two judge calls for each pair. It runs in an environment of its own.

python inspect_peer.py A B URL CONCURRENCY
"""

import json
import sys

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, get_model
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver


@solver
def already_answered():
    async def solve(state, generate):
        return state

    return solve


@scorer(metrics=[mean()])
def both_orders():
    async def score(state, target):
        a, b = state.metadata["answers"]
        preferred = []
        for first, second in ((a, b), (b, a)):
            prompt = f"{state.input_text}\n\nFirst:\n{first}\n\nSecond:\n{second}"
            messages = [ChatMessageSystem(content="Which answer is more helpful?"), ChatMessageUser(content=prompt)]
            preferred.append(json.loads((await get_model().generate(messages)).completion)["preferred"])
        return Score(value={("second", "first"): 1.0, ("first", "second"): 0.0}.get(tuple(preferred), 0.5))

    return score


def main(a, b, url, concurrency):
    with open(a) as lines_a, open(b) as lines_b:
        pairs = zip(map(json.loads, lines_a), map(json.loads, lines_b), strict=True)
        samples = [Sample(input=x["input"], metadata={"answers": [x["output"], y["output"]]}) for x, y in pairs]
    [log] = inspect_ai.eval(
        inspect_ai.Task(dataset=samples, solver=already_answered(), scorer=both_orders()),
        model="openai-api/local/gpt-4o-mini",
        model_base_url=url,
        model_args={"api_key": "none"},
        max_connections=int(concurrency),
        display="none",
    )
    assert log.status == "success", log.error


if __name__ == "__main__":
    main(*sys.argv[1:])
