"""Whether this machine can use the fleet's storage, and whether the workers name the same one."""

from collections.abc import Iterator

from ...ledger.fleet import WorkerCard
from ...model.errors import StorageError
from ...model.settings import Settings
from ...model.version import __version__
from ...storage.bucket import Bucket
from .finding import Finding, fine, problem, warning
from .workers import grouped


def examine_storage(settings: Settings) -> Finding:
    """A missing folder is not made: that would hide a share that is not mounted."""
    if settings.storage_url is None:
        return fine(
            "Storage",
            "PAIRWISE_STORAGE_URL is not set, so traces are kept in Redis. A run must fit in its memory, and only the "
            "first to save a result gets the traces.",
        )
    try:
        Bucket(settings.storage_url).probe(settings.namespace)
    except StorageError as error:
        return problem("Storage", str(error), "")  # Our errors hold their cure.
    return fine("Storage", f"This machine can write, read, list and delete at {settings.storage_url}.")


def examine_workers_storage(settings: Settings, everyone: list[WorkerCard]) -> Iterator[Finding]:
    """Workers of another release are left out, since they serve none of this machine's runs."""
    cards = [card for card in everyone if not card.in_controller and card.version == __version__]
    ours = _plain(settings.storage_url)
    if others := [card for card in cards if _plain(card.storage_url) != ours]:
        report = problem if ours and len(others) == len(cards) else warning
        theirs = grouped(others, lambda card: [card.storage_url] if card.storage_url else [])
        yield report(
            "Workers' storage",
            f"This machine names {ours or 'none'}, and it is {theirs}.",
            "Give the workers, the controllers and Flower the same PAIRWISE_STORAGE_URL.",
        )
    elif cards and ours:
        yield fine("Workers' storage", f"{ours} on every worker.")


def _plain(url: str | None) -> str:
    return (url or "").rstrip("/")
