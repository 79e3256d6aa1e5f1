"""What a result holds. Gates, cautions and wording read this, and `PairwiseResult` offers them as its methods."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

from ag2.eval import Agreement, PairwiseCase, PairwiseRunResult

from ..model.errors import UnknownKeyError
from ..model.labels import Label
from ..model.outcome import Failure, Mark
from ..model.status import Status
from ..model.usage import Usage
from ..storage.label_file import label_file_path
from .analysis import verdicts_of
from .facts import RunFacts
from .rows import PairInfo
from .sample import Sample, sample_of
from .table import Table
from .theme_cases import still_true
from .themes import Theme, Themes
from .verdict import Verdict


class GivenLabels(NamedTuple):
    """What a result knows of people's labels, besides those that are its cases."""

    file: Path | None
    labels: tuple[Label, ...] = ()
    """Skips, withdrawals and labels of other answers too. Saving the result in its own place adds them to `file`."""
    stale: int = 0
    """How many were given to answers or criteria that the result does not have."""
    problem: str | None = None
    """Why the file's labels could not be read or checked."""


class _StreamedCases:
    """Stands in for the tuple that AG2's own methods loop over."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __iter__(self) -> Iterator[PairwiseCase]:
        return self._table.cases()

    def __len__(self) -> int:
        return len(self._table.case_values)


class ResultData(PairwiseRunResult):
    """`cases`, `failures`, `pairs`, `swapped_reasoning` and `variant_errors` are built on first use, for users.

    They grow with the run, so this package reads `table` instead.
    """

    def __init__(
        self,
        *,
        run_id: str,
        label: str | None,
        table: Table,
        facts: RunFacts,
        variant_a: str,
        variant_b: str,
        created_at: str,
        duration_ms: int,
        n_pairs: int,
        store_dir: str | os.PathLike[str] | None,
    ) -> None:
        self.table = table
        self.facts = facts
        self.variant_a = variant_a
        self.variant_b = variant_b
        self.keys = table.keys
        self.created_at = created_at
        self.duration_ms = duration_ms
        self.n_pairs = n_pairs
        self.store_dir = None if store_dir is None else Path(store_dir)
        self.replayed = False
        """The run had ended before this call, so nothing was judged or spent now. It is not saved."""
        self.given_labels = GivenLabels(self.store_dir and label_file_path(self.store_dir / f"{run_id}.json"))
        shared = ("variant_a", "variant_b", "keys", "created_at", "duration_ms", "n_pairs", "store_dir")
        cases = cast(Any, _StreamedCases(table))
        super().__init__(run_id=run_id, label=label, cases=cases, **{name: getattr(self, name) for name in shared})

    def iter_cases(self) -> Iterator[PairwiseCase]:
        """The same as `cases`, one at a time, for a result too large to hold."""
        return self.table.cases()

    def iter_failures(self) -> Iterator[Failure]:
        return self.table.failures()

    @property
    def judged_keys(self) -> tuple[str, ...]:
        """The keys that are not people's labels. All of them, if the run has nothing else."""
        return tuple(key for key in self.keys if key not in self.table.label_keys) or self.keys

    @property
    def n_cases(self) -> int:
        return len(self.table.case_values)

    @property
    def n_failures(self) -> int:
        return len(self.table.failure_values)

    @property
    def unmasked(self) -> int:
        """How many of the cases that it was built from were errors dressed as ties."""
        return self.table.unmasked

    @cached_property
    def cases(self) -> tuple[PairwiseCase, ...]:
        return tuple(self.table.cases())

    @cached_property
    def failures(self) -> tuple[Failure, ...]:
        return tuple(self.table.failures())

    @cached_property
    def pairs(self) -> tuple[PairInfo, ...]:
        return tuple(self.table.pairs())

    @cached_property
    def swapped_reasoning(self) -> dict[int, str]:
        """The judge's reasoning with the answers swapped, by index into `cases`."""
        return dict(self.table.swapped_reasoning())

    @cached_property
    def variant_errors(self) -> dict[str, list[str]]:
        return {side: list(ids) for side, ids in self.facts.variant_errors.items()}

    @property
    def status(self) -> Status:
        """How the run ended, or a live status if this is what an unfinished run has so far."""
        return self.facts.status

    @property
    def cause(self) -> str | None:
        return self.facts.cause

    @property
    def unmatched(self) -> dict[str, list[str]]:
        return self.facts.inputs.unmatched.model_dump()

    @property
    def repeated(self) -> dict[str, list[str]]:
        return self.facts.inputs.repeated.model_dump()

    @property
    def usage(self) -> Usage:
        return self.facts.usage

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """By key: which variant is better, how sure that is, and what could mislead."""
        return verdicts_of(self.table, self.sample(), self.facts)

    @cached_property
    def themes(self) -> Themes:
        """Why each side won, as a model grouped the judge's reasons. It is empty until `explain` has run."""
        made = self.facts.themes
        return still_true(made, self.table, self.sample(), self.facts.stopped_at) if made else Themes()

    def set_themes(self, themes: Themes | None) -> None:
        """They may be of an earlier copy of this run."""
        self.facts = self.facts.model_copy(update={"themes": themes})
        vars(self).pop("themes", None)
        vars(self).pop("_themed_tasks", None)

    def task_ids_of(self, theme: Theme) -> list[str]:
        """In the run's shuffled order, so that the first few are fair examples."""
        return [self._themed_tasks[position] for position in theme.positions]

    @cached_property
    def _themed_tasks(self) -> dict[int, str]:
        return {pair.position: pair.task_id for pair in self.table.pairs() if self.themes.at(pair.position)}

    def add_notes(self, notes: Iterable[str], replacing: str | None = None) -> None:
        """They take the place of those that begin with `replacing`."""
        kept = (note for note in self.facts.inputs.notes if replacing is None or not note.startswith(replacing))
        inputs = self.facts.inputs.model_copy(update={"notes": [*kept, *notes]})
        self.facts = self.facts.model_copy(update={"inputs": inputs})

    def sample(self) -> Sample:
        """The tasks that the verdicts rest on. It takes a pass over the pairs."""
        return sample_of(self.table, self.facts, self.n_pairs)

    def tally(self, key: str) -> tuple[int, int, int]:
        winners = self.table.counts[self._known(key)].winners
        return winners["a"], winners["b"], winners["tie"]

    def flips(self, key: str) -> int:
        return self.table.counts[self._known(key)].flips

    def agreement(self, key_x: str, key_y: str) -> Agreement:
        """Of a task with samples, AG2 would take each key's last case, and the two may be of different pairs."""
        keys = self._known(key_x), self._known(key_y)
        if self.facts.inputs.repeats == 1 and not self.facts.inputs.numbered:
            return super().agreement(*keys)
        winners: dict[str, Any] = {Mark.A: "a", Mark.B: "b", Mark.TIE: "tie"}
        marks = ((task, key, task.marks[self.keys.index(key)]) for task in self.sample().tasks() for key in keys)
        cases = tuple(PairwiseCase(task.task_id, key, winners[mark]) for task, key, mark in marks if mark in winners)
        by_majority = PairwiseRunResult(
            run_id="", cases=cases, variant_a="", variant_b="", keys=keys, created_at="", duration_ms=0, n_pairs=0
        )
        return by_majority.agreement(*keys)

    def _known(self, key: str) -> str:
        if key not in self.keys:
            raise UnknownKeyError(f"This result has no key {key!r}. Its keys are {', '.join(map(repr, self.keys))}.")
        return key
