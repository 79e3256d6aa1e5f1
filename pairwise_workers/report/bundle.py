"""The tasks that a static report holds: all of a small run, and as many of a large one as fit.

Their HTML is made here, with the viewer's macros. `page/report.js` only filters it and puts it on the page.
"""

import heapq
import json
import random
import zlib
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from markupsafe import Markup

from ..model.codec import DamagedDataError, Pair
from ..model.errors import MissingFileError
from ..model.text import printable
from ..results.result import PairwiseResult
from ..results.stored import open_pairs
from ..results.wording import side_name
from ..storage.pairs import StoredPairs
from .filters import facet
from .listing import Choices, ListedTask, Outline, opening_question, tasks_of, theme_names
from .task_view import MAX_SAMPLES, Gallery, searchable, task_view
from .templates import macros

T = TypeVar("T")

MAX_TASKS = 5_000
MAX_BYTES = 12_000_000
"""Within these the page opens at once, and can be sent by mail."""
_PART_CHARACTERS = 300_000
"""To show one task, a browser unpacks about this much."""
_PLAIN_BYTES = 1_000_000
"""The first tasks are not compressed, so that a small report is a text in which `grep` finds things."""
_MAX_GROUPS = 2_000
_SOUGHT = (
    *(facet("only", "failures"), facet("outcome", "a"), facet("only", "flips")),
    *(facet("only", "disagreements"), facet("only", "unstable")),
)


class Script(NamedTuple):
    """An element that holds data, and does not run."""

    id: str
    type: str
    text: Markup


class Bundle(NamedTuple):
    scripts: list[Script]
    choices: Choices
    noun: str
    """For a row of the list. In a ranking a task has one for each two variants."""
    held: int
    total: int
    problems: list[str]
    """Why some tasks, or their questions and answers, are lacking."""


class _Group(NamedTuple):
    """Tasks that no filter tells apart."""

    facets: frozenset[str]
    inside: bool


class _Run:
    def __init__(self, name: str, result: PairwiseResult) -> None:
        self.name, self.result = name, result
        self.outline = Outline.of(result)
        self.pairs: StoredPairs | None = None
        self.problem: str | None = None

    def group_of(self, task: ListedTask) -> _Group:
        themes = (theme.id for row in task.rows for theme in self.result.themes.at(row.position))
        facets = task.facets(() if self.name else themes) | ({facet("run", self.name)} if self.name else set())
        return _Group(frozenset(facets), task.inside)

    def pairs_of(self, task: ListedTask, opened: ExitStack) -> dict[int, Pair]:
        try:
            if self.pairs is None and self.problem is None:
                self.pairs = opened.enter_context(open_pairs(self.result))
            if self.pairs is not None:
                return {row.position: self.pairs.at(row.position) for row in task.rows[:MAX_SAMPLES]}
        except (MissingFileError, DamagedDataError) as error:
            self.problem = f"Only the outcomes are shown. {error}"
        return {}


class _Census:
    """Counts every task, so that a filter's count is the headline's even where the page holds only some."""

    def __init__(self) -> None:
        self.groups = Counter[_Group]()
        self.counts_tags = True

    def add(self, group: _Group) -> None:
        if len(self.groups) >= _MAX_GROUPS and group not in self.groups:
            untagged = frozenset(name for name in group.facets if not name.startswith("tag"))
            self.counts_tags &= untagged == group.facets
            group = group._replace(facets=untagged)
        self.groups[group] += 1


class _Parts:
    """For each task its row, its view and the text to search, packed so that each kind can be unpacked alone."""

    def __init__(self) -> None:
        self.scripts: list[Script] = []
        self.size = 0
        self._open: list[tuple[str, str, str]] = []
        self._characters = 0

    def add(self, row: str, view: str, text: str) -> tuple[int, int]:
        """Returns the number of its part, and its place there."""
        where = len(self.scripts) // 3, len(self._open)
        self._open.append((row, view, text))
        self._characters += len(view) + len(text)
        if self._characters > _PART_CHARACTERS:
            self.close()
        return where

    def close(self) -> None:
        number, is_plain = len(self.scripts) // 3, self.size + self._characters < _PLAIN_BYTES
        for kind, values in zip(("rows", "tasks", "texts"), zip(*self._open, strict=True), strict=False):
            self.scripts.append(script := _script(f"{kind}-{number}", values, is_plain))
            self.size += len(script.text.encode())
        self._open, self._characters = [], 0


