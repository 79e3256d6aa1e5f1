"""What is refused before any work is paid for."""

import logging
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..llm.endpoint import endpoint_of
from ..llm.prices import missing_price
from ..model.codec import Pair
from ..model.component import Metering
from ..model.errors import InputError
from ..model.options import RunOptions
from ..model.text import sample
from ..variants.variant import Variant
from ..worker.plan import Component, ModelConfigs, configs_in
from .misreading import misreading_checks

logger = logging.getLogger(__name__)


def writable_folder(store_dir: str | os.PathLike[str] | None) -> Path | None:
    if not store_dir:
        return None
    folder = Path(store_dir).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"store_dir {store_dir} cannot be written ({error.strerror}). Choose another folder."
        ) from error
    return folder


def check_concurrency(concurrency: object) -> int | None:
    if concurrency is None:
        return None
    if not isinstance(concurrency, int) or isinstance(concurrency, bool):
        raise InputError(f"concurrency must be a whole number or None, not {concurrency!r}.")
    return max(1, concurrency)  # As in AG2.


def check_repeats(repeats: object) -> int:
    if not isinstance(repeats, int) or isinstance(repeats, bool) or repeats < 1:
        raise InputError(f"repeats must be a whole number from 1 up, not {repeats!r}.")
    return repeats


def check_limits(components: Sequence[Component], model_config: ModelConfigs, options: RunOptions) -> None:
    """A limit that cannot hold is refused, and one that may not is warned of."""
    endpoints = {endpoint_of(config) for config in configs_in(components, model_config)}
    for endpoint in endpoints if options.max_cost is not None else ():
        if problem := missing_price(endpoint, options.prices):
            raise InputError(problem)
    limits = " and ".join(name for name in ("max_cost", "max_tokens", "rpm", "tpm") if getattr(options, name))
    for component in components:
        if component.metering is Metering.UNMETERED:
            if limits:
                raise InputError(f"{limits} cannot be kept. {component.unmetered_reason}")
            logger.warning("%s", component.unmetered_reason)
        elif limits and component.metering is Metering.UNKNOWN:
            name = component.name if isinstance(component, Variant) else component.key
            logger.warning("If %r calls a model by itself, those calls escape %s.", name, limits)
    if all(component.knows_its_models for component in components):
        models = sorted(endpoint.model for endpoint in endpoints)
        for name in ("rpm", "tpm"):
            by_model = getattr(options, name)
            if isinstance(by_model, dict) and by_model and not set(by_model) & set(models):
                logger.warning("%s names %s, but this run calls %s.", name, sample(list(by_model)), sample(models))


class PairChecks:
    """Looks at every pair as it is loaded."""

    def __init__(self, components: Sequence[Component]) -> None:
        checks = [check for component in components for check in component.pair_checks()]
        self._checks = [check for index, check in enumerate(checks) if check not in checks[:index]]
        self._checks += misreading_checks(components)

    def see(self, pair: Pair) -> None:
        for check in self._checks:
            check.see(pair)

    def conclude(self) -> list[str]:
        """Raises, or returns what the user should know."""
        return [note for check in self._checks for note in check.conclude()]
