"""Who is in a ranking: the variants' names, which of them meet, and the two sides of each meeting."""

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

from ..model.errors import InputError
from ..model.text import sample
from ..sources import FileSuite, ReadOptions, open_pair, open_source
from ..sources.opening import FileVariants
from ..sources.paths import PathLike
from ..sources.stored_run import find_stored
from ..variants.variant import Variant
from .sides import Shared, Side, full_name_of, name_of, side_of

Sources = Mapping[str, Any] | Sequence[Any] | PathLike
Named = dict[str, Side | PathLike]
"""A path stands for answers, which are opened anew for each meeting, since how they pair depends on the other side."""


class Lineup:
    def __init__(self, sources: Sources, baseline: str | None, tasks: FileSuite | None, reading: ReadOptions) -> None:
        self._tasks, self._reading = tasks, reading
        self._shared = shared = _one_file(sources, reading)
        self._named: Named = _named(sources, reading) if shared is None else dict.fromkeys(shared.names, "")
        self.names = tuple(self._named)
        self.baseline = baseline = baseline and _find(baseline, self._named)
        self.made = {name: side for name, side in self._named.items() if isinstance(side, Variant)}
        """Those that are yet to answer."""
        others = (name for name in self.names if name != baseline)
        self.meetings = [(baseline, name) for name in others] if baseline else list(combinations(self.names, 2))
        if shared is not None:
            self.meetings = [(a, b) for a, b in self.meetings if shared.have_met(a, b, tasks)]
            if not self.meetings:
                raise InputError(f"No two of the file's variants share a task: {sample(shared.names, 20)}.")

    def sides(self, a: str, b: str) -> Sequence[Side]:
        both: Any = self._named[a], self._named[b]
        if self._shared is not None:
            return self._shared.pair(a, b, self._tasks)
        if all(map(_is_path, both)):
            return open_pair(both[0], both[1], self._reading, self._tasks)
        return [open_source(side, **self._reading.model_dump()) if _is_path(side) else side for side in both]


def meeting_id(ranking_id: str, a: str, b: str) -> str:
    """It depends on these two alone, so that a ranking with one more variant finds the results that it has."""
    slugs = (re.sub(r"[^A-Za-z0-9]+", "-", name.rpartition("/")[2])[:24].strip("-") for name in (a, b))
    return ".".join((ranking_id, *slugs, hashlib.sha256(json.dumps([a, b]).encode()).hexdigest()[:6]))


def _is_path(side: object) -> bool:
    return isinstance(side, str | os.PathLike)


def _one_file(sources: Sources, reading: ReadOptions) -> FileVariants | None:
    only = sources[0] if isinstance(sources, list | tuple) and len(sources) == 1 else sources
    if not isinstance(only, str | os.PathLike):
        return None
    if (run := find_stored(os.fspath(only))) is not None:
        raise InputError(f"{run.path} is a stored run. Name each side that is to be ranked, as in {run.path}#a.")
    if len((shared := FileVariants(only, reading)).names) < 2:
        raise InputError(f"A ranking needs at least two variants, and {os.fspath(only)} holds one.")
    return shared


def _named(sources: Sources, reading: ReadOptions) -> Named:
    if isinstance(sources, str) or not isinstance(sources, Mapping | Sequence) or len(sources) < 2:
        raise InputError("A ranking needs at least two variants: a list of them, or a dict by name.")
    given = list(sources.values() if isinstance(sources, Mapping) else sources)
    sides = [side_of(each, f"Variant {place}", Shared(reading=reading)) for place, each in enumerate(given, 1)]
    names = list(map(str, sources)) if isinstance(sources, Mapping) else list(map(_own_name, sides))
    if len(set(names)) < len(names):  # Such as two prompts for one model.
        names = [full_name_of(side) or name for side, name in zip(sides, names, strict=True)]
    for place, name in enumerate(alike := list(names)):  # Such as one model at two temperatures.
        if alike.count(name) > 1 and isinstance(sides[place], Variant) and not isinstance(given[place], str):
            names[place] = f"{name} ({place + 1})"
    if len(set(names)) < len(names):
        raise InputError(f"Two variants have the same name: {sample(names, 20)}. Give each source once, and name it.")
    are_paths = [
        isinstance(each, str | os.PathLike) and not isinstance(side, Variant)
        for each, side in zip(given, sides, strict=True)
    ]
    return {
        name: each if is_path else side
        for name, each, side, is_path in zip(names, given, sides, are_paths, strict=True)
    }


def _own_name(side: Side) -> str:
    if (name := name_of(side)) is None:
        raise InputError(f"A {type(side).__name__} has no name of its own. Pass the sources as a dict by name.")
    return name


def _find(baseline: str, named: Named) -> str:
    as_given = {
        os.fspath(side) if isinstance(side, str | os.PathLike) else full_name_of(side): name
        for name, side in named.items()
    }
    if (name := baseline if baseline in named else as_given.get(baseline)) is None:
        raise InputError(f"The baseline {baseline!r} is not among the variants: {sample(list(named), 20)}.")
    return name