def bundle_of(results: Mapping[str, PairwiseResult]) -> Bundle:
    """By what the filter `run` calls each. That is "" for the one result of an ordinary report."""
    names = {name: f"{side_name(one, 'b')} against {side_name(one, 'a')}" for name, one in results.items() if name}
    runs = [_Run(name, result) for name, result in results.items()]
    census, gallery, parts = _Census(), Gallery(once=True), _Parts()
    room = -(-MAX_TASKS // max(1, len(runs)))
    chosen = [[(number, *found) for found in _choose(run, room, census)] for number, run in enumerate(runs)]
    held: dict[tuple[int, int], tuple[str, str, _Group, int, int]] = {}
    with ExitStack() as opened:
        for number, order, task in _in_turns(chosen):
            run = runs[number]
            where = parts.add(*_rendered(task, run, run.pairs_of(task, opened), gallery))
            held[number, order] = printable(task.task_id), run.name, run.group_of(task), *where
            if parts.size + gallery.size > MAX_BYTES:
                break
    parts.close()
    every = dict.fromkeys((*census.groups, *(entry[2] for entry in held.values())))
    groups = {group: at for at, group in enumerate(every)}
    noun = "task" if "" in results else "comparison"
    index = {
        "noun": noun,
        "total": census.groups.total(),
        "counts_tags": census.counts_tags,
        "failure_kinds": sorted({printable(kind) for run in runs for kind in run.outline.failure_kinds}),
        "groups": [(sorted(group.facets), group.inside, census.groups[group]) for group in groups],
        "entries": [(*held[at][:2], groups[held[at][2]], *held[at][3:]) for at in sorted(held)],
    }
    keys = tuple(dict.fromkeys(key for result in results.values() for key in result.keys))
    choices = Choices.among(keys, Counter(name for group in groups for name in sorted(group.facets)))
    themes = theme_names(results[""]) if "" in results else {}
    scripts = [_script("index", index, len(held) < 1_000), _script("images", list(gallery.places), True)]
    return Bundle(
        scripts=[*scripts, *parts.scripts],
        choices=choices.model_copy(update={"runs": names, "themes": themes}),
        noun=noun,
        held=len(held),
        total=census.groups.total(),
        problems=list(dict.fromkeys(run.problem for run in runs if run.problem)),
    )


def _choose(run: _Run, room: int, census: _Census) -> list[tuple[int, ListedTask]]:
    """Tasks with their places in A's order, in such an order that any first part of them is a useful sample.

    A draw from all tasks takes turns with a draw from each kind that people look for.
    """
    rng = random.Random(0)
    draws: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    for order, task in enumerate(tasks_of(run.result)):
        census.add(group := run.group_of(task))
        kinds = ["", *(kind for kind in _SOUGHT if kind in group.facets)] if task.inside else ["outside"]
        kinds += ["labelled"] * any(outcome.key in run.outline.label_keys for outcome in task.outcomes)
        kinds += ["themed"] * any(name.startswith("theme") for name in group.facets)
        for kind in kinds:
            (heapq.heappush if len(draws[kind]) < room else heapq.heappushpop)(draws[kind], (rng.random(), order))
    outside = [order for _, order in draws.pop("outside", [])]
    turns = _in_turns([order for _, order in sorted(draw)] for draw in draws.values())
    wanted = dict.fromkeys(list(dict.fromkeys((*turns, *outside)))[:room])
    found = {order: task for order, task in enumerate(tasks_of(run.result)) if order in wanted}
    return [(order, found[order]) for order in wanted]


def _in_turns(lists: Iterable[list[T]]) -> Iterator[T]:
    return (item for turn in zip_longest(*lists) for item in turn if item is not None)


def _rendered(task: ListedTask, run: _Run, pairs: Mapping[int, Pair], gallery: Gallery) -> tuple[str, str, str]:
    question = opening_question(pairs.get(task.rows[0].position))
    row = macros("cases.html").row(task, run.outline, "", question, in_ranking=bool(run.name))
    view = macros("task.html").task(task_view(task, pairs, run.outline, gallery))
    return row, view, searchable(task, pairs)


def _script(name: str, value: object, is_plain: bool) -> Script:
    data = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    if is_plain:  # With no "<" left, nothing in the data can close its element.
        return Script(name, "application/json", Markup(data.decode().replace("<", "\\u003c")))
    return Script(name, "application/zlib", Markup(b64encode(zlib.compress(data)).decode()))
