"""What comparators and variants alike tell the worker and the submission about themselves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from ag2.config import ModelConfig

from .codec import Pair

LIVE_OBJECT = 'it is a live object (name it with ref("module:name"))'


class RunsOn(Enum):
    SLOT = auto()
    """At once, on the slot's own thread, with no timeout. Only for a comparator that never waits."""
    MODEL_LOOP = auto()
    """On the event loop for our own model calls, which users' code can never block."""
    USERS_LOOP = auto()
    """On the event loop for users' code."""


class Metering(Enum):
    NO_CALLS = auto()
    METERED = auto()
    """Its model calls are counted and limited."""
    UNMETERED = auto()
    """It is known to call a model past the meter, so no limit can be kept."""
    UNKNOWN = auto()
    """The user's code, which may call a model by itself."""


class PlannedCall(NamedTuple):
    """A model call that the estimate expects."""

    config: ModelConfig | None
    """None if the model is not known before the run."""
    characters: int
    """Of all that is sent."""
    digest: bytes | None = None
    """What the cache would know its reply by."""


class PairCheck(ABC):
    """Looks at every pair of one run before anything is paid for. Checks that are equal are made once."""

    @abstractmethod
    def see(self, pair: Pair) -> None:
        """May refuse the run, with an `InputError`."""

    def conclude(self) -> list[str]:
        """May refuse the run too, or else returns what the user should know."""
        return []


class Component:
    """A comparator or a variant. The defaults are those of code that we know nothing about."""

    metering = Metering.UNKNOWN
    unmetered_reason = ""
    """With the cure, if its calls are `UNMETERED`."""
    knows_its_models = True
    """False if it makes metered calls to a model that `model_configs` may not list."""
    can_be_replayed = False
    """It does nothing but ask a `ChatModel`, so it can be run again and again until a batch has brought each reply."""

    @property
    def runs_on(self) -> RunsOn:
        """On a worker. A live object that needs an event loop gets its caller's."""
        return RunsOn.USERS_LOOP

    def model_configs(self, given: Sequence[ModelConfig]) -> list[ModelConfig]:
        """The configs that it is known to use, in a run whose `model_config` holds those given."""
        return []

    def own_urls(self) -> list[str]:
        """Where it sends requests, other than through a model config."""
        return []

    def secret_variables(self) -> list[str]:
        """The variables that it names as holding secrets."""
        return []

    def pair_checks(self) -> list[PairCheck]:
        """New ones, for one run."""
        return []
