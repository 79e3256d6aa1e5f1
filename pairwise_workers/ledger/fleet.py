"""Who is alive, and which runs want workers."""

from contextlib import suppress
from uuid import uuid4

from pydantic import BaseModel

from ..model.packing import pack, unpack
from ..model.spec import Lane
from .connection import Connection, Disconnected, Script, as_dict

_WORKERS = Script("workers")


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
        key = f"{self._redis.namespace}:birth"
        return bytes(self._redis.run(("SET", key, uuid4().hex, "NX"), ("GET", key))[1] or b"")

    def active_runs(self) -> dict[str, str]:
        """Each live run with the revision of its spec, and with "" each run that has only just ended."""
        flat = self._redis.call("HGETALL", f"{self._redis.namespace}:active")
        return {run_id: revision.decode() for run_id, revision in as_dict(flat).items()}
