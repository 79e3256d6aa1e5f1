"""Where a model config sends its calls, and which API key it needs."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from ag2.config import ModelConfig

from ..model.secrets import redact


class _Provider(NamedTuple):
    key_variables: tuple[str, ...]
    url_variable: str = ""
    url: str = ""


_PROVIDERS = {
    "openai": _Provider(("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "anthropic": _Provider(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "ANTHROPIC_BASE_URL", "https://api.anthropic.com"
    ),
    "gemini": _Provider(("GEMINI_API_KEY", "GOOGLE_API_KEY")),
    "mistral": _Provider(("MISTRAL_API_KEY",)),
    "xai": _Provider(("XAI_API_KEY",)),
    "dashscope": _Provider(("DASHSCOPE_API_KEY",)),
    "zai": _Provider(("ZAI_API_KEY",)),
}
_URL_FIELDS = ("base_url", "host", "server_url", "endpoint_url", "api_host")


@dataclass(frozen=True)
class Endpoint:
    """What a quota and a price belong to."""

    provider: str
    url: str
    model: str

    def __str__(self) -> str:
        return redact(f"{self.model} at {self.url or self.provider}")

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.url or self.provider} {self.model}".encode()).hexdigest()[:20]

    @property
    def key_variables(self) -> tuple[str, ...]:
        return _PROVIDERS[self.provider].key_variables if self.provider in _PROVIDERS else ()

    @property
    def may_be_keyless(self) -> bool:
        """A server of the user's own, such as vLLM, often takes no key."""
        return self.provider == "openai" and self.url != _PROVIDERS["openai"].url


def endpoint_of(config: ModelConfig) -> Endpoint:
    provider = _declared(config, "provider") or type(config).__name__
    known = _PROVIDERS.get(provider) if is_provider_config(config) else None
    url = next((str(url) for name in _URL_FIELDS if (url := getattr(config, name, None))), "")
    if not url and known and known.url:
        url = os.environ.get(known.url_variable) or known.url
    return _endpoint(provider, url.rstrip("/"), _declared(config, "model") or type(config).__name__)


_endpoint = lru_cache(maxsize=256)(Endpoint)


def _declared(config: ModelConfig, name: str) -> str | None:
    try:
        value = getattr(config, name)
    except (AttributeError, NotImplementedError):
        return None
    return str(getattr(value, "value", value)) if value else None


def is_provider_config(config: object) -> bool:
    """Whether this is one of AG2's own configs, as opposed to a test double or a user's class."""
    return type(config).__module__.startswith("ag2.config.")


def missing_key(config: ModelConfig) -> str | None:
    """Why this process cannot call the model, if it lacks the key."""
    endpoint = endpoint_of(config)
    if not is_provider_config(config) or not endpoint.key_variables or endpoint.may_be_keyless:
        return None
    if getattr(config, "api_key", None) or any(map(os.environ.get, endpoint.key_variables)):
        return None
    return f"There is no API key for {endpoint}. Set {endpoint.key_variables[0]}."


def keys_present() -> list[str]:
    """The names of the API key variables that this process has."""
    return [name for provider in _PROVIDERS.values() for name in provider.key_variables if os.environ.get(name)]
