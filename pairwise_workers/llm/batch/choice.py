"""Which batch API a component's calls can go through."""

import dataclasses
from typing import cast

from ag2.config import ModelConfig, OpenAIConfig

from ...model.component import Component
from ...model.packing import is_plain
from ..configs import chosen_settings
from ..endpoint import endpoint_of, is_provider_config
from ..openai_chat import OpenAIRequest
from .anthropic import AnthropicBatches
from .api import BatchApi
from .openai import OpenAIBatches

NO_API = "has no batch API that this can use"


def batch_api(
    component: Component, given: ModelConfig | dict[str, ModelConfig] | None, *, is_timed: bool
) -> BatchApi | str:
    """Or else why there is none. `given` is the run's `model_config`."""
    if not component.can_be_replayed:
        return "only a judge without middleware, a prompt and a model can be batched"
    if is_timed:
        return "a comparator reads how long it takes"
    if not (configs := component.model_configs([] if given is None or isinstance(given, dict) else [given])):
        return "it has a model config for each task"
    config = configs[0]
    if is_provider_config(config) and dataclasses.is_dataclass(config) and getattr(config, "streaming", False):
        config = dataclasses.replace(config, streaming=False)
    if OpenAIRequest.serves(config):
        return OpenAIBatches(cast(OpenAIConfig, config))
    if is_provider_config(config) and type(config).__name__ == "AnthropicConfig" and is_plain(chosen_settings(config)):
        return AnthropicBatches(config)
    return f"{endpoint_of(config)} {NO_API}. That takes an OpenAIConfig or an AnthropicConfig with no object in it"
