"""A run as one worker sees it: the spec, and the comparators and variants built from it."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from ag2.config import ModelConfig

from ..comparators import registry as comparators
from ..comparators.comparator import Comparator
from ..llm import configs
from ..llm.allowance import Allowance, secret_from
from ..llm.batch.api import BatchApi
from ..llm.batch.choice import batch_api
from ..llm.endpoint import missing_key
from ..llm.models import at_its_provider
from ..model.code import loaded_otherwise, note_imports
from ..model.codec import Pair
from ..model.errors import InputError
from ..model.spec import ConfigSpec, Lane, RunSpec
from ..model.text import sample
from ..variants import registry as variants
from ..variants.variant import Variant

T = TypeVar("T")

Component = Comparator | Variant
ModelConfigs = ModelConfig | dict[str, ModelConfig] | None


@dataclass(frozen=True)
class LiveObjects:
    """What cannot travel, and so stays in the controller."""

    components: dict[int, Component] = field(default_factory=dict)
    """By their place among the spec's members."""
    model_config: ModelConfigs = None


@dataclass(frozen=True)
class Plan:
    spec: RunSpec
    revision: str
    members: dict[int, Component]
    """Those that this worker can run, by their place among the spec's members."""
    model_config: ModelConfigs = None
    refusal: str | None = None
    allowance: Allowance = field(default_factory=Allowance)

    @property
    def lanes(self) -> list[Lane]:
        return sorted({self.spec.members[member].lane for member in self.members})

    @cached_property
    def components(self) -> dict[int, Component]:
        """The members, by column."""
        return self._by_column(self.members)

    @cached_property
    def reads_durations(self) -> bool:
        """Whether any of the run's comparators does, as far as this worker can tell."""
        built = (component for component in self.members.values() if isinstance(component, Comparator))
        named = map(comparators.reads_durations, self.spec.comparators)
        return any(named) or any(comparator.reads_durations for comparator in built)

    @cached_property
    def batch_apis(self) -> dict[int, BatchApi]:
        """By column: those of its components whose calls go out in batches."""
        found = {
            member: batch_api(
                component, self.model_config, is_timed=self.reads_durations and isinstance(component, Variant)
            )
            for member, component in self.members.items()
            if self.spec.options.batch
        }
        return self._by_column({member: api for member, api in found.items() if isinstance(api, BatchApi)})

    def _by_column(self, by_member: dict[int, T]) -> dict[int, T]:
        members = enumerate(map(self.spec.member_of, range(self.spec.width)))
        return {column: by_member[member] for column, member in members if member in by_member}

    def config_for(self, pair: Pair) -> ModelConfig | None:
        if pair.config is not None:
            config = configs.from_spec(ConfigSpec(**pair.config))
            self.allowance.check_config(config)
            return config
        return self.model_config.get(pair.task.task_id) if isinstance(self.model_config, dict) else self.model_config


def make_plan(
    spec: RunSpec,
    revision: str,
    live: LiveObjects,
    include: Collection[str] | None,
    *,
    serve_fleet: bool,
    allowance: Allowance,
) -> Plan:
    """Build what this worker is to run. It takes all of the fleet lane, or none of it, with the reason."""
    components, model_config = dict(live.components), live.model_config
    try:
        if serve_fleet:
            if spec.config is not None:
                allowance.check_config(sent := configs.from_spec(spec.config))
                model_config = sent
            fleet = _build_with_same_code(spec, include)
            for number, component in fleet.items():
                if spec.members[number].ref is None:  # A ref's configs are the worker's own.
                    _check_allowed(component, allowance)
            check_keys(fleet.values(), model_config)
            if absent := [name for name in spec.api_keys if not os.environ.get(name)]:
                raise InputError(f"{absent[0]} is not set here, and other workers have it. Set it.")
            components |= fleet
    except InputError as error:
        return Plan(spec, revision, components, model_config, str(error), allowance)
    return Plan(spec, revision, components, model_config, None, allowance)


def _check_allowed(component: Component, allowance: Allowance) -> None:
    for config in component.model_configs(()):
        allowance.check_config(config)
    for url in component.own_urls():
        allowance.check_endpoint("endpoint", url)
    for variable in component.secret_variables():
        allowance.check_key(variable)


def _build_with_same_code(spec: RunSpec, include: Collection[str] | None) -> dict[int, Component]:
    """A ref that cannot be imported at all is the plainer reason, so it comes first."""
    differing = loaded_otherwise(spec.code)
    built = _build_fleet_lane(spec, include)
    note_imports()
    if differing and not spec.options.allow_changed_code:
        raise InputError(
            f"It has other code for {sample(differing)} than the run was submitted with, or none. Give it the same "
            "files and restart it, since a process keeps what it has imported. If the code differs on purpose, use "
            "--allow-changed-code."
        )
    return built


def _build_fleet_lane(spec: RunSpec, include: Collection[str] | None) -> dict[int, Component]:
    built: dict[int, Component] = {}
    for number, column in enumerate(spec.members):
        if column.lane != "fleet":
            continue
        if spec.is_case(number):
            built[number] = comparators.from_column(column, include)
        else:
            built[number] = variants.from_column(column, include)
    return built


def configs_in(components: Collection[Component], model_config: ModelConfigs) -> list[ModelConfig]:
    """The model configs that these are known to use. A factory's own is not known until it is called."""
    given = listed(model_config)
    return [config for component in components for config in component.model_configs(given)]


def listed(model_config: ModelConfigs) -> list[ModelConfig]:
    return list(model_config.values()) if isinstance(model_config, dict) else [model_config] if model_config else []


def check_keys(components: Collection[Component], model_config: ModelConfigs) -> None:
    for config in configs_in(components, model_config):
        if problem := missing_key(at_its_provider(config)):
            raise InputError(problem)
    for component in components:
        for variable in component.secret_variables():
            secret_from(variable)
