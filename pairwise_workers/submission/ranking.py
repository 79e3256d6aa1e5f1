"""Ranking several variants: an ordinary run for each pair of them, one after another on the same workers."""

import asyncio
import hashlib
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any
from uuid import uuid4

from ag2.eval import TraceSource
from ag2.stream import Stream

from ..model.errors import InputError, RunRefusedError
from ..model.ids import check_run_id
from ..model.options import RunOptions
from ..model.settings import Settings
from ..model.status import Status
from ..model.text import sample
from ..model.threads import in_thread
from ..model.usage import total
from ..results.ranking import Ranking
from ..results.result import PairwiseResult
from ..runs.cluster import Cluster
from ..runs.handle import OnStatus
from ..sources import ReadOptions, load_suite, open_pair, open_source
from .execute import check_own_keys, execute_at, open_cluster
from .prepare import Request, Submission, prepare_comparison

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
Sources = Mapping[str, TraceSource | PathLike] | Sequence[TraceSource | PathLike]


async def rank(
    sources: Sources,
    *,
    comparators: Iterable[Any],
    store_dir: PathLike | None,
    baseline: str | None = None,
    suite: Any = None,
    concurrency: int | None = None,
    run_id: str | None = None,
    label: str | None = None,
    stream: Stream | None = None,
    options: RunOptions | None = None,
    settings: Settings | None = None,
    read_options: ReadOptions | None = None,
    on_status: OnStatus | None = None,
) -> Ranking:
    """Compare variants two by two, and put them on one scale. The other arguments are `evaluate_pairwise`'s.

    Args:
        sources: Trace sources or paths by variant name, or a list of paths, which are named as their files say.
        baseline: Compare each of the others with this variant only.
        run_id: Names the ranking, and begins the id of each of its runs. Reusing it resumes them.
        options: The budgets are for the whole ranking. `stop_early` is refused, since it would bias the ratings.
        read_options: How to read the sources that are paths.
        on_status: Called with the progress of the run that is under way.
    """
    from ..results.leaderboard import ranking_of  # Late, since it brings scipy.

    settings, ranking_id = settings or Settings(), uuid4().hex if run_id is None else check_run_id(run_id)
    if getattr(options, "stop_early", False):
        raise InputError("A ranking cannot stop early, since win rates at the stop overstate leads. Run it in full.")
    named = _named(sources, read_options or ReadOptions())
    baseline = baseline and _find(baseline, named)
    meetings = [(baseline, name) for name in named if name != baseline] if baseline else list(combinations(named, 2))
    comparators = list(comparators) if isinstance(comparators, Iterator) else comparators
    tasks = None if suite is None else load_suite(suite)

    submissions = []  # Every one is checked before the first is paid for.
    for a, b in meetings:
        both: Any = named[a], named[b]
        if all(isinstance(source, str | os.PathLike) for source in both):
            both = open_pair(both[0], both[1], read_options, tasks)
        request = Request(comparators, store_dir, a, b, concurrency, _run_id(ranking_id, a, b), label, options)
        submissions.append(await prepare_comparison(both[0], both[1], tasks, request))
        if not submissions[-1].spec.pairs:
            raise InputError(f"{a} and {b} share no task id, so they cannot be compared. Try `pairwise check` on them.")

    first = submissions[0]
    check_own_keys(first, settings)
    async with open_cluster(settings, first.store_dir, ranking_id) as cluster:
        try:
            results = await _run_in_turn(cluster, submissions, stream, on_status)
        except asyncio.CancelledError:
            logger.warning("That run is part of a ranking. To go on with all of it, use the run id %s.", ranking_id)
            raise
        except RunRefusedError as error:
            advice = f"Mend that, and use the run id {ranking_id} to go on."
            raise RunRefusedError(f"{error.result.cause} {advice}", error.result) from None
    ranking = await in_thread(ranking_of, results, list(named), ranking_id, baseline, len(submissions))
    if first.store_dir is not None:
        ranking.save(first.store_dir)
    return ranking


async def _run_in_turn(
    cluster: Cluster, submissions: list[Submission], stream: Stream | None, on_status: OnStatus | None
) -> list[PairwiseResult]:
    """Until one is cut short, or the budget is spent."""
    results: list[PairwiseResult] = []
    for submission in submissions:
        spent, options = total(result.usage for result in results), submission.spec.options
        used = {"max_tokens": spent.input_tokens + spent.output_tokens, "max_cost": spent.cost_usd or 0}
        left = {name: getattr(options, name) - amount for name, amount in used.items() if getattr(options, name)}
        if any(amount <= 0 for amount in left.values()):
            break
        spec = submission.spec.model_copy(update={"options": options.model_copy(update=left)})
        results.append(await execute_at(cluster, replace(submission, spec=spec), stream, on_status))
        if results[-1].status is not Status.COMPLETE:
            break
    return results


def _named(sources: Sources, read_options: ReadOptions) -> dict[str, TraceSource | PathLike]:
    if isinstance(sources, str) or not isinstance(sources, Mapping | Sequence) or len(sources) < 2:
        raise InputError("A ranking needs at least two variants: a list of paths, or sources by name.")
    if isinstance(sources, Mapping):
        return {str(name): source for name, source in sources.items()}
    names = [_own_name(source, read_options) for source in sources]
    if len(set(names)) < len(names):  # Such as two prompts for one model.
        names = [os.fspath(s) if isinstance(s, str | os.PathLike) else n for s, n in zip(sources, names, strict=True)]
    if len(set(names)) < len(names):
        raise InputError(f"Two variants have the same name: {sample(names, 20)}. Give each source once, and name it.")
    return dict(zip(names, sources, strict=True))


def _own_name(source: TraceSource | PathLike, read_options: ReadOptions) -> str:
    opened = open_source(source, **read_options.model_dump()) if isinstance(source, str | os.PathLike) else source
    if not isinstance(name := getattr(opened, "name", None), str):
        raise InputError(f"A {type(source).__name__} has no name of its own. Pass the sources as a dict by name.")
    return name


def _find(baseline: str, named: dict[str, TraceSource | PathLike]) -> str:
    by_path = {os.fspath(source): name for name, source in named.items() if isinstance(source, str | os.PathLike)}
    if (name := baseline if baseline in named else by_path.get(baseline)) is None:
        raise InputError(f"The baseline {baseline!r} is not among the variants: {sample(list(named), 20)}.")
    return name


def _run_id(ranking_id: str, a: str, b: str) -> str:
    """It depends on the two names alone, so that a ranking with one more variant reuses the runs that it has."""
    slugs = (re.sub(r"[^A-Za-z0-9]+", "-", name.rpartition("/")[2])[:24].strip("-") for name in (a, b))
    return ".".join((ranking_id, *slugs, hashlib.sha256(json.dumps([a, b]).encode()).hexdigest()[:6]))
