"""What a run is, as stored in Redis for every worker to read.

A run is a grid of *units*. Each row is one sample of a task, with a trace from each variant, at its *position* in the
run's shuffled order. Each *column* is a job to do for that row: first the variants, if the run produces its own traces,
then the comparators. A unit in a comparator's column is a case. One Celery task carries one unit.

A *ranking* is a run with any number of variants. It has the comparators' columns once for each *meeting* of two.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import Field

from .frozen import Frozen
from .options import RunOptions
from .provenance import Provenance
from .refs import Ref
from .version import __version__

T = TypeVar("T")

FINGERPRINT_PREFIX = "2-"
"""The fingerprints of release 0.1 have none."""

_FileName = Annotated[str, Field(pattern=r"^\w[^/\x00]*$")]

Lane = Literal["fleet", "local"]
"""Who may run a column: any worker, or only the controller that holds its live object."""


class Unit(NamedTuple):
    position: int
    column: int


class Wave(NamedTuple):
    """Pairs whose units go out as one chord, and whose outcomes are stored together."""

    generation: int
    start: int
    """The position of its first pair."""
    pairs: int

    @property
    def name(self) -> str:
        return f"{self.generation}-{self.start}-{self.pairs}"

    @classmethod
    def parse(cls, name: str | bytes) -> "Wave":
        return cls(*map(int, (name if isinstance(name, str) else name.decode()).split("-")))

    def has(self, unit: Unit) -> bool:
        return self.start <= unit.position < self.start + self.pairs


class Sides(Frozen, Generic[T]):
    """Something that A and B each have. Also reads as `sides["a"]`."""

    a: T
    b: T

    def __getitem__(self, side: str) -> T:
        return {"a": self.a, "b": self.b}[side]


class ConfigSpec(Frozen):
    """One of AG2's model configs, by class name, with the settings that differ from its defaults."""

    name: str
    settings: dict[str, Any]


class Column(Frozen):
    """How a worker gets a comparator or a variant."""

    key: str
    """A comparator's key. For a variant "a" or "b", or in a ranking its name."""
    kind: str
    """The name of a built-in, or "ref", or "live" for an object in the controller."""
    ref: Ref | None = None
    arguments: dict[str, Any] = {}

    @property
    def lane(self) -> Lane:
        return "local" if self.kind == "live" else "fleet"


class Inputs(Frozen):
    """What pairing and reading found, for the result."""

    unmatched: Sides[list[str]] = Sides[list[str]](a=[], b=[])
    repeated: Sides[list[str]] = Sides[list[str]](a=[], b=[])
    skipped: list[str] = []
    notes: list[str] = []
    provenance: Provenance = Provenance()
    repeats: int = Field(1, ge=1)
    """How many samples of each task were asked for."""
    numbered: bool = False
    """Where both sides have several traces for a task, they met in their order. Otherwise all of A's met B's last."""
    seed: int = Field(0, ge=0)
    """Of the shuffled order."""


class RankingInputs(Inputs):
    """Its provenance has the variants by name."""

    meetings: list[Inputs]


class MeetingSpec(Frozen):
    """Two variants of a ranking. Their result is that of an ordinary run with this id and fingerprint."""

    run_id: str
    fingerprint: str
    a: int
    b: int
    """Places among the names."""
    pairs: int
    variants: tuple[int, ...]
    """The columns of those of the two whose traces the run produces."""
    missing: tuple[float, float] = (0, 0)
    """How many of the other's tasks A lacks, and how many B does, for each task that they share."""


class RankingSpec(Frozen):
    ranking_id: str
    """Also the run's id, unless an ordinary run has that."""
    names: tuple[str, ...]
    baseline: str | None
    meetings: tuple[MeetingSpec, ...]
    traces: int
    """How many the variants are to produce."""
    has_like_samples: bool
    """Every task has `repeats` rows."""


class InRanking(Frozen):
    """What a meeting's result records of the ranking, whose file has its questions and answers."""

    ranking_id: _FileName
    run_id: _FileName
    fingerprint: _FileName
    meeting: int = Field(ge=0)
    pairs: int = Field(ge=0)
    """How many pairs the verdicts are to rest on. The positions are the ranking's, so they do not tell."""


class StorageSpec(Frozen):
    """Where a run's traces and closed waves are."""

    kind: Literal["redis", "objects", "file"] = "redis"
    url: str | None = None
    """The submitter's, for messages. Each process uses its own."""
    place: str = ""
    """Differs for each upload. In an object store, the prefix of the run's objects."""
    block_pairs: int = 256


