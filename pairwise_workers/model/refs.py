"""`ref`: a comparator or variant by name, which each worker imports for itself."""

import functools
import importlib
import inspect
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict

from .errors import InputError
from .packing import is_plain
from .secrets import SECRET_NAME, describe, redact

_TARGET = re.compile(r"(?!\d)\w+(\.\w+)*:(?!\d)\w+(\.(?!__)\w+)*")


class Ref(BaseModel):
    """Made by `ref`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    target: str
    kwargs: dict[str, Any] = {}

    @property
    def module(self) -> str:
        return self.target.partition(":")[0]

    def load(self, include: Collection[str] | None = None) -> Any:
        """Import the object. A worker passes its `--include` modules, and gets nothing from outside them."""
        if include is not None and not is_below(self.module, include):
            raise InputError(f"{self.target} is not below this worker's modules. Start it with --include {self.module}")
        try:
            module = importlib.import_module(self.module)
            found = functools.reduce(getattr, self.target.partition(":")[2].split("."), module)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot import {self.target} ({describe(error)}). Check the name, and that the module is "
                "installed, in the current folder or on PYTHONPATH."
            ) from error
        # Otherwise "mine:run", after `from subprocess import run`, would call it with arguments from Redis.
        home = home_module(found)
        if include is not None and home is not None and not is_below(home, include):
            raise InputError(
                f"{self.target} is defined in {home}, which is not below this worker's modules. Wrap it in a "
                f"function of your own, or start the worker with --include {home}"
            )
        return found

    def build(self, include: Collection[str] | None, is_ready: Callable[[Any], bool]) -> Any:
        """Import the object, and call it with the arguments unless it is already what the caller needs."""
        found = self.load(include)
        if is_ready(found) or not callable(found):
            if self.kwargs:
                raise InputError(f"{self.target} is not a class or factory, so it takes no arguments.")
            return found
        try:
            return found(**self.kwargs)
        except Exception as error:
            raise InputError(f"Calling {self.target} failed: {describe(error)}") from error


def ref(target: str, /, **kwargs: Any) -> Ref:
    """Name a comparator or variant as "package.module:name", so that workers can import it for themselves.

    The name is of an object, or of a class or factory that is called with `kwargs`. These must be plain data,
    and hold no secret: they pass through Redis.
    """
    if not isinstance(target, str) or not _TARGET.fullmatch(target):
        raise InputError(f'ref() takes a name like "package.module:name", not {target!r}.')
    for name, value in kwargs.items():
        if not is_plain(value):
            raise InputError(
                f"ref({target!r}): {name}= is not plain data (text, numbers, lists and dicts with text keys). "
                "Build it inside the factory."
            )
        if _holds_secret(name, value):
            raise InputError(
                f"ref({target!r}): {name}= looks like a secret, and would pass through Redis. "
                "Have the factory read it from the worker's environment."
            )
    return Ref(target=target, kwargs=kwargs)


def is_target(text: str) -> bool:
    return _TARGET.fullmatch(text) is not None


def _holds_secret(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return any(_holds_secret(key, item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return any(_holds_secret(name, item) for item in value)
    named_so = SECRET_NAME.search(name) is not None and not name.lower().endswith("token")  # stop_token="END"
    return isinstance(value, str) and (named_so or redact(value) != value)


def home_module(found: object) -> str | None:
    """Where a class or function was defined. None for an instance."""
    while isinstance(found, functools.partial):
        found = found.func
    if inspect.isclass(found) or inspect.isroutine(found):
        return getattr(found, "__module__", None) or "builtins"
    return None


def is_below(module: str, parents: Iterable[str]) -> bool:
    return any(module == parent or module.startswith(parent + ".") for parent in parents)
