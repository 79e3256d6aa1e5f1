"""Who is alive, and which runs want workers."""

from contextlib import suppress
from uuid import uuid4

from pydantic import BaseModel

from ..model.errors import Disconnected
from ..model.packing import pack, unpack
from ..model.spec import Lane
from .connection import Connection, Script, as_dict

_WORKERS = Script("workers")
_DATA_ID = Script("data_id")


class RunReview(BaseModel):
    """What a worker made of one run."""

    revision: str
    lanes: list[Lane] = []
    """The lanes that it serves."""
    refusal: str | None = None
    """Why it does not serve the fleet lane."""


class WorkerCard(BaseModel):
    """What a worker advertises. Unknown fields are ignored, since the card may be of another release."""

    id: str
    name: str
    version: str
    slots: int = 0
    busy: int = 0
    stalled_seconds: float = 0
    """How long its consumer has not answered, or a slot has been held by work that has ended."""
    in_controller: bool = False
    include: list[str] = []
    api_keys: list[str] = []
    """Names of the variables that are set. Never their values."""
    storage_url: str | None = None
    runs: dict[str, RunReview] = {}


class Fleet:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self._cards = f"{redis.namespace}:workers"

    def announce(self, card: WorkerCard, seconds: float) -> None:
        """Publish a card for so long."""
        self._redis.run(_WORKERS(self._cards, card.id, pack(card.model_dump()), round(seconds * 1000)))

    def withdraw(self, card: WorkerCard) -> None:
        with suppress(Disconnected):  # Then it lapses.
            self.announce(card, 0)

    def workers(self) -> list[WorkerCard]:
        return [WorkerCard.model_validate(unpack(card)) for card in self._redis.run(_WORKERS(self._cards))[0]]

    def forget_workers(self) -> None:
        self._redis.call("DEL", self._cards, f"{self._cards}:alive")

    def watch(self, seconds: int) -> None:
        """Ask the workers to send Celery's task events for so long."""
        self._redis.call("SET", f"{self._redis.namespace}:watched", 1, "EX", seconds)

    def is_watched(self) -> bool:
        return bool(self._redis.call("EXISTS", f"{self._redis.namespace}:watched"))

    def data_id(self) -> bytes:
        """A token that lasts as long as Redis's data. It tells a run that was deleted from one that was lost."""
        return bytes(self._redis.run(_DATA_ID(f"{self._redis.namespace}:birth", uuid4().hex))[0])

    def take_turn(self, chore: str, seconds: int) -> bool:
        """True for one caller in so many seconds."""
        return bool(self._redis.call("SET", f"{self._redis.namespace}:turn:{chore}", 1, "NX", "EX", seconds))

    def active_runs(self, *, of_format_1: bool = False) -> dict[str, str]:
        """Each live run with the revision of its spec, and with "" each run that has only just ended."""
        flat = self._redis.call("HGETALL", f"{self._redis.namespace}:{'active' if of_format_1 else 'live'}")
        return {run_id: revision.decode() for run_id, revision in as_dict(flat).items()}

    def live_runs(self) -> list[str]:
        """Of either format."""
        listed = (self.active_runs(of_format_1=True) | self.active_runs()).items()
        return [run_id for run_id, revision in listed if revision]
