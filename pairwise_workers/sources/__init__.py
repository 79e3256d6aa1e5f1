"""Reading the files that people have: answers, traces and suites.

A format (`formats/`) turns files into `Record`s, a `FileSource` serves them as AG2 traces, and `matching` gives
two sources the ids on which they pair. Names are imported on first use, so that `pairwise --help` stays instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .matching import align
    from .opening import FileVariants, open_pair, open_source
    from .options import ReadOptions
    from .source import FileSource
    from .suite import FileSuite, load_suite

__all__ = ["FileSource", "FileSuite", "FileVariants", "ReadOptions", "align", "load_suite", "open_pair", "open_source"]

_HOMES = {
    "FileSource": "source",
    "FileSuite": "suite",
    "FileVariants": "opening",
    "ReadOptions": "options",
    "align": "matching",
    "load_suite": "suite",
    "open_pair": "opening",
    "open_source": "opening",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
