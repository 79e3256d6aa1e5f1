"""Whether the live workers can serve this release's runs, and serve them alike."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from ...ledger.connection import Connection
from ...ledger.fleet import WorkerCard
from ...ledger.metrics import backlogs
from ...model.health import PATIENCE_SECONDS
from ...model.status import Status
from ...model.text import sample
from ...model.version import __version__
from .finding import Finding, fine, problem, warning


def examine_workers(redis: Connection, everyone: list[WorkerCard]) -> Iterator[Finding]:
    cards = [card for card in everyone if not card.in_controller]
    if cards:
        slots, busy = sum(card.slots for card in cards), sum(card.busy for card in cards)
        yield fine("Workers", f"{len(cards)} live, with {slots} slots, {busy} of them busy.")
        yield _versions(cards)
        yield _alike("Includes", cards, lambda card: card.include, "Give them all the same PAIRWISE_INCLUDE.")
        yield _alike("API keys", cards, lambda card: card.api_keys, "Set the same key variables on all of them.")
    else:
        cure = "Start `pairwise worker` with this URL and namespace, unless the fleet scales from zero."
        yield warning("Workers", "None is live.", cure)
    if stalled := [card.name for card in cards if card.stalled_seconds > PATIENCE_SECONDS]:
        yield problem("Workers", f"No progress on {sample(stalled)}.", "Restart them. Their cases go to the others.")
    for run in backlogs(redis, everyone):
        refusals = {review.refusal for card in cards if (review := card.runs.get(run.run_id)) and review.refusal}
        if refusals:
            report = problem if run.status is Status.WAITING_FOR_WORKERS else warning
            yield report("Runs", f"Workers refuse {run.run_id}.", " ".join(sorted(refusals)))
        elif run.status is Status.WAITING_FOR_WORKERS:
            cure = "Start a worker." if run.slots_wanted else "Run its script again with resume=True, or cancel it."
            yield warning("Runs", f"Nobody serves {run.run_id}.", cure)


def _versions(cards: list[WorkerCard]) -> Finding:
    others = [card for card in cards if card.version != __version__]
    if not others:
        return fine("Versions", f"All run {__version__}, as this machine does.")
    report = problem if len(others) == len(cards) else warning
    return report(
        "Versions",
        f"This machine runs {__version__}, and {grouped(others, lambda card: [card.version])}.",
        "A worker serves only its own release's runs. Install one version everywhere.",
    )


def _alike(topic: str, cards: list[WorkerCard], values_of: Callable[[WorkerCard], list[str]], cure: str) -> Finding:
    if len({frozenset(values_of(card)) for card in cards}) == 1:
        return fine(topic, f"{', '.join(values_of(cards[0])) or 'None'} on every worker.")
    return warning(topic, f"They differ, so some workers stay out of some runs: {grouped(cards, values_of)}.", cure)


def grouped(cards: list[WorkerCard], values_of: Callable[[WorkerCard], list[str]]) -> str:
    names = defaultdict(list)
    for card in cards:
        names[", ".join(sorted(values_of(card))) or "none"].append(card.name)
    return "; ".join(f"{values} on {sample(sorted(group), 3)}" for values, group in sorted(names.items()))
