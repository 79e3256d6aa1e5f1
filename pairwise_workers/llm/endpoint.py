"""Where a model config sends its calls, and which API key it needs."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from ag2.config import ModelConfig

from ..model.secrets import redact, remember_secret
from .keys import named_variable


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
AZURE_KEY = "AZURE_OPENAI_API_KEY"
HOSTED = {
    "groq": _Provider(("GROQ_API_KEY",), url="https://api.groq.com/openai/v1"),
    "openrouter": _Provider(("OPENROUTER_API_KEY",), url="https://openrouter.ai/api/v1"),
    "azure": _Provider((AZURE_KEY,), "AZURE_OPENAI_ENDPOINT"),
}
"""Services that speak OpenAI's API, and have a key of their own."""
_AZURE_URL = re.compile(r"^[^/]+//[^/]+\.azure\.(com|us|cn)([:/]|$)|/openai/deployments/|[?&]api-version=")
SERVICE = "service"
"""The provider of a user's own HTTP service. It has a quota like a model's, but no tokens and no price."""
_URL_FIELDS = ("base_url", "host", "server_url", "endpoint_url", "api_host")


@dataclass(frozen=True)
class Endpoint:
    """What a quota and a price belong to."""

    provider: str
    url: str
    model: str
    tier: str = ""
    """The service tier that its calls ask for."""
    named_key: str | None = None
    """The variable that its config names as holding the key."""

    def __str__(self) -> str:
        return redact(self.url if self.provider == SERVICE else f"{self.model} at {self.url or self.provider}")

    @property
    def name(self) -> str:
        """As a result records it."""
        return redact(f"{self.provider}/{self.model}")

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.url or self.provider} {self.model}".encode()).hexdigest()[:20]

    def at(self, path: str) -> str:
        """The URL of one of its routes. A query, such as Azure's api-version, stays at the end."""
        base, mark, query = self.url.partition("?")
        return f"{base.rstrip('/')}{path}{mark}{query}"

    @property
    def is_azure(self) -> bool:
        return self.provider == "openai" and (self.named_key == AZURE_KEY or _AZURE_URL.search(self.url) is not None)

    @property
    def usual_key_variables(self) -> tuple[str, ...]:
        """Those that are tried if none is named, in order."""
        general = _PROVIDERS[self.provider].key_variables if self.provider in _PROVIDERS else ()
        if self.provider != "openai":
            return general
        own = next((service.key_variables for service in HOSTED.values() if self.url and self.url == service.url), ())
        return (*((AZURE_KEY,) if self.is_azure else own), *general)

    @property
    def key_variables(self) -> tuple[str, ...]:
        return (self.named_key,) if self.named_key else self.usual_key_variables

    @property
    def may_be_keyless(self) -> bool:
        """A server of the user's own, such as vLLM, often takes no key."""
        return self.provider == "openai" and self.url != _PROVIDERS["openai"].url and not self.named_key


def endpoint_of(config: ModelConfig) -> Endpoint:
    provider = _declared(config, "provider") or type(config).__name__
    known = _PROVIDERS.get(provider) if is_provider_config(config) else None
    url = next((str(url) for name in _URL_FIELDS if (url := getattr(config, name, None))), "")
    if not url and known and known.url:
        url = os.environ.get(known.url_variable) or known.url
    extra = getattr(config, "extra_body", None)
    extra = extra if isinstance(extra, dict) else {}
    tier = extra.get("speed") or extra.get("service_tier") or getattr(config, "service_tier", "")
    model = _declared(config, "model") or type(config).__name__
    return _endpoint(provider, url.rstrip("/"), model, tier if isinstance(tier, str) else "", named_variable(config))


_endpoint = lru_cache(maxsize=256)(Endpoint)


def _declared(config: ModelConfig, name: str) -> str | None:
    try:
        value = getattr(config, name)
    except (AttributeError, NotImplementedError):
        return None
    return str(getattr(value, "value", value)) if value else None


def is_model_config(candidate: object) -> bool:
    """Whether an agent could take it as its config: one of AG2's, a test double or a user's class."""
    return callable(getattr(candidate, "create", None))


def is_provider_config(config: object) -> bool:
    """Whether this is one of AG2's own configs, as opposed to a test double or a user's class."""
    return type(config).__module__.startswith("ag2.config.")


def missing_key(config: ModelConfig) -> str | None:
    """Why this process cannot call the model, if it lacks the key."""
    endpoint = endpoint_of(config)
    if not is_provider_config(config) or not endpoint.key_variables or endpoint.may_be_keyless:
        return None
    return None if api_key(config) else f"There is no API key for {endpoint}. Set {endpoint.key_variables[0]}."


def api_key(config: ModelConfig) -> str | None:
    """The config's own key, or else the one in this process's environment."""
    endpoint = endpoint_of(config)
    own = None if endpoint.named_key else getattr(config, "api_key", None)
    found = own or next(filter(None, map(os.environ.get, endpoint.key_variables)), None)
    key = found.strip() if isinstance(found, str) else found  # An SDK also takes a function that gives one.
    remember_secret(key)
    return key


def azure_headers(endpoint: Endpoint, key: str | None) -> dict[str, str]:
    """Azure wants a key in a header of its own. A token of Entra ID is a JWT, and goes as a bearer alone."""
    return {"api-key": key} if key and endpoint.is_azure and not key.startswith("eyJ") else {}


def keys_present(others: Iterable[str] = ()) -> list[str]:
    """The names of the API key variables that this process has."""
    known = (*_PROVIDERS.values(), *HOSTED.values())
    names = dict.fromkeys([*(name for provider in known for name in provider.key_variables), *others])
    return [name for name in names if os.environ.get(name)]
