"""An API key that is known by the name of its variable, so that the name can travel and the key need not."""

import os
import re

from ..model.errors import InputError
from ..model.secrets import remember_secret

SETTING = "api_key_env"
"""What stands for such a key among a config's settings."""
_NAME = r"[A-Z_][A-Z0-9_]{0,99}|[A-Za-z_][A-Za-z0-9_]{0,29}"  # A longer one in small letters is more likely a key.


class NamedKey(str):
    """As text it is the key, so that a config also works in an agent that this package never sees."""

    variable: str

    def __new__(cls, variable: str) -> "NamedKey":
        if not isinstance(variable, str) or not re.fullmatch(_NAME, variable):
            raise InputError("A key's variable needs a name such as GROQ_API_KEY. Give the name, and not the key.")
        # Never empty, or an SDK would fall back on its usual variable, and send that key to another provider.
        key = super().__new__(cls, os.environ.get(variable, "").strip() or "unset")
        key.variable = variable
        return key

    def __getnewargs__(self) -> tuple[str]:
        return (self.variable,)

    def __repr__(self) -> str:
        return f"key_from({self.variable!r})"


def key_from(variable: str) -> str:
    """For a model config's `api_key`: the key that this variable holds, wherever the call is made.

    Only the name goes to Redis. A fleet's workers must list it in PAIRWISE_ALLOW_KEYS.
    """
    key = NamedKey(variable)
    remember_secret(str(key))
    return key


def named_variable(config: object) -> str | None:
    key = getattr(config, "api_key", None)
    return key.variable if isinstance(key, NamedKey) else None
