"""The one place that names the comparators: by name, from a caller's object, and from a column on a worker."""

import difflib
import inspect
from collections.abc import Collection
from typing import Any

from ag2.eval import Scorer

from ..model.component import LIVE_OBJECT
from ..model.errors import InputError
from ..model.provenance import ComparatorInfo
from ..model.refs import Ref, ref
from ..model.spec import Column
from .adapters import adapted, info_of_class
from .base import BuiltIn
from .comparator import Comparator
from .free import Contains, ExactMatch, Faster, FewerTokens, Free, NoErrors, Shorter
from .judge import Judge
from .scorer import ScorerComparator, from_scorer

BUILT_INS: dict[str, type[BuiltIn]] = {
    kind.name: kind for kind in (Contains, ExactMatch, Faster, FewerTokens, Judge, NoErrors, Shorter)
}


def by_name(name: str) -> BuiltIn | Ref:
    """A free comparator's name, or "module:name"."""
    if ":" in name:
        return ref(name)
    free = {kind.name: kind for kind in BUILT_INS.values() if issubclass(kind, Free)}
    if name not in free:
        nearest = difflib.get_close_matches(name, free, n=1)
        hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
        raise InputError(f"There is no comparator {name!r}. {hint}Use {', '.join(free)}, or module:name for your own.")
    return free[name]()


def from_ref(target: Ref, include: Collection[str] | None) -> Comparator:
    built = target.build(include, is_ready=lambda found: isinstance(found, Scorer) or _has_compare(found))
    return from_object(built, target.target)


def from_column(column: Column, include: Collection[str] | None) -> Comparator:
    if column.ref is not None and column.kind == ScorerComparator.name:
        return ScorerComparator.load(column.ref, include, column.key, column.arguments["higher_is_better"])
    if column.ref is None:
        return BUILT_INS[column.kind].from_column(column)
    comparator = from_ref(column.ref, include)
    if comparator.key != column.key:
        raise InputError(
            f"{column.ref.target} has the key {comparator.key!r} here, and {column.key!r} in the controller."
        )
    return comparator


def from_object(candidate: Any, name: str) -> Comparator:
    if isinstance(candidate, Scorer):
        candidate = from_scorer(candidate)
    key = getattr(candidate, "key", None)
    if not _has_compare(candidate) or not isinstance(key, str) or not key:
        raise InputError(
            f"{name} is not a comparator. That is an instance with a text `key` and a method "
            "`async compare(*, task, trace_a, trace_b, reference_outputs)`."
        )
    return adapted(candidate)


def reads_durations(column: Column) -> bool:
    """Whether a column is known to, by a worker that has not built its comparator."""
    return column.kind in BUILT_INS and BUILT_INS[column.kind].reads_durations


def local_reason(comparator: Comparator) -> str | None:
    """A user's subclass of a built-in would arrive on a worker as the built-in."""
    return comparator.local_reason if _is_ours(comparator) else LIVE_OBJECT


def info_of(comparator: Comparator) -> ComparatorInfo:
    """A user's subclass of a built-in may no longer measure what the built-in says."""
    return comparator.info() if _is_ours(comparator) else info_of_class(type(comparator))


def _is_ours(comparator: Comparator) -> bool:
    return type(comparator).__module__.startswith("pairwise_workers.")


def _has_compare(found: object) -> bool:
    return not inspect.isclass(found) and callable(getattr(found, "compare", None))
