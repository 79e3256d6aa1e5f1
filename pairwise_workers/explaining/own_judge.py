"""The default model for themes: the run's own judge, at its own server and prices, and with its own key.

A result file may be someone else's, so it never says where a call goes. The run's record in Redis does, as for a retry.
"""

import dataclasses
import shlex
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from ag2.config import ModelConfig

from ..comparators.judge import Judge
from ..ledger.record import RunRecord, run_ids
from ..llm.allowance import Allowance
from ..llm.endpoint import endpoint_of
from ..model.errors import InputError, UnknownRunError
from ..model.options import Price
from ..model.settings import Settings
from ..results.result import PairwiseResult
from ..runs.cluster import Cluster

_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_LEAST_REPLY_TOKENS = 1024


class OwnJudge(NamedTuple):
    config: ModelConfig
    prices: dict[str, Price]
    """Those that its run was given."""


def own_judge(result: PairwiseResult, key: str, model: str | None, settings: Settings) -> OwnJudge:
    """`model` is the one that is wanted, as provider/model."""
    with suppress(UnknownRunError):
        for cluster in Cluster.visit(settings, result.store_dir):
            with closing(cluster):
                for config, prices in _judges(cluster, result, key):
                    if endpoint_of(config).name == model:
                        return OwnJudge(_with_room_to_reply(_allowed(config, cluster.settings)), prices)
    known = f"does not say where {model!r} is served" if model else "names no model"
    raise InputError(
        f"For {key!r}, this result {known}, and no run in Redis does. Give --judge-model "
        f"{shlex.quote((model or 'MODEL').removeprefix('openai/'))}, with --judge-url if it is not at the provider's "
        "own server. In Python, pass a model config."
    )


def _judges(cluster: Cluster, result: PairwiseResult, key: str) -> Iterator[OwnJudge]:
    """Of the run that made this result. That of a ranking has an id that begins with the ranking's."""
    name = result.facts.ranking.ranking_id if result.facts.ranking else result.run_id
    specs = (RunRecord(cluster.redis, run_id).spec() for run_id in run_ids(cluster.redis) if run_id.startswith(name))
    for spec in filter(None, specs):
        made = spec.ranking.meetings if spec.ranking else (spec,)
        if any(one.fingerprint == result.facts.fingerprint for one in made):
            columns = (column for column in spec.comparators if (column.key, column.kind) == (key, Judge.name))
            yield from (OwnJudge(Judge.from_column(column).config, spec.options.prices) for column in columns)


def _allowed(config: ModelConfig, settings: Settings) -> ModelConfig:
    """This process makes the calls with its own keys, so it takes a worker's care over what came through Redis."""
    try:
        Allowance.of(settings).check_config(config)
    except InputError as error:
        raise InputError(f"{error} Here, this process is the worker. Or name the model with --judge-model.") from None
    return config


def _with_room_to_reply(config: ModelConfig) -> ModelConfig:
    """A limit that suits a verdict would cut off a list of themes."""
    limits = {name: getattr(config, name, None) for name in _REPLY_LIMITS}
    low = [name for name, limit in limits.items() if isinstance(limit, int) and limit < _LEAST_REPLY_TOKENS]
    return dataclasses.replace(config, **dict.fromkeys(low, _LEAST_REPLY_TOKENS))  # type: ignore[type-var]
