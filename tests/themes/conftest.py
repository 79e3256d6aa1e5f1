"""A provider that judges with one of a few reasons, and then groups those reasons as a good model would."""

import json
import re

import pytest

from pairwise_workers import evaluate_pairwise
from tests.support.provider import verdict
from tests.support.samples import sources, suite

MERITS = ("detailed", "polite", "detailed", "odd")


def is_for_themes(call):
    return call.prompt.startswith("{")


def judges(call):
    """The longer answer wins, and the task's number decides what for."""
    first, second = call.answers
    number, winner = int(re.search(r"\d+", first)[0]), "first" if len(first) > len(second) else "second"
    return verdict(winner, f"The {winner} answer is more {MERITS[number % 4]}, in task {number}.")


def groups(call):
    asked = json.loads(call.prompt)
    if "themes" not in asked:
        themes = [{"name": f"More {merit}", "description": f"It is {merit}.", "count": 99} for merit in MERITS[:2]]
        return json.dumps({"themes": themes})

    def theme_of(reason):
        said = (theme for theme in asked["themes"] if theme["name"].lower() in reason["text"])
        return next(said, {"theme": 0})["theme"]

    return json.dumps({"placements": [{"reason": one["reason"], "theme": theme_of(one)} for one in asked["reasons"]]})


def expected(numbers):
    """By side and theme, the tasks of `sources` with those numbers."""
    found = {}
    for number in numbers:
        merit = MERITS[number % 4]
        name = "Fits no theme" if merit == "odd" else f"More {merit}"
        found.setdefault(("b" if number % 3 else "a", name), set()).add(f"t{number}")
    return found


def grouped(result):
    return {(theme.side, theme.name): set(result.task_ids_of(theme)) for theme in result.themes.listed}


@pytest.fixture
def model(provider):
    """Set `judges` or `groups` to change one of its two jobs. `asked()` gives the calls for themes."""
    provider.judges, provider.groups = judges, groups
    provider.script = lambda call: (provider.groups if is_for_themes(call) else provider.judges)(call)
    provider.asked = lambda: [call for call in provider.calls if is_for_themes(call)]
    return provider


@pytest.fixture
def compare(model, fleet, tmp_path):
    async def run(count=36, **arguments):
        usual = {"comparators": [model.judge()], "store_dir": tmp_path, "settings": fleet.settings}
        return await evaluate_pairwise(*sources(count), suite=suite(count), **usual | arguments)

    return run


@pytest.fixture
def explained(fleet):
    from pairwise_workers import RunOptions, explain

    async def run(result, config=None, *, key=None, size=None, concurrency=None, settings=fleet.settings, **options):
        limits = {"key": key, "size": size, "concurrency": concurrency, "options": RunOptions(**options)}
        return await explain(result, config, settings=settings, **limits)

    return run
