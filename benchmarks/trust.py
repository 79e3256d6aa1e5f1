"""python -m benchmarks.trust: how often each finding on a judge is given, for simulated people and judges."""

from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np

from pairwise_workers.stats.trust import ASSUMED_KAPPA, SHARE, assess

SCORES = (0.0, 0.5, 1.0)
NO = ("agrees_too_little", "leans", "people_disagree")


class Scenario(NamedTuple):
    """Each task has a true outcome. A rater gives it with their chance of being right, and otherwise guesses."""

    people: int
    person: float
    judge: float
    truth: tuple[float, float, float] = (0.4, 0.1, 0.5)
    """The shares of A, ties and B. People guess in these shares too."""
    guess: tuple[float, float, float] | None = None
    """How the judge guesses, if not as people do."""

    def chances(self) -> dict[tuple[float, tuple[float, ...]], float]:
        truth = np.array(self.truth)
        person = self.person * np.eye(3) + (1 - self.person) * truth
        judge = self.judge * np.eye(3) + (1 - self.judge) * np.array(self.guess or self.truth)
        found: Counter[tuple[float, tuple[float, ...]]] = Counter()
        for said, *labels in product(range(3), repeat=self.people + 1):
            chance = truth * judge[:, said] * np.prod(person[:, labels], axis=1)
            found[SCORES[said], tuple(sorted(SCORES[label] for label in labels))] += chance.sum()
        return {scores: chance for scores, chance in found.items() if chance}

    def draw(self, tasks: int, rng: np.random.Generator) -> Counter[tuple[float, tuple[float, ...]]]:
        chances = self.chances()
        return +Counter(dict(zip(chances, rng.multinomial(tasks, list(chances.values())).tolist(), strict=True)))


LOPSIDED, MANY_TIES = (0.08, 0.02, 0.9), (0.3, 0.4, 0.3)
SCENARIOS = {
    "Two people, and a judge as good as they are": Scenario(2, 0.85, 0.85),
    "The same, with 40% ties": Scenario(2, 0.85, 0.85, MANY_TIES),
    "The same, where B wins 90%": Scenario(2, 0.85, 0.85, LOPSIDED),
    "Two people, and a judge exactly at the bar": Scenario(2, 0.85, 0.85 * SHARE),
    "The same, where B wins 90% ": Scenario(2, 0.85, 0.85 * SHARE, LOPSIDED),
    "Two people, and a judge with half their kappa": Scenario(2, 0.85, 0.425),
    "A judge that always says B, where B wins 90%": Scenario(2, 0.85, 0, LOPSIDED, (0, 0, 1)),
    "A good judge whose errors give B 11 points": Scenario(2, 0.85, 0.75, guess=(0, 0, 1)),
    "Three people with a kappa of 0.2, and a judge like them": Scenario(3, 0.45, 0.45),
    "One person, and a kappa of 0.85": Scenario(1, 1, 0.85),
    "One person, and a kappa exactly at the bar": Scenario(1, 1, SHARE * ASSUMED_KAPPA),
    "One person, and a kappa of 0.2": Scenario(1, 1, 0.2),
}


def shares(scenario: Scenario, tasks: int, draws: int, seed: int = 0) -> tuple[float, float, float]:
    """How often the finding is yes, how often it is no, and how often there is a warning."""
    rng = np.random.default_rng(seed)
    found = [assess(scenario.draw(tasks, rng)) for _ in range(draws)]
    yes, no = sum(one.finding == "stands_in" for one in found), sum(one.finding in NO for one in found)
    return yes / draws, no / draws, sum(one.poor for one in found) / draws


def watched(scenario: Scenario, draws: int) -> float:
    """How often someone who looks after every 10 tasks, up to 300, and stops at a yes or a no, stops at a yes."""
    rng, yes = np.random.default_rng(0), 0
    for _ in range(draws):
        tasks = scenario.draw(10, rng)
        while (finding := assess(tasks).finding) not in ("stands_in", *NO) and tasks.total() < 300:
            tasks += scenario.draw(10, rng)
        yes += finding == "stands_in"
    return yes / draws


def advice(scenario: Scenario, draws: int) -> float:
    """How often the labels that are asked for after 30 tasks do bring a yes or a no."""
    rng, settled = np.random.default_rng(0), []
    for _ in range(draws):
        if more := assess(tasks := scenario.draw(30, rng)).more_labels:
            settled.append(assess(tasks + scenario.draw(more, rng)).finding in ("stands_in", *NO))
    return float(np.mean(settled or [1]))


def main(draws: int = 1000) -> None:
    print(f"{draws} draws; yes, no and a warning at 30, 100 and 300 tasks; then over {draws // 5}, watched and advice")
    for name, scenario in SCENARIOS.items():
        cells = (" ".join(f"{share:6.1%}" for share in shares(scenario, tasks, draws)) for tasks in (30, 100, 300))
        last = f"{watched(scenario, draws // 5):6.1%} {advice(scenario, draws // 5):6.1%}"
        print(f"{name:56}", *cells, last, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
