"""python -m benchmarks.trust: how often each finding on a judge is given, for simulated people and judges."""

import csv
import random
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pairwise_workers.results.trust import calibrate
from pairwise_workers.stats.trust import ASSUMED_KAPPA, SHARE, Assessment, assess

SCORES = (0.0, 0.5, 1.0)
SIZES = (30, 100, 300)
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
    return _shares([assess(scenario.draw(tasks, rng)) for _ in range(draws)])


def _shares(found: list[Assessment]) -> tuple[float, float, float]:
    draws = len(found)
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
    """How often the labels that are asked for after 30 tasks are enough, so that no more are asked for."""
    rng, settled = np.random.default_rng(0), []
    for _ in range(draws):
        if more := assess(tasks := scenario.draw(30, rng)).more_labels:
            settled.append(assess(tasks + scenario.draw(more, rng)).more_labels is None)
    return float(np.mean(settled or [1]))


def coverage(scenario: Scenario, tasks: int, draws: int, unlabelled: int = 1000) -> float:
    """How often the corrected interval holds people's true win rate, where only half the tasks have every label."""
    rng, alone, held = np.random.default_rng(0), scenario._replace(people=1), 0
    truth = sum(chance * labels[0] for (_, labels), chance in alone.chances().items())
    for _ in range(draws):
        scores = scenario.draw(tasks // 2, rng) + alone.draw(tasks - tasks // 2, rng)
        for (score, _), count in alone.draw(unlabelled, rng).items():
            scores[score, ()] += count
        low, high = calibrate(scores).interval or (1, 0)
        held += low <= truth <= high
    return held / draws


def crowd(path: Path) -> list[tuple[float, tuple[float, ...]]]:
    """LLMFAO's pairs with several people's votes. One of them, drawn at random, plays the judge."""
    votes, rng = defaultdict(dict), random.Random(0)
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            votes[row["id"]][row["worker"]] = {"left": 0.0, "tie": 0.5, "right": 1.0}[row["winner"]]
    shuffled = (rng.sample(list(own.values()), len(own)) for own in votes.values() if len(own) > 2)
    return [(judge, tuple(sorted(others))) for judge, *others in shuffled]


def resampled(tasks: list[tuple[float, tuple[float, ...]]], size: int, draws: int) -> tuple[float, float, float]:
    rng = random.Random(0)
    return _shares([assess(Counter(rng.choices(tasks, k=size))) for _ in range(draws)])


def real(draws: int) -> None:
    from tests.results.building import llmbar
    from tests.support.samples import SHARED_DATA

    if not SHARED_DATA.is_dir():
        return
    scores, found = {"a": 0.0, "t": 0.5, "b": 1.0}, {"LLMFAO": crowd(SHARED_DATA / "bradley_terry/llmfao.csv")}
    for judge in ("GPT-4", "PaLM2", "ChatGPT"):
        both = zip(*llmbar(judge), strict=True)
        found[f"LLMBar, {judge}"] = [(scores[pair.marks], (scores[gold],)) for pair, gold in both if pair.marks != "f"]
    print("Real labels, resampled; then the finding on all of them")
    for name, tasks in found.items():
        whole = assess(Counter(tasks))
        cells = (_cell(resampled(tasks, size, draws)) for size in SIZES)
        people = whole.people and whole.people.value
        about = f"{len(tasks)} tasks: {whole.finding}, kappa {whole.judge.value:.2f}, people's {people}"
        print(f"{name:56}", *cells, about, sep=" | ", flush=True)


def _cell(found: tuple[float, ...]) -> str:
    return " ".join(f"{share:6.1%}" for share in found)


def main(draws: int = 500) -> None:
    print(f"{draws} draws: yes, no and a warning at {SIZES} tasks | coverage at those | {draws // 5}: watched, advice")
    for name, scenario in SCENARIOS.items():
        cells = [_cell(shares(scenario, tasks, draws)) for tasks in SIZES]
        cells.append(_cell(tuple(coverage(scenario, tasks, draws) for tasks in SIZES)))
        cells.append(_cell((watched(scenario, draws // 5), advice(scenario, draws // 5))))
        print(f"{name:56}", *cells, sep=" | ", flush=True)
    real(draws)


if __name__ == "__main__":
    main()
