"""The one place that names the classes of variant."""

from collections.abc import Collection
from typing import Any

from ..model.errors import InputError
from ..model.refs import Ref
from ..model.spec import Column
from .agent import AgentVariant
from .function import FunctionVariant, takes_a_question
from .http import HttpVariant
from .prompt import PromptVariant
from .variant import Variant, checked_template

_BY_KIND = {PromptVariant.kind: PromptVariant.from_column, HttpVariant.kind: HttpVariant.from_column}
"""Those that travel as data."""


def from_object(candidate: Any, name: str, kwargs: dict[str, Any] | None = None) -> Variant:
    """An agent, a factory of agents, or a function."""
    form = FunctionVariant if takes_a_question(candidate, kwargs or {}) else AgentVariant
    return form(candidate, name, kwargs)


def from_ref(
    target: Ref, template: str | None = None, include: Collection[str] | None = None, kind: str = "ref"
) -> Variant:
    found = target.load(include)
    if isinstance(found, Variant):
        raise InputError(f"{target.target} is a variant already. Pass it as it is, or describe it in a run file.")
    variant = (FunctionVariant if kind == FunctionVariant.kind else from_object)(found, target.target, target.kwargs)
    variant.ref, variant.template = target, checked_template(template)
    return variant


def from_column(column: Column, include: Collection[str] | None) -> Variant:
    if column.ref is not None:
        return from_ref(column.ref, column.arguments.get("template"), include, column.kind)
    if column.kind not in _BY_KIND:
        raise InputError(f"This worker knows no variant of the kind {column.kind!r}. Upgrade pairwise-workers.")
    return _BY_KIND[column.kind](column)
