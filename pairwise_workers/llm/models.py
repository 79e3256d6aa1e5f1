"""From a model's name, as users write it, to one of AG2's configs."""

import re
from collections.abc import Mapping
from typing import Any

import ag2.config
from ag2.config import ModelConfig

from ..model.errors import InputError
from ..model.spec import ConfigSpec
from .configs import from_spec

PROVIDERS = {
    name.removesuffix("Config").lower(): name
    for name in ag2.config.__all__
    if name.endswith("Config") and name != "ModelConfig"
}


def _provider(name: str) -> str:
    return re.sub(r"[-_]", "", name.lower())


def split_model(text: str) -> tuple[str, str] | None:
    """The two parts of "provider/model", if it begins with a known provider."""
    provider, _, model = text.partition("/")
    return (provider, model) if model and _provider(provider) in PROVIDERS else None


def config_of(provider: str, model: str, url: str | None, settings: Mapping[str, Any]) -> ModelConfig:
    if (name := PROVIDERS.get(_provider(provider))) is None:
        raise InputError(f"There is no provider {provider!r}. Use one of {', '.join(PROVIDERS)}.")
    if url is not None and not re.match(r"https?://[^/\s]+", url):
        raise InputError(f"The URL of {model} must start with http:// or https://, as in http://127.0.0.1:8000/v1.")
    place = {} if url is None else {"host" if name == "OllamaConfig" else "base_url": url}
    return from_spec(ConfigSpec(name=name, settings={"model": model, **place, **settings}))
