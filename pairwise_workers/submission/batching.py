"""Telling the user what a batch run will not batch."""

import logging
from collections.abc import Sequence

from ..comparators.comparator import Comparator
from ..llm.batch.api import BatchApi
from ..llm.batch.choice import NO_API, batch_api
from ..model.component import Metering
from ..model.errors import InputError
from ..variants.variant import Variant
from ..worker.plan import ModelConfigs
from .columns import Member

logger = logging.getLogger(__name__)


def batch_apis(members: Sequence[Member], model_config: ModelConfigs) -> list[BatchApi | str]:
    """Each member's, or why it has none."""
    components = [member.component for member in members]
    is_timed = any(isinstance(component, Comparator) and component.reads_durations for component in components)
    return [batch_api(c, model_config, is_timed=is_timed and isinstance(c, Variant)) for c in components]


def check_batching(members: Sequence[Member], model_config: ModelConfigs) -> None:
    found = batch_apis(members, model_config)
    direct = [
        (member.title, why)
        for member, why in zip(members, found, strict=True)
        if isinstance(why, str) and member.component.metering is not Metering.NO_CALLS
    ]
    if not any(isinstance(api, BatchApi) for api in found):
        if lacking := next((why for _, why in direct if NO_API in why), None):
            raise InputError(f"{lacking}. Run without --batch.")
        logger.warning("Nothing in this run can go in a batch, so --batch saves nothing.")
    for title, why in direct:
        logger.warning("The %s is not batched, and runs as usual at the full price: %s.", title, why)
