"""How often early stopping errs, and how much it saves: `python benchmarks/stopping.py`."""

import random
from statistics import median

from pairwise_workers.stats.decision import Method, decide
from pairwise_workers.stats.sequential import is_certain
from pairwise_workers.stats.tally import Tally


def watched_run(rng: random.Random, wins: float, losses: float, pairs: int) -> Tally:
    """The counts when a run with one comparator stops or ends, checked after every pair as the engine does."""
    won = lost = seen = 0
    while seen < pairs:
        draw, seen = rng.random(), seen + 1
        if draw < wins + losses:
            won, lost = won + (draw < wins), lost + (draw >= wins)
            if is_certain(won, lost, 0, 1):
                break
    return Tally(won, lost, seen - won - lost)


def main(runs: int = 4000, pairs: int = 5000) -> None:
    print(f"{runs} runs of {pairs} pairs each\nB wins  A wins  decided  median pairs  mean pairs  interval covers")
    for wins, losses in ((0.5, 0.5), (0.35, 0.35), (0.38, 0.32), (0.45, 0.25), (0.7, 0.1)):
        rng, truth = random.Random(0), (1 + wins - losses) / 2
        tallies = [watched_run(rng, wins, losses, pairs) for _ in range(runs)]
        decided = sum(decide([tally], Method.SEQUENTIAL) != ["inconclusive"] for tally in tallies) / runs
        covered = sum(low <= truth <= high for low, high in filter(None, map(Method.SEQUENTIAL.interval, tallies)))
        sizes = [tally.n for tally in tallies]
        paid = f"{median(sizes):14.0f}{sum(sizes) / runs:12.0f}"
        print(f"{wins:6.0%}{losses:8.0%}{decided:9.1%}{paid}{covered / runs:17.1%}")


if __name__ == "__main__":
    main()
