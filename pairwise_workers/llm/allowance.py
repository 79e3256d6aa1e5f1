"""Where a run that came through Redis may send a worker's secrets, and which of them."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass

from ag2.config import ModelConfig

from ..model.errors import InputError
from ..model.secrets import redact, remember_secret
from ..model.settings import EMBEDDED_STORAGE, Settings
from .configs import chosen_settings, local_reason
from .endpoint import endpoint_of

# Settings of AG2's configs that steer a request. Some providers put a region or a location into the host name.
_STEERING = re.compile(r"url$|host$|^region|^location$|^channel_options$|^profile_name$")


@dataclass(frozen=True)
class Allowance:
    """The default allows everything, which is right for what the user's own process built."""

    endpoints: Collection[str] = ()
    """Empty is any."""
    keys: Collection[str] | None = None
    """The variables that a run may name as holding a secret. None is any."""

    @classmethod
    def of(cls, settings: Settings) -> "Allowance":
        """Only its own user can reach an embedded run's Redis, so there any variable may be named."""
        is_embedded = (settings.storage_url or "").startswith(EMBEDDED_STORAGE)
        return cls(settings.allow_endpoints, None if is_embedded else settings.allow_keys)

    def check_config(self, config: ModelConfig) -> None:
        endpoint = endpoint_of(config)
        if endpoint.named_key is not None and endpoint.named_key not in endpoint.usual_key_variables:
            self.check_key(endpoint.named_key)
        if not self.endpoints:
            return
        if reason := local_reason(config):  # No controller sends such a config. A Host header could redirect the call.
            raise InputError(f"A model config of this run is refused, because {reason}.")
        for name, value in chosen_settings(config).items():
            if _STEERING.search(name):
                self.check_endpoint(name, str(value))

    def check_endpoint(self, what: str, value: str) -> None:
        if self.endpoints and value.rstrip("/") not in {entry.rstrip("/") for entry in self.endpoints}:
            raise InputError(
                redact(f"The {what} {value} is not in this worker's PAIRWISE_ALLOW_ENDPOINTS. If you trust it, add it.")
            )

    def check_key(self, variable: str) -> None:
        if self.keys is not None and variable not in self.keys:
            raise InputError(
                f"The run names the variable {variable}, which is not in this worker's PAIRWISE_ALLOW_KEYS. If runs "
                "may send its value, add it."
            )


def secret_from(variable: str) -> str:
    """A variable's value, which is redacted from then on. A worker has first passed its name to `check_key`."""
    if not (value := os.environ.get(variable, "").strip()):
        raise InputError(f"{variable} is not set. Set it to the key, wherever the run's cases are to run.")
    remember_secret(value)
    return value
