"""The one place that names the forms of variant."""

from collections.abc import Collection
from typing import Any

from ..model.refs import Ref
from .agent import AgentVariant
from .variant import Variant


def from_object(candidate: Any, name: str, kwargs: dict[str, Any] | None = None) -> Variant:
    return AgentVariant(candidate, name, kwargs)


def from_ref(target: Ref, include: Collection[str] | None) -> Variant:
    return from_object(target.load(include), target.target, target.kwargs)
