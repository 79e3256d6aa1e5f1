"""A result as a list of tasks, each with the outcome that the verdict counts for it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from ..model.answers import questions
from ..model.codec import Pair
from ..model.context import as_text
from ..model.disk_sort import numbered_groups, sorted_on_disk
from ..model.frozen import Frozen
from ..model.outcome import Failure, Mark
from ..model.text import shorten
from ..results.biases import lean
from ..results.provenance import questions_asked
from ..results.result import PairwiseResult
from ..results.rows import Cell, Decided, Row, mark_of
from ..results.sample import SCORES, UNLABELLED, is_unlabelled, majority
from ..results.wording import side_name
from .filters import ONLY, OUTCOME_OF, facet

_MAX_QUESTION = 240


class Outline(Frozen):
    """The little that a list or a task needs to know of its run."""

    keys: tuple[str, ...]
    label_keys: frozenset[str]
    names: dict[str, str]
    """By side."""
    stopped_at: int | None
    repeats: int
    failure_kinds: frozenset[str]
    asked: dict[str, str] = {}
    """By key: a line on what the comparator asks."""

    @classmethod
    def of(cls, result: PairwiseResult) -> Self:
        return cls(
            keys=result.keys,
            label_keys=result.table.label_keys,
            names={side: side_name(result, side) for side in "ab"},
            asked=questions_asked(result),
            stopped_at=result.facts.stopped_at,
            repeats=result.facts.inputs.repeats,
            failure_kinds=frozenset(kind for counts in result.table.counts.values() for kind in counts.failures),
        )

    def is_inside(self, row: Row) -> bool:
        """A pair that came after an early stop is outside the verdict."""
        return self.stopped_at is None or row.position < self.stopped_at


class TaskOutcome(NamedTuple):
    """What one comparator made of a task."""

    key: str
    mark: str
    """Of the majority, where there are samples."""
    samples: str
    """The mark of each sample that counts."""
    flipped: bool
    failure_kinds: tuple[str, ...]
    is_label: bool = False
    """Whether it is a person's, beside the run's own comparators."""


class ListedTask(NamedTuple):
    task_id: str
    rows: Sequence[Row]
    """One for each sample."""
    outcomes: Sequence[TaskOutcome]
    """Of the comparators that came to it."""
    inside: bool
    """Whether the verdict counts it."""

    @property
    def tags(self) -> tuple[str, ...]:
        return self.rows[0].tags

    def facets(self, themes: Iterable[str] = ()) -> set[str]:
        found = {facet("tag", tag) for tag in self.tags} | {facet("theme", theme) for theme in themes}
        decided = {outcome.mark for outcome in self.outcomes} & SCORES.keys()
        for outcome in self.outcomes:
            only = {
                "flips": outcome.flipped,
                "disagreements": len(decided) > 1 and outcome.mark in decided,
                "unstable": len(SCORES.keys() & set(outcome.samples)) > 1,
                "failures": outcome.failure_kinds,
                "outside": not self.inside,
            }
            true = [("only", name) for name in ONLY if only[name]]
            true += [("failure", kind) for kind in outcome.failure_kinds]
            true += [("outcome", OUTCOME_OF[outcome.mark])] if outcome.mark in OUTCOME_OF else []
            found.add(facet("comparator", outcome.key))
            # The headline does not count people's labels, so a filter finds them only under their own key.
            keys = (outcome.key,) if outcome.is_label else (outcome.key, "")
            found.update(facet(name, value, key) for name, value in true for key in keys)
        return found


def tasks_of(result: PairwiseResult) -> Iterator[ListedTask]:
    """In A's order, and in flat memory."""
    outline, rows = Outline.of(result), result.table.rows()
    if not result.table.repeats:
        return (listed_task([row], outline) for row in rows)
    # A caller's own details may hold what cannot be pickled, and are in memory anyway.
    sort = sorted if result.table.in_memory else sorted_on_disk
    groups = numbered_groups(((row.task_id, row) for row in rows), sort)
    by_place = sort((group[0][1], [row for _, _, row in group]) for group in groups)
    return (listed_task(samples, outline) for _, samples in by_place)


def listed_task(rows: Sequence[Row], outline: Outline) -> ListedTask:
    """From all the rows of one task. It counts them as `results.sample` does, so that a list adds up to the verdict."""
    if outline.label_keys:
        rows = [row._replace(cells=_without_blanks(row.cells, outline)) for row in rows]
    inside = [row for row in rows if outline.is_inside(row)]
    counted, outcomes = inside or rows, []
    for column, key in enumerate(outline.keys):
        cells = [row.cells[column] for row in counted]
        if all(cell is None for cell in cells):
            continue
        not_run = UNLABELLED if key in outline.label_keys else Mark.TO_DO
        samples = "".join(not_run if cell is None else mark_of(cell) for cell in cells).ljust(outline.repeats, not_run)
        flipped = any(lean(cell.judging) for cell in cells if isinstance(cell, Decided))
        kinds = tuple(dict.fromkeys(cell.kind for cell in cells if isinstance(cell, Failure)))
        is_label = key in outline.label_keys and len(outline.label_keys) < len(outline.keys)
        mark = samples if len(samples) == 1 else majority(samples)
        outcomes.append(TaskOutcome(key, mark, samples, flipped, kinds, is_label))
    return ListedTask(rows[0].task_id, rows, outcomes, bool(inside))


def _without_blanks(cells: Sequence[Cell], outline: Outline) -> list[Cell]:
    return [None if cell and cell.key in outline.label_keys and is_unlabelled(cell) else cell for cell in cells]


def opening_question(pair: Pair | None) -> str:
    """What leads a task's row."""
    if pair is None:
        return ""
    task = pair.known_task
    asked = questions(task, *(trace for trace in (pair.a, pair.b) if trace is not None)) or [as_text(task.inputs)]
    return shorten(" ".join(asked[0][: 10 * _MAX_QUESTION].split()), _MAX_QUESTION)


class Choices(Frozen):
    """What the filter form offers, besides the outcomes."""

    keys: tuple[str, ...]
    tags: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    themes: dict[str, str] = {}
    runs: dict[str, str] = {}
    """Both give a name for each value of the parameter."""

    @classmethod
    def among(cls, keys: Sequence[str], facets: Counter[str], max_tags: int = 500) -> Self:
        """From how many tasks have each facet. A choice that would find nothing is left out."""
        tags = [name[4:-1] for name, _ in facets.most_common() if name.startswith("tag\x1f")][:max_tags]
        return cls(keys=tuple(keys), tags=tuple(sorted(tags)), only=_offered(facets))


def _offered(facets: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in ONLY if facet("only", name) in facets)


def theme_names(result: PairwiseResult) -> dict[str, str]:
    """For `Choices.themes`."""
    several = len(result.themes.by_key) > 1
    return {one.id: f"{f'{one.key}, ' * several}{one.side.upper()}: {one.name}" for one in result.themes.listed}
