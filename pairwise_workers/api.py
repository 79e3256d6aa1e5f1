"""The way in. The public functions' arguments are those of `ag2.eval`, plus `options` and `settings`.

What the package does not export is here for the command line, which takes a run's steps one by one.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from ag2 import Agent
from ag2.config import ModelConfig
from ag2.eval import PairwiseComparator, Scorer, Suite, TraceSource
from ag2.stream import Stream

from .explaining.estimate import estimate_themes as estimate_themes
from .explaining.execute import Explainer as Explainer, explain as explain
from .explaining.planning import ChooseModel as ChooseModel, ExplainRequest as ExplainRequest
from .ledger.cache import Cache
from .model.errors import InputError
from .model.ids import check_run_id
from .model.options import RunOptions
from .model.refs import Ref
from .model.settings import Settings
from .model.status import RunStatus
from .model.threads import in_thread
from .results.ranking import Ranking
from .results.result import PairwiseResult
from .runs.cluster import Cluster
from .runs.handle import OnStatus as OnStatus, Run as Run, ids_to_try
from .runs.status import statuses
from .sources import ReadOptions
from .submission.estimate import Estimate as Estimate, estimate as estimate
from .submission.examine import examine as examine
from .submission.execute import detach as detach, execute as execute
from .submission.lineup import Sources
from .submission.prepare import (
    Request as Request,
    Submission as Submission,
    prepare_comparison as prepare_comparison,
    prepare_suite as prepare_suite,
)
from .submission.ranking import prepare_ranking as prepare_ranking
from .submission.savings import savings_after as savings_after
from .submission.sides import (
    Shared as Shared,
    Side as Side,
    full_name_of as full_name_of,
    name_of as name_of,
    side_of as side_of,
)
from .variants.variant import Variant

PathLike = str | os.PathLike[str]
SourceLike = TraceSource | PathLike
SuiteLike = Suite | PathLike | Iterable[Mapping[str, Any]]
ComparatorLike = PairwiseComparator | Scorer | Ref | str
VariantLike = Agent[Any] | Callable[..., Any] | Variant | ModelConfig | Ref | SourceLike


async def evaluate_pairwise(
    source_a: SourceLike,
    source_b: SourceLike,
    *,
    comparators: Iterable[ComparatorLike],
    store_dir: PathLike | None,
    variant_a: str = "A",
    variant_b: str = "B",
    suite: SuiteLike | None = None,
    concurrency: int | None = None,
    run_id: str | None = None,
    label: str | None = None,
    stream: Stream | None = None,
    options: RunOptions | None = None,
    settings: Settings | None = None,
) -> PairwiseResult:
    """Pair two sources' traces by task id, run every comparator over every pair, and save the result.

    Args:
        source_a, source_b: AG2 trace sources, or paths for `open_source`.
        comparators: Built-ins (or their names) and refs run on the workers. Other objects run in this process.
        store_dir: Where `<run_id>.json` goes. An embedded run also keeps its Redis there, and so can be resumed.
        variant_a, variant_b: The names of the sides in the result.
        suite: The tasks' questions, references and tags.
        concurrency: The most cases in flight over the whole fleet. None is every slot, or 4 in this process.
        run_id: Reusing one with the same inputs resumes the run, or returns its result.
        label: Recorded in the result and in every event.
        stream: Receives `PairwiseStarted`, a `PairwiseCompared` or `PairwiseFailed` per case, and `PairwiseCompleted`.
        options: Limits and budgets.
        settings: Where to run. By default, as the PAIRWISE_* variables say.

    Raises:
        InputError: Bad input, before anything is paid for.
        RunError: A fault ended the run: a provider refused it, Redis lost it, or the file could not be saved.
    """
    settings = settings or Settings()
    request = Request(comparators, store_dir, variant_a, variant_b, concurrency, run_id, label, options)
    return await execute(await prepare_comparison(source_a, source_b, suite, request), settings, stream)


async def run_pairwise(
    suite: SuiteLike,
    *,
    variant_a: VariantLike,
    variant_b: VariantLike,
    comparators: Iterable[ComparatorLike],
    store_dir: PathLike | None = None,
    model_config: ModelConfig | dict[str, ModelConfig] | None = None,
    repeats: int = 1,
    variant_a_name: str = "A",
    variant_b_name: str = "B",
    concurrency: int | None = None,
    run_id: str | None = None,
    label: str | None = None,
    stream: Stream | None = None,
    options: RunOptions | None = None,
    settings: Settings | None = None,
) -> PairwiseResult:
    """Run both variants over a suite, and compare their traces. The other arguments are `evaluate_pairwise`'s.

    Args:
        suite: A `Suite`, a file, a list of dicts, or one prompt.
        variant_a, variant_b: An agent, a factory of agents, a function, or a ref to one of those; a model config; what
            `prompt_variant`, `function_variant` or `http_variant` made; answers that exist, as a source or a path; or
            any text that `pairwise run` takes.
        model_config: One config, or one for each task id. A factory with a `config` parameter receives it.
            Otherwise it overrides the agent's own. A prompt takes it if it has no model.
        repeats: How many times each task is asked of each variant. The task still counts once in the verdict.
    """
    settings = settings or Settings()
    request = Request(comparators, store_dir, variant_a_name, variant_b_name, concurrency, run_id, label, options)
    return await execute(
        await prepare_suite(suite, variant_a, variant_b, model_config, request, repeats), settings, stream
    )


async def submit(
    source_a: SourceLike,
    source_b: SourceLike,
    *,
    comparators: Iterable[ComparatorLike],
    store_dir: PathLike | None = None,
    variant_a: str = "A",
    variant_b: str = "B",
    suite: SuiteLike | None = None,
    concurrency: int | None = None,
    run_id: str | None = None,
    label: str | None = None,
    stream: Stream | None = None,
    options: RunOptions | None = None,
    settings: Settings | None = None,
) -> Run:
    """`evaluate_pairwise`, returning as soon as the fleet has the run. `stream` is fed while `result()` waits."""
    settings = settings or Settings()
    request = Request(comparators, store_dir, variant_a, variant_b, concurrency, run_id, label, options)
    return await detach(await prepare_comparison(source_a, source_b, suite, request), settings, stream)


async def submit_suite(
    suite: SuiteLike,
    *,
    variant_a: VariantLike,
    variant_b: VariantLike,
    comparators: Iterable[ComparatorLike],
    store_dir: PathLike | None = None,
    model_config: ModelConfig | dict[str, ModelConfig] | None = None,
    repeats: int = 1,
    variant_a_name: str = "A",
    variant_b_name: str = "B",
    concurrency: int | None = None,
    run_id: str | None = None,
    label: str | None = None,
    stream: Stream | None = None,
    options: RunOptions | None = None,
    settings: Settings | None = None,
) -> Run:
    """`run_pairwise`, returning as soon as the fleet has the run."""
    settings = settings or Settings()
    request = Request(comparators, store_dir, variant_a_name, variant_b_name, concurrency, run_id, label, options)
    return await detach(
        await prepare_suite(suite, variant_a, variant_b, model_config, request, repeats), settings, stream
    )


async def rank(
    sources: Sources,
    *,
    comparators: Iterable[ComparatorLike],
    store_dir: PathLike | None,
    baseline: str | None = None,
    best: bool = False,
    suite: SuiteLike | None = None,
    model_config: ModelConfig | dict[str, ModelConfig] | None = None,
    repeats: int = 1,
    concurrency: int | None = None,
    run_id: str | None = None,
    label: str | None = None,
    stream: Stream | None = None,
    options: RunOptions | None = None,
    settings: Settings | None = None,
    read_options: ReadOptions | None = None,
    on_status: OnStatus | None = None,
) -> Ranking:
    """Compare variants two by two in one run, and put them on one scale. The rest is as for `evaluate_pairwise`.

    Args:
        sources: Variants in any of `run_pairwise`'s forms: by name, or in a list, where each goes by its own name.
            Or one file that holds them all.
        baseline: Compare each of the others with this variant only.
        best: Look only for the best variant, and drop the others as soon as they are out. It also ends once those
            that are left are within `RunOptions.margin` of the leader.
        suite, model_config, repeats: As for `run_pairwise`. Answers that exist need no suite.
        run_id: Reusing one resumes the ranking. With more variants, only their pairs are paid for.
        stream: Receives the events of each two variants' meeting, under the run id of its result.
        options: The budgets are for the whole ranking. It has no gate and no `stop_early`.
        read_options: How to read the sources that are paths.
        on_status: Called with the run's progress.
    """
    settings = settings or Settings()
    request = Request(comparators, store_dir, concurrency=concurrency, run_id=run_id, label=label, options=options)
    submission = await prepare_ranking(sources, request, baseline, best, suite, model_config, repeats, read_options)
    return await execute(submission, settings, stream, on_status)


async def submit_ranking(
    sources: Sources,
    *,
    comparators: Iterable[ComparatorLike],
    store_dir: PathLike | None = None,
    baseline: str | None = None,
    best: bool = False,
    suite: SuiteLike | None = None,
    model_config: ModelConfig | dict[str, ModelConfig] | None = None,
    repeats: int = 1,
    concurrency: int | None = None,
    run_id: str | None = None,
    label: str | None = None,
    stream: Stream | None = None,
    options: RunOptions | None = None,
    settings: Settings | None = None,
    read_options: ReadOptions | None = None,
) -> Run[Ranking]:
    """`rank`, returning as soon as the fleet has the run."""
    settings = settings or Settings()
    request = Request(comparators, store_dir, concurrency=concurrency, run_id=run_id, label=label, options=options)
    submission = await prepare_ranking(sources, request, baseline, best, suite, model_config, repeats, read_options)
    return await detach(submission, settings, stream)


async def attach(run_id: str, *, store_dir: PathLike | None = None, settings: Settings | None = None) -> Run[Any]:
    """The handle on an existing run or ranking. For an embedded one, name its `store_dir`, and close the handle."""
    check_run_id(run_id)
    folder = None if store_dir is None else Path(store_dir).absolute()
    cluster = await in_thread(lambda: next(Cluster.visit(settings or Settings(), folder, *ids_to_try(run_id))))
    try:
        return await in_thread(Run.find, cluster, run_id, folder)
    except InputError:
        await in_thread(cluster.close)
        raise


def list_runs(settings: Settings, store_dir: Path) -> list[RunStatus]:
    """The runs of the fleet, or else of the store folder, oldest first."""
    found: list[RunStatus] = []
    for cluster in Cluster.visit(settings, store_dir):
        with closing(cluster):
            found += statuses(cluster.redis)
    return sorted(found, key=lambda status: status.created_at)


def cache_size(settings: Settings, store_dir: Path, *, clear: bool = False) -> tuple[int, int]:
    """The replies in the judge cache and their bytes, before it is cleared."""
    replies = size = 0
    for cluster in Cluster.visit(settings, store_dir):
        with closing(cluster):
            replies, size = map(sum, zip((replies, size), Cache(cluster.redis).size(), strict=True))
            if clear:
                Cache(cluster.redis).clear()
    return replies, size
