"""From a result and the user's choices to the work that is left: which judges, which reasons, and which model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ag2.config import ModelConfig

from ..llm.endpoint import endpoint_of
from ..model.errors import InputError, UnknownKeyError
from ..model.options import RunOptions
from ..model.provenance import ComparatorInfo
from ..model.settings import Settings
from ..model.text import sample
from ..results.result import PairwiseResult
from ..results.theme_wording import judge_keys
from ..results.themes import DEFAULT_SIZE, SIDES, Explanation
from .grouping import Grouping, SideGrouping
from .own_judge import own_judge
from .reasons import draw

logger = logging.getLogger(__name__)

ChooseModel = Callable[[str | None], ModelConfig]
"""The user's own choice. It is given the name of the model that the result records, without its provider."""


@dataclass(frozen=True)
class ExplainRequest:
    choose_model: ChooseModel | None
    key: str | None
    size: int | None
    concurrency: int | None
    options: RunOptions


class Plan(NamedTuple):
    groupings: list[Grouping]
    """One for each judge whose themes are not yet as they were asked for."""
    options: RunOptions
    """The request's. If it gives no price, the run's own judge costs what it did in the run."""


def plan(result: PairwiseResult, request: ExplainRequest, settings: Settings) -> Plan:
    size = request.size
    if size is not None and (not isinstance(size, int) or isinstance(size, bool) or size < 1):
        raise InputError(f"size must be a whole number from 1 up, not {size!r}.")
    starts = {key: _start(result, key, request) for key in _keys(result, request.key)}
    draws = draw(result, {key: start.size for key, start in starts.items()})
    silent = [key for key in starts if not any(reason.text for side in SIDES for reason in draws[key, side].reasons)]
    if silent:
        problem = f"Under {sample(silent)}, the judge gave no reason for any win that the verdict counts."
        if len(silent) == len(starts):
            raise InputError(f"{problem} So there is nothing to group into themes.")
        logger.warning("%s", problem)

    groupings, prices = [], request.options.prices
    for key in (key for key in starts if key not in silent):
        criterion, model, chosen, kept, size = starts[key]
        sides = {side: SideGrouping(criterion, draws[key, side], kept.side(side) if kept else None) for side in SIDES}
        if kept is None or any(sides[side].left or sides[side].stored() != kept.side(side) for side in SIDES):
            if chosen is None:
                chosen, own_prices = own_judge(result, key, model, settings)
                prices = prices or own_prices
            groupings.append(Grouping(key, chosen, size, sides))
    return Plan(groupings, request.options.model_copy(update={"prices": prices}))


class _Start(NamedTuple):
    criterion: str | None
    model: str | None
    """The one that the result names: that of its themes, or else its judge."""
    chosen: ModelConfig | None
    kept: Explanation | None
    """The themes to go on from."""
    size: int


def _start(result: PairwiseResult, key: str, request: ExplainRequest) -> _Start:
    info = result.facts.inputs.provenance.comparators.get(key, ComparatorInfo())
    earlier = result.themes.by_key.get(key)
    model = earlier.model if earlier and earlier.placed else info.model
    chosen = request.choose_model and request.choose_model((model or "").partition("/")[2] or None)
    size = request.size or (earlier.size if earlier else DEFAULT_SIZE)
    if earlier and request.options.cache and earlier.model == (endpoint_of(chosen).name if chosen else model):
        # A smaller size would throw away what has been paid for.
        return _Start(info.criterion, model, chosen, earlier, max(size, earlier.size) if earlier.placed else size)
    return _Start(info.criterion, model, chosen, None, size)


def _keys(result: PairwiseResult, key: str | None) -> list[str]:
    judges = judge_keys(result)
    if not judges:
        raise InputError(
            f"Themes are made from a judge's reasons, and no judge decided a case of this result. Its comparators are "
            f"{sample(result.keys)}. Compare the answers again with --judge-model and --criterion."
        )
    if key is not None and key not in judges:
        raise UnknownKeyError(f"This result has no judge {key!r}. Its judges are {sample(judges)}.")
    return judges if key is None else [key]
