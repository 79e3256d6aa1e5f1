"""What is refused before any work is paid for."""

import logging
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..comparators.free import AgainstReference, Free, accepted_answers
from ..comparators.judge import Judge, is_ag2s_judge
from ..llm.endpoint import endpoint_of
from ..llm.prices import missing_price
from ..model.answers import questions
from ..model.codec import Pair
from ..model.errors import InputError
from ..model.options import RunOptions
from ..model.text import sample
from ..variants.variant import Variant
from ..worker.plan import Component, ModelConfigs, configs_in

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


def check_limits(components: Sequence[Component], model_config: ModelConfigs, options: RunOptions) -> None:
    """A limit that cannot hold is refused, and one that may not is warned of."""
    endpoints = {endpoint_of(config) for config in configs_in(components, model_config)}
    for endpoint in endpoints if options.max_cost is not None else ():
        if problem := missing_price(endpoint, options.prices):
            raise InputError(problem)
    limits = " and ".join(name for name in ("max_cost", "max_tokens", "rpm", "tpm") if getattr(options, name))
    for component in components:
        if is_ag2s_judge(component):
            problem = (
                "AG2's own pairwise_judge makes calls that are neither counted, cached nor limited. "
                "Import pairwise_judge from pairwise_workers, which takes the same arguments."
            )
            if limits:
                raise InputError(f"{limits} cannot be kept. {problem}")
            logger.warning("%s", problem)
        elif limits and not isinstance(component, Variant | Judge | Free):
            logger.warning("If %r calls a model by itself, those calls escape %s.", component.key, limits)
    # A factory's model is not known until it is called.
    if not any(isinstance(component, Variant) and component.agent is None for component in components):
        models = sorted(endpoint.model for endpoint in endpoints)
        for name in ("rpm", "tpm"):
            by_model = getattr(options, name)
            if isinstance(by_model, dict) and by_model and not set(by_model) & set(models):
                logger.warning("%s names %s, but this run calls %s.", name, sample(list(by_model)), sample(models))


class PairChecks:
    """Looks at every pair as it is loaded."""

    def __init__(self, components: Sequence[Component]) -> None:
        self._own_checks = [check for component in components if (check := getattr(component, "check_pair", None))]
        self._need_reference = [component.key for component in components if isinstance(component, AgainstReference)]
        self._has_judge = any(isinstance(component, Judge) for component in components)
        self._pairs = self._without_question = 0

    def see(self, pair: Pair) -> None:
        self._pairs += 1
        for check in self._own_checks:
            check(pair)
        if self._need_reference and accepted_answers(pair.known_task.reference_outputs):
            self._need_reference = []
        if self._has_judge and not questions(pair.known_task, *filter(None, (pair.a, pair.b))):
            self._without_question += 1

    def conclude(self) -> list[str]:
        """Raises, or returns what the user should know."""
        if self._pairs and self._need_reference:
            raise InputError(
                f"{self._need_reference[0]} needs references, and no pair has one. Pass a suite whose tasks have "
                'reference_outputs={"answer": ...}, or files with a "reference" column.'
            )
        if self._without_question:
            return [f"The judge is not shown the question of {self._without_question} pair(s). Pass a suite."]
        return []
