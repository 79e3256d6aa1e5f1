"""Where runs happen: the settings that controllers and workers read from PAIRWISE_* variables."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .options import explain

EMBEDDED_STORAGE = "store-folder:"
"""Begins the storage URL that an embedded run gives its own workers: the folder that has the runs' files."""
_STORAGE_URL = re.compile(r"file:///[^?#]+|s3://[\w.-]+(/[^?#@]*)?")


class Settings(BaseSettings):
    """Arguments win over the variables."""

    model_config = SettingsConfigDict(env_prefix="PAIRWISE_", env_ignore_empty=True, frozen=True, extra="forbid")

    redis_url: SecretStr | None = None
    """Selects a fleet. Without it a run is embedded."""
    storage_url: str | None = None
    """file:///folder or s3://bucket/prefix: where a fleet keeps traces and outcomes. Without it they are in Redis."""
    namespace: str = Field("pairwise", pattern=r"^[A-Za-z0-9][\w.-]*$")
    """The prefix of every Redis key and channel. Fleets with different ones do not see each other."""
    workers: int = Field(0, ge=0)
    """Worker processes that the controller starts for an embedded run."""
    worker_concurrency: int = Field(32, ge=1)
    """Slots of one worker process."""
    include: Annotated[tuple[str, ...], NoDecode] = ()
    """Modules below which a worker may import a `ref`."""
    allow_endpoints: Annotated[tuple[str, ...], NoDecode] = ()
    """If set, the only URLs to which a run's model configs may send a worker's calls, and so its API keys."""
    allow_keys: Annotated[tuple[str, ...], NoDecode] = ()
    """The variables that a run may name as holding a key or a header's secret, besides providers' usual ones."""
    keep_seconds: int = Field(7 * 24 * 3600, ge=10)
    """How long Redis keeps an ended run."""
    cache_mb: float = Field(256, gt=0)
    """The most that the judge cache holds. The replies used longest ago go first."""
    lease_seconds: float = Field(10, ge=1)
    """How long a worker may be silent before its cases go to others."""
    grace_seconds: float = Field(25, ge=0)
    """How long a worker told to stop lets its cases finish, before it hands them back."""
    log_format: Literal["text", "json"] = "text"
    health_file: str = ""
    """Where a worker process keeps its state for `pairwise health`."""

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise explain(error, "Settings (arguments or PAIRWISE_* variables)", type(self).model_fields) from None

    def variables(self) -> dict[str, str]:
        """These settings as the environment of another process."""
        url = self.redis_url.get_secret_value() if self.redis_url else ""
        values = {name: getattr(self, name) for name in Settings.model_fields}
        values |= {
            "redis_url": url,
            "storage_url": self.storage_url or "",
            "include": ",".join(self.include),
            "allow_endpoints": ",".join(self.allow_endpoints),
            "allow_keys": ",".join(self.allow_keys),
        }
        return {f"PAIRWISE_{name.upper()}": str(value) for name, value in values.items()}

    @field_validator("storage_url")
    @classmethod
    def _check_storage_url(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(EMBEDDED_STORAGE) and not _STORAGE_URL.fullmatch(url):
            raise ValueError(
                "write file:///an/absolute/folder or s3://bucket/prefix. An endpoint and credentials go in "
                "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        return url

    @field_validator("include", "allow_endpoints", "allow_keys", mode="before")
    @classmethod
    def _split(cls, modules: object) -> object:
        return modules.replace(",", " ").split() if isinstance(modules, str) else modules
