"""Variants and a judge for the tests of rankings."""

import random
import re
from collections import Counter
from itertools import combinations

from pairwise_workers import RunOptions, attach, load_result, rank
from pairwise_workers.model.answers import answers
from pairwise_workers.results.stored import open_pairs
from tests.support.provider import verdict


class League:
    """The provider as variants, whose answers name them and the task, and as a judge that goes by `winner`."""

    def __init__(self, provider, settings, folder):
        self.provider, self.settings, self.folder = provider, settings, folder
        self.winner = lambda x, y, task: max(x, y)
        """Which of two variants wins a task, or None for a tie."""
        provider.script = self.script

    def script(self, call):
        if not call.answers[0]:
            return f"{call.body['model']} on {re.search(r'[0-9]+', call.prompt)[0]}"
        (first, task), (second, _) = (answer.split(" on ") for answer in call.answers)
        winner = self.winner(*sorted((first, second)), int(task))
        return verdict({first: "first", second: "second", None: "tie"}[winner])

    def by_chance(self, chances):
        """`chances(x, y)` gives how often x wins and how often y does. The rest are ties."""
        self.winner = lambda x, y, task: random.Random(f"{x}{y}{task}").choices(
            (x, y, None), (*chances(x, y), 1 - sum(chances(x, y)))
        )[0]

    def answered(self):
        return Counter(call.body["model"] for call in self.provider.calls if not call.answers[0])

    def judged(self):
        """The calls for each two variants."""
        calls = (call.answers for call in self.provider.calls if call.answers[0])
        return Counter("".join(sorted(answer.split(" on ")[0] for answer in both)) for both in calls)

    def forget_calls(self):
        self.provider.calls.clear()

    def file(self, name, tasks):
        path = self.folder / f"{name}.csv"
        path.write_text("id,output\n" + "".join(f"t{n},{name} on {n}\n" for n in tasks))
        return path

    def arguments(self, names, tasks=6, *, options=None, **more):
        """A capital letter is a file of answers, and a small one a model."""
        sources = {n: self.file(n, range(tasks)) if n.isupper() else self.provider.config(n) for n in names}
        return {
            "sources": sources | (names if isinstance(names, dict) else {}),
            "suite": [{"id": f"t{n}", "input": f"Question {n}?"} for n in range(tasks)],
            "comparators": [self.provider.judge(swap=False)],
            "store_dir": self.folder / "runs",
            "run_id": self.folder.name,
            "options": RunOptions(cache=False, **options or {}),
            "settings": self.settings,
        } | more

    async def rank(self, *given, **more):
        return await rank(**self.arguments(*given, **more))


def every_pair(names, calls):
    return Counter({"".join(sorted(both)): calls for both in combinations(names, 2)})


def results_of(ranking, folder):
    return {run.variant_a + run.variant_b: load_result(folder / f"{run.run_id}.json") for run in ranking.runs}


def assert_shows_what_was_judged(result):
    with open_pairs(result) as pairs:
        for info in result.table.pairs():
            pair, task = pairs.at(info.position), info.task_id[1:]
            assert answers(pair.a) + answers(pair.b) == [
                f"{result.variant_a} on {task}",
                f"{result.variant_b} on {task}",
            ]


async def expire(league):
    async with await attach(league.folder.name, settings=league.settings) as run:
        await run.delete()
    league.forget_calls()
