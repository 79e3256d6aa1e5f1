"""What a run is, as stored in Redis for every worker to read.

A run is a grid of *units*. Each row is one sample of a task, with a trace from each variant, at its *position* in the
run's shuffled order. Each *column* is a job to do for that row: first the variants, if the run produces its own traces,
then the comparators. A unit in a comparator's column is a case. One Celery task carries one unit.
"""

from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import Field

from .frozen import Frozen
from .options import RunOptions
from .provenance import Provenance
from .refs import Ref
from .version import __version__

T = TypeVar("T")

FINGERPRINT_PREFIX = "2-"
"""The fingerprints of release 0.1 have none."""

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
    """A comparator's key, or "a" or "b" for a variant."""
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

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.variants + self.comparators

    @property
    def width(self) -> int:
        return len(self.variants) + len(self.comparators)

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(column.key for column in self.comparators)

    @property
    def lanes(self) -> frozenset[Lane]:
        return frozenset(column.lane for column in self.columns)

    def side_of(self, column: int) -> int:
        """For a variant's column, the place of its trace in a pair."""
        return "ab".index(self.variants[column].key)

    def is_case(self, column: int) -> bool:
        return column >= len(self.variants)
