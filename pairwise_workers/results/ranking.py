"""Several variants on one scale, and the file that keeps it."""

import os
from pathlib import Path

from ..model.documents import read_document
from ..model.frozen import Frozen
from ..model.status import Status
from ..model.usage import Spend
from ..stats.tally import Interval
from .files import write_json

FORMAT_VERSION = 1


class Standing(Frozen):
    variant: str
    rating: float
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
    """The better of the two, if that holds after allowing for the number of runs."""


class Leaderboard(Frozen):
    standings: tuple[Standing, ...]
    """Best first. Empty if the variants have no common scale; `cautions` then says why."""
    matrix: dict[str, dict[str, Meeting]]
    """`matrix[x][y]` is x's record against y, where they met."""
    cautions: tuple[str, ...]


class RankedRun(Frozen):
    """Its result is `<run_id>.json`, beside the ranking."""

    run_id: str
    variant_a: str
    variant_b: str
    status: Status


class Ranking(Frozen):
    format_version: int = FORMAT_VERSION
    ranking_id: str
    status: Status
    """`complete`, or how the first run that was cut short ended."""
    variants: tuple[str, ...]
    baseline: str | None
    leaderboards: dict[str, Leaderboard]
    """By comparator key."""
    runs: tuple[RankedRun, ...]
    usage: Spend
    cautions: tuple[str, ...]

    def save(self, store_dir: str | os.PathLike[str]) -> Path:
        path = ranking_path(Path(store_dir), self.ranking_id)
        write_json(path, self.model_dump(mode="json"))
        return path


def ranking_path(store_dir: Path, ranking_id: str) -> Path:
    return store_dir / f"{ranking_id}.ranking.json"


def load_ranking(path: str | os.PathLike[str]) -> Ranking:
    return read_document(
        Path(path), Ranking, missing=f"There is no ranking file {path}.", wrong=f"{path} is not a ranking file"
    )
