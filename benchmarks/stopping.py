"""Seeded simulations of the statistics: `python -m benchmarks.stopping [winner] [gate] [labels] [end-to-end]`."""

import asyncio
import random
import sys
import tempfile
from itertools import product
from statistics import mean, median

import numpy as np

from pairwise_workers.model.question import OTHERS, Question
from pairwise_workers.stats.agreement import corrected_win_rate
from pairwise_workers.stats.decision import Method, decide
from pairwise_workers.stats.stopping import Watch
from pairwise_workers.stats.tally import Tally

PAIRS = 5000
WHICH_IS_BETTER = Question()


def watched_run(
    rng: random.Random, wins: float, losses: float, pairs: int, question: Question = WHICH_IS_BETTER
) -> Tally:
    """The counts when a run with one comparator stops or ends, by the rule that workers apply."""
    watch = Watch(question, ["key"], pairs)
    for _ in range(pairs):
        draw = rng.random()
        if watch.add("b" if draw < wins else "a" if draw < wins + losses else "t"):
            break
    return watch.tallies["key"]


def winner(runs: int = 4000) -> None:
    print(f"No gate, {runs} runs of {PAIRS} pairs\nB wins  A wins  decided  median pairs  mean pairs  interval covers")
    for wins, losses in ((0.5, 0.5), (0.35, 0.35), (0.38, 0.32), (0.45, 0.25), (0.7, 0.1)):
        rng, truth = random.Random(0), (1 + wins - losses) / 2
        tallies = [watched_run(rng, wins, losses, PAIRS) for _ in range(runs)]
        decided = sum(decide([tally], Method.SEQUENTIAL) != ["inconclusive"] for tally in tallies) / runs
        covered = sum(low <= truth <= high for low, high in filter(None, map(Method.SEQUENTIAL.interval, tallies)))
        sizes = [tally.n for tally in tallies]
        print(f"{wins:6.0%}{losses:8.0%}{decided:9.1%}{median(sizes):14.0f}{mean(sizes):12.0f}{covered / runs:17.1%}")


def gate(runs: int = 1000) -> None:
    print(f"A margin of 5 points, {runs} runs of {PAIRS} pairs\ngate       B wins  A wins  passed  median  mean share")
    equal, worse = ((0.5, 0.5), (0.35, 0.35)), ((0.45, 0.55), (0.3, 0.4), (0.0, 0.1))
    rows = [*product(["not-worse"], (*equal, *worse, (0.25, 0.45))), *product(["better"], ((0.35, 0.35), (0.4, 0.3)))]
    for rule, (wins, losses) in rows:
        rng, question = random.Random(0), Question(rules={OTHERS: rule})
        tallies = [watched_run(rng, wins, losses, PAIRS, question) for _ in range(runs)]
        passed = mean(Method.SEQUENTIAL.passes(rule, tally, question.tolerance) for tally in tallies)
        shares = [tally.n / PAIRS for tally in tallies]
        print(f"{rule:11}{wins:6.0%}{losses:8.0%}{passed:8.1%}{median(shares):8.1%}{mean(shares):12.1%}", flush=True)


def coverage(rate: float, ties: float, right: float, leaning: float, labels: int, others: int, draws: int) -> float:
    """The judge repeats the people's label with the chance `right`. Otherwise it picks B with the chance `leaning`."""
    rng, scores = np.random.default_rng(0), (0.0, 0.5, 1.0)
    people = np.array([1 - rate - ties / 2, ties, rate - ties / 2])
    joint = people[:, None] * (right * np.eye(3) + (1 - right) * np.array([1 - leaning, 0, leaning]))
    labelled = rng.multinomial(labels, joint.ravel(), draws).tolist()
    unlabelled = rng.multinomial(others, joint.sum(axis=0), draws).tolist()
    cells = list(product(scores, scores))
    intervals = (
        corrected_win_rate(dict(zip(cells, both, strict=True)), dict(zip(scores, rest, strict=True)))[1]
        for both, rest in zip(labelled, unlabelled, strict=True)
    )
    return sum(low <= rate <= high for low, high in intervals) / draws


def labels(draws: int = 4000) -> None:
    scenarios = list(product((0.5, 0.7, 0.9), (0.0, 0.15), (0.0, 0.6, 0.9), (0.5, 1.0), (100, 1000)))
    print(f"The corrected interval, {len(scenarios)} scenarios of {draws} draws\nlabels  worst coverage  mean")
    for size in (20, 50, 100):
        found = [coverage(*judge, size, others, draws) for *judge, others in scenarios]
        print(f"{size:6}{min(found):16.1%}{mean(found):7.1%}", flush=True)


def end_to_end(runs: int = 9) -> None:
    """Real runs of equal variants under the comparator `shorter`. The cases count those in flight at the stop."""
    from pairwise_workers import RunOptions, evaluate_pairwise
    from tests.support.samples import source

    options, shares = RunOptions(stop_early=True, gate="not-worse"), []
    print(f"Equal variants, {PAIRS} pairs, 30% ties\nseed  gate    stopped at  cases paid for")
    for seed in range(runs):
        rng = random.Random(seed)
        a = source(dict.fromkeys(range(PAIRS), "xx"))
        b = source({task: "x" * rng.choices((1, 2, 3), (35, 30, 35))[0] for task in range(PAIRS)})
        with tempfile.TemporaryDirectory() as folder:
            result = asyncio.run(evaluate_pairwise(a, b, comparators=["shorter"], options=options, store_dir=folder))
        shares.append(result.n_cases / PAIRS)
        outcome = "passed" if result.last_gate else "failed"
        print(f"{seed:4}  {outcome}{result.facts.stopped_at or PAIRS:12}{result.n_cases:16}", flush=True)
    print(f"median share of the cases: {median(shares):.1%}")


if __name__ == "__main__":
    parts = {"winner": winner, "gate": gate, "labels": labels, "end-to-end": end_to_end}
    for name in sys.argv[1:] or parts:
        parts[name]()
