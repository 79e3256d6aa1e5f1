"""The closed list of classes that the trace codec may rebuild. Nothing here imports what a payload names."""

import builtins
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import ag2.events
import ag2.exceptions

from .context import SideContext
from .refs import is_below

_trusted_modules: set[str] = set()


def _public_classes(module: Any) -> Iterable[type]:
    return (item for name, item in vars(module).items() if isinstance(item, type) and not name.startswith("_"))


# AG2's classes go by their public names, so that stored traces outlive a move between its private modules.
_names: dict[type, str] = {
    **{cls: f"builtins:{cls.__name__}" for cls in _public_classes(builtins) if issubclass(cls, BaseException)},
    **{cls: f"ag2.exceptions:{cls.__name__}" for cls in _public_classes(ag2.exceptions) if issubclass(cls, Exception)},
    **{cls: f"ag2.events:{cls.__name__}" for cls in _public_classes(ag2.events)},
    SideContext: "pairwise_workers:SideContext",
}
_everywhere = frozenset(_names)
_classes = {name: cls for cls, name in _names.items()}


def trust_modules(modules: Iterable[str]) -> None:
    """Add the classes of a worker's `--include` modules to the list."""
    _trusted_modules.update(modules)


def name_of(cls: type) -> str:
    """A class's name in a payload. A class that this process encodes is one that it may decode."""
    name = _names.get(cls)
    if name is None:
        name = vars(cls).get("_stands_for")
    if name is None:
        name = _names[cls] = f"{cls.__module__}:{cls.__qualname__}"
        _classes[name] = cls
    return name


def known_base(cls: type) -> str:
    """The nearest ancestor that every process knows, or "" if there is none or the class is one itself."""
    if cls in _everywhere:
        return ""
    return next((_names[base] for base in cls.__mro__ if base in _everywhere), "")


def find(name: str) -> type | None:
    if name in _classes:
        return _classes[name]
    module, _, path = name.partition(":")
    if not is_below(module, _trusted_modules):
        return None
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) and found.__module__ == module else None


@lru_cache(maxsize=512)
def stand_in(name: str, base: type) -> type:
    """A class with the name of one that this process does not have, or cannot rebuild faithfully."""
    module, _, path = name.partition(":")
    namespace: dict[str, Any] = {"__module__": module, "__qualname__": path, "_stands_for": name}
    if issubclass(base, BaseException):
        namespace["__str__"] = lambda self: self._text
    return type(path.rpartition(".")[2], (base,), namespace)
