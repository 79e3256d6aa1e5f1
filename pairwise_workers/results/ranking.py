"""Several variants on one scale, and the file that keeps it."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field, FiniteFloat, model_validator

from ..model.documents import read_document
from ..model.frozen import Frozen
from ..model.status import Status
from ..model.usage import Usage
from ..stats.tally import Interval
from .files import write_json
from .findings import Records, what_stands_apart

FORMAT_VERSION = 2
SECOND_ID = ".ranking"
"""Ends the id of a ranking's run, if an ordinary run has the ranking's own id."""


class Standing(Frozen):
    variant: str
    rating: FiniteFloat
    """On the Elo scale: the mean is 1000, and 400 points more means odds of 10 to 1."""
    interval: Interval
    strength: float
    """The Bradley-Terry score. The variants' strengths sum to 1."""


class Meeting(Frozen):
    """One variant's record against another."""

    win_rate: float | None
    interval: Interval | None
    n: int
    failed: int
    better: str | None
    """The better of the two, if that holds after allowing for the number of meetings."""


class Dropped(Frozen):
    variant: str
    by: str
    """The variant that was shown to beat it."""
    tasks: int
    """After how many tasks."""


class Leaderboard(Frozen):
    standings: tuple[Standing, ...]
    """Best first. Empty if the variants have no common scale; `cautions` then says why."""
    matrix: dict[str, dict[str, Meeting]]
    """`matrix[x][y]` is x's record against y, where they met."""
    cautions: tuple[str, ...]
    findings: tuple[str, ...]
    """In sentences: which variants cannot be told apart, or which is the best."""
    best: tuple[str, ...] = ()
    """Those that no other is shown to beat, the leader first. With `best=True`, those that were not dropped."""
    dropped: tuple[Dropped, ...] = ()
    """With `best=True`, the others, in the order in which they went."""

    @model_validator(mode="before")
    @classmethod
    def _add_findings(cls, fields: Any) -> Any:
        """Format 1 had none."""
        if not isinstance(fields, dict) or "findings" in fields:
            return fields
        board = cls(**fields, findings=())
        return {**fields, "findings": what_stands_apart(board.order, board.records)}

    @property
    def order(self) -> list[str]:
        """Every variant, the best first if they have a common scale."""
        return [standing.variant for standing in self.standings] or list(self.matrix)

    @property
    def records(self) -> Records:
        return {(x, y): met.better for x, row in self.matrix.items() for y, met in row.items() if met.n}


class RankedRun(Frozen):
    """A meeting of two variants. Its result is `<run_id>.json`, beside the ranking."""

    run_id: str
    variant_a: str
    variant_b: str
    status: Status


class Ranking(Frozen):
    format_version: int = FORMAT_VERSION
    ranking_id: str
    label: str | None = None
    created_at: str | None = None
    """Format 1 did not record it."""
    status: Status
    """`stopped_early` if `best=True` found the best before the tasks ran out."""
    cause: str | None = None
    """Why it was cut short."""
    variants: tuple[str, ...]
    baseline: str | None
    leaderboards: dict[str, Leaderboard]
    """By comparator key."""
    runs: tuple[RankedRun, ...]
    usage: Usage
    """`by_variant` goes by the variants' names."""
    cautions: tuple[str, ...]
    store_dir: Path | None = Field(None, exclude=True)
    """Where the results of its meetings are. It is not saved, and two rankings that differ only in it are equal."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ranking) and self.model_dump() == other.model_dump()

    def save(self, store_dir: str | os.PathLike[str]) -> Path:
        path = ranking_path(Path(store_dir), self.ranking_id)
        write_json(path, self.model_dump(mode="json"))
        return path


def ranking_path(store_dir: Path, ranking_id: str) -> Path:
    return store_dir / f"{ranking_id}.ranking.json"


def load_ranking(path: str | os.PathLike[str]) -> Ranking:
    ranking = read_document(
        Path(path), Ranking, missing=f"There is no ranking file {path}.", wrong=f"{path} is not a ranking file"
    )
    return ranking.model_copy(update={"store_dir": Path(path).parent})
