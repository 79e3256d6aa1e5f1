"""The endpoints to which a run may send a worker's API keys."""

import re
from collections.abc import Collection

from ag2.config import ModelConfig

from ..model.errors import InputError
from ..model.secrets import redact
from .configs import chosen_settings, local_reason

# Settings of AG2's configs that steer a request. Some providers put a region or a location into the host name.
_STEERING = re.compile(r"url$|host$|^region|^location$|^channel_options$|^profile_name$")


def check_allowed(config: ModelConfig, allowed: Collection[str]) -> None:
    """Refuse a config from Redis that names a destination which is not listed. An empty list allows any."""
    if not allowed:
        return
    if reason := local_reason(config):  # No controller sends such a config. A Host header could redirect the call.
        raise InputError(f"A model config of this run is refused, because {reason}.")
    listed = {entry.rstrip("/") for entry in allowed}
    for name, value in chosen_settings(config).items():
        if _STEERING.search(name) and str(value).rstrip("/") not in listed:
            raise InputError(
                redact(f"The {name} {value} is not in this worker's PAIRWISE_ALLOW_ENDPOINTS. If you trust it, add it.")
            )