class RunSpec(Frozen):
    run_id: str
    version: str = __version__
    fingerprint: str
    """A digest of the inputs. One `run_id` goes with one fingerprint."""
    created_at: str
    label: str | None
    variant_a: str
    variant_b: str
    pairs: int
    """The rows of the grid."""
    repeats: int = 1
    """The samples of each task. They are neighbours, in A's order and in the shuffled one."""
    variants: tuple[Column, ...]
    """Those whose traces the run produces."""
    comparators: tuple[Column, ...]
    config: ConfigSpec | None = None
    """The `model_config` of every task, for the variants."""
    api_keys: tuple[str, ...] = ()
    """Optional API keys, by name, that some workers have. A worker without them stays out of the run."""
    code: dict[str, str] = {}
    """A digest of the user's source behind the refs, by module. A worker with other code stays out."""
    missing: int = 0
    """Tasks that A has and B lacks. They are no pairs, but count against B in the gate and in early stopping."""
    keep_thinking: bool = False
    """The built-in comparators take `<think>` text for part of the answer."""
    storage: StorageSpec = StorageSpec()
    concurrency: int | None
    options: RunOptions
    was_watched: bool = False
    """It had `stop_early` before it was resumed. It keeps the stricter test, or it would get a second chance."""
    store_dir: str | None = None
    """Where the submitter wants the result file."""
    ranking: RankingSpec | None = None
    """A ranking has no `variant_a` and `variant_b`. With `stop_early` it looks for the best."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.ranking.names if self.ranking else (self.variant_a, self.variant_b)

    @property
    def meetings(self) -> tuple[MeetingSpec, ...]:
        """None in an ordinary run."""
        return self.ranking.meetings if self.ranking else ()

    @property
    def finds_best(self) -> bool:
        return self.ranking is not None and self.options.stop_early

    @property
    def members(self) -> tuple[Column, ...]:
        """Each variant and comparator once."""
        return self.variants + self.comparators

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.variants + self.comparators * (len(self.meetings) or 1)

    @property
    def width(self) -> int:
        return len(self.variants) + len(self.comparators) * (len(self.meetings) or 1)

    @property
    def cases(self) -> int:
        return len(self.comparators) * (sum(meeting.pairs for meeting in self.meetings) if self.ranking else self.pairs)

    @property
    def traces(self) -> int:
        """How many the variants are to produce."""
        return self.ranking.traces if self.ranking else self.pairs * len(self.variants)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(column.key for column in self.comparators)

    @property
    def lanes(self) -> frozenset[Lane]:
        return frozenset(column.lane for column in self.members)

    def side_of(self, column: int) -> int:
        """For a variant's column, the place of its trace in a row."""
        return column if self.ranking else "ab".index(self.variants[column].key)

    def is_case(self, column: int) -> bool:
        return column >= len(self.variants)

    def member_of(self, column: int) -> int:
        """Its place among `members`."""
        first = len(self.variants)
        return column if column < first else first + (column - first) % len(self.comparators)

    def column(self, number: int) -> Column:
        return self.members[self.member_of(number)]

    def meeting_of(self, column: int) -> int:
        """For a case's column. An ordinary run counts as meeting 0."""
        return (column - len(self.variants)) // len(self.comparators)

    def columns_of(self, meeting: int) -> range:
        first = len(self.variants) + meeting * len(self.comparators)
        return range(first, first + len(self.comparators))

    def variants_for(self, column: int) -> Sequence[int]:
        """The columns whose traces a unit of this column needs."""
        if not self.is_case(column):
            return ()
        return self.meetings[self.meeting_of(column)].variants if self.ranking else range(len(self.variants))

    def rivals_in(self, column: int) -> tuple[str, ...]:
        """The names of A and B, if this is the column of a case of a ranking."""
        if self.ranking is None or not self.is_case(column):
            return ()
        meeting = self.meetings[self.meeting_of(column)]
        return self.names[meeting.a], self.names[meeting.b]

    def of_meeting(self, number: int) -> "RunSpec":
        """A meeting as a run of its own, with the comparators as its only columns."""
        meeting, (a, b) = self.meetings[number], self.rivals_in(self.columns_of(number)[0])
        own = {name: getattr(meeting, name) for name in ("run_id", "fingerprint", "pairs")}
        return self.model_copy(update={**own, "variant_a": a, "variant_b": b, "variants": (), "ranking": None})
