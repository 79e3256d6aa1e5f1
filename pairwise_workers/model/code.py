"""Digests of the user's source behind a ref, so that a run can tell whether a process has the code that it means.

The controller reads the files as they are now. A worker answers for the files as they were when it imported them.
Nothing here imports a module, so the names may come from Redis.
"""

import ast
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

Digests = dict[str, str]
"""By module name."""

_NOT_THE_USERS = {"pairwise_workers", "ag2", "__main__", *sys.stdlib_module_names}

_seen: dict[str, tuple[ModuleSpec | None, str | None]] = {}
"""Each module's digest, with the import that it belongs to: None if the module had not been imported yet."""
_stamps: dict[str, tuple[ModuleSpec | None, object]] = {}
"""For every imported module, which is too many to digest: its import, and its file's time and size back then."""
_modules_noted = 0


def source_digests(module: str) -> Digests:
    """Of a module and all that it imports from its own top-level package, at any depth and also inside functions.

    A module in no package has its folder for one, unless that is where libraries are installed.
    """
    package = module.partition(".")[0]
    top = None if package in _NOT_THE_USERS else _find(package)
    if top is None:
        return {}
    folder = Path(top.origin).parent if top.origin and top.submodule_search_locations is None else None

    def is_own(name: str) -> bool:
        first = name.partition(".")[0]
        if first == package or folder is None or first in _NOT_THE_USERS or folder.name.endswith("-packages"):
            return first == package
        return (folder / f"{first}.py").is_file() or (folder / first / "__init__.py").is_file()

    digests: Digests = {}
    waiting, visited = [module], {module}
    while waiting:
        name = waiting.pop()
        spec = _find(name)
        source = _source(spec)
        imported = {name.rpartition(".")[0] or name}
        if spec is not None and source is not None:
            digests[name] = _digest(source)
            imported.update(filter(is_own, _imports(source, spec.parent)))
        waiting += imported - visited
        visited |= imported
    return digests


def combined(digests: Mapping[str, str]) -> str | None:
    return _digest(repr(sorted(digests.items())).encode()) if digests else None


def note_imports() -> None:
    """Remember how the files of newly imported modules stand. A ref may name one later, after it has been edited."""
    global _modules_noted
    if _modules_noted != len(sys.modules):
        _modules_noted = len(sys.modules)
        for name, module in sys.modules.copy().items():
            if name not in _stamps and name.partition(".")[0] not in _NOT_THE_USERS:
                _stamps[name] = (spec := _spec_of(module)), _stamp(spec)


def _spec_of(module: object) -> ModuleSpec | None:
    with suppress(AttributeError, TypeError):  # Not by `getattr`, which would wake a lazy module.
        spec = object.__getattribute__(module, "__spec__")
        return spec if isinstance(spec, ModuleSpec) else None
    return None


def _stamp(spec: ModuleSpec | None) -> object:
    with suppress(OSError):
        status = os.stat(spec.origin or "" if spec else "")
        return status.st_mtime_ns, status.st_size
    return None


def loaded_otherwise(digests: Mapping[str, str]) -> list[str]:
    """The modules that this process has, or would import, with other source. Call it whenever refs are loaded."""
    return sorted(name for name, digest in digests.items() if _loaded_digest(name) != digest)


def _loaded_digest(name: str) -> str | None:
    imported = _spec_of(sys.modules.get(name))
    noted, stamp = _stamps.get(name, (None, None))
    if imported is not None and noted is imported and name not in _seen and stamp != _stamp(imported):
        return None
    then, digest = _seen.get(name, (None, None))
    # Reloading a module gives it a new spec. One that was imported since the last look has the source of that look.
    if imported is None or digest is None or (then is not None and then is not imported):
        source = _source(_find(name))
        digest = None if source is None else _digest(source)
    _seen[name] = imported, digest
    return digest


def _find(name: str) -> ModuleSpec | None:
    parent, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError):
        if name in sys.modules or not parent:
            return find_spec(name)
        if (above := _find(parent)) is not None and above.submodule_search_locations:
            # Under its full name, a folder without `__init__.py` is found only once its parent has been imported.
            if (spec := PathFinder.find_spec(last, list(above.submodule_search_locations))) is not None:
                folders = spec.submodule_search_locations
                spec.name, spec.submodule_search_locations = name, folders and list(folders)
            return spec
    return None


def _source(spec: ModuleSpec | None) -> bytes | None:
    if spec is not None and spec.origin is not None and spec.origin.endswith(".py"):
        with suppress(OSError):
            return Path(spec.origin).read_bytes().replace(b"\r\n", b"\n")  # As git may check it out.
    return None


def _imports(source: bytes, package: str | None) -> Iterator[str]:
    """Names that may be modules. `from a import b` gives both a and a.b."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
