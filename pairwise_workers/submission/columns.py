"""Sorting a run's comparators and variants into those that can travel and those that stay in the controller."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ag2.config import ModelConfig
from ag2.eval import Task

from ..comparators.registry import by_name, from_object, from_ref, local_reason
from ..llm import configs
from ..llm.endpoint import endpoint_of, is_model_config
from ..model.errors import InputError
from ..model.ids import id_text
from ..model.refs import Ref
from ..model.spec import Column
from ..model.text import sample
from ..variants.variant import Variant
from ..worker.plan import Component, ModelConfigs, listed

logger = logging.getLogger(__name__)

_IN_SCRIPT = "it is defined in the script itself (move it to a module that workers can import)"


@dataclass(frozen=True)
class Member:
    """A comparator or variant, as built here and as described to workers."""

    component: Component
    column: Column
    local_reason: str | None
    """Why it cannot travel, with the cure."""

    @property
    def title(self) -> str:
        key = self.column.key
        if isinstance(self.component, Variant):
            return f"variant {key.upper() if key in ('a', 'b') else repr(key)}"
        return f"comparator {key!r}"


def comparator_members(comparators: Iterable[Any]) -> list[Member]:
    if isinstance(comparators, str | Ref) or not isinstance(comparators, Iterable):
        raise InputError("comparators= takes a list. Put the comparator in one.")
    members = [_comparator(candidate) for candidate in comparators]
    if not members:
        raise InputError("There are no comparators. Give at least one, such as pairwise_judge(...) or 'shorter'.")
    for key, count in Counter(member.column.key for member in members).items():
        if count > 1:
            raise InputError(f"{count} comparators have the key {key!r}. Give each a key of its own.")
    return members


def _comparator(candidate: Any) -> Member:
    candidate = by_name(candidate) if isinstance(candidate, str) else candidate
    if isinstance(candidate, Ref):
        built = from_ref(candidate, None)
        return _member(built, Column(key=built.key, kind="ref", ref=candidate))
    name = getattr(candidate, "__name__", f"The {type(candidate).__name__} in comparators=")
    comparator = from_object(candidate, name)
    if (reason := local_reason(comparator)) is not None:
        return _live(comparator, comparator.key, reason)
    return _member(comparator, comparator.column())


def by_task_id(model_config: ModelConfigs) -> ModelConfigs:
    return (
        {id_text(name): one for name, one in model_config.items()} if isinstance(model_config, dict) else model_config
    )


def travelling(variants: Iterable[Member], model_config: ModelConfigs) -> ModelConfigs:
    """Workers get it only if they run a variant."""
    return model_config if any(member.local_reason is None for member in variants) else None


def variant_members(by_side: dict[str, Variant], model_config: ModelConfigs, tasks: list[Task]) -> list[Member]:
    given = listed(model_config)
    if not all(is_model_config(config) for config in given):
        raise InputError("model_config= takes an AG2 model config, or a dict of them by task id.")
    reason = next(filter(None, map(configs.local_reason, given)), None)
    members, variants = [_variant(variant, side, given, reason) for side, variant in by_side.items()], by_side.values()
    ids = [task.task_id for task in tasks]
    bare = [i for i in ids if i not in model_config] if isinstance(model_config, dict) else [] if given else ids
    for variant in variants:
        if variant.needs_config and bare:
            raise InputError(f"{variant.name} has no model for {sample(bare)}. {variant.to_give_a_model}")
    own = {
        endpoint_of(config)
        for variant in variants
        for config in variant.model_configs(())
        if config not in variant.model_configs(given)
    }
    if given and len(own) > 1:
        logger.warning(
            "model_config overrides the variants' own models (%s), so %s use the same.",
            " and ".join(map(str, own)),
            "both" if len(variants) == 2 else "all",
        )
    return members


def _variant(variant: Variant, side: str, given: list[ModelConfig], config_reason: str | None) -> Member:
    if variant.local_reason is not None:
        return _live(variant, side, variant.local_reason)
    if config_reason is not None and variant.model_configs(given) == given:
        return _live(variant, side, f"model_config stays here, because {config_reason}")
    return _member(variant, variant.column(side))


def _member(component: Component, column: Column) -> Member:
    if column.ref is not None and column.ref.module == "__main__":
        return _live(component, column.key, _IN_SCRIPT)
    return Member(component, column, None)


def _live(component: Component, key: str, reason: str) -> Member:
    return Member(component, Column(key=key, kind="live"), reason)
