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
from ..sources import FileSource, FileSuite, ReadOptions
from ..sources.opening import FileVariants, pair_copies
from ..sources.paths import PathLike
from ..sources.stored_run import find_stored
from ..variants.variant import Variant
from .sides import Shared, Side, full_name_of, name_of, side_of

Sources = Mapping[str, Any] | Sequence[Any] | PathLike


class Lineup:
    def __init__(
        self,
        sources: Sources,
        baseline: str | None,
        tasks: FileSuite | None,
        reading: ReadOptions,
        earlier: Sequence[str],
    ) -> None:
        """Those among the `earlier` names keep that order, so that no meeting is paid for again with sides swapped."""
        self._tasks = tasks
        self._shared = shared = _one_file(sources, reading)
        self._named = named = _named(sources, reading) if shared is None else {}
        given = list(named) if shared is None else shared.names
        kept = (name for name in earlier if name in given)
        self.names = tuple(next(kept) if name in earlier else name for name in given)
        self.baseline = baseline = baseline and _find(baseline, self.names, named)
        self.made = {name: side for name in self.names if isinstance(side := named.get(name), Variant)}
        """Those that are yet to answer."""
        others = (name for name in self.names if name != baseline)
        self.meetings = [(baseline, name) for name in others] if baseline else list(combinations(self.names, 2))
        if shared is not None:
            self.meetings = [(a, b) for a, b in self.meetings if shared.have_met(a, b, tasks)]
            if not self.meetings:
                raise InputError(f"No two of the file's variants share a task: {sample(shared.names, 20)}.")

    def sides(self, a: str, b: str) -> Sequence[Side]:
        if self._shared is not None:
            return self._shared.pair(a, b, self._tasks)
        both = self._named[a], self._named[b]
        if isinstance(both[0], FileSource) and isinstance(both[1], FileSource):
            return pair_copies(both[0], both[1], self._tasks)
        return [side.copy() if isinstance(side, FileSource) else side for side in both]


def meeting_id(ranking_id: str, a: str, b: str) -> str:
    """It depends on these two alone, so that a ranking with one more variant finds the results that it has."""
    slugs = (re.sub(r"[^A-Za-z0-9]+", "-", name.rpartition("/")[2])[:24].strip("-") for name in (a, b))
    return ".".join((ranking_id, *slugs, hashlib.sha256(json.dumps([a, b]).encode()).hexdigest()[:6]))


def _one_file(sources: Sources, reading: ReadOptions) -> FileVariants | None:
    only = sources[0] if isinstance(sources, list | tuple) and len(sources) == 1 else sources
    if not isinstance(only, str | os.PathLike):
        return None
    if (run := find_stored(os.fspath(only))) is not None:
        raise InputError(f"{run.path} is a stored run. Name each side that is to be ranked, as in {run.path}#a.")
    if len((shared := FileVariants(only, reading)).names) < 2:
        raise InputError(f"A ranking needs at least two variants, and {os.fspath(only)} holds one.")
    return shared


def _named(sources: Sources, reading: ReadOptions) -> dict[str, Side]:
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
    return dict(zip(names, sides, strict=True))


def _own_name(side: Side) -> str:
    if (name := name_of(side)) is None:
        raise InputError(f"A {type(side).__name__} has no name of its own. Pass the sources as a dict by name.")
    return name


def _find(baseline: str, names: Sequence[str], named: Mapping[str, Side]) -> str:
    as_given = {full_name_of(side): name for name, side in named.items()}
    if (name := baseline if baseline in names else as_given.get(baseline)) is None:
        raise InputError(f"The baseline {baseline!r} is not among the variants: {sample(names, 20)}.")
    return name
