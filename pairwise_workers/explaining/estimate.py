"""What `explain` would cost. No model is called."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from ..ledger.cache import Cache
from ..ledger.connection import Connection
from ..llm.endpoint import endpoint_of
from ..llm.prices import Tokens, cost, guess_tokens
from ..model.errors import RedisUnreachableError, UnknownRunError
from ..model.options import RunOptions
from ..model.packing import unpack
from ..model.settings import Settings
from ..model.usage import Spend, Usage, total
from ..results.loading import load_result
from ..runs.cluster import Cluster
from ..submission.estimate import Estimate
from .asking import digest_of
from .grouping import Grouping
from .planning import ExplainRequest, plan
from .prompts import LONGEST_DESCRIPTION, LONGEST_NAME, MOST_THEMES, Name, Prompt

_TYPICAL_NAMES = [Name("n" * (LONGEST_NAME // 2), "d" * (LONGEST_DESCRIPTION // 2))] * MOST_THEMES


def estimate_themes(path: Path, request: ExplainRequest, settings: Settings) -> Estimate:
    groupings, options = plan(load_result(path), request, settings)
    assumptions = [f"{one.key!r} would be explained by {endpoint_of(one.config)}." for one in groupings]
    assumptions.append(
        f"Four characters make a token. Each side gets {MOST_THEMES} themes, there is no hidden reasoning, and "
        "nothing is asked again."
        if groupings
        else "The result has its themes already."
    )
    with ExitStack() as opened:
        cache = None
        if groupings and options.cache:
            with suppress(UnknownRunError, RedisUnreachableError):  # Then nothing is taken to be cached.
                cluster = opened.enter_context(closing(next(Cluster.visit(settings, path.parent))))
                cache = cluster.redis
        spends = {one.key: total(_spends(one, options, cache)) for one in groupings}
    left = [reason.position for one in groupings for side in one.sides.values() for reason in side.left]
    return Estimate(len(set(left)), len(left), Usage.of(spends, {}), assumptions)


def _spends(grouping: Grouping, options: RunOptions, redis: Connection | None) -> Iterator[Spend]:
    def cached(prompt: Prompt[Any]) -> bytes | None:
        digest = digest_of(grouping.config, prompt)
        return redis.run(Cache(redis).get([digest]))[0][0] if redis and digest else None

    def spend(prompt: Prompt[Any]) -> Spend:
        if cached(prompt):
            return Spend(cached_calls=1)
        tokens = Tokens(guess_tokens(len(prompt.system) + len(prompt.text)), prompt.reply_tokens)
        dollars = cost(endpoint_of(grouping.config), tokens, options.prices)
        return Spend(calls=1, input_tokens=tokens.input, output_tokens=tokens.output, cost_usd=dollars)

    for side in grouping.sides.values():
        names = side.names
        if naming := side.naming():
            yield spend(naming)
            names = naming.read(unpack(reply)) if (reply := cached(naming)) else _TYPICAL_NAMES
        yield from map(spend, side.sortings(names or ()))
