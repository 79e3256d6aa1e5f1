"""From a model's name, as users write it, to one of AG2's configs."""

import os
import re
from collections.abc import Mapping
from typing import Any

import ag2.config
from ag2.config import ModelConfig

from ..model.errors import InputError
from ..model.spec import ConfigSpec
from .configs import chosen_settings, from_spec, local_reason
from .endpoint import HOSTED
from .keys import SETTING

PROVIDERS = {
    name.removesuffix("Config").lower(): name
    for name in ag2.config.__all__
    if name.endswith("Config") and name != "ModelConfig"
} | dict.fromkeys(HOSTED, "OpenAIConfig")
_URL_SETTINGS = {"OllamaConfig": "host", "BedrockConfig": "endpoint_url", "MistralConfig": "server_url"}


def _provider(name: str) -> str:
    return re.sub(r"[-_]", "", name.lower())


def split_model(text: str) -> tuple[str, str] | None:
    """The two parts of "provider/model", if it begins with a known provider."""
    provider, _, model = text.partition("/")
    return (provider, model) if model and _provider(provider) in PROVIDERS else None


def config_of(provider: str, model: str, url: str | None, settings: Mapping[str, Any]) -> ModelConfig:
    if (name := PROVIDERS.get(_provider(provider))) is None:
        raise InputError(f"There is no provider {provider!r}. Use one of {', '.join(PROVIDERS)}.")
    if service := HOSTED.get(_provider(provider)):
        url = url or settings.get("base_url") or service.url or os.environ.get(service.url_variable)
        if not url:
            raise InputError(
                f"{provider}/{model} needs its resource's URL, such as https://NAME.openai.azure.com. Give it "
                f"(--judge-url, or url in a run file), or set {service.url_variable}."
            )
        url = re.sub(r"^(https?://[^/?]+)/?$", r"\1/openai/v1", url) if service.url_variable else url
        settings = {**({} if "api_key" in settings else {SETTING: service.key_variables[0]}), **settings}
    if url is not None and not re.match(r"https?://[^/\s]+", url):
        raise InputError(f"The URL of {model} must start with http:// or https://, as in http://127.0.0.1:8000/v1.")
    # Azure's portal shows the URL of the route, and not of the API.
    place = {} if url is None else {_URL_SETTINGS.get(name, "base_url"): re.sub(r"/chat/completions(?=\?|$)", "", url)}
    return from_spec(ConfigSpec(name=name, settings={"model": model, **place, **settings}))


def at_its_provider(config: ModelConfig) -> ModelConfig:
    """The config that the model "provider/model" means, where its calls would go to OpenAI, which has no such names.

    Other servers do have them. Whether OPENAI_BASE_URL names one is known only in the process that makes the calls.
    """
    if type(config).__name__ != "OpenAIConfig" or local_reason(config) or os.environ.get("OPENAI_BASE_URL"):
        return config
    settings = chosen_settings(config)
    parts = split_model(str(settings.pop("model")))
    return config if parts is None or "base_url" in settings else config_of(*parts, None, settings)


def config_named(name: str, url: str | None = None, settings: Mapping[str, Any] | None = None) -> ModelConfig:
    if (parts := split_model(name)) is None:
        raise InputError(
            f"Write the model {name!r} as provider/model, such as openai/{name}. The providers are "
            f"{', '.join(PROVIDERS)}. For a server that speaks OpenAI's API, use openai and give its URL."
        )
    return config_of(*parts, url, settings or {})
