"""What `rank --best` pays, and how often it drops the best: `python -m benchmarks.best [simulated] [end-to-end]`.

The simulations drive the workers' own planner, and count every case that it has planned by the time it stops, as if
all of those were in flight.
"""

import asyncio
import random
import sys
import tempfile
from collections.abc import Callable
from itertools import combinations
from math import exp, log
from statistics import median
from typing import NamedTuple

from pairwise_workers import RunOptions, rank
from pairwise_workers.model.spec import Column, MeetingSpec, RankingSpec, RunSpec
from pairwise_workers.results.contest import Contest

VARIANTS, TASKS = 10, 500
TIES = 0.15
Chances = Callable[[int, int], tuple[float, float]]
"""How often the first of two variants wins, and how often the second. Variant 0 is the best."""


def strengths(variants: int, step: float, lead: float = log(60 / 25)) -> Chances:
    """The best leads the second by these log odds, and each further variant is `step` behind the one before."""
    behind = [0, *(lead + step * place for place in range(variants - 1))]

    def chances(a: int, b: int) -> tuple[float, float]:
        first = (1 - TIES) / (1 + exp(behind[a] - behind[b]))
        return first, 1 - TIES - first

    return chances


class Search(NamedTuple):
    cases: float
    """Its share of a round robin's."""
    calls: float
    """Likewise, if the variants are models that have yet to answer, and the judge sees both orders."""
    left: list[int]


def simulate(rng: random.Random, chances: Chances, tasks: int, variants: int = VARIANTS) -> Search:
    """The variants are entered in a random order."""
    entered, meetings = rng.sample(range(variants), variants), list(combinations(range(variants), 2))
    weights = [(*(both := chances(entered[a], entered[b])), max(0, 1 - sum(both))) for a, b in meetings]
    contest, marks, width = Contest(_spec(variants, tasks)), "", len(meetings)

    def marks_of(task: int) -> str:
        return marks[task * width : (task + 1) * width] or "-" * width

    while plan := contest.read_on(marks_of):
        marks += "".join(m if m == "s" else rng.choices("abt", weights[n % width])[0] for n, m in enumerate(plan))
    played = [divmod(n, width) for n, mark in enumerate(marks) if mark != "s"]
    answers = {(task, variant) for task, meeting in played for variant in meetings[meeting]}
    calls = (2 * len(played) + len(answers)) / (tasks * (2 * width + variants))
    return Search(len(played) / (tasks * width), calls, [entered[variant] for variant in contest.races["key"].left])


def _spec(variants: int, tasks: int) -> RunSpec:
    meetings = [
        MeetingSpec(run_id="", fingerprint="", a=a, b=b, pairs=tasks, variants=())
        for a, b in combinations(range(variants), 2)
    ]
    names = tuple(map(str, range(variants)))
    ranking = RankingSpec(ranking_id="", names=names, baseline=None, meetings=meetings, traces=0, has_like_samples=True)
    blank = dict.fromkeys(("run_id", "fingerprint", "created_at", "label", "variant_a", "variant_b"), "")
    columns = {"variants": (), "comparators": [Column(key="key", kind="simulated")]}
    return RunSpec(
        **blank, **columns, pairs=tasks, concurrency=None, options=RunOptions(stop_early=True), ranking=ranking
    )


def simulated(runs: int = 500) -> None:
    print(f"{VARIANTS} variants, {TASKS} tasks, {TIES:.0%} ties, {runs} runs")
    print(f"{'':52}median cases  median calls  found  dropped")
    for name, chances in {
        "60% to 25% against each of the others": strengths(VARIANTS, 0),
        "60% to 25% against the second, the rest spread out": strengths(VARIANTS, 0.15),
        "47% to 38% against each of the others": strengths(VARIANTS, 0, log(47 / 38)),
        "all are equal, and one counts as the best": strengths(VARIANTS, 0, 0),
    }.items():
        rng = random.Random(0)
        cases, calls, left = zip(*(simulate(rng, chances, TASKS) for _ in range(runs)), strict=True)
        found, dropped = left.count([0]) / runs, sum(0 not in each for each in left) / runs
        print(f"{name:52}{median(cases):12.1%}{median(calls):14.1%}{found:7.1%}{dropped:9.1%}", flush=True)


def end_to_end(runs: int = 5) -> None:
    """Models and a judge on a scripted server, which counts the calls. The judge sees both orders."""
    from tests.support.provider import Provider, verdict

    chances, suite = strengths(VARIANTS, 0), [{"id": f"t{n}", "input": str(n)} for n in range(TASKS)]
    whole, shares = TASKS * (VARIANTS + VARIANTS * (VARIANTS - 1)), []
    print(f"60% to 25% against each of the others. A round robin takes {whole:,} calls")
    print("seed  best  answers  judge calls  share")
    for seed in range(runs):

        def script(call, seed=seed):
            if not call.answers[0]:
                return f"{call.body['model']} {call.prompt}"
            (first, task), (second, _) = (map(int, answer.split()) for answer in call.answers)
            a, b = sorted((first, second))
            winner = random.Random(f"{seed} {task} {a} {b}").choices((a, b, None), (*chances(a, b), TIES))[0]
            return verdict({first: "first", second: "second", None: "tie"}[winner])

        provider = Provider(script, delay=0.02)
        models = {str(n): provider.config(str(n)) for n in random.Random(seed).sample(range(VARIANTS), VARIANTS)}
        with tempfile.TemporaryDirectory() as folder:
            arguments = {"suite": suite, "comparators": [provider.judge()], "store_dir": folder, "concurrency": 64}
            best = asyncio.run(rank(models, best=True, **arguments)).leaderboards["judge"].best
        answers, calls = sum(not call.answers[0] for call in provider.calls), len(provider.calls)
        provider.close()
        shares.append(calls / whole)
        print(f"{seed:4}{', '.join(best):>6}{answers:9,}{calls - answers:13,}{shares[-1]:7.1%}", flush=True)
    print(f"median share of the calls: {median(shares):.1%}")


if __name__ == "__main__":
    parts = {"simulated": simulated, "end-to-end": end_to_end}
    for part in sys.argv[1:] or parts:
        parts[part]()
