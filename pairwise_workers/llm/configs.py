"""AG2's model configs as plain data, for those that hold no secret and no object."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import ag2.config
from ag2.config import ModelConfig

from ..model.errors import InputError
from ..model.packing import is_plain
from ..model.secrets import (
    SECRET_NAME,
    describe,
    named_texts,
    names_a_secret,
    redact_strings,
    remember_secret,
    remember_spellings,
    secrets_in_query,
)
from ..model.spec import ConfigSpec
from .endpoint import endpoint_of, is_provider_config
from .keys import SETTING, NamedKey
from .prices import charges_for_cache_writes

_PRIVATE = ("headers", "default_query")
_HOW_NOT_WHAT = ("timeout", "timeout_ms", "request_timeout", "max_retries", "streaming", SETTING)


def chosen_settings(config: ModelConfig) -> dict[str, Any]:
    """The fields of one of AG2's configs that differ from their defaults. A named key is given as its name."""
    chosen = {}
    for field in dataclasses.fields(config):  # type: ignore[arg-type]
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        value = getattr(config, field.name)
        if isinstance(value, NamedKey):
            chosen[SETTING] = value.variable
        elif value is not default and value != default:
            chosen[field.name] = value
    return chosen


def remember_secrets(config: ModelConfig) -> list[str]:
    """Have all that the config holds redacted from now on. Returns the settings that have one somewhere inside."""
    remember_secret(getattr(config, "api_key", None))
    if not is_provider_config(config) or not dataclasses.is_dataclass(config):
        return []
    holders = []
    for name, value in chosen_settings(config).items():
        for secret in _secrets_in(name, value):
            holders.append(name)
            remember_spellings(secret)
    return holders


def _secrets_in(setting: str, value: Any) -> list[str]:
    if setting.endswith(("url", "host")):
        return secrets_in_query(str(value))
    in_head = setting.endswith(_PRIVATE)
    return [
        text
        for name, text in named_texts(value)
        if text and (names_a_secret(name, in_model_call=not in_head) or (in_head and name.lower() == "code"))
    ]


def local_reason(config: ModelConfig) -> str | None:
    """Why the config cannot go to a worker, if it cannot."""
    if not is_provider_config(config) or not dataclasses.is_dataclass(config):
        return f"its {type(config).__name__} is not one of AG2's provider configs"
    holders = remember_secrets(config)
    for name, value in chosen_settings(config).items():
        if SECRET_NAME.search(name):
            remember_secret(value)
            return f"its config has its own {name} (leave it out, or name its variable with key_from)"
        if name in holders:
            return f"its config's {name} may hold a secret"
        if name.endswith(_PRIVATE) or not is_plain(value) or repr(redact_strings(value)) != repr(value):
            return f"its config's {name} is an object, or may hold a secret"
    return None


def to_spec(config: ModelConfig) -> ConfigSpec:
    return ConfigSpec(name=type(config).__name__, settings=chosen_settings(config))


def from_spec(spec: ConfigSpec) -> ModelConfig:
    if spec.name not in ag2.config.__all__ or not spec.name.endswith("Config"):
        raise InputError(f"{spec.name!r} is not one of AG2's model configs.")
    try:
        config = with_settings(getattr(ag2.config, spec.name), spec.settings)
    except (ImportError, TypeError) as error:
        raise InputError(f"Cannot build {spec.name}: {describe(error)}") from error
    return config


def with_settings(kind: type[ModelConfig], settings: Mapping[str, Any]) -> ModelConfig:
    """The inverse of `chosen_settings`."""
    key = {"api_key": NamedKey(settings[SETTING])} if SETTING in settings else {}
    return kind(**{name: value for name, value in settings.items() if name != SETTING}, **key)


def cache_identity(config: ModelConfig) -> dict[str, Any] | None:
    """The settings that shape a reply. None if they cannot be known, so that replies must not be cached."""
    if not is_provider_config(config) or not dataclasses.is_dataclass(config):
        return None
    remember_secrets(config)  # A result describes a variant by these settings.
    settings = {
        name: value
        for name, value in chosen_settings(config).items()
        if name not in _HOW_NOT_WHAT and not SECRET_NAME.search(name)
    }
    return {"class": type(config).__name__, **settings} if is_plain(settings) else None


def without_cache_writes(config: ModelConfig) -> ModelConfig:
    """No two of a judge's prompts are alike, so a provider's cache would be paid for and never read."""
    if not is_provider_config(config) or not dataclasses.is_dataclass(config):
        return config
    changes: dict[str, Any] = {"prompt_caching": False} if hasattr(config, "prompt_caching") else {}
    endpoint = endpoint_of(config)
    is_open = hasattr(config, "prompt_cache_options") and "prompt_cache_options" not in chosen_settings(config)
    if is_open and endpoint.model.startswith("gpt-") and charges_for_cache_writes(endpoint):
        changes["prompt_cache_options"] = {"mode": "explicit"}
    return dataclasses.replace(config, **changes)
